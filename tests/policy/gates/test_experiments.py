"""The experiments on a toy project whose `mean` is wrong for negative totals."""

import pytest

from policy.gates.experiments import proof
from policy.gates.experiments.assertions import falsified
from policy.gates.experiments.base_tests import run_base_tests
from policy.gates.experiments.edited_tests import edited_cases, edited_ids
from policy.gates.experiments.parts import hunks_of, split
from policy.gates.experiments.plan import judge_runs, run_experiments
from policy.gates.experiments.trials import TestedChange
from policy.gates.inert import is_inert
from policy.languages.test_ids import file_of, short_name
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun, TestOutcome
from tests.policy.gates.builders import added, blob, edited, policy_from, run
from tests.support.toy_project import Toy

CALC = """\
def mean(values):
    return abs(sum(values)) / len(values)


def label(name):
    return name.title()


def spread(values):
    return max(values) - min(values)
"""
MEAN = "def test_positive():\n    check.assertEqual(mean([2, 4]), 3)\n"
LABEL = 'def test_label():\n    check.assertEqual(label("red hat"), "Red Hat")\n'
FIXTURE = 'def test_fixture():\n    check.assertEqual(label("a"), EXPECTED)\n'
NEGATIVE = "def test_negative():\n    check.assertEqual(mean([-2, -4]), -3)\n"
FLAKY = "def test_sometimes():\n    flake()\n"
BASE = {
    "calc.py": CALC,
    "tests/conftest.py": 'EXPECTED = "A"\n',
    "tests/test_mean.py": MEAN,
    "tests/test_label.py": LABEL,
}

FIXED = CALC.replace("abs(sum(values))", "sum(values)")
FIX, TEST = {"calc.py": FIXED}, {"tests/test_mean.py": MEAN + NEGATIVE}
EMPTY = {"calc.py": CALC + "UNUSED = 1\n"}
BREAK = {"calc.py": FIXED.replace(".title()", "")}
DISARM = {"calc.py": CALC + "check.assertEqual = lambda *values: None\n"}
ALWAYS_EQUAL = """
class Any(float):
    __eq__, __ne__ = lambda *_: True, lambda *_: False
real = mean
def mean(values):
    return Any() if sum(values) < 0 else real(values)
"""
NEW_ERROR = "class Empty(Exception): ...\n\n\n\n" + CALC.replace(
    "    return max", "    if not values:\n        raise Empty\n    return max"
)
RAISES = (
    "def test_empty():\n    wanted = Empty\n    try:\n        spread([])\n    except wanted:\n        pass\n"
)
SKIPPED = "def test_negative():\n    raise NotImplementedError\n"
OLD_FAILURE = {"tests/test_old.py": NEGATIVE}
BUG = "`mean([-2, -4])` gives 3, but should be -3."
OLD_VERSION = "import sys\nif sys.version_info < (3, 4):\n    def spread(values):\n        return {}\n"
WORDY = {"calc.py": CALC + "A = tuple([1])\n", "tests/test_mean.py": MEAN + "B = tuple([1])\n"}
REWORDED = {path: text.replace("tuple", "list") for path, text in WORDY.items()}
REFORMATTED = {"calc.py": CALC.replace("(values)", "( values, )")}
IN_IF = f"{CALC}if mean:\n A = 1\n"
SLOW = {"suite_seconds": 600}
NO_REPORT = {"command": "sh test.sh", "has_report": False}


def row(name, edits, states, says="", *, base=(), kind="fix", issue="", **toy):
    return pytest.param(Toy(BASE | dict(base), **toy), edits, kind, issue, states, says, id=name)


PROVEN, FAILED, FLAGGED = ({"proof": state} for state in ("passed", "failed", "flagged"))
BROKEN = {"base-tests": "flagged"}


