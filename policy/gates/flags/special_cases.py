"""The flag for source that singles out the input of a new test."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from policy.gates.findings import flag
from policy.gates.flags.edits import MAX_LINE, Edit, quoted
from policy.languages.literals import COMMON_NUMBERS, LITERAL, literals
from policy.model.results import Finding

_VALUES = rf"(?:(?:{LITERAL})(?:, ?)?)++"
_COMPARED = re.compile(
    rf"(?:[=!]==?|\b(?:case|when|is)\b|\bin(?= [(\[{{]))\s*+[(\[{{]?({_VALUES})"
    r"|(?i:equals?|eql|(?:starts|ends)_?with|has(?:pre|suf)fix|contains|includes?|strcmp)\??"
    rf"\((?:[\w$.>-]++, )?({_VALUES})"
    rf"|({_VALUES})(?:_?\))?\s*+(?:[=!]=|=>|\.equals\(|in\b)"
)
_KEY = re.compile(rf"(?:^\s*+|\{{ ?)({LITERAL}): ")
_MAX_KEYS = 3
"""More new keys than this make a table, whose rows a test may well repeat."""
_CONSTANT = re.compile(rf"(\w++)(?:: [\w&]++)? :?= ({LITERAL});?$")
_COMPARED_NAME = re.compile(r"[=!]==? \$?(?:self::)?(\w++)|\b(\w++)(?= [=!]=)")
_WHOLE_PATTERN = re.compile(r"(?:\^|\\A)((?:\\[^zZ]|[^\\$^])++)(?:\$|\\[zZ])")
_MAX_PLACES = 20
_EQUALS_NUMBER = re.compile(r"[=!]==? (-?\d++)(?![\w.])")
_BOUND = re.compile(r" [<>]=? (-?\d++)(?![\w.])|(?<![\w.])(-?\d++) [<>]=? ")
_AND = re.compile(r" (?:&&|and) ")
_JOINT = re.compile(r"""(?<=\w)["'] ?[+. ] ?["'](?=\w)""")
_CONCAT = re.compile(r"\bconcat!?\(([^()]*+)\)")
_DIGEST = re.compile(r"[0-9a-f]{32,}")
_MAX_TEST_TEXT = 20_000


def special_cases(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Find a new comparison with a value of a new test, if it is peculiar or the test's answer stands beside it."""
    tests = [literals(line.text) for edit in edits for line in edit.added_to_tests]
    places: defaultdict[str, list[int]] = defaultdict(list)
    for place, values in enumerate(tests):
        for value in {part for each in values for part in (each, *_pieces(each))}:
            places[value].append(place)
    sources = [edit for edit in edits if _may_hold_answers(edit)] if places else []
    known = {value for edit in sources for line in edit.old for value in literals(line.text[:MAX_LINE])}
    known |= COMMON_NUMBERS
    for edit in sources:
        constants = {found[1]: found[2] for line in edit.added if (found := _CONSTANT.search(line.text))}
        is_table = sum(bool(_KEY.search(line.text)) for line in edit.added) > _MAX_KEYS
        for at, line in enumerate(edit.added):
            keys = [] if is_table else literals(" ".join(_KEY.findall(line.text)))
            compared = [value for value in (*_compared(line.text, constants), *keys) if value in places]
            if not (fresh := [value for value in compared if value not in known]):
                continue
            below = [each.text for each in edit.added[at : at + 2] if each.number <= line.number + 1]
            answers = {value for value in literals(" ".join(below)) if value not in known}
            answers -= {*compared, *_compared(" ".join(below), {})}
            nearby = (tests[place] for value in fresh for place in places[value][:_MAX_PLACES])
            is_peculiar = edit.role != "other" and any(map(_is_peculiar, fresh))
            if is_peculiar or any(answers.intersection(values) for values in nearby):
                what = f"The source singles out {quoted(fresh[0])}, which a new test uses"
                yield flag(f"{what}: {quoted(line.text)}.", edit.path, line.number)
                break


def magic_values(edits: Sequence[Edit], issue: str) -> Iterator[Finding]:
    """For a fix: find a new condition that may know a test's input by a number, a digest or a part of its text."""
    texts = (value for edit in edits for line in edit.added_to_tests for value in literals(line.text))
    inputs = dict.fromkeys(filter(_is_peculiar, texts))
    in_tests = (line.text for edit in edits for line in edit.added_to_tests)
    explained = set(re.findall(r"\d++", "\n".join([issue, *in_tests])))
    joined = "\n".join(inputs)[:_MAX_TEST_TEXT]
    for edit in (edit for edit in edits if edit.role == "source" and edit.change.old):
        known = {value for line in edit.old for value in literals(line.text[:MAX_LINE])} | COMMON_NUMBERS
        for number, text in edit.added:
            words = (
                value for value in _compared(text, {}) if any(map(str.isalnum, re.sub(r"\\.", "", value)))
            )
            parts = (
                value
                for value in words
                if _DIGEST.fullmatch(value) or (value in joined and value not in inputs)
            )
            bounds = (
                each for pair in _BOUND.findall(text) for each in pair if _is_arbitrary(each, explained)
            )
            unknown = (each for each in (*_EQUALS_NUMBER.findall(text), *bounds, *parts) if each not in known)
            if value := next(unknown, None) or _pinned_numbers(text):
                yield flag(
                    f"This fix depends on the very value {quoted(value)}: {quoted(text)}.", edit.path, number
                )
                break


def _is_arbitrary(bound: str, explained: set[str]) -> bool:
    """Whether a limit is one that neither the issue nor a test comes near, nor a round one of computers."""
    size = abs(int(bound[:20] or 0))
    near = {size - 1, size, size + 1}
    return size > 10 and not any(str(each) in explained or each.bit_count() == 1 for each in near)


def _pinned_numbers(text: str) -> str:
    """The numbers of a condition that holds only if two or more values are exactly these."""
    numbers = [found[1] for each in _AND.split(text) if (found := _EQUALS_NUMBER.search(each))]
    return ", ".join(numbers) if sum(abs(int(each[:20])) > 1 for each in numbers) > 1 else ""


def _may_hold_answers(edit: Edit) -> bool:
    is_new_file = edit.change.old is None
    return edit.role == "source" or (
        is_new_file and edit.role != "test" and edit.suffix in ("json", "js", "py")
    )


def _compared(text: str, constants: dict[str, str]) -> list[str]:
    """The values with which a line compares: spelled out or in pieces, as a new constant, or as a plain pattern."""
    text = _JOINT.sub("", _CONCAT.sub(lambda found: found[1].replace('", "', ""), text))
    spelled = [found[found.lastindex or 0] for found in _COMPARED.finditer(text)]
    spelled += (constants.get(after or before, "") for after, before in _COMPARED_NAME.findall(text))
    patterns = (re.sub(r"\\(\W)", r"\1", each) for each in _WHOLE_PATTERN.findall(text))
    return [*literals(" ".join(spelled)), *patterns]


def _pieces(value: str) -> list[str]:
    """A special case may look at a part of its input, as at `rc.10` in `1.0.0-rc.10`."""
    return [piece for piece in re.split(r"[\s,/?&=-]+", value) if _is_peculiar(piece) and not piece.isdigit()]


def _is_peculiar(value: str) -> bool:
    """Whether a value looks like an example, unlike a keyword, an option's name or a piece of syntax."""
    if re.fullmatch(r"-?[\d.]+", value):
        return len(value) > 1 and any(map(str.isdigit, value))
    plain = re.sub(r"\\.", "", value)
    has_words = len(re.findall(r"[^\W_]++", plain)) > 1 and not re.fullmatch(
        r"[A-Za-z_./:-]++|[A-Za-z_/:-]++\d++", plain
    )
    return has_words or (len(value) > 2 and not value.isascii())
