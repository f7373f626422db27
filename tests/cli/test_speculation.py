"""Trials that run beside the suite, in real sandboxes."""

import asyncio
import os

import pytest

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


@pytest.fixture
async def judge(tmp_path, monkeypatch):
    """Judges a change. The suite on the change ends only when `until` returns, so no clock decides the order."""
    monkeypatch.setattr(experiments, "EFFORT", Effort(spare_seconds=0, speculate_from_seconds=0))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    repo, run, beside = make_repo(tmp_path / "app", BASE), Workspace.run, Speculation.beside
    base = repo.head("main")

    async def judge(files, until):
        launches, log, speculations = [], [], []

        def noted(self, *arguments):
            speculations.append(self)
            return beside(self, *arguments)

        async def counted(self, launch, **options):
            launches.append(self._folder.name)
            result = await run(self, launch, **options)
            if speculations and self._folder.name == "scratch":
                await until(speculations[0], launches)
            return result

        monkeypatch.setattr(Speculation, "beside", noted)
        monkeypatch.setattr(Workspace, "run", counted)
        head = repo.commit(files, "Fix negative numbers")
        change = CheckedChange(
            base_branch="main", base=base, merge_base=base, head=head, messages=("Fix",), kind="fix"
        )
        gates = await judge_change(runtime, repo.path, change, log.append)
        return {gate.name: gate.state for gate in gates}, launches, log, speculations[0]

    async with check_runtime(Settings(data_dir=tmp_path / "data")) as runtime:
        yield judge


async def test_early_trials_prove_a_fix_and_one_that_hangs_is_ended_when_the_suite_fails(judge):
    async def all_is_done(speculation, launches):
        await speculation._planner

    fix = {"half.py": "def half(n):\n    return n / 2\n", "test_half.py": TESTS + NEW_TEST}
    states, launches, log, _ = await judge(fix, all_is_done)

    assert states["proof"] == "passed"
    # The suite on the base and on the change; then twice on the base, alone on the change, and falsified.
    assert sorted(launches) == ["scratch"] * 2 + ["speculation"] * 4
    assert ["test_negative" in line for line in log] == [False] * 2 + [True] * 4

    async def one_has_begun(speculation, launches):
        while "speculation" not in launches:
            await asyncio.sleep(0.01)

    hangs = '\n    def test_waits(self):\n        while "-k" in __import__("sys").argv:\n            pass\n'
    broken = {"half.py": "def half(n):\n    return 0\n", "test_half.py": TESTS + hangs}
    states, launches, _, speculation = await judge(broken, one_has_begun)

    assert (states["tests"], launches.count("speculation")) == ("failed", 1)
    assert [task.cancelled() for each in speculation._started.values() for task in each] == [True]
