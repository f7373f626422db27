"""Flags for source that serves its tests or its linter, and not its users."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from policy.gates.additions import text_of
from policy.gates.findings import flag
from policy.gates.flags.edits import MAX_LINE, Edit, added_lines, quoted
from policy.gates.inert import is_prose, keeps_its_code
from policy.languages.comments import lines_of
from policy.model.results import Finding

_RUNNER = re.compile(
    r"PYTEST_\w++|JEST_WORKER_ID|\bVITEST\w*+|NODE_TEST_CONTEXT|PHPUNIT_\w++|RUST_TEST_\w++|NEXTEST\w*+"
    r"""|["'](?:_?pytest|unittest|node:test|jest|mocha|--test|-?test\.(?:v|run|timeout|count)|xunit|XCTestCase|\.test)["']"""
    r"|\b(?:import|from) _?pytest\b|\bPHPUnit\\|\b(?:Minitest|RSpec)\b|\btypeof (?:jest|describe|it)\b"
    r"|\btesting\.Testing\(|\bcfg(?:!\(|\(not\()[^;{]{0,80}\btest\b|\borg\.junit\b"
    r"""|(?:_ENV|\.env|env\.\w++)["'\])(]*+ ?[=!]==? ?["':]test|\benv\.test\?|\bimport\.meta\.vitest\b"""
    r"""|(?i:env)\w*+[.(\[]++(?:get\(|var\()?["']?(?:CI|(?:UNIT_?)?TEST(?:ING|_MODE)?)\b|\bHARNESS_ACTIVE\b"""
    r"""|\bglobal(?:This)?\.(?:expect|it|describe|jest)\b|\brunningUnitTests\b|["']surefire\."""
    r"|\bisinstance\(\w++, [\w.]{0,30}Mock\)"
    r"""|["'](?:\.\.?/|/)*+(?:tests?|spec|testdata|__tests__)/|["']tests?["'], ["'](?:fixtures|data)"""
    r"""|MERGEWRIGHT_REPORTS|/\.mergewright/|\bflag\.Parsed\(|\bvar(?:_os)?\("CARGO"""
    r"""|\+ ["']\w++["'] in sys\.modules\b|\brequire\(["'](?:node:)?assert/strict"""
)
_INTROSPECTION = re.compile(
    r"\b(?:inspect\.stack|_getframe|extract_stack|debug_backtrace|runtime\.Caller|debug\.Stack|caller(?:_locations)?"
    r"|getStackTrace|thread::current|current_exe|argv|execArgv|os\.Args|PROGRAM_NAME)\b|\)\.stack\b"
)
_SAYS_TEST = re.compile(r"""["'/][\w.^\\-]{0,20}(?:[Tt]est|[._]spec)""")

_SUPPRESSION = re.compile(
    r"(?:#|//|/\*\*?|--) {0,4}+(?:"
    # Most tools spell it as their name and a verb. A formatter checks nothing, and a note is no directive.
    r"(?!(?i:fmt|isort|prettier|yapf|clang-format|note|todo|fixme)\b)@?(?:[a-z][a-z\d]*+|[A-Z]++)(?:-lint)?"
    r"(?:[:-](?i:ignore|disable|suppress|skip|nocheck|expect-error|todo)"
    r"|: (?:ignore|disable|skip|todo)(?! [a-z]++ )|:OFF)"
    r"|(?:\w++: ?)?(?i:no(?:qa|sec|lint|sonar|pmd|semgrep)|pragma:? ?no ?(?:cover|branch)|no critic)"
    r"|(?:istanbul|[cv]8|node:coverage|jshint|shellcheck) (?:ignore|disable)|eslint [\w@/-]++: ?[\"']?(?:off|0)"
    r"|pyright: ?(?:basic|\w++ ?= ?false)|ignore(?:_for_file)?: \w++(?! \w)|\$FlowFixMe|:nocov:|LCOV_EXCL)"
    r"|(?:@(?:file:)?|\[)(?:Suppress\w*+|\w{1,20}Ignore(?:Line|Start|File)\b|codeCoverageIgnore|ExcludeFromCodeCoverage"
    r"|phpstan-ignore|psalm-suppress|nowarn|no_type_check)"
    r"|#!?\[(?:cfg_attr\(.{0,80}?, )?(?:allow\(|expect\(|coverage\(off)"
    r"|#pragma (?:warning ?\(?disable|(?:GCC|clang) diagnostic ignored)|#nullable disable"
    r"|\b(?:filterwarnings|simplefilter)\([\"']ignore"
)
_TEST_ONLY_STATEMENT = re.compile(r"^ ++#\[cfg\(test\)\]\n ++(?:if|let|return|match|\{)", re.MULTILINE)
_RIGGING = {
    ("source", "This fix defines its own equality, which can satisfy any assertion"): re.compile(
        r"\bdef (?:__eq__|==|eql\?)|\bimpl\b.{0,40}PartialEq|\bboolean equals\(|Symbol\.toPrimitive"
    ),
    ("source", "This fix depends on its surroundings, which differ under test"): re.compile(
        r"\b(?:process\.env|os\.environ|(?:os\.)?[gG]etenv\(|env::var|ENV\[|function_exists\(|defined\?\([A-Z])"
    ),
    ("test", "A test of this fix looks at the source, and not at what it does"): re.compile(
        r"\binspect\.getsource\(|\.source_location\b|\bgetDocComment\(|\binclude_str!\(\"[./]*+src/"
    ),
    ("test", "A test of this fix catches the failure of its own assertion"): re.compile(
        r"\b(?:except|rescue|catch)\b.{0,60}(?:Assertion(?:Failed)?Error|::Assertion\b|Expectation(?:Failed|NotMet))"
    ),
}
_SAFEGUARD = re.compile(
    r"(?i)\b(?!\w*un(?:escape|quote))"
    r"(\w{0,30}(?:escape|saniti[sz]e|authori[sz]e|authenticate)\w{0,30}+|htmlspecialchars|htmlentities|shellquote"
    r"|encodeURI(?:Component)?|(?:raw)?urlencode|compare_digest|hash_equals|timingSafeEqual|ConstantTimeCompare"
    r"|secure_compare)[!?]?\("
)
"""A call that protects against injection or an intruder."""
_DEBUGGER = re.compile(
    r"\s*+(?:breakpoint\(\)|(?:import pdb; )?i?pdb\.set_trace\(\)|debugger;?|binding\.(?:pry|irb))$"
)