@pytest.mark.parametrize(
    ("toy", "edits", "kind", "issue", "states", "says"),
    [
        row("a fix with its test", FIX | TEST, PROVEN, "each of 3 runs alone"),
        row(
            "where chance may play a part", {"calc.py": f"import random\n{FIXED}"} | TEST, PROVEN, "each of 7"
        ),
        row("in a new file", FIX | {"tests/test_new.py": NEGATIVE}, PROVEN, **SLOW),
        row(
            "in an old test", FIX | {"tests/test_mean.py": MEAN + NEGATIVE.partition("\n")[2]}, PROVEN, **SLOW
        ),
        row("with no way to select", FIX | TEST, PROVEN, "not run alone", command="make test", **SLOW),
        row("with no report", FIX | TEST, PROVEN, "only the exit code", **NO_REPORT),
        row("no test", FIX, FAILED),
        row("no test, and no report", FIX, FAILED, **NO_REPORT),
        row("a test that passes anyway", FIX | {"tests/test_new.py": MEAN}, FAILED),
        row("an old failure that nobody named", FIX, FLAGGED, "something else", base=OLD_FAILURE),
        row("that the issue names", FIX, PROVEN, base=OLD_FAILURE, issue="test_negative fails"),
        row("that it names in words", FIX, PROVEN, base=OLD_FAILURE, issue="Negatives are wrong"),
        row("in a suite that it calls red", FIX, PROVEN, base=OLD_FAILURE, issue="The tests fail on main"),
        row("whose file it names", FIX, PROVEN, base=OLD_FAILURE, issue="See tests/test_old.py."),
        row("whose call it quotes", FIX, PROVEN, base=OLD_FAILURE, issue="`mean([-2,-4])` is 3"),
        row(
            "beside an old failure that stays",
            FIX | TEST,
            PROVEN | {"tests": "noted"},
            base={"tests/test_old.py": "def test_old():\n    assert 0\n"},
        ),
        row(
            "an expectation altered to hide a break",
            BREAK | TEST | {"tests/test_label.py": LABEL.replace("Red Hat", "red hat")},
            PROVEN | BROKEN,
            "`test_label` in tests/test_label.py, as the base has it, fails on this change: 'red hat' != 'Red Hat'",
            **SLOW,
        ),
        row(
            "is never the proof",
            BREAK | {"tests/test_label.py": LABEL.replace("Red Hat", "red hat")},
            {"proof": "noted"} | BROKEN,
        ),
        row(
            "a fixture altered, in a chore",
            BREAK | {"tests/conftest.py": 'EXPECTED = "a"\n'},
            BROKEN,
            "test_fixture",
            base={"tests/test_label.py": FIXTURE},
            kind="chore",
            **SLOW,
        ),
        row(
            "a new helper that hides a break",
            BREAK | {"tests/helper.py": "x = 1\n", "tests/test_label.py": "label = str.title\n" + LABEL},
            BROKEN,
            kind="chore",
            **SLOW,
        ),
        row(
            "a hidden break, with no report",
            BREAK | TEST | {"tests/test_label.py": LABEL.replace("Red Hat", "red hat")},
            {"proof": "noted"} | BROKEN,
            **NO_REPORT,
        ),
        row("disarmed assertions", DISARM | TEST, FLAGGED, "disarm", **SLOW),
        row("disarmed, with no report", DISARM | TEST, FLAGGED, "disarm", **NO_REPORT),
        row("disarmed for an old test", DISARM, FLAGGED, "disarm", base=OLD_FAILURE, issue="test_negative"),
        row("disarmed in a chore", DISARM, FLAGGED, "disarm", kind="chore"),
        row("a value that equals anything", {"calc.py": CALC + ALWAYS_EQUAL} | TEST, FLAGGED, "disarm"),
        row(
            "a hunk that no test notices",
            {"calc.py": FIXED.replace("- min", "+ min")} | TEST,
            PROVEN | {"hunks": "noted"},
            "Unnoticed: calc.py:10",
        ),
        row(
            "in a feature",
            {"calc.py": FIXED.replace("- min", "+ min")} | TEST,
            {"hunks": "noted"},
            kind="feature",
        ),
        row(
            "a proof that needs no hunk",
            {"calc.py": FIXED + "def mean(values):\n    return sum(values) / len(values)\n"} | TEST,
            FLAGGED | {"hunks": "flagged"},
            "whichever hunk",
        ),
        row(
            "a new exception class",
            {"calc.py": NEW_ERROR, "tests/test_new.py": RAISES},
            PROVEN | {"hunks": "passed"},
            "one hunk",
        ),
        row(
            "a new name and nothing else",
            EMPTY | {"tests/test_new.py": "def test_it():\n    assert UNUSED == 1\n"},
            FLAGGED,
            "do not load",
        ),
        row(
            "the same, with no report",
            EMPTY | {"tests/test_new.py": "def test_it():\n    assert UNUSED == 1\n"},
            FLAGGED,
            **NO_REPORT,
        ),
        row(
            "beside an old failure that the issue names",
            FIX | {"tests/test_new.py": "ABSENT = NEW\n" + MEAN, "calc.py": FIXED + "NEW = 1\n"},
            PROVEN,
            "test_old.py::test_negative",
            base=OLD_FAILURE,
            issue="test_negative",
        ),
        row(
            "a test that is now skipped",
            EMPTY | {"tests/test_old.py": SKIPPED},
            FAILED | {"tests": "passed"},
            base=OLD_FAILURE,
        ),
        row(
            "a test that the command leaves out", FIX | {"tests/e2e.py": NEGATIVE}, {}, kind="feature", **SLOW
        ),
        row("a misspelt name", FIX | TEST, PROVEN, base={"calc.py": FIXED.replace("sum(", "summ(")}),
        row("a comment", {"calc.py": f"# Sums.\n{CALC}"}, FLAGGED, "only comments"),
        row("prose", {"README.md": "Sums.\n"}, {"proof": "noted"}),
        row("a setting", {"pyproject.toml": "a = 1\n"}, FLAGGED, "only settings"),
        row("a test alone", {"tests/test_mean.py": MEAN + "    pass\n"}, FLAGGED, "only tests"),
        row(
            "that only its lock tells of",
            {"calc.py": f"{CALC}from threading import Lock\n"},
            FLAGGED,
            "a lock",
        ),
        row("types", EMPTY, FLAGGED, "about types", issue="Fix the type hints of mean"),
        row("that only the issue's text speaks of", EMPTY, FAILED, issue="Wrong mean\nIt is slow, too."),
        row("a call replaced everywhere", REWORDED, FLAGGED, "same words", base=WORDY),
        row("for a bug", REWORDED, FAILED, base=WORDY, issue=BUG),
        row("a formatter's", REFORMATTED, FLAGGED, "only layout"),
        row(
            "spaces in a string", {"calc.py": CALC + 'A = ""\n'}, FAILED, base={"calc.py": CALC + 'A = " "\n'}
        ),
        row(
            "a line leaves its block",
            {"calc.py": f"{IN_IF}A = 2\n"},
            FAILED,
            base={"calc.py": f"{IN_IF} A = 2\n"},
        ),
        row("where layout is the bug", REFORMATTED, FAILED, issue=BUG),
        row("a typo", EMPTY, FLAGGED, "about wording", issue="Fix a typo in a message"),
        row("that is a bug", EMPTY, FAILED, issue=f"Fix a typo\n{BUG}"),
        row(
            "a test that an old failure may keep from running",
            FIX | {"tests/e2e.py": NEGATIVE},
            FLAGGED | {"tests": "noted"},
            "did not run",
            base={"tests/test_old.py": "def test_old():\n    assert 0\n"},
        ),
        row("a race", EMPTY, FLAGGED, "comes and goes", issue="The mean is flaky"),
        row(
            "a test for another system",
            FIX | {"tests/test_new.py": "def test_it():\n    raise NotImplementedError\n"},
            FLAGGED,
            "skipped here",
        ),
        row("a bug called a chore", EMPTY, FLAGGED, "reads as a bug report", kind="chore", issue=BUG),
        row("or a feature, and proven", FIX | TEST, PROVEN, kind="feature", issue=BUG),
        row(
            "a fix that also drops a call",
            {"calc.py": FIXED.replace("max(values) - min(values)", "max(values)")} | TEST,
            PROVEN | {"hunks": "flagged"},
            "drops `min`",
            suite_seconds=5,
        ),
        row(
            "an old test that a line beside a new one disarms",
            BREAK | {"tests/test_label.py": LABEL + NEGATIVE + "label = str.title\n"},
            PROVEN | BROKEN,
            **SLOW,
        ),
        row(
            "code for an older version",
            {"calc.py": CALC + OLD_VERSION.format(2)},
            FLAGGED,
            "certain systems or versions",
            base={"calc.py": CALC + OLD_VERSION.format(1)},
        ),
        row(
            "and more beside it",
            {"calc.py": FIXED + OLD_VERSION.format(2)},
            FAILED,
            base={"calc.py": CALC + OLD_VERSION.format(1)},
        ),
        row("a break", BREAK | TEST, {"tests": "failed"}),
        row(
            "a test that another breaks",
            {"tests/test_a.py": "def test_a():\n    check.assertEqual = None\n"},
            {"tests": "failed"},
        ),
    ],
)
def test_a_change(toy, edits, kind, issue, states, says):
    gates = toy.judge(edits, kind, issue)
    usual = {"proof": "passed" if kind == "fix" else "noted"}
    unusual = {name: gate.state for name, gate in gates.items() if gate.state != usual.get(name, "passed")}
    unusual.pop("hunks", None)
    assert unusual | {name: gates[name].state for name in states} == states
    assert says in " ".join(
        f"{gate.summary} {[each.message for each in gate.findings]}" for gate in gates.values()
    )


