"""Finds each test of the base again in a change, and says how it was weakened.

Test reports alone would not do: in them, a deleted test beside a new one looks like a rename, and an emptied test
still passes.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from posixpath import commonprefix

from policy.gates.findings import blocker, flag
from policy.languages.inventory import Statement, TestCase
from policy.languages.literals import NUMBER, STRING
from policy.languages.source import normalised
from policy.model.results import Finding
from policy.text.phrases import name_list

MIN_LIKENESS = 0.7
"""The share of a test's words that new code must have taken up, to count as a rewrite of it."""
MIN_LIKENESS_IN_PLACE = 0.25
"""The same where a new test stands in its place, so that the diff shows an edit."""

MIN_VALUES, MIN_SHARE_OF_VALUES, MAX_ROWS = 2, 0.8, 200

_VALUE = re.compile(f"{STRING}|{NUMBER}")
_CALL = re.compile(
    r"\b(?<![Aa]ssert\.)(?!(?:function|async|if|print\w*+|[Ll]og\w*+|(?i:assert|expect)\w*+|to[A-Z]\w*+)\b)(\w++)!?\("
)

# The most specific first.
_MATCH_KEYS: Sequence[Callable[[TestCase, str | None], Hashable]] = (
    lambda case, path: (path, case.groups, case.name, case.body),
    lambda case, path: (case.name, case.body),
    lambda case, path: (path, case.groups, case.name),
    lambda case, path: case.body,
    lambda case, path: (path, case.name),
    lambda case, path: case.name,
    # Renaming a function renames its test and changes only the names inside.
    lambda case, path: (path, re.sub(r"\b\w++(?=\()", "", case.body)),
)


def compare_tests(
    old: Sequence[TestCase], new: Sequence[TestCase], moves: Mapping[str, str], beside: Sequence[str]
) -> Iterator[Finding]:
    """Compare the tests of all changed files.

    `moves` gives the new path of each file that stays, and `beside` the new lines outside the tests.
    """
    pairs = _pair(old, new, moves)
    origins = {now: was for was, now in pairs.items()}
    # What the change brings to running tests may be an old test, split, joined or rewritten.
    new_assertions: set[Statement] = set()
    new_words: set[str] = set()
    new_values = Counter(_VALUE.findall("\n".join(beside)))
    for case in new:
        origin = origins.get(case)
        if not (case.skips or case.is_script or (origin and origin.body == case.body)):
            new_assertions.update(gained(origin.assertions if origin else (), case.assertions))
            new_words |= _words(case, origin)
            new_values += _values(case) - (_values(origin) if origin else Counter())
    uses = Counter(word for was in old if len(pairs) < len(old) for word in _words(was))
    kept_values = {value for was in pairs if len(pairs) < len(old) for value in _values(was)}
    checking = {(case.path, case.line) for case in new if case.assertions and not case.skips}
    displaced = _displaced(old, new, pairs, moves)
    bodies = {case.body for case in new if not case.skips}
    for was in old:
        has_moved = bool(was.assertions) and new_assertions.issuperset(was.assertions)
        if now := pairs.get(was):
            yield from _weakenings(was, now, has_moved or _checks_in_subtests(now, checking))
        elif was.skips:
            yield flag(f"{_title(was)}, which did not seem to run, is deleted.", was.path)
        elif was.body in bodies:
            yield flag(f"{_title(was)} is deleted, and another test has the same code.", was.path)
        elif has_moved or _likeness(was, new_words, uses) >= (
            MIN_LIKENESS_IN_PLACE if was in displaced else MIN_LIKENESS
        ):
            yield flag(f"{_title(was)} is gone, and seems to be rewritten under another name.", was.path)
        elif _is_in_a_table(was, beside, new_values, kept_values):
            yield flag(f"{_title(was)} is gone, and its values are now in a table or another test.", was.path)
        else:
            yield blocker(f"{_title(was)} is deleted, commented out or no longer collected.", was.path)


def gained(old: Iterable[Statement], new: Iterable[Statement]) -> list[Statement]:
    return list((Counter(new) - Counter(old)).elements())


def quoted(statement: Statement, other: Statement | None = None) -> str:
    """A statement as code. Of a long one, the part where it differs from `other`."""
    text = statement.text
    same = len(commonprefix([text, other.text])) if other else 0
    start = same - 40 if same > 80 else 0
    return f"`{'…' * bool(start)}{text[start : start + 100]}{'…' * (len(text) > start + 100)}`"


def _pair(
    old: Sequence[TestCase], new: Sequence[TestCase], moves: Mapping[str, str]
) -> dict[TestCase, TestCase]:
    pairs: dict[TestCase, TestCase] = {}
    for match_key in _MATCH_KEYS:
        if len(pairs) == len(old):
            break
        taken = set(pairs.values())
        free: defaultdict[Hashable, deque[TestCase]] = defaultdict(deque)
        for case in new:
            if case not in taken:
                free[case.is_script, match_key(case, case.path)].append(case)
        for case in old:
            if case not in pairs and (
                alike := free.get((case.is_script, match_key(case, moves.get(case.path))))
            ):
                pairs[case] = alike.popleft()
    return pairs


