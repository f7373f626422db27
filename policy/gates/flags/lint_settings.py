"""The flag for lowered settings of a linter, a type checker or coverage. TOML, INI, YAML and JSON are read alike."""

import re
from collections.abc import Iterator, Sequence

from policy.gates.additions import text_of
from policy.gates.findings import flag
from policy.gates.flags.edits import MAX_LINE, SIDE_FOLDERS, Edit, quoted
from policy.languages.comments import lines_of
from policy.model.diff import Blob
from policy.model.results import Finding
from policy.path_patterns import matches

_SHARED_FILES = (
    "{pyproject.toml,setup.cfg,tox.ini,pytest.ini,package.json,Cargo.toml,Makefile,CMakeLists.txt,.simplecov}",
    "{jest,vitest,vite}.config.*",
)
_TOOL = re.compile(
    r"(?i)ruff|flake8|pylint|mypy|pyright|coverage|codecov|--cov|simplecov|eslint|biome|tsconfig|golangci|rubocop"
    r"|clippy|\blints\b|phpstan|psalm|nycrc|c8rc|\b(?:nyc|c8|xo)\b|clang-tidy|swiftlint"
)
_SETTINGS_FILES = ("*.{toml,ini,cfg,json,jsonc,yml,yaml,neon,dist}", ".*", "*.config.*", "*rc")
_KEY = re.compile(r"""[\s{-]*+["']?([\w@/*.-]++)["']?\s*+[:=]""")
_VALUE = re.compile(r"[\w@/*.-]++")
_INLINE_KEY = re.compile(r"""(?<=[{,])(?= ?["']?[\w@/*.-]++["']? ?[:=])""")
_INLINE_NUMBER = re.compile(r"(fail.under|minimum_coverage|--lines|--branches|--max-warnings)[= ](\d++)")
_INLINE_SWITCH = re.compile(r"-Werror\b|-D ?warnings\b|--strict(?![\w-])")
_EXEMPTS = re.compile(
    r"(?i)(?:extend.|per.file.|\w{0,12}Path)?(?:ignore|exclude|omit|disable\b|disable_error|skip)"
)
_ENABLES = re.compile(r"(?:extend.)?select|enable")
_THRESHOLD = re.compile(
    r"(?i)fail.under|minimum_coverage|level|target|-*(?:lines|branches|functions|statements)"
)
_CEILING = re.compile(r"(?i)-*max(?:$|[_.-]|[A-Z])|line.length")
_STRICT = re.compile(r"(?i:strict|disallow|warn_|check|typeCheck)|no(?:Implicit|Un|Fall|_)|-")
_RANKS = {
    **dict.fromkeys(("off", "false", "allow", "none", "0"), 0),
    **dict.fromkeys(("warn", "warning", "basic", "standard", "1"), 1),
    **dict.fromkeys(("error", "deny", "forbid", "strict", "true", "2"), 2),
}

Entries = dict[tuple[str, ...], dict[str, int]]
"""By the keys that lead to it, each value with its line. The first key is the tool."""