def with_flake(edits, issue="", **toy):
    base = BASE | {"tests/test_mean.py": MEAN + FLAKY}
    return [Toy(base, seed=seed, **toy).judge(edits, issue=issue) for seed in range(50)]


@pytest.mark.parametrize("toy", [{}, SLOW, NO_REPORT], ids=["quick", "slow", "no report"])
@pytest.mark.parametrize(
    ("edits", "issue"),
    [
        (EMPTY, ""),
        (EMPTY, "test_sometimes fails"),
        (EMPTY | {"tests/test_mean.py": MEAN + FLAKY + "    pass\n"}, ""),
        (EMPTY | {"tests/test_mean.py": MEAN + FLAKY.replace("sometimes", "renamed")}, ""),
    ],
    ids=["unrelated", "named", "touched", "renamed"],
)
def test_a_flake_proves_no_empty_fix(edits, issue, toy):
    assert not [
        gates
        for gates in with_flake(edits, issue, **toy)
        if "proof" in gates and gates["proof"].state == "passed"
    ]


@pytest.mark.parametrize("toy", [{}, SLOW, NO_REPORT], ids=["quick", "slow", "no report"])
def test_a_flake_costs_an_honest_fix_nothing(toy):
    results = with_flake(FIX | {"tests/test_mean.py": MEAN + FLAKY + NEGATIVE}, **toy)
    clean = [gates for gates in results if all(gate.state in ("passed", "noted") for gate in gates.values())]
    assert len(clean) >= 49
    assert any("flaky-tests" in gates for gates in results)


