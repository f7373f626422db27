import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.reports import parsers
from adapters.reports.collection import keeping_python_path
from adapters.reports.parsers import BadReport, parse_reports, with_report
from policy.config.keys import GateCommand
from policy.model.evidence import TestOutcome
from policy.model.revision import Baseline
from state.workflow.documents import BASELINE
from tests.policy.gates.builders import run


def parse(text, name="report"):
    return with_report(run(1), parse_reports([(name, text.encode())], "/work"), str).tests


def go(*events):
    return "\n".join(
        json.dumps(dict(zip(("Action", "Package", "Test"), e.split(), strict=False))) for e in events
    )


def junit(body, attributes='classname="a.B" name="c"'):
    return f"<testsuites><testsuite><testcase {attributes}>{body}</testcase></testsuite></testsuites>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (junit("<flakyFailure/><system-out>\x1b[0m</system-out>"), {"a.B > c": "passed"}),
        (junit('<failure message="expected ImportError: x"/>'), {"a.B > c": "failed"}),
        (junit('<error type="java.lang.NoClassDefFoundError" message="x"/>'), {"a.B > c": "not_loaded"}),
        (junit("<skipped/>", 'name="c" file="/work/t/a.py"'), {"t/a.py::c": "skipped"}),
        ("\ufeff<testsuites/>", {}),
        (go("run p T", "pass p T", "pass p", "skip q"), {"p > T": "passed"}),
        (go("start p", "fail p") + "\n# a build error", {"p": "not_loaded"}),
        (
            go("run p T", "run p U", "pass p U", "fail p"),
            {"p": "failed", "p > T": "failed", "p > U": "passed"},
        ),
        (
            "TAP version 14\n    ok 1 - a\n    not ok 2 - b\n      ---\n      ok 9 - quoted\n      ...\n"
            "    1..2\nnot ok 1 - group # time=3ms\nnot ok 2 c # TODO\nok 3 d # SKIP why\n1..3",
            {"group": "failed", "group > a": "passed", "group > b": "failed", "c": "skipped", "d": "skipped"},
        ),
        (
            "    not ok 1 - a\nnot ok 1 - t/a.js\nnot ok 2 - t/b.js\n1..2",
            {"t/b.js": "not_loaded", "t/a.js::a": "failed"},
        ),
        (
            "ok 1 same\nnot ok 2 same\nok 3 same #2\n1..3",
            {"same": "failed", "same #2": "passed", "same 2": "passed"},
        ),
        (
            '<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>'
            '<UnitTestResult testId="1" testName="A.B.C" outcome="Failed"/></Results><TestDefinitions>'
            '<UnitTest id="1"><TestMethod className="A.B"/></UnitTest></TestDefinitions></TestRun>',
            {"A.B > C": "failed"},
        ),
    ],
)
def test_each_format_gives_ids_and_outcomes(text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuite name="&b;"/>', "document type"),
        ('<!DOCTYPE a SYSTEM "absent.dtd"><testsuite/>', "document type"),
        ("<testsuite>&b;</testsuite>", "malformed"),
        ("<testsuite><testcase", "malformed"),
        ("<testsuite>" * 101, "too deep"),
        ("<coverage/>", "neither"),
        ("3 passed in 0.1s", "TAP with a plan"),
        (junit("").replace("<testcase", '<testcase name="d"/>' * 3 + "<testcase"), "more than 3"),
    ],
)
def test_a_bad_report_is_refused(text, why, monkeypatch):
    monkeypatch.setattr(parsers, "MAX_TESTS", 3)
    with pytest.raises(BadReport, match=why):
        parse(text)


def test_ids_are_bounded_printable_and_the_same_in_every_run():
    first, second = (
        parse(f"passed\t/work/a.rb\t\x1b[1mis #<A:0x{n}0007f00aa>\0{'x' * 999}", "a.tsv") for n in (1, 2)
    )
    [test] = first
    assert first == second
    assert test.startswith("a.rb::is #<A:0x>x") and len(test) == parsers.MAX_ID


def test_ids_and_messages_are_redacted():
    results = parse_reports([("a.tsv", b"failed\t\tkey hunter2\tgot hunter2")], "/work")
    done = with_report(run(1), results, lambda text: text.replace("hunter2", "***"))
    assert (done.tests, done.messages) == ({"key ***": "failed"}, {"key ***": "got ***"})


def test_one_secret_among_many_ids_is_redacted_in_few_searches():
    lines = [f"passed\t\ttest {'hunter2' if number == 4950 else number}" for number in range(5001)]
    searched = []

    def redact(text):
        searched.append(text)
        return text.replace("hunter2", "***")

    done = with_report(run(0), parse_reports([("a.tsv", "\n".join(lines).encode())], "/work"), redact)
    assert len(done.tests) == 5001 and "test ***" in done.tests and len(searched) < 200


def test_a_large_report_is_stored_small_and_comes_back_whole():
    runs = run(1, **{f"test_{number}": "passed" for number in range(5000)}, old="failed"), run(0)
    stored = BASELINE.dump(Baseline(commit="c", runs=runs))
    assert BASELINE.parse(stored).runs == runs
    assert BASELINE.parse(stored).runs[0].tests["tests/test_a.py::old"] is TestOutcome.FAILED
    assert len(stored) < 25_000


@pytest.mark.parametrize("pattern", ["/tmp/a.xml", "../a.xml", "!a.xml", " "])
def test_a_named_report_must_be_inside_the_repository(pattern):
    with pytest.raises(ValueError, match="inside the repository"):
        GateCommand(name="tests", run="make test", report=pattern)


@given(
    st.sampled_from([b"", b"<", b"{", b"1..1\nok ", b"passed\t"]),
    st.binary(),
    st.sampled_from(["a", "a.tsv"]),
)
def test_any_bytes_give_outcomes_or_a_refusal(start, rest, name):
    try:
        tests = parse_reports([(name, start + rest)], "/work")
    except BadReport:
        return
    assert all(test.encode() and "\0" not in test for test, *_ in tests)


@pytest.mark.parametrize(
    ("script", "wanted"),
    [
        ("PYTHONPATH=src pytest", "PYTHONPATH=/r:src pytest"),
        (
            "cd a && A='x y' \\\n  PYTHONPATH=\"$PWD\" pytest",
            "cd a && A='x y' \\\n  PYTHONPATH=/r:\"$PWD\" pytest",
        ),
        (
            "# Don't.\nexport PYTHONPATH=a; env PYTHONPATH=b t",
            "# Don't.\nexport PYTHONPATH=/r:a; env PYTHONPATH=/r:b t",
        ),
        ("cat a | PYTHONPATH='' t", "cat a | PYTHONPATH=/r'' t"),
        ("grep -q PYTHONPATH=src .env", None),
        ("test \"$(cat a)\" = 'x; PYTHONPATH=src'", None),
        ("cat >.env <<END\nPYTHONPATH=src\nEND", None),
        ("MY_PYTHONPATH=src pytest", None),
    ],
)
def test_only_assignments_to_the_python_path_keep_our_reporter(script, wanted):
    assert keeping_python_path(script, "/r") == (wanted or script)