def lowered_settings(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Only a tool that was configured before can be lowered.

    A setting that is removed is off, unless the change sets up another tool or file, to which it may have moved.
    """
    files = [
        (edit, _entries(edit.change.old), _entries(edit.change.new))
        for edit in edits
        if edit.role != "test" and not matches(SIDE_FOLDERS, edit.path)
    ]
    may_move = any(_tools(new) - _tools(old) for _, old, new in files)
    for edit, old, new in files:
        configured = _tools(old)
        for keys in {**old, **new}:
            is_comparable = keys[0] in configured and (keys in new or not may_move)
            if is_comparable and (what := _lowering(keys, old.get(keys, {}), new.get(keys, {}))):
                line = min(new.get(keys, {}).values(), default=None)
                yield flag(f"A check is lowered: {quoted(keys[-1])} {what}.", edit.path, line)
                break


def _tools(entries: Entries) -> set[str]:
    return {keys[0] for keys in entries}


def _lowering(keys: tuple[str, ...], old: dict[str, int], new: dict[str, int]) -> str | None:
    added, removed = (
        [value for value in one if value not in other] for one, other in ((new, old), (old, new))
    )
    was, now = (next(iter(values), "").lower() for values in (old, new))
    if any(_EXEMPTS.match(key.rpartition(".")[2]) for key in keys[-2:]):
        verb = "is now" if now == "true" else "gains"
        return f"{verb} {quoted(', '.join(added))}" if len(added) > len(removed) and now != "false" else None
    if _ENABLES.fullmatch(keys[-1]):
        is_less = len(removed) > len(added) or "ALL" in removed
        return f"loses {quoted(', '.join(removed))}" if is_less and "ALL" not in new else None
    if (is_floor := _THRESHOLD.fullmatch(keys[-1])) or _CEILING.match(keys[-1]):
        before, after = _number(was), _number(now or ("0" if is_floor else ""))
        is_weaker = after < before if is_floor else after > before
        how = f"goes from {was} to {now}"
    else:
        is_rule = any("rules" in key or "lints" in key for key in keys[1:-1]) or _STRICT.match(keys[-1])
        if now:
            is_weaker = _RANKS.get(now, 2) < _RANKS.get(was, 1) and bool(
                is_rule or keys[-1].lower() == "enabled"
            )
        else:
            is_weaker = _RANKS.get(was, 0) > 0 and bool(is_rule)
        how = f"is now {quoted(now)}"
    return (how if now else "is removed") if is_weaker else None


def _number(text: str) -> float:
    """NaN, which is neither more nor less than any, if it is none."""
    return float(text if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", text) else "inf" if text == "max" else "nan")


def _tool(keys: tuple[str, ...]) -> str | None:
    found = _TOOL.search(" ".join(keys))
    return found[0] if found and "ependenc" not in keys[1 % len(keys)] else None


def _entries(file: Blob | None) -> Entries:
    name = file.path.rpartition("/")[2] if file else ""
    is_own = bool(_TOOL.search(name)) and matches(_SETTINGS_FILES, name)
    if not (is_own or (name and matches(_SHARED_FILES, name))):
        return {}
    entries: Entries = {}
    for number, keys, text in _values(text_of(file), "ignore" if name.endswith("ignore") else ""):
        for option, value in _INLINE_NUMBER.findall(text):
            entries.setdefault((name, option), {})[value] = number
        for option in _INLINE_SWITCH.findall(text):
            entries[name, option] = {"true": number}
        is_built = "tsconfig" in name and keys[-1] == "exclude"  # There, this list says what is built.
        if (tool := name if is_own else _tool(keys)) and not is_built:
            for value in (each for each in _VALUE.findall(text) if each != "-"):
                entries.setdefault((tool, *keys), {}).setdefault(value, number)
    return entries


def _values(text: str, section: str) -> Iterator[tuple[int, tuple[str, ...], str]]:
    """Each stretch of values, with its line and its keys. Keys nest by indentation, and within a line by braces."""
    above: list[tuple[tuple[int, int], str]] = []
    for number, whole in lines_of(text):
        line = re.split(r"(?:^|\s)(?:#|//)", whole[:MAX_LINE])[0]
        if header := re.fullmatch(r"\[++([^\]]++)\]++\s*", line):
            section, above = header[1], []
            continue
        indent, braces = len(line) - len(line.lstrip()), 0
        for piece in _INLINE_KEY.split(line):
            if key := _KEY.match(piece):
                above = [
                    *(each for each in above[:8] if each[0] < (indent, braces)),
                    ((indent, braces), key[1]),
                ]
            yield number, (section, *(name for _, name in above)), piece[key.end() if key else 0 :]
            braces += piece.count("{") - piece.count("}")
