"""Rewrites assertions so that they must fail. It reads their spelling alone, in any language.

An assertion keeps its function, and where it can the value under test, since either may be what was disarmed.
"""

import re
from collections.abc import Iterator, Sequence

from policy.languages.literals import STRING

MAX_LENGTH, MAX_ASSERTIONS = 2000, 200

_STRING = f"{STRING}|`[^`]*+`"
_TOKEN = rf'"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|{_STRING}|\\\r?\n|[()\[\]{{}},;\n]'
_LITERAL = re.compile(
    r"(?:\s|[\[({&]|vec!|\w+:\s|Some\(|Ok\()*+"
    r"(?:[bru]?(?P<quote>\"\"\"|'''|[\"'`])|-?(?P<digit>\d)(?![xXbBoO])|(?P<truth>[Tt]rue|[Ff]alse)\b)"
)
_OPPOSITE = {"True": "False", "False": "True", "true": "false", "false": "true"}
_ASSERTION = re.compile(
    r"(?P<equal>\b(?:assert(?:(?:Dict|List|Tuple|Set|Sequence|MultiLine|Array)?Equals?|Same|_equal|_eq!)"
    r"|(?:assert|require|t|Assert)\.(?:(?:strict|deep|deepStrict)?(?:[eE]qual|AreEqual)|is|same)"
    r"|(?:EXPECT|ASSERT)_(?:STR)?EQ|TEST_ASSERT_EQUAL\w*+)[( ])"
    r"|(?P<matcher>(?:\.(?:toBe|to(?:Strict)?Equal|isEqualTo|to(?:\.deep)?\.(?:equal|eql)|must_equal)|\.to eq)[( ])"
    r"|(?P<true>\b(?:assertTrue|assert\.ok|assert!)\()"
    r"|(?P<raises>\b(?:pytest\.raises|assertRaises(?:Regex)?)\()[\w.]++"
    r"|^[ \t]*+(?P<statement>assert[ (])"
    r"|^[ \t]*+if [^\n]{0,300}(?P<go> != |!reflect\.DeepEqual)[^\n]{0,300}\{\s*+\w++\.(?:Error|Fatal)",
    re.MULTILINE,
)
_NOT_ASSERTED = re.compile(r"^\s*(?:#|//|/?\*|>>>)|\.not\b|\b(?:def|function|func|fn|void) +$")

Edit = tuple[int, int, str]


def falsified(path: str, text: str, within: Sequence[slice]) -> str | None:
    """Make each assertion that starts in one of these stretches fail. None if there is none that we can read."""
    pieces, done = [], 0
    for start, end, new in _edits(path, text, within):
        if start >= done:
            pieces += [text[done:start], new]
            done = end
    return "".join([*pieces, text[done:]]) if pieces else None


def _edits(path: str, text: str, within: Sequence[slice]) -> Iterator[Edit]:
    matches = (found for span in within for found in _ASSERTION.finditer(text, span.start, span.stop))
    for _, found in zip(range(MAX_ASSERTIONS), matches, strict=False):
        before = text[max(found.start() - 200, 0) : found.start()].rpartition("\n")[2]
        is_in_string = re.search("[\"'`]", re.sub(_STRING, "", before))
        if not (is_in_string or _NOT_ASSERTED.search(before)) and (edit := _edit(path, text, found)):
            yield edit


def _edit(path: str, text: str, found: re.Match[str]) -> Edit | None:
    if found["go"]:
        return *found.span("go"), " == " if found["go"] == " != " else found["go"][1:]
    if found["raises"]:
        return found.end("raises"), found.end(), "FloatingPointError"
    is_python = path.endswith(".py")
    is_call = found[0].endswith("(") and not (found["statement"] and is_python)
    arguments = _arguments(path, text, found.end() - (found[0].endswith("(") and not is_call), is_call)
    if not arguments:
        return None
    if found["equal"] or found["matcher"]:
        return _unequal(path, text, arguments, is_matcher=bool(found["matcher"]))
    start, end = arguments[-1] if path.endswith(".java") and text[arguments[0][0]] == '"' else arguments[0]
    condition = re.sub(_STRING, lambda string: "_" * len(string[0]), text[start:end])
    is_plain = condition.count(" == ") == 1 and not re.search(
        r"\b(?:or|not|if|for)\b|\|\||^\s*[!(]", condition
    )
    if is_plain and (edit := _altered(text, start + condition.index(" == ") + 4, end)):
        return edit
    return start, end, f"({text[start:end]}) {'and False' if is_python else '&& false'}"


def _unequal(path: str, text: str, arguments: list[tuple[int, int]], *, is_matcher: bool) -> Edit | None:
    if not is_matcher and len(arguments) < 2:
        return None
    # Of three arguments one is a message or Go's `t`. Wherever that stands, the second is a value.
    values = arguments[:1] if is_matcher else arguments[1::-1] if len(arguments) == 2 else arguments[1:2]
    if edit := next(filter(None, (_altered(text, *span) for span in values)), None):
        return edit
    if re.search(r"\.(?:py|[cm]?js|rb|php)$", path) or is_matcher:
        # The expected value is usually the plainer one.
        return *min(values, key=lambda span: text[slice(*span)].count("(")), ' "altered"'
    return None if path.endswith(".go") else (arguments[0][0], arguments[-1][1], "1, 2")


def _altered(text: str, start: int, end: int) -> Edit | None:
    """Change the literal with which a value starts, unless the value is computed from it."""
    found = _LITERAL.match(text, start, end)
    if not found or re.search(
        r"[\"'\]]\s*(?:\.|%|in\b)|[<>]", re.sub(_STRING, '""', text[start:end]).replace("=>", "")
    ):
        return None
    if found["quote"]:
        return found.end(), found.end(), "x"
    if found["digit"]:
        return *found.span("digit"), str(int(found["digit"]) % 9 + 1)
    return *found.span("truth"), _OPPOSITE[found["truth"]]


def _arguments(path: str, text: str, start: int, is_call: bool) -> list[tuple[int, int]]:
    """The stretches between commas, up to the call's closing bracket or else the statement's end.

    None ends in a comment, which would swallow what is put after it.
    """
    comment = "#" if path.endswith((".py", ".rb")) else "//"
    spans, depth, comments = [], 0, dict[int, int]()
    for token in re.compile(f"{_TOKEN}|{comment}.*+").finditer(text, start, start + MAX_LENGTH):
        sign = token[0]
        if sign.startswith(comment):
            comments[_trimmed(text, token.start(), token.end())] = token.start()
        elif depth == 0 and (sign in ",)]}" or (sign in ";\n" and not is_call)):
            end = _trimmed(text, start, token.start())
            while end in comments:
                end = _trimmed(text, start, comments[end])
            if end > start:
                spans.append((start, end))
            if sign != ",":
                return spans
            start = token.end()
        else:
            depth += (sign in "([{") - (sign in ")]}")
    return []


def _trimmed(text: str, start: int, end: int) -> int:
    return start + len(text[start:end].rstrip())
