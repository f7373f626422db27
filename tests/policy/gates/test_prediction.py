"""What is run early, on a prediction of the suite's results, and what spares a `setup`."""

import pytest

from policy.gates.experiments.edited_tests import likely_ids
from policy.gates.experiments.plan import run_experiments
from policy.gates.experiments.prediction import (
    has_room_to_speculate,
    is_as_predicted,
    is_worth_predicting,
    predict_runs,
)
from policy.gates.experiments.trials import CheckoutCost, Effort
from policy.model.evidence import CommandRun, TestOutcome
from tests.policy.gates.builders import added, edited, policy_from
from tests.policy.gates.test_experiments import BASE, EMPTY, FIX, FIXED, MEAN, NEGATIVE, TEST
from tests.support.toy_project import Toy

PYTHON = "class TestA:\n    def test_old(self):\n        assert f(1)\n"
GO = "package a\n\nfunc TestOld(t *testing.T) {\n\tt.Fatal(1)\n}\n"
GO_NEW = 'func TestNew(t *testing.T) {\n\tt.Run("row", func(t *testing.T) {\n\t\tt.Fatal(2)\n\t})\n}\n'
NESTED = "describe('outer', () => {\n describe('inner', () => {\n  it('adds', () => assert(f(1)))\n })\n})\n"
RUST = "#[cfg(test)]\nmod tests {{\n    #[test]\n    fn old() {{ assert!(f(1)); }}\n{}}}\n"


@pytest.mark.parametrize(
    ("change", "known", "expected"),
    [
        (
            edited("tests/test_a.py", PYTHON, f"{PYTHON}\n    def test_new(self):\n        assert f(2)\n"),
            "tests/test_a.py::TestA::test_old",
            {"tests/test_a.py::TestA::test_new"},
        ),
        (
            edited("tests/test_a.py", PYTHON, f"{PYTHON}        assert f(2)\n"),
            "tests/test_a.py::TestA::test_old",
            {"tests/test_a.py::TestA::test_old"},
        ),
        (added("tests/test_b.py", PYTHON), "tests/test_a.py::test_a", {"tests/test_b.py::TestA::test_old"}),
        (added("test/b.js", NESTED), "test/a.js::a", {"test/b.js::outer > inner > adds"}),
        (edited("a_test.go", GO, GO + GO_NEW), "example.com/a > TestOld/row", {"example.com/a > TestNew"}),
        (added("b/b_test.go", GO), "example.com/a > TestOld", set()),
        (
            edited(
                "src/lib.rs", RUST.format(""), RUST.format("    #[test]\n    fn new() { assert!(f(2)); }\n")
            ),
            "app > a::tests::old",
            {"app > a::tests::new"},
        ),
    ],
)
def test_the_ids_of_a_change_s_tests_are_guessed_from_the_base_s(change, known, expected):
    assert likely_ids(policy_from(), [change], [known]) == expected


def predicting(edits, **options):
    toy = Toy(BASE, suite_seconds=20, **options)
    toy.start(edits)
    toy.tested.runs = dict(toy.tested.on_base)
    return toy, toy.run(predict_runs)


@pytest.mark.parametrize(
    "edits",
    [
        FIX | TEST,
        FIX | {"tests/test_new.py": NEGATIVE},
        FIX | {"tests/test_mean.py": f"{MEAN}    check.assertEqual(mean([-2]), -2)\n"},
        {"calc.py": FIXED.replace("min(values)", "min(*values)")} | TEST,
        EMPTY | {"tests/test_new.py": MEAN},
    ],
)
def test_a_prediction_asks_for_the_trials_that_the_real_results_do(edits):
    (early, is_predicted), real = predicting(edits), Toy(BASE, suite_seconds=20)
    [first] = early.keys
    early.run(run_experiments)
    real.judge(edits)

    assert is_predicted and first[0][0] is None
    assert early.keys[1:] == real.keys != []


def test_nothing_is_predicted_if_the_change_s_own_test_fails():
    assert not predicting(EMPTY | TEST)[1]


@pytest.mark.parametrize("options", [{"command": "make test"}, {"has_report": False}])
def test_a_suite_that_cannot_be_narrowed_runs_on_the_base_early(options):
    edits = FIX | TEST
    (early, is_predicted), real = predicting(edits, **options), Toy(BASE, suite_seconds=20, **options)
    early.run(run_experiments)
    real.judge(edits)

    assert is_predicted and early.keys[0] == real.keys[0]


@pytest.mark.parametrize(
    ("other_jobs", "processors", "workflows", "expected"),
    [
        (0, 2, 10, True),
        (0, 1, 10, False),
        (0, 8, 1, False),
        (1, 2, 10, False),
        (6, 8, 8, True),
        (7, 16, 8, False),
    ],
)
def test_a_second_sandbox_needs_an_idle_processor_and_place(other_jobs, processors, workflows, expected):
    assert (
        has_room_to_speculate(other_jobs=other_jobs, processors=processors, workflows=workflows) is expected
    )


@pytest.mark.parametrize(("seconds", "expected"), [(0.5, False), (2, True), (19, True), (20, False)])
def test_a_suite_is_predicted_unless_it_is_quick_or_near_its_time_limit(seconds, expected):
    [command] = policy_from(commands=[{"name": "tests", "run": "pytest", "timeout_seconds": 60}]).commands
    run = CommandRun(name="tests", exit_code=0, output="", seconds=seconds)

    assert is_worth_predicting([(command, run)], Effort()) is expected


@pytest.mark.parametrize(("installs_a_copy", "setups"), [(False, 0), (True, 2)])
def test_hunks_are_set_up_anew_only_if_the_tests_read_a_copy(installs_a_copy, setups):
    toy = Toy(BASE, checkout=CheckoutCost(0.1, has_run_setup=True), installs_a_copy=installs_a_copy)
    gates = toy.judge({"calc.py": FIXED.replace("min(values)", "min(*values)")} | TEST)

    assert (gates["proof"].state, toy.setups) == ("passed", setups)
    assert [each.line for each in gates["hunks"].findings] == [10]


@pytest.mark.parametrize("has_run_setup", [False, True])
def test_hunks_that_are_undone_twice_still_raise_their_flag(has_run_setup):
    twice = {"calc.py": f"{FIXED}\n\ndef mean(values):\n    return sum(values) / len(values)\n"}
    toy = Toy(BASE, suite_seconds=20, start_seconds=1, checkout=CheckoutCost(0.1, has_run_setup))

    assert "whichever hunk" in toy.judge(twice | TEST)["proof"].summary


@pytest.mark.parametrize(("failing", "expected"), [("", True), ("old", True), ("new", False)])
def test_only_a_new_failure_refutes_the_prediction(failing, expected):
    def run(failing):
        tests = {
            each: TestOutcome.FAILED if each == failing else TestOutcome.PASSED for each in ("old", "new")
        }
        return CommandRun(name="tests", exit_code=int(bool(failing)), output="", tests=tests)

    assert is_as_predicted([run(failing)], [run("old")]) is expected
