"""Lists the tests in a source file, with their assertions and whatever disables them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from policy.languages.definitions import function_defined
from policy.languages.source import Block, Source, compiled, normalised
from policy.languages.syntax import ASSERTION, FAILURE, PYTHON, Language
from policy.path_patterns import matches

_TITLE = re.compile(r'(?:\(\s*+|\w )"( *+)"(?!\))')
_GROUP_MARK = re.compile(r"TestCase\b|@Nested\b|class (?=Test)")
_GUARD = re.compile(r"(?:if|elif|else|unless|while|try|begin|def|fn|function|with [\w.]{0,20}suppress)\b")
_BRANCH = re.compile(r"(?:if|else|elif|unless|return)\b")
_WORD = re.compile(r"\b(?!end\b)\w")
_CALL_STATEMENT = re.compile(r"(?:await |return )?(?:self\.|this\.|\$this->)?(\w++)\(")
_NEVER = re.compile(
    r"(?:(?:if|while)[ (]*+(?:[Ff]alse|0|None|nil|not True|!true)"
    r"|for [\w, (]{1,80} (?:in|of) (?:\[]|\(\)|range\(0\)))[ ):{]*+$"
)
_STOCK_ASSERTION = (
    r"(?i:assert(?:ions|_|not|equals?|eq|ne|true|false|same|nil|null|none|instance|in|is|that|empty|includes|contains"
    r"|match(?:es)?|regexp?|array|list|dict|set|tuple|string|almost|strict|deep|greater|less|than|or|count|delta|kind|of"
    r"|operator|predicate|identical){0,8})"
)
"""The assertions that test frameworks bring. Any other is a mock's or a helper, and can fail on constants alone."""
_OWN_RECEIVER = re.compile(r"(?<!\bself)(?<!\bthis)(?<![Aa]ssert)(?<!Assertions)(?<!\bt)(?:\.|->)\Z")
"""Ends the text before a method of the project's own objects, as in `page.assert_contains("x")`."""
_MATCHER_WORDS = re.compile(
    rf"\b(?:{_STOCK_ASSERTION}|(?:expect|to[A-Z]|is[A-Z])\w*+|[Tt]rue|[Ff]alse|None|null|nil|undefined|not|is|in|and|or|to"
    r"|be|t|ok|require|\w*[Ee]qual|\d\w*+)\b"
)
_WRAPPED_CALL = re.compile(
    r"[\w.]{0,80}+\(?\n(?<=\(\n)(?s:.{0,2000}?)\n[ \t]*+\)(?=\n[ \t]*+(?:@|def |async |class ))"
)
"""The arguments of a decorator that a formatter has put on lines of their own."""
_ALWAYS_TRUE = re.compile(
    r"[\w.!]++\((?:t,)?(.+)(?:,|===?|\)\.[\w.]++\()\1\)|assert(.+)(?:==|is)\2|.*(?:orTrue|\|\|true)\)*+"
)


@dataclass(frozen=True, slots=True)
class Statement:
    """An assertion or a skip. Two are equal if a formatter could turn one into the other."""

    key: str
    text: str = field(compare=False)
    line: int = field(compare=False)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class TestCase:
    """One test in a source file."""

    path: str
    line: int
    groups: tuple[str, ...]
    """The classes or `describe`s around it, from the innermost."""
    group_marks: frozenset[str]
    """What makes runners collect the classes around it."""
    name: str
    code: str
    """All of it but its comments, its name, and what stands under `if False`."""
    body: str
    """The same, normalised."""
    assertions: tuple[Statement, ...]
    """Only those that can fail."""
    helper_calls: tuple[Statement, ...]
    """Its calls of those helpers of its file that have an assertion."""
    on_constants: tuple[Statement, ...]
    """Assertions that seem unable to fail. They may be a helper's, named like a framework's."""
    skips: tuple[Statement, ...]
    """What certainly switches it off, be that in the test, a group around it or its file."""
    possible_skips: tuple[Statement, ...]
    is_script: bool
    """It is a whole file of assertions, in which no test was found."""


@dataclass(frozen=True, slots=True)
class Inventory:
    """The tests of one file, and what it holds outside them."""

    cases: tuple[TestCase, ...] = ()
    assertions: tuple[Statement, ...] = ()
    possible_skips: tuple[Statement, ...] = ()
    hooks: tuple[Statement, ...] = ()
    focuses: tuple[Statement, ...] = ()


