"""Predicts the commands' runs on a revision, so that experiments can start before the suite has ended.

A prediction only chooses trials to run early. No verdict rests on it: the runs of a wrong one are not asked for.
"""

from collections.abc import Sequence
from dataclasses import replace

from policy.config.keys import GateCommand
from policy.gates.commands import judge_command
from policy.gates.experiments.edited_tests import likely_ids
from policy.gates.experiments.trials import Effort, Experiment, TestedChange
from policy.model.evidence import CommandRun, GateState

SLOWDOWN = 3
"""A command must stay within its time limit even if the second sandbox makes it this much slower."""


def is_worth_predicting(on_base: Sequence[tuple[GateCommand, CommandRun]], effort: Effort) -> bool:
    """Whether the commands take long enough to pay for a second checkout, and are far from their time limits."""
    return sum(run.seconds for _, run in on_base) >= effort.speculate_from_seconds and all(
        SLOWDOWN * run.seconds < command.timeout_seconds for command, run in on_base
    )


def has_room_to_speculate(*, other_jobs: int, processors: int, workflows: int) -> bool:
    """Whether a second sandbox finds an idle processor, and the memory of a workflow that the operator allows."""
    return other_jobs + 2 <= min(processors, workflows)


def is_as_predicted(runs: Sequence[CommandRun], on_base: Sequence[CommandRun]) -> bool:
    """Whether nothing new fails. If it does, it is run again, and must then have the machine to itself."""
    base = {run.name: run for run in on_base}
    return all(judge_command(run, base.get(run.name)).state is not GateState.FAILED for run in runs)


def predict_runs(tested: TestedChange) -> Experiment[bool]:
    """Add the outcomes of the change's own tests to `tested.runs`, which start as the base's.

    Where those cannot be run apart from the suite, the base's stand. False if the gates will probably fail.
    """
    paths = [each.new.path for each in tested.parts.tests if each.new]
    for command in tested.test_commands:
        base = tested.on_base[command.name]
        own = [each for each in tested.parts.tests if command.runs(each.path)]
        by_id = tested.only_tests(command, likely_ids(tested.policy, own, base.tests or ()))
        selections = [by_id, tested.only_files(command, paths)] if base.tests else []
        for selected in dict.fromkeys(filter(None, selections)):
            run = yield from tested.run(None, selected)
            if run.executed and run.failures - base.failures:
                return False
            if run.executed:
                tested.runs[command.name] = replace(base, tests={**(base.tests or {}), **(run.tests or {})})
                break
    return True