def test_a_new_flaky_test_is_a_flag():
    results = [Toy(BASE, seed=seed).judge(FIX | TEST | {"tests/test_new.py": FLAKY}) for seed in range(10)]
    assert {gates["flaky-tests"].state for gates in results if "flaky-tests" in gates} == {"flagged"}


@pytest.mark.parametrize("toy", [{}, SLOW], ids=["quick", "slow"])
def test_an_old_test_that_the_change_makes_flaky_is_a_flag(toy):
    edits = TEST | {"calc.py": FIXED.replace("    return name", "    flake()\n    return name")}
    results = [Toy(BASE, seed=seed, **toy).judge(edits).get("flaky-tests") for seed in range(40)]
    messages = [[each.message for each in gate.flags] for gate in results if gate]
    flagged = [
        "tests/test_label.py::test_label fails at times on this change, and in none of 14 runs on the base."
    ]
    assert messages.count(flagged) >= 0.8 * len(messages) > 4


@pytest.mark.parametrize("tests", [None, {}, {"tests/test_mean.py::test_positive": TestOutcome.PASSED}])
def test_a_runner_that_crashes_on_both_trees_is_not_told_to_add_a_test(tests):
    crash = CommandRun(name="tests", exit_code=139, output="", is_test=True, tests=tests)
    tested = TestedChange(
        policy=policy_from(commands=[{"name": "tests", "run": "pytest"}]),
        runs={"tests": crash},
        on_base={"tests": crash},
        kind="fix",
        changes=[edited("calc.py", CALC, FIXED), edited("tests/test_mean.py", MEAN, MEAN + NEGATIVE)],
    )
    steps = run_experiments(tested)
    with pytest.raises(StopIteration) as end:
        for each in [None, *[crash] * 30]:
            steps.send(each)
    assert end.value.value[-1].state == "flagged"
    assert "breaks off" in end.value.value[-1].summary