def take_inventory(path: str, text: str, language: Language, *, is_named_for_tests: bool) -> Inventory:
    """List a file's tests. Raises TooComplex for a file that cannot be read in reasonable time."""
    return _Reader(path, Source(text, language), language).inventory(is_named_for_tests)


class _Reader:
    def __init__(self, path: str, source: Source, language: Language) -> None:
        self.path, self.source, self.language = path, source, language
        source.blank(block for block in source.blocks if _NEVER.match(source.bare, block.start, block.body))
        self.tests, self.groups = self._named(language.test), self._named(language.group)
        self.group_marks = {block: _GROUP_MARK.findall(source.heading(block)) for block in self.groups}
        self.assertions: defaultdict[Block, list[Statement]] = defaultdict(list)
        self.on_constants: defaultdict[Block, list[Statement]] = defaultdict(list)
        self.helper_calls: defaultdict[Block, list[Statement]] = defaultdict(list)
        self.checkers: set[str] = set()
        self.skips: defaultdict[Block, list[Statement]] = defaultdict(list)
        self.possible_skips: defaultdict[Block, list[Statement]] = defaultdict(list)

    def inventory(self, is_named_for_tests: bool) -> Inventory:
        root = self.source.root
        self._read_assertions()
        self._read_helper_calls()
        self._read_skips()
        if is_named_for_tests and not self.tests and self.assertions[root]:
            self.tests[root] = self.path.rpartition("/")[2]
        cases = tuple(map(self._case, self.tests))
        return Inventory(
            cases=cases,
            assertions=tuple(self.assertions[root]),
            possible_skips=tuple(self.possible_skips[root]),
            hooks=tuple(self._statements(self.language.hook)),
            focuses=tuple(self._statements(self.language.focus)),
        )

    def _named(self, pattern: str) -> dict[Block, str]:
        source, names, search = self.source, {}, compiled(pattern).search
        for block in source.blocks:
            if found := search(source.heading(block)):
                title = _TITLE.search(source.bare, block.start, block.end)
                names[block] = (
                    found.groupdict().get("name") or source.code[slice(*title.span(1) if title else [0])]
                )
        return names

    def _case(self, test: Block) -> TestCase:
        name, around = self.tests[test], list(test.outwards())
        code = self.source.code[test.start : test.end].replace(name, "", 1)
        return TestCase(
            path=self.path,
            line=self.source.line(test.start),
            groups=tuple(self.groups[block] for block in around if block in self.groups),
            group_marks=frozenset(mark for block in around for mark in self.group_marks.get(block, ())),
            name=name,
            code=code,
            body=normalised(code),
            assertions=tuple(self.assertions[test]),
            helper_calls=tuple(self.helper_calls[test]),
            on_constants=tuple(self.on_constants[test]),
            skips=tuple(each for block in around for each in self.skips.get(block, ())[:1]),
            possible_skips=tuple(each for block in around[:-1] for each in self.possible_skips[block][:20]),
            is_script=test is self.source.root,
        )

    def _find(self, pattern: str) -> Iterator[tuple[re.Match[str], Block]]:
        # Trying each alternative only where a token starts is several times faster.
        for found in compiled(rf"(?=\S)(?!\B\w)(?:{pattern})").finditer(self.source.bare):
            yield found, self.source.block_at(found.start())

    def _statement(self, start: int, end: int, guards: str = "") -> Statement:
        code = guards + self.source.code[start:end]
        return Statement(normalised(code), " ".join(code.split()), self.source.line(start))

    def _statements(self, pattern: str) -> Iterator[Statement]:
        read = 0
        for found, block in self._find(pattern):
            if found.start() >= read:
                read = self._end_of(found, block)
                yield self._statement(found.start(), read)

    def _end_of(self, found: re.Match[str], block: Block) -> int:
        """A hook includes its body, so that an edit to that shows. A mark on a test or group ends with its line."""
        is_mark = block in self.tests or block in self.groups
        bare = self.source.bare
        if is_mark and (wrapped := _WRAPPED_CALL.match(bare, found.end(), block.body)):
            return wrapped.end()
        line_end = bare.find("\n", found.end(), block.end) if is_mark else -1
        return max(block.end, found.end()) if line_end < 0 else line_end

    def _test_around(self, block: Block) -> Block:
        return next((each for each in block.outwards() if each in self.tests), self.source.root)

    def _read_assertions(self) -> None:
        source, read = self.source, 0
        for found, block in self._find(f"(?P<failure>{FAILURE})|{ASSERTION}"):
            if found.start() < read or (block in self.tests and found.start() < block.body < block.end):
                continue
            test = self._test_around(block)
            if found["failure"]:  # Its message is not what it checks.
                start, end = found.span()
            else:  # `x.should == 1` begins before its keyword.
                start, end = block.start if found[0][0] == "." else found.start(), block.end
            # What is indented under `with raises(...)` or `assertAll(...)` is part of it.
            read = end
            can_fail = found["failure"] or self._can_fail(start, end)
            (self.assertions if can_fail else self.on_constants)[test].append(
                self._guarded(block, test, start, end)
            )
            if can_fail and test is source.root:
                headings = (source.bare[each.start : each.body][:300] for each in block.outwards())
                self.checkers.update(islice(filter(None, map(function_defined, headings)), 1))

    def _read_helper_calls(self) -> None:
        """A call whose result is used is more likely a factory's than a check."""
        source, read = self.source, 0
        for block in source.blocks if self.checkers else ():
            found = _CALL_STATEMENT.match(source.bare, block.start)
            if not found or found[1] not in self.checkers or block.start < read or block in self.tests:
                continue
            if (test := self._test_around(block)) is not source.root:
                self.helper_calls[test].append(self._guarded(block, test, block.start, block.end))
                read = block.end

    def _guarded(self, block: Block, test: Block, start: int, end: int) -> Statement:
        """A check with the conditions around it, so that a new condition shows as an edit."""
        source = self.source
        guard = _BRANCH if test is source.root else _GUARD
        guards = [each for each in block.outwards(until=test) if guard.match(source.bare, each.start)]
        conditions = (source.code[each.start : min(each.body, start)][:300] for each in guards[2::-1])
        return self._statement(start, end, " ".join((*conditions, "")))

    def _can_fail(self, start: int, end: int) -> bool:
        bare = self.source.bare[start:end]
        is_chained = self.source.bare[start - 1 : start + 6] == ".expect"  # As in `request(app).expect(200)`.
        if len(bare) > 300 or is_chained or re.match(r"expect\.|expect[A-Z]", bare):
            return True
        is_own = _OWN_RECEIVER.search(self.source.bare, max(0, start - 2), start) and bare.startswith(
            "assert"
        )
        is_constant = not is_own and not re.search(r"[^\W\d]", _MATCHER_WORDS.sub("", bare))
        return not is_constant and not _ALWAYS_TRUE.fullmatch(normalised(self.source.code[start:end]))

    def _read_skips(self) -> None:
        source, language, read = self.source, self.language, 0
        suites = {block for test in self.tests for block in test.outwards()}
        pattern = rf"(?P<skip>{language.skip})|{language.may_skip}|(?P<returns>\breturn\b)"
        for found, block in self._find(pattern):
            test, is_heading = self._test_around(block), block in self.tests or block in self.groups
            if found.start() < read or (found["returns"] and not self._returns_early(found, block, test)):
                continue
            if language.tests_in_source and test is source.root and not (block in suites or "#!" in found[0]):
                continue
            scope = block if is_heading else block.parent or block
            is_direct = is_heading or (
                found.start() == block.start
                and not compiled(language.attribute).match(source.bare, block.start)
                and (scope in self.tests or scope in self.groups or scope is source.root)
                and not re.search(r" (?:if|unless) ", source.heading(block))
            )
            if is_direct and (found["skip"] or found["returns"]):
                self.skips[scope].append(self._statement(*found.span()))
            else:
                read = self._end_of(found, block)
                around = (each for each in block.outwards() if each in self.tests or each in self.groups)
                self.possible_skips[next(around, source.root)].append(self._statement(found.start(), read))
        if language is PYTHON:  # Of two tests with one name, only the last runs.
            named = self.tests | self.groups
            last = {(block.parent, name): block for block, name in named.items()}
            for block, name in named.items():
                if (winner := last[block.parent, name]) is not block:
                    self.skips[block].append(Statement("", f"a second {name}", source.line(winner.start)))
        if not matches(language.collected, self.path):
            self.skips[source.root].append(Statement("", "a file name that runners do not collect", 1))

    def _returns_early(self, found: re.Match[str], block: Block, test: Block) -> bool:
        """Whether this leaves the test itself, and not a function in it, with more of the test to come."""
        bare, is_in_heading = self.source.bare, found.start() < test.body
        return (
            test in self.tests
            and (not is_in_heading or bare[found.end() : test.body] in ("", ";"))
            and all(_BRANCH.match(bare, each.start) for each in block.outwards(until=test))
            and bool(_WORD.search(bare, found.end() if is_in_heading else block.end, test.end))
        )