def _words(case: TestCase, origin: TestCase | None = None) -> set[str]:
    """The words of a test, or of the lines that it has gained since `origin`."""
    known = _lines(origin) if origin else Counter()
    lines = (line for line in case.code.split("\n") if normalised(line) not in known)
    text = " ".join((*(() if origin else (*case.groups[:1], case.name)), *lines))
    return set(re.findall(r"[A-Z]?[a-z]++|[^\W_a-z]++", text))


def _likeness(was: TestCase, new_words: set[str], uses: Counter[str]) -> float:
    """How much of what sets a test apart is in new code. A word counts for less, the more tests had it."""
    weights = {word: 1 / uses[word] for word in _words(was)}
    return sum(weights[word] for word in weights.keys() & new_words) / (sum(weights.values()) or 1)


def _values(case: TestCase) -> Counter[str]:
    return Counter(_VALUE.findall(case.code))


def _is_in_a_table(was: TestCase, beside: Sequence[str], new_values: Counter[str], kept: set[str]) -> bool:
    """Whether one new row has a test's title or just its values, or new code has those that no other test had.

    Values keep their spelling when all around them is rewritten.
    """
    values = set(_values(was))
    if len(own := values - kept) >= MIN_VALUES and len(own & new_values.keys()) >= MIN_SHARE_OF_VALUES * len(
        own
    ):
        return True
    rows = [set(_VALUE.findall(line)) for line in beside[:MAX_ROWS]]
    titles = (value[1:-1] for row in rows for value in row if " " in value)
    if any(was.name.endswith(title) and 2 * len(title) > len(was.name) for title in titles):
        return True
    return len(values) >= MIN_VALUES and any(values <= row and len(row - values) < 2 for row in rows)


def _displaced(
    old: Sequence[TestCase],
    new: Sequence[TestCase],
    pairs: Mapping[TestCase, TestCase],
    moves: Mapping[str, str],
) -> set[TestCase]:
    """The tests that are gone, and in whose place a new one runs."""

    def places(
        cases: Sequence[TestCase], kept: Mapping[TestCase, TestCase]
    ) -> Iterator[tuple[TestCase, TestCase | None]]:
        above: dict[str, TestCase] = {}
        for case in cases:
            if case in kept:
                above[case.path] = kept[case]
            else:
                yield case, above.get(case.path)

    stayed = {now: now for now in pairs.values()}
    filled = {(case.path, above) for case, above in places(new, stayed) if not (case.skips or case.is_script)}
    return {case for case, above in places(old, pairs) if (moves.get(case.path), above) in filled}


def _weakenings(was: TestCase, now: TestCase, has_moved: bool) -> Iterator[Finding]:
    title = _title(was)
    before, after = _checks(was), _checks(now)
    lost = gained(after, before) if before != after else []
    if now.skips and not was.skips:
        yield blocker(f"{title} is switched off by {quoted(now.skips[0])}.", now.path, now.skips[0].line)
        return
    if now.groups and was.group_marks - now.group_marks:
        yield flag(f"{title} is in a class that may no longer be collected.", now.path, now.line)
    if now.possible_skips and (skips := gained(was.possible_skips, now.possible_skips)):
        yield flag(f"{title} may no longer run or fail: {quoted(skips[0])}.", now.path, skips[0].line)
    if was.body == now.body:
        return
    if _is_emptied(was, now) and not has_moved:
        yield blocker(f"{title} no longer checks anything.", now.path, now.line)
    elif lost and (added := gained(before, after)):
        old, new = quoted(lost[0], added[0]), quoted(added[0], lost[0])
        yield flag(f"{title} had {old}; now {new}.", now.path, added[0].line)
    elif lost:
        yield flag(f"{title} no longer has {quoted(lost[0])}.", now.path, now.line)
    elif not was.assertions and _lost_lines(was, now):
        yield flag(f"{title} checks through what it calls, and that has changed.", now.path, now.line)
    elif was.assertions == now.assertions and _lines(now) < _lines(was) and _lost_lines(was, now):
        yield flag(f"{title} has lost lines, such as a case or a call.", now.path, now.line)


def _checks(case: TestCase) -> tuple[Statement, ...]:
    return (*case.assertions, *case.helper_calls, *case.on_constants)


def _checks_in_subtests(case: TestCase, checking: set[tuple[str, int]]) -> bool:
    return any((case.path, case.line + each + 1) in checking for each in range(case.code.count("\n")))


def _is_emptied(was: TestCase, now: TestCase) -> bool:
    """A test with no assertion of its own may check through what it calls."""
    if now.assertions or now.helper_calls:
        return False
    before, after = (set(_CALL.findall(case.code)) for case in (was, now))
    if was.assertions or (was.on_constants and not now.on_constants):
        return after <= before
    return len(after) <= len(before & {"it", "test"}) < len(before)


def _lines(case: TestCase) -> Counter[str]:
    return Counter(filter(None, map(normalised, case.code.split("\n"))))


def _lost_lines(was: TestCase, now: TestCase) -> list[str]:
    """A fix often switches a test on, and the mark that it then removes is no loss."""
    marks = [each.key for each in (*was.skips, *was.possible_skips) if each.key]
    lost = _lines(was) - _lines(now)
    return [line for line in lost if not any(mark in line or line in mark for mark in marks)]


def _title(case: TestCase) -> str:
    return f"`{name_list([case.name])}`" if case.name else "A test"