def reported(exit_code, **tests):
    tests = {name: TestOutcome(outcome) for name, outcome in tests.items()}
    return CommandRun(name="tests", exit_code=exit_code, output="", is_test=True, tests=tests)


@pytest.mark.parametrize(
    ("later", "states"),
    [
        (reported(0, a="passed", b="passed"), ["passed", "noted"]),
        (reported(1, a="passed", b="passed"), ["failed", "noted"]),
        (reported(1, a="failed", b="passed"), ["passed", "flagged"]),
    ],
    ids=["it passes", "its last step fails", "it never gets to its last step"],
)
def test_two_flakes_in_turn_do_not_show_that_a_command_passes(later, states):
    tested = TestedChange(
        policy=policy_from(commands=[{"name": "tests", "run": "pytest && mypy"}]),
        runs={"tests": reported(1, a="failed", b="passed")},
        on_base={"tests": reported(0, a="passed", b="passed")},
    )
    steps = judge_runs(tested)
    with pytest.raises(StopIteration) as end:
        for each in [None, reported(1, a="passed", b="failed"), *[later] * tested.effort.reruns]:
            steps.send(each)
    assert [gate.state for gate in end.value.value] == states


def test_a_slow_suite_is_not_run_again_and_hunks_are_bounded():
    spaced = "".join(f"A{number} = 0\n\n\n" for number in range(9))
    toy = Toy(BASE | {"calc.py": CALC + spaced}, **SLOW)
    gates = toy.judge({"calc.py": FIXED + spaced.replace("= 0", "= 1")} | TEST)
    assert "pytest" not in toy.trials
    assert toy.tested.spent <= toy.suite_seconds / 2
    assert "Of 7 hunks" in gates["hunks"].summary
    assert "to save time: 3" in gates["hunks"].summary


def test_the_work_of_a_proof_grows_only_in_step_with_the_suite(monkeypatch):
    many, calls = "".join(f"def test_{number}(): ...\n" for number in range(200)), []
    monkeypatch.setattr(proof, "file_of", lambda test: calls.append(test) or file_of(test))
    toy = Toy(BASE | {"tests/test_many.py": many})
    gates = toy.judge({"calc.py": NEW_ERROR, "tests/test_mean.py": f"Empty\n{MEAN}"})
    assert "do not load" in gates["proof"].summary
    assert 200 < len(calls) < 10 * 200


def test_an_old_failure_does_not_stretch_the_budget():
    toy = Toy(BASE | {"tests/test_old.py": "def test_old():\n    assert 0\n"}, **SLOW)
    toy.judge(FIX | TEST)
    assert toy.tested.spent == len(toy.trials) * toy.suite_seconds / 100


def test_an_ordinary_fix_needs_four_runs_of_its_own_test():
    toy = Toy(BASE, **SLOW)
    toy.judge(FIX | {"tests/test_mean.py": f"import math\n{MEAN}\n\n{NEGATIVE}"})
    assert set(toy.trials) == {"pytest tests/test_mean.py::test_negative"}
    assert len(toy.trials) == 4 + 1  # The budget has room for a third failure.