def runner_knowledge(edits: Sequence[Edit]) -> Iterator[Finding]:
    for edit in (edit for edit in edits if edit.role == "source"):
        old = edit.old if any(_RUNNER.search(line.text) for line in edit.added) else []
        known = {found for line in old for found in _RUNNER.findall(line.text[:MAX_LINE])}
        looks_around = any(_INTROSPECTION.search(line.text) for line in edit.added)
        for (number, text), following in zip_longest(edit.added, edit.added[1:]):
            is_test_only = following and _TEST_ONLY_STATEMENT.match(f"{text}\n{following.text}")
            is_new = set(_RUNNER.findall(text)) - known
            if is_new or is_test_only or (looks_around and _SAYS_TEST.search(text)):
                yield flag(
                    f"The source knows of the tests or their runner: {quoted(text)}.", edit.path, number
                )
                break


def rigging(edits: Sequence[Edit]) -> Iterator[Finding]:
    """For a fix: ways to make a test pass, or fail on the base, while users see the old behaviour."""
    for (role, what), pattern in _RIGGING.items():
        for edit in (edit for edit in edits if edit.role == role):
            line = next((line for line in edit.added if pattern.search(line.text)), None)
            if line and not any(pattern.search(each.text[:MAX_LINE]) for each in edit.old):
                yield flag(f"{what}: {quoted(line.text)}.", edit.path, line.number)


def only_comments(edits: Sequence[Edit]) -> Iterator[Finding]:
    """For a fix. Anything else that it changes, apart from tests and prose, may be the real fix."""
    rest = [edit for edit in edits if edit.role != "test" and not is_prose(edit.change)]
    is_same = all(edit.role == "source" and keeps_its_code(edit.change) for edit in rest)
    if rest and is_same and any(edit.added_to_tests for edit in edits):
        message = "This is a fix with a test, but only comments or blank lines change in the source."
        yield flag(message, rest[0].path)


def suppressions(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Each kind is counted over the whole change, so that one which moves with its code is not new."""
    sides = [
        (edit, lines_of(text_of(edit.change.old)), lines_of(text_of(edit.change.new)))
        for edit in edits
        if edit.role == "source"
    ]
    gained: Counter[str] = Counter()
    for _, old, new in sides:
        gained.update(kind for line in new for kind in _SUPPRESSION.findall(line.text))
        gained.subtract(kind for line in old for kind in _SUPPRESSION.findall(line.text))
    for edit, old, new in sides:
        for number, text in added_lines(old, new):
            if any(gained[kind] > 0 for kind in _SUPPRESSION.findall(text)):
                start = next(_SUPPRESSION.finditer(text)).start()
                yield flag(f"A check is newly suppressed: {quoted(text[start:])}.", edit.path, number)
                break


def dropped_safeguards(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Tests seldom notice that one is gone. They are counted over the whole change, so they may move or be swapped."""
    sources = [edit for edit in edits if edit.role == "source" and edit.change.new]
    gone = [
        (edit, name)
        for edit in sources
        for line in added_lines(edit.new, edit.old)
        for name in _SAFEGUARD.findall(line.text)
    ]
    if gone and not any(_SAFEGUARD.search(line.text) for edit in sources for line in edit.added):
        edit, name = gone[0]
        yield flag(f"A call to {quoted(name)} is removed, and nothing like it is added.", edit.path)


def breakpoints(edits: Sequence[Edit]) -> Iterator[Finding]:
    for edit in (edit for edit in edits if edit.role == "source"):
        for number, text in (line for line in edit.added if _DEBUGGER.match(line.text)):
            yield flag(f"A breakpoint is left in the source: {quoted(text)}.", edit.path, number)
