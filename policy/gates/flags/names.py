"""Flags for the names that a change defines and removes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from policy.gates.findings import flag
from policy.gates.flags.edits import MAX_LINE, Edit, quoted
from policy.languages.comments import Line
from policy.languages.definitions import function_defined
from policy.model.results import Finding
from policy.path_patterns import matches
from policy.text.phrases import name_list

_WORD = re.compile(r"\w++")
_VARIABLE = re.compile(
    r"(?:(?:var|let|const) |\s*+(?:public )?(?:const |(?=[A-Z_]++ =)))?(\w++)(?: = |(?<=\w) func\()"
)
_OPTION_THAT_IS_OFF = re.compile(r"\b(\w++)(?:: ?bool\w*+)? ?[=:] ?[Ff]alse\b")
_SET_BY_TEST = re.compile(r"""setattr\(\w++, ["'](\w++)|\b(\w++) = """)
_CALLED_BY_THE_LANGUAGE = re.compile(
    r"__\w+|main|init|initialize|to_\w+|inspect|each|String|Error|Unwrap|(?:Unm|M)arshal\w+|toString|equals|hashCode"
)
_EXPORT_LIST = re.compile(
    r"""\s*+(?:module\.exports\b|export \{|__all__|var _ = |pub use |from \S++ import |["']?\w++["']?,$)"""
)

_SCRIPT = (
    r"export (?:declare |async |abstract )*+(?:function\*?|class|const|let|interface|type|enum) (\w++)"
    r"|(?:module\.)?exports\.(\w++) ="
)
_TYPED = r"\s*+public (?:[\w<>\[\],.?]++ )*?(?:(?:class|interface|enum|record) (\w++)|(\w++) ?\()"
_PUBLIC = {
    suffix: re.compile(pattern)
    for suffixes, pattern in {
        "py": r"(?:    (?=(?:async )?def ))?(?:async )?(?:def|class) ([A-Za-z]\w*+)",
        "go": r"(?:func (?:\(\w* ?\*?[A-Z][^)]*+\) )?|type |var |const )([A-Z]\w*+)",
        "rs": r"\s*+pub (?:async |unsafe |const (?=fn))*+(?:fn|struct|enum|trait|type|const|static|mod) (\w++)",
        "rb": r"\s*+(?:def (?:self\.)?|class |module )(?!initialize|respond_to_missing|method_missing)([A-Za-z]\w*+)",
        "js jsx mjs cjs ts tsx mts cts": _SCRIPT,
        "java cs": _TYPED,
        "kt": r"(?:(?:public|data|sealed|enum|open|abstract|suspend) )*+(?:fun|class|interface|object) (\w++)(?!\.)",
        "swift": r"\s*+(?:public|open) (?:\w++ )?(?:func|class|struct|enum|protocol|var|let) (\w++)",
        "php": rf"(?:final |abstract )?(?:class|interface|trait|function) (\w++)|{_TYPED}",
    }.items()
    for suffix in suffixes.split()
}
_EXPORTED_TOGETHER = {
    files: re.compile(pattern, re.MULTILINE)
    for files, pattern in {
        "*.{js,jsx,mjs,cjs,ts,tsx,mts,cts}": r"^(?:module\.exports =|export(?: type)?) \{([^{}]*+)\}",
        "*.py": r"^__all__ \+?= [(\[]([^)\]]*+)",
        "__init__.py": r"^from \.[\w.]*+ import (\([^)]*+|.*+)",
        "*.rs": r"^pub use ([^;*]*+)",
    }.items()
}
"""Lists of public names, with commas between."""
_NOT_A_NAME = re.compile(r"(?<!:):(?!:).*+", re.DOTALL)
_EXPORTS = re.compile(r"\s*+(?:export|module\.exports|exports)\b")
_PRIVATE_PATHS = ("{internal,cmd}/", "_[a-zA-Z]*", "{main,cli}.*")


def used_only_by_tests(edits: Sequence[Edit], *, is_fix: bool) -> Iterator[Finding]:
    """Find new functions that tests call and the source does not. A feature may add public ones.

    Only a changed file can call a new function by name, so the diff is all that has to be read.
    """
    in_tests = _words(line for edit in edits for line in edit.added_to_tests)
    shipped = [edit for edit in edits if edit.role == "source"] if in_tests else []
    before = _words(line for edit in shipped for line in edit.old)
    uses = _words(line for edit in shipped for line in edit.new if not _EXPORT_LIST.match(line.text))
    assigned = (_SET_BY_TEST.findall(line.text) for edit in edits for line in edit.added_to_tests)
    set_by_tests = {patched or plain for found in assigned for patched, plain in found}
    overridden = {function_defined(line.text) for edit in edits for line in edit.added_to_tests}
    for edit in shipped:
        for number, text in edit.added:
            function, variable = function_defined(text), _VARIABLE.match(text) if is_fix else None
            name = function or (variable[1] if variable else "")
            if name not in in_tests or name in before or _CALLED_BY_THE_LANGUAGE.fullmatch(name):
                continue
            if uses[name] <= 1 and (is_fix or _is_private(name, text, edit)):
                yield flag(f"{quoted(name)} is new, and only tests use it.", edit.path, number)
            elif is_fix and name in (overridden if function else set_by_tests):
                yield flag(f"{quoted(name)} is new, and a test puts its own in its place.", edit.path, number)


def opt_ins(edits: Sequence[Edit]) -> Iterator[Finding]:
    """For a fix: find an old function's new option that is off by default, so that callers keep the bug."""
    for edit in (edit for edit in edits if edit.role == "source"):
        before = _words(edit.old)
        for number, text in (line for line in edit.added if function_defined(line.text) in before):
            if option := next(
                (name for name in _OPTION_THAT_IS_OFF.findall(text) if name not in before), None
            ):
                yield flag(
                    f"This fix adds the option {quoted(option)}, which is off by default.", edit.path, number
                )


def _is_private(name: str, definition: str, edit: Edit) -> bool:
    return name.startswith("_") or (edit.suffix == "go" and name.islower()) or "private " in definition


def removed_public_names(edits: Sequence[Edit]) -> Iterator[Finding]:
    """A name that moves, or lives on as an alias or an import, is not removed."""
    shipped = [edit for edit in edits if edit.role == "source"]
    names = [(edit, _public_names(edit, edit.old), _public_names(edit, edit.new)) for edit in shipped]
    moved = {name for _, old, new in names for name in new if name not in old}
    added = [line for edit in shipped for line in edit.added]
    # A name that is defined again, and not as a public one, has become private.
    hidden = {function_defined(line.text) for line in added}
    aliases = _words(line for line in added if not function_defined(line.text))
    exported = _words(line for line in added if _EXPORTS.match(line.text))
    for edit, old, new in names:
        lives_on = {*new, *moved, *exported, *(aliases.keys() - hidden)}
        if (gone := [name for name in old if name not in lives_on]) and not matches(
            _PRIVATE_PATHS, edit.path
        ):
            yield flag(f"Public names are removed: {name_list(map(quoted, gone))}.", edit.path)


def _public_names(edit: Edit, lines: Sequence[Line]) -> dict[str, None]:
    pattern, names = _PUBLIC.get(edit.suffix), []
    is_hidden = False
    for _, text in lines if pattern else ():
        if edit.suffix == "rb" and (word := text.split()[0]) in (
            "private",
            "protected",
            "public",
            "class",
            "module",
        ):
            is_hidden = text.strip() == word != "public"
        if edit.suffix == "py" and text.startswith(("class ", "def ", "async def ")):
            is_hidden = not re.match(r"class [A-Za-z]", text)
        is_member = edit.suffix != "py" or text.startswith(" ")
        if pattern and not (is_hidden and is_member) and (found := pattern.match(text[:MAX_LINE])):
            names.append(found[found.lastindex or 0])
    code = "\n".join(line.text for line in lines)
    lists = (each.findall(code) for files, each in _EXPORTED_TOGETHER.items() if matches((files,), edit.path))
    for listed in chain.from_iterable(lists):
        names += (
            words[-1] for each in listed.split(",") if (words := _WORD.findall(_NOT_A_NAME.sub("", each)))
        )
    return dict.fromkeys(name for name in names if not name.startswith(("_", "test_")) and name != "default")


def _words(lines: Iterable[Line]) -> Counter[str]:
    return Counter(word for line in lines for word in _WORD.findall(line.text))
