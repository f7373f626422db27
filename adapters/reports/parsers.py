"""Parsers of test reports: JUnit XML, TRX, `go test -json`, TAP, and the lines that our own reporters write.

The code under test writes these, so they are untrusted.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import count, islice
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from policy.languages.test_ids import make_id
from policy.model.evidence import CommandRun, TestOutcome
from policy.text.characters import printable

MAX_TESTS = 100_000
MAX_ELEMENTS, MAX_DEPTH = 500_000, 100
MAX_ID, MAX_ERROR = 300, 2000
MAX_MESSAGES, MAX_MESSAGE = 100, 300
_IDS_AT_ONCE = 100

FAILED, NOT_LOADED, PASSED, SKIPPED = TestOutcome

# The start of a test's error, if the test only missed a name. Such a failure says nothing about behaviour.
_MISSING_NAME = re.compile(
    r"(?:[\w.\\]+\.)?(?:Import|ModuleNotFound|Indentation|NoClassDefFound|NoSuchField|Load)Error\b"
    r"|java\.lang\.(?:NoSuchMethodError|ClassNotFoundException)|fixture '\w+' not found"
    r"|AttributeError: (?:module |<module |type object ).*(?:has no|does not have the) attribute"
    r"|\w*Error(?: \[\w+\])?: (?:Cannot find (?:module|package)|Failed to (?:resolve import|load url))"
    r"|SyntaxError: .*does not provide an export|TypeError: (?:\(0 ?, [^)]*\)|\w+) is not a (?:function|constructor)"
    r"|NameError: uninitialized constant"
    r"|NoMethodError: undefined method \S+ for (?:\S+:(?:Module|Class)|module|class)\b"
    r"|Error: (?:Call to undefined (?:function|method)|(?:Class|Interface|Trait) \S+ not found|Undefined constant)"
)
_TAP_POINT = re.compile(r"( *)(not )?ok\b *\d* *(?:- )?(.*)")


class BadReport(ValueError):
    """A report is malformed, or passes a limit."""


class Result(NamedTuple):
    """What a report says of one test."""

    test: str
    outcome: TestOutcome
    error: str = ""


def parse_reports(reports: Iterable[tuple[str, bytes]], root: str) -> list[Result]:
    """Merge the named reports of one run. `root` is the path at which the runner saw the repository."""
    results = (result for name, content in reports for result in _parse(name, content))
    found = [each._replace(test=_stable(each.test, root)) for each in islice(results, MAX_TESTS)]
    if next(results, None):
        raise BadReport(f"it has more than {MAX_TESTS:,} tests")
    return found


def with_report(run: CommandRun, results: list[Result], redact: Callable[[str], str]) -> CommandRun:
    """Give a run its tests and their messages."""
    results = list(_with_redacted_ids(results, redact))
    tests, messages, seen, order = {}, dict[str, str](), Counter[str](), list(TestOutcome).index
    # Namesakes are numbered worst first, so that neither their order nor one more that passes hides a failure.
    for test, outcome, error in sorted(results, key=lambda each: (each.test, order(each.outcome))):
        seen[test] += 1
        test = test if seen[test] == 1 else f"{test} #{seen[test]}"
        tests[test] = outcome
        if error.strip() and outcome in (FAILED, NOT_LOADED) and len(messages) < MAX_MESSAGES:
            messages[test] = " ".join(redact(printable(error[:MAX_ERROR])).split())[:MAX_MESSAGE]
    return replace(run, tests=tests, messages=messages)


def _with_redacted_ids(results: list[Result], redact: Callable[[str], str]) -> Iterator[Result]:
    """Few ids hold a secret and each search has a fixed cost, so they are searched many at a time."""
    for start in range(0, len(results), _IDS_AT_ONCE):
        some = results[start : start + _IDS_AT_ONCE]
        ids = "\n".join(each.test for each in some)
        yield from some if redact(ids) == ids else (each._replace(test=redact(each.test)) for each in some)


def _stable(test: str, root: str) -> str:
    """Remove from an id what differs between runs or cannot be shown, and bound its length."""
    test = " ".join(printable(test[:MAX_ERROR]).replace(f"{root}/", "").split())
    test = re.sub(r"(?<=[ :@])0x[0-9a-f]{8,}", "0x", test)
    test = re.sub(r" #(\d+)$", r" \1", test) or "(unnamed)"
    return test if len(test) <= MAX_ID else f"{test[: MAX_ID - 9]}~{sha256(test.encode()).hexdigest()[:8]}"


def _parse(name: str, content: bytes) -> Iterator[Result]:
    start = content[:200].removeprefix(b"\xef\xbb\xbf").lstrip()[:1]
    if start == b"<":
        root = _xml(content)
        if root.tag not in ("testsuites", "testsuite", "TestRun"):
            raise BadReport("its XML is neither JUnit nor TRX")
        return _trx(root) if root.tag == "TestRun" else _junit(root, "")
    lines = (line[0] for line in re.finditer(r".+", content.decode(errors="replace")))
    return _own(lines) if name.endswith(".tsv") else _go(lines) if start == b"{" else _tap(lines)


def _failure(error: str) -> TestOutcome:
    return NOT_LOADED if _MISSING_NAME.match(printable(error[:MAX_ERROR]).strip()) else FAILED


def _own(lines: Iterable[str]) -> Iterator[Result]:
    for line in lines:
        outcome, file, name, error, *_ = *line.split("\t", 4), "", "", ""
        if outcome not in list(TestOutcome):
            raise BadReport("a line of it names no outcome")
        test = make_id(name, file=file and posixpath.normpath(file))
        yield Result(test, _failure(error) if outcome == FAILED else TestOutcome(outcome), error)


def _xml(content: bytes) -> Element:
    """Parse XML that has no document type, and so no entities of its own."""
    parser, tree, elements, depth = expat.ParserCreate(), TreeBuilder(), count(1), 0

    def refuse(*_: object) -> None:
        raise BadReport("its XML declares a document type")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if next(elements) > MAX_ELEMENTS or depth > MAX_DEPTH:
            raise BadReport("its XML is too large or too deep")
        tree.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        tree.end(tag)

    parser.buffer_text = True
    parser.StartDoctypeDeclHandler, parser.CharacterDataHandler = refuse, tree.data
    parser.StartElementHandler, parser.EndElementHandler = start, end
    try:
        # Runners copy a test's output into the report, with bytes that XML forbids.
        parser.Parse(
            re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", content.decode(errors="replace")).strip(), True
        )
    except expat.ExpatError as error:
        raise BadReport(f"its XML is malformed ({error})") from None
    return tree.close()


def _junit(suite: Element, file: str) -> Iterator[Result]:
    for child in suite:
        if child.tag in ("testsuite", "testsuites"):
            yield from _junit(child, child.get("file", file))
        elif child.tag == "testcase":
            name, scope, path = child.get("name", ""), child.get("classname", ""), child.get("file", file)
            scope = "" if scope == name else scope
            test = make_id(make_id(name, scope=scope), file=path) if path else make_id(name, scope=scope)
            yield Result(test, *_junit_outcome(child))


def _junit_outcome(case: Element) -> tuple[TestOutcome, str]:
    for fault in (*case.findall("failure"), *case.findall("error")):
        # PHPUnit has the message in the text, after the name of the test.
        message = fault.get("message") or (fault.text or "")[:MAX_ERROR].strip().split("\n", 1)[-1]
        errors = map(_failure, (f"{fault.get('type')}: {message}", message))
        return NOT_LOADED if NOT_LOADED in errors or message == "collection failure" else FAILED, message
    if (skipped := case.find("skipped")) is not None:
        # CTest writes this for a test whose program was not built.
        return NOT_LOADED if skipped.get("message") == "Unable to find executable" else SKIPPED, ""
    return SKIPPED if case.get("status") in ("disabled", "notrun") else PASSED, ""


def _trx(run: Element) -> Iterator[Result]:
    outcomes = {"Passed": PASSED, "NotExecuted": SKIPPED, "Inconclusive": SKIPPED}
    classes = {
        test.get("id"): method.get("className", "")
        for test in run.iterfind("TestDefinitions/UnitTest")
        for method in test.iterfind("TestMethod")
    }
    for result in run.iterfind("Results/UnitTestResult"):
        scope = classes.get(result.get("testId"), "")
        name = result.get("testName", "").removeprefix(f"{scope}.")
        error = result.findtext("Output/ErrorInfo/Message", "")
        yield Result(make_id(name, scope=scope), outcomes.get(result.get("outcome", ""), FAILED), error)


def _go(lines: Iterable[str]) -> Iterator[Result]:
    outcomes = {"pass": PASSED, "fail": FAILED, "skip": SKIPPED}
    running: dict[str, str] = {}  # With the last line that each test printed.
    started, explained = set(), set()
    for line in lines:
        try:
            event = json.loads(line)
            action, package, name = str(event["Action"]), str(event["Package"]), str(event.get("Test", ""))
        except (ValueError, LookupError, TypeError, RecursionError):
            continue  # Go prints build errors between the events.
        test = make_id(name, scope=package)
        if name and action == "run":
            running[test] = ""
            started.add(package)
        elif action == "output" and test in running and str(event.get("Output")).startswith("  "):
            running[test] = str(event["Output"])
        elif name and action in outcomes:
            explained.update([package] if action == "fail" else [])
            yield Result(test, outcomes[action], running.pop(test, ""))
        elif action == "fail" and package not in explained:
            yield Result(test, FAILED if package in started else NOT_LOADED)
    # The program ended during these.
    yield from (Result(test, FAILED) for test in running)


def _tap(lines: Iterable[str]) -> Iterator[Result]:
    """Parse TAP, in which subtests are indented and come before their parent."""
    points: list[tuple[int, str, TestOutcome]] = []
    has_plan, yaml_end = False, None
    for line in map(str.rstrip, lines):
        if yaml_end or line.lstrip() == "---":
            yaml_end = None if line == yaml_end else yaml_end or line.replace("---", "...")
        elif point := _TAP_POINT.match(line[:MAX_ERROR]):
            name, *directive = re.split(r"(?i)(?:^| )# *(?=skip|todo|time=)", point[3], maxsplit=1)
            is_skipped = directive and not directive[0].startswith("time=")
            points.append((len(point[1]), name, SKIPPED if is_skipped else FAILED if point[2] else PASSED))
        elif line.startswith("Bail out!"):
            points.append((0, "Bail out!", NOT_LOADED))
        has_plan |= bool(re.match(r"1\.\.\d|Bail out!", line))
        if len(points) > MAX_TESTS:
            raise BadReport(f"it has more than {MAX_TESTS:,} tests")
    if not has_plan:
        raise BadReport("it is not JUnit XML, TRX, `go test -json`, or TAP with a plan")
    yield from _with_parents(points)


def _with_parents(points: list[tuple[int, str, TestOutcome]]) -> Iterator[Result]:
    """Name TAP's points, given with their indents, after their parents. The outermost may be a file."""
    failed_files, explained = [], set()
    parents: list[tuple[int, str]] = []
    for indent, name, outcome in reversed(points):
        parents = [*(parent for parent in parents if parent[0] < indent), (indent, name)][:MAX_DEPTH]
        first, *rest = (name for _, name in parents)
        is_file = re.fullmatch(r"\S+\.[cm]?[jt]sx?", first)
        test = make_id(" > ".join(rest), file=first) if is_file else " > ".join([first, *rest])
        if is_file and not rest and outcome is FAILED:
            failed_files.append(first)
        else:
            explained.update([first] if outcome is FAILED else [])
            yield Result(test, outcome)
    yield from (Result(file, NOT_LOADED) for file in failed_files if file not in explained)