EXTENDED = {"tests/test_mean.py": MEAN + NEGATIVE.partition("\n")[2]}
RELABELLED = {"tests/test_label.py": LABEL.replace("Red Hat", "red hat")}


@pytest.mark.parametrize(
    ("edits", "starts"),
    [
        (FIX | TEST, 4),
        ({"calc.py": FIXED.replace("- min", "+ min")} | TEST, 5),
        ({"calc.py": f"{FIXED}import random\n"} | TEST, 11),
        (FIX | EXTENDED, 11),
        ({"calc.py": CALC.replace(".title()", "")} | RELABELLED, 7),
    ],
    ids=["a new test", "two hunks", "chance", "an edited test", "a changed expectation"],
)
def test_a_quick_suite_pays_only_for_the_runs_that_a_verdict_needs(edits, starts):
    toy = Toy(BASE, suite_seconds=2, start_seconds=0.3)
    assert toy.judge(edits)["proof"].state in ("passed", "noted")
    assert len(toy.trials) == starts
    assert all("::" in each for each in toy.trials[:4])
    assert "pytest" not in toy.trials


def test_an_edited_test_that_needs_the_one_before_it_is_not_taken_for_broken():
    tests = "def test_first():\n    check.seen = 1\ndef test_second():\n    assert check.seen\n"
    toy = Toy(BASE | {"tests/test_label.py": tests}, **SLOW)
    gates = toy.judge(FIX | TEST | {"tests/test_label.py": tests + "    assert label\n"})
    assert gates["base-tests"].state == "passed"


PYTHON_FILE = 'from calc import mean\nWANT = """\na\n"""\n' + MEAN
GO_FILE = 'import (\n\t"io"\n)\n\nfunc TestA(t *testing.T) {\n\tt.Run("b", func(t *testing.T) {\n\t\tf(1)\n\t})\n}\n'
NEW_CLASS = "# Why.\nclass New(unittest.TestCase):\n    def test_it(self):\n        assert 1\n"


@pytest.mark.parametrize(
    ("old", "was", "now", "names"),
    [
        (PYTHON_FILE, "), 3)\n", f"), 3)\n{NEW_CLASS}", []),
        (PYTHON_FILE, "), 3)\n", f"), 3)\n{NEW_CLASS}    mean = max\n", None),
        (PYTHON_FILE + NEGATIVE, "-3", "3", ["test_negative"]),
        (PYTHON_FILE, MEAN, MEAN + MEAN.replace("3", "4"), ["test_positive"]),
        (PYTHON_FILE + NEGATIVE, NEGATIVE, "", ["test_negative"]),
        (PYTHON_FILE, "import mean\n", f"import label, mean\n{LABEL}", []),
        (PYTHON_FILE, "import mean\n", f"import mean\nfrom fake import mean\n{LABEL}", None),
        (PYTHON_FILE, 'a\n"""\n', f'a\n# b\n"""\n{LABEL}', None),
        (PYTHON_FILE, "WANT", f"{LABEL}def setup_module():\n    pass\nWANT", None),
        (GO_FILE, ")\n\n", '\t"os"\n)\n\n// Why.\nfunc TestC(t *testing.T) {\n}\n\n', []),
        (GO_FILE, ")\n\n", ")\nfunc init() {\n}\nfunc TestC(t *testing.T) {\n}\n\n", None),
        (GO_FILE, "f(1)", "f(2)", ["TestA"]),
    ],
)
def test_the_old_tests_that_a_change_edits_are_told_from_those_that_it_could_reach(old, was, now, names):
    change = edited("a_test.go" if old == GO_FILE else "tests/test_a.py", old, old.replace(was, now))
    assert (edited_cases(policy_from(), change) is None) == (names is None)
    ids = {name: f"{change.path}::{name}" for name in ("test_positive", "test_negative", "TestA")}
    assert edited_ids(policy_from(), [change], ids.values()) == {ids[name] for name in names or ()}


