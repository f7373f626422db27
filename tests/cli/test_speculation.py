"""Trials that run beside the suite, in real sandboxes."""

import asyncio
import os
import time
from collections import Counter

import pytest

from adapters.git.errors import GitError
from adapters.git.workspaces.workspace import Workspace
from controller.check.changes import CheckedChange
from controller.check.judge import check_runtime, judge_change
from controller.effects import experiments
from controller.effects.speculation import Speculation
from controller.settings import Settings
from policy.gates.experiments.trials import Effort
from tests.support.repos import make_repo

TESTS = """\
import unittest
from half import half

class Half(unittest.TestCase):
    def test_positive(self):
        self.assertEqual(half(4), 2)
"""
NEW_TEST = "\n    def test_negative(self):\n        self.assertEqual(half(-4), -2)\n"
BASE = {
    ".mergewright.toml": '[[commands]]\nname = "tests"\nrun = "python3 -m unittest"\n',
    "half.py": "def half(n):\n    return abs(n) / 2\n",
    "test_half.py": TESTS,
}
FIX = {"half.py": "def half(n):\n    return n / 2\n", "test_half.py": TESTS + NEW_TEST}


@pytest.fixture
async def judge(tmp_path, monkeypatch):
    """Judges a change. Events set the order of the two workspaces' launches, so that no clock does."""
    monkeypatch.setattr(experiments, "EFFORT", Effort(spare_seconds=0, speculate_from_seconds=0))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    repo = make_repo(tmp_path / "app", BASE)
    run, hand_over, base = Workspace.run, Speculation.hand_over, repo.head("main")

    async def judge(files, *, early_launches, fault=None):
        """The suite ends once so many early launches are asked for. The last of them starts only then."""
        launches, log, asked, handed_over = [], [], asyncio.Event(), asyncio.Event()

        async def late(self, runs):
            await asked.wait()
            await hand_over(self, runs)
            handed_over.set()
            await asyncio.sleep(0)

        async def counted(self, launch, **options):
            launches.append(self._folder.name)
            if launches.count("speculation") == early_launches and not asked.is_set():
                asked.set()
                await handed_over.wait()
                launches.append("went on")
                if fault:
                    raise fault
            return await run(self, launch, **options)

        monkeypatch.setattr(Speculation, "hand_over", late)
        monkeypatch.setattr(Workspace, "run", counted)
        head = repo.commit(files, "Fix negative numbers")
        change = CheckedChange(
            base_branch="main", base=base, merge_base=base, head=head, messages=("Fix",), kind="fix"
        )
        gates = await judge_change(runtime, repo.path, change, log.append)
        return {gate.name: gate.state for gate in gates}, Counter(launches), log

    async with check_runtime(Settings(data_dir=tmp_path / "data")) as runtime:
        yield judge


async def test_early_trials_are_taken_over_and_logged_once(judge):
    states, launches, log = await judge(FIX, early_launches=4)

    # The suite on the base and on the change; then twice on the base, alone on the change, and falsified.
    assert (states["proof"], launches) == ("passed", {"scratch": 2, "speculation": 4, "went on": 1})
    assert ["test_negative" in line for line in log] == [False] * 2 + [True] * 4


@pytest.mark.parametrize("fault", [GitError("The disk is full."), OSError(24, "Too many open files")])
async def test_a_trial_that_the_second_workspace_fails_is_run_in_the_first(judge, fault):
    states, launches, _ = await judge(FIX, early_launches=2, fault=fault)

    assert (states["proof"], launches) == ("passed", {"scratch": 5, "speculation": 2, "went on": 1})


async def test_early_trials_are_ended_when_the_suite_fails(judge):
    broken = FIX | {"half.py": "def half(n):\n    return -2\n"}
    states, launches, _ = await judge(broken, early_launches=1)

    assert (states["tests"], launches["speculation"], launches["went on"]) == ("failed", 1, 0)


async def test_a_pause_costs_the_experiments_none_of_their_time(tmp_path, monkeypatch):
    monkeypatch.setattr(experiments, "EFFORT", Effort(spare_seconds=300))
    run, monotonic, pauses = Workspace.run, time.monotonic, []

    async def after_a_pause(self, launch, **options):
        options["freezer"].freeze()
        pauses.append(200)
        options["freezer"].thaw()
        return await run(self, launch, **options)

    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(pauses))
    monkeypatch.setattr(Workspace, "run", after_a_pause)
    untested = "\n" * 9 + "def name(text):\n    return text.strip().lower()\n"
    repo = make_repo(tmp_path / "app", BASE | {"half.py": BASE["half.py"] + untested})
    base = repo.head("main")
    head = repo.commit(FIX | {"half.py": FIX["half.py"] + untested.replace(".strip()", "")}, "Fix")
    change = CheckedChange(
        base_branch="main", base=base, merge_base=base, head=head, messages=("Fix",), kind="fix"
    )

    async with check_runtime(Settings(data_dir=tmp_path / "data")) as runtime:
        gates = await judge_change(runtime, repo.path, change)

    assert [gate.name for gate in gates if gate.state == "flagged"] == ["hunks"]
