"""Runs experiments on a toy Python project in this process, in place of git, the sandbox and pytest."""

import random
import shlex
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

from policy.gates.experiments.plan import paths_to_read, run_experiments
from policy.gates.experiments.trials import CheckoutCost, Effort, TestedChange
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun, TestOutcome
from tests.policy.gates.builders import blob, policy_from

FLAKE_RATE = 0.3


@dataclass
class Toy:
    """Each test file sees the names of `calc.py` and `tests/conftest.py`, `assertEqual` and `flake`."""

    base: dict[str, str]
    command: str = "pytest"
    has_report: bool = True
    suite_seconds: float = 0.1
    """A run of selected tests takes a hundredth of it."""
    start_seconds: float = 0
    """What each run takes beside that."""
    seed: int = 0
    trials: list[str] = field(default_factory=list)
    keys: list = field(default_factory=list)
    tested: TestedChange | None = None
    checkout: CheckoutCost = field(default_factory=CheckoutCost)
    installs_a_copy: bool = False
    """Then tests see the `calc.py` of the tree that was set up."""
    setups: int = 0

    def judge(self, edits, kind="fix", issue=""):
        self.start(edits, kind, issue)
        return {gate.name: gate for gate in self.run(run_experiments)}

    def start(self, edits, kind="fix", issue=""):
        self._random, revision = random.Random(self.seed), self.base | edits
        policy = policy_from(commands=[{"name": "tests", "run": self.command, "test_paths": ["test_*.py"]}])
        self.tested = TestedChange(
            policy=policy,
            on_base={"tests": self._run(self.base, self.command)},
            runs={"tests": self._run(revision, self.command)},
            kind=kind,
            issue=issue,
            changes=[
                FileChange(blob(path, self.base[path]) if path in self.base else None, blob(path, text))
                for path, text in edits.items()
            ],
            effort=Effort(),
            checkout=self.checkout,
        )
        self._revision = revision

    def run(self, experiment):
        revision = self._revision
        self.tested.files = {
            path: revision[path].encode() for path in paths_to_read(self.tested) if path in revision
        }
        steps, run = experiment(self.tested), None
        try:
            while trial := steps.send(run):
                edited = {each.path: each.new.content.decode() for each in trial.changes or ()}
                self.trials.append(trial.command.run)
                self.keys.append(trial.key)
                self.setups += trial.changes is not None and not trial.set_up_as
                if self.installs_a_copy and trial.set_up_as == "revision":
                    edited["calc.py"] = revision["calc.py"]
                run = self._run(revision if trial.changes is None else self.base | edited, trial.command.run)
        except StopIteration as end:
            return end.value

    def _run(self, files, command):
        wanted = shlex.split(command)[1:] if command.startswith("pytest") else []
        names = {"check": SimpleNamespace(assertEqual=assert_equal), "flake": self._flake}
        tests, messages = {}, {}
        for path in sorted(path for path in files if path.startswith("tests/test_")):
            try:
                for each in ("calc.py", "tests/conftest.py"):
                    exec(files.get(each, ""), names)
                own = dict(names)
                if not wanted or any(each.startswith(path) for each in wanted):
                    exec(files[path], own)
            except (NameError, SyntaxError):
                tests[path] = TestOutcome.NOT_LOADED
                continue
            for name in (name for name in list(own) if name.startswith("test_")):
                test = f"{path}::{name}"
                if not wanted or path in wanted or test in wanted:
                    tests[test], messages[test] = outcome_of(own[name])
        seconds = self.start_seconds + self.suite_seconds / (100 if wanted else 1)
        run = CommandRun(name="tests", exit_code=0, output="", is_test=True, tests=tests, seconds=seconds)
        run = replace(run, exit_code=int(bool(run.failures)), messages=messages)
        return (
            run
            if self.has_report
            else replace(run, tests=None, messages={}, output=" ".join(messages.values()))
        )

    def _flake(self):
        assert self._random.random() >= FLAKE_RATE


def assert_equal(got, expected):
    if got != expected:
        raise AssertionError(f"{got!r} != {expected!r}")


def outcome_of(test):
    try:
        test()
    except NotImplementedError:
        return TestOutcome.SKIPPED, ""
    except Exception as error:
        return TestOutcome.FAILED, str(error) if isinstance(error, AssertionError) else repr(error)
    return TestOutcome.PASSED, ""