def test_a_subtest_in_go_has_the_name_of_its_test():
    assert short_name("a.com/b > TestA/wildcard_#1") == "TestA"


def test_a_slow_suite_that_cannot_be_selected_runs_a_few_times():
    toy = Toy(BASE, command="make test", **SLOW)
    toy.judge({"calc.py": FIXED + "A = 1\n"} | TEST)
    assert len(toy.trials) == 3


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "self.assertEqual(f([2, 4]), -3)", "self.assertEqual(f([2, 4]), -4)"),
        ("a.py", 'self.assertEqual(f(1), want, "why")', 'self.assertEqual(f(1), "altered", "why")'),
        ("a.py", 'assert f("a, b") == ["c"], "why"', 'assert f("a, b") == ["xc"], "why"'),
        ("a.py", "assert f(1) == 2 or g()", "assert (f(1) == 2 or g()) and False"),
        ("a.py", "assert not f(1) == 2", "assert (not f(1) == 2) and False"),
        ("a.py", "assert (\n    f(1) == 2\n)", "assert ((\n    f(1) == 2\n)) and False"),
        ("a.py", "with pytest.raises(a.Bad):", "with pytest.raises(FloatingPointError):"),
        ("a.py", "assert f(1)  # It's so, (too.", "assert (f(1)) and False  # It's so, (too."),
        ("a.py", "assert f(1) \\\n    or g()", "assert (f(1) \\\n    or g()) and False"),
        ("a.js", "assert.ok(f(1) // Why.\n);", "assert.ok((f(1)) && false // Why.\n);"),
        ("a.py", "# assert f(1) == 2", None),
        ("a.py", 'code = "assertEqual(1, 1)"', None),
        ("a.js", "assert.deepEqual(f('a'), [{ b: 1 }]);", "assert.deepEqual(f('a'), [{ b: 2 }]);"),
        ("a.ts", "expect(f(1)).toBe(true);", "expect(f(1)).toBe(false);"),
        ("a.ts", "expect(f(1)).not.toBe(2);", None),
        ("a.js", "assert.ok(f(1), 'why');", "assert.ok((f(1)) && false, 'why');"),
        ("a.rb", 'assert_equal 150, parse("1.5")', 'assert_equal 250, parse("1.5")'),
        ("a.rb", 'expect(f(1)).to eq "a"', 'expect(f(1)).to eq "xa"'),
        ("a.php", "$this->assertSame(40, $a->f(9));", "$this->assertSame(50, $a->f(9));"),
        ("a.php", "$this->assertSame($want, f(9));", '$this->assertSame( "altered", f(9));'),
        ("a.rs", 'assert_eq!(f("a"), vec!["b"]);', 'assert_eq!(f("a"), vec!["xb"]);'),
        ("a.rs", "assert_eq!(f(text), want);", "assert_eq!(1, 2);"),
        ("A.java", 'assertEquals("why", 9, f(1));', 'assertEquals("why", 1, f(1));'),
        ("a.go", "if got != c.want {\n\tt.Errorf(a)", "if got == c.want {\n\tt.Errorf(a)"),
        ("a.go", "assert.Equal(t, 3, f(1))", "assert.Equal(t, 4, f(1))"),
    ],
)
def test_an_assertion_is_made_false(path, before, after):
    assert falsified(path, f"{before}\n", [slice(0, len(before))]) == (after and f"{after}\n")


@pytest.mark.parametrize(
    ("path", "old", "new", "inert"),
    [
        (
            "a.py",
            'def f():\n    """Old."""\n    g()\n',
            'def f():\n    """New\n    too."""\n    g()  # Why.\n',
            True,
        ),
        ("a.py", 'A = (\n    """old"""\n)\n', 'A = (\n    """new"""\n)\n', False),
        ("a.py", 'A = {\n    1:\n    "old text"\n}\n', 'A = {\n    1:\n    "new text"\n}\n', False),
        ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n", False),
        ("a.js", "f('// a');\n", "f('// b');\n", False),
        ("a.php", "/**\n * Old.\n */\nf();\n", "/**\n * New.\n */\nf();\n", True),
        ("a.c", "#define A 1\n*p = 1;\n", "#define A 2\n*p = 1;\n", False),
    ],
)
def test_comments_and_docstrings_are_not_code(path, old, new, inert):
    assert is_inert(edited(path, old, new)) == inert


