"""Predicts the commands' runs on a revision, so that experiments can start before the suite has ended.

A prediction only chooses trials to run early. No verdict rests on it, so a wrong one costs nothing but processor time.
"""

from collections.abc import Sequence
from dataclasses import replace

from policy.gates.experiments.edited_tests import likely_ids
from policy.gates.experiments.trials import Effort, Experiment, TestedChange
from policy.model.evidence import CommandRun


def is_worth_predicting(on_base: Sequence[CommandRun], effort: Effort) -> bool:
    """Whether the commands give reports, and take long enough to pay for a second checkout."""
    seconds = sum(run.seconds for run in on_base)
    return any(run.tests for run in on_base) and seconds >= effort.speculate_from_seconds


def has_room_to_speculate(*, other_jobs: int, processors: int, workflows: int) -> bool:
    """Whether a second sandbox finds an idle processor, and the memory of a workflow that the operator allows."""
    return other_jobs + 2 <= min(processors, workflows)


def predict_runs(tested: TestedChange) -> Experiment[bool]:
    """Add the outcomes of the change's own tests to `tested.runs`, which start as the base's.

    False if none could be run apart from the suite, or the gates will probably fail.
    """
    paths, has_run = [each.new.path for each in tested.parts.tests if each.new], False
    for command in tested.test_commands:
        base = tested.on_base[command.name]
        own = [each for each in tested.parts.tests if command.runs(each.path)]
        by_id = tested.only_tests(command, likely_ids(tested.policy, own, base.tests or ()))
        for selected in dict.fromkeys(filter(None, [by_id, tested.only_files(command, paths)])):
            run = yield from tested.run(None, selected)
            if run.executed and run.failures - base.failures:
                return False
            if run.executed:
                tested.runs[command.name] = replace(base, tests={**(base.tests or {}), **(run.tests or {})})
                has_run = True
                break
    return has_run