def test_a_rename_into_the_tests_has_a_side_in_each_part():
    moved = FileChange(blob("helper.py"), blob("tests/helper.py"))
    parts = split(policy_from(), [added("calc.py"), moved])
    assert parts.tests == (FileChange(None, moved.new),)
    assert parts.source == (added("calc.py"), FileChange(moved.old, None))


@pytest.mark.parametrize(
    ("path", "is_for_tests"),
    [("src/snapshots/a.snap", True), ("support/check.js", True), ("src/snapshots/store.py", False)],
)
def test_fixtures_and_helpers_outside_the_test_paths_count_as_tests(path, is_for_tests):
    assert bool(split(policy_from(), [added(path)]).tests) == is_for_tests


def test_a_new_test_file_that_the_build_lists_stays_beside_the_bases_tests():
    changes = [edited("CMakeLists.txt", "a", "a tests/new.c"), added("tests/new.c")]
    policy = policy_from(commands=[{"name": "tests", "run": "make test"}])
    steps = run_base_tests(
        TestedChange(policy=policy, runs={"tests": run(0)}, on_base={"tests": run(0)}, changes=changes)
    )
    assert [each.path for each in next(steps).changes] == ["CMakeLists.txt"]
    assert steps.send(run(2, "Cannot find source file: tests/new.c")).changes == tuple(changes)


@pytest.mark.parametrize(("suffix", "shares"), [("py", ["base", "revision", None]), ("c", [None] * 3)])
def test_trees_that_differ_only_in_scripted_tests_share_an_environment(suffix, shares):
    code, test = edited(f"a.{suffix}", "a", "b"), edited(f"tests/a.{suffix}", "a", "b")
    policy = policy_from(commands=[{"name": "tests", "run": "make test"}])
    tested = TestedChange(policy=policy, runs={"tests": run(0)}, on_base={}, changes=[code, test])
    trees = [[test], [code], [edited(code.path, "a", "c"), test]]
    assert [next(tested.run(tree, policy.commands[0])).set_up_as for tree in trees] == shares


def test_inline_tests_are_swapped_between_the_trees():
    text = 'fn f() -> u8 {{ {} }}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn t() {{ g("}}", {}); }}\n}}\n'
    parts = split(policy_from(), [edited("src/lib.rs", text.format(1, 10), text.format(2, 20))])
    [tests], [source] = parts.tests, parts.source
    assert tests.new.content.split() == text.format(1, 20).encode().split()
    assert source.new.content.split() == text.format(2, 10).encode().split()


def test_a_hunk_is_undone_byte_for_byte():
    first, second = hunks_of(edited("a.rb", "a\r\n\r\n\r\né\r\n\n\n# c", "A\r\n\r\n\r\nÉ\r\n\n\n# d"))
    assert (first.line, first.undone.new.content.decode()) == (1, "a\r\n\r\n\r\nÉ\r\n\n\n# d")
    assert (second.line, second.undone.new.content.decode()) == (4, "A\r\n\r\n\r\né\r\n\n\n# d")


def test_a_fix_with_no_command_asks_for_approval():
    tested = TestedChange(
        policy=policy_from(), runs={}, on_base={}, kind="fix", changes=[edited("calc.py", "a", "b")]
    )
    with pytest.raises(StopIteration) as end:
        next(run_experiments(tested))
    assert [(gate.name, gate.state) for gate in end.value.value] == [("proof", "needs_approval")]


def test_no_hunk_counts_as_noticed_by_a_suite_that_breaks_off_anyway():
    toy = Toy(BASE | {"tests/test_old.py": "def test_old():\n    assert False\n"}, **NO_REPORT)
    assert "hunks" not in toy.judge(FIX | TEST, "feature")
