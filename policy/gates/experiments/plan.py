"""Orders the experiments on one change, so that those which a verdict needs come before those that time allows."""

from collections.abc import Iterable
from dataclasses import replace

from policy.config.gate_names import GateName
from policy.config.keys import GateCommand
from policy.gates.commands import judge_command, proof_commands
from policy.gates.experiments.base_tests import run_base_tests
from policy.gates.experiments.canary import run_canary
from policy.gates.experiments.edited_tests import edited_ids
from policy.gates.experiments.hunks import Undoing, judge_hunks, source_hunks, undo_hunks_cheaply
from policy.gates.experiments.proof import Proof, prove
from policy.gates.experiments.reruns import rerun_base, rerun_failures
from policy.gates.experiments.trials import Experiment, TestedChange
from policy.gates.findings import gate_result
from policy.gates.inert import is_inert, is_prose
from policy.gates.issue_examples import reports_a_bug
from policy.languages.runner_commands import package_json_path
from policy.languages.test_ids import file_of
from policy.model.evidence import GateResult, GateState, TestOutcome

MAX_FILES_READ = 20
_BEST_FIRST = (GateState.PASSED, GateState.NOTED, GateState.FLAGGED, GateState.FAILED)


def paths_to_read(tested: TestedChange) -> list[str]:
    """For `TestedChange.files`: the commands' scripts, and some test files, first those that it affects."""
    tests: list[str] = []
    for command in tested.test_commands:
        passed, base = (
            tested.runs[command.name].tests_that(TestOutcome.PASSED),
            tested.on_base.get(command.name),
        )
        affected = passed - base.tests_that(TestOutcome.PASSED) if base else set()
        tests = [*sorted(affected), *tests, *sorted(passed)]
    files = list(dict.fromkeys(filter(None, map(file_of, tests))))
    return [*{package_json_path(each.run) for each in tested.test_commands}, *files[:MAX_FILES_READ]]


def judge_runs(tested: TestedChange) -> Experiment[list[GateResult]]:
    """Judge the commands, once failing tests have been run again."""
    flaky = yield from rerun_failures(tested)
    return [*(judge_command(run, tested.on_base.get(name)) for name, run in tested.runs.items()), *flaky]


def run_experiments(tested: TestedChange) -> Experiment[list[GateResult]]:
    """Judge the commands, and unless one fails, run the experiments. The last gate is then `proof`."""
    gates = yield from judge_runs(tested)
    if any(gate.state is GateState.FAILED for gate in gates):
        return gates
    yield from rerun_base(tested)
    breaks = yield from run_base_tests(tested)
    commands = [
        each
        for each in proof_commands(tested.policy, tested.changes)
        if each.name in tested.runs.keys() & tested.on_base.keys()
    ]
    command, proof = yield from _best_proof(tested, commands, breaks.tests)
    undoing = proof.undoing
    if command and proof.state is not GateState.FAILED and not all(map(is_inert, tested.parts.source)):
        tests = (proof.tests | tested.new_tests(command, TestOutcome.PASSED)) - {command.name} - tested.flaky
        is_needed = tested.effort.needs_canary and bool(proof.tests or tests)
        if alarm := (yield from run_canary(tested, command, tests, is_needed=is_needed)):
            proof = Proof(GateState.FLAGGED, alarm)
        elif tested.kind != "chore" and undoing is None:
            undoing = yield from _undo_hunks(tested, command, tests, proof)
            proof = _unless_no_hunk_matters(proof, undoing)
    result = gate_result(GateName.PROOF, proof.state, proof.summary, output=proof.output)
    result = replace(result, passing_on_base=tuple(sorted(proof.passing_on_base)[:10]))
    return [*gates, *breaks.gates, *(judge_hunks(undoing, tested.kind) if undoing else ()), result]


def _best_proof(
    tested: TestedChange, commands: list[GateCommand], broken: set[str]
) -> Experiment[tuple[GateCommand | None, Proof]]:
    first = commands[0] if commands else None
    if all(map(is_prose, tested.changes)):
        return None, Proof(GateState.NOTED, "The change holds no code, so there is nothing to prove.")
    if tested.kind == "fix":
        return (yield from _proof_of_fix(tested, commands, broken))
    if not reports_a_bug(tested.issue):
        return first, Proof(GateState.NOTED, f"A {tested.kind} needs no proof.")
    # The reading of the issue may be wrong, so it never sends a change back.
    command, proof = yield from _proof_of_fix(tested, commands, broken)
    if proof.state in (GateState.PASSED, GateState.NOTED):
        return command, proof
    summary = (
        f"The issue reads as a bug report, but this is called a {tested.kind}, and no test proves a fix."
    )
    return command, replace(proof, state=GateState.FLAGGED, summary=summary)


def _proof_of_fix(
    tested: TestedChange, commands: list[GateCommand], broken: set[str]
) -> Experiment[tuple[GateCommand | None, Proof]]:
    """Any one of a monorepo's proof commands can prove a fix."""
    if all(map(is_inert, tested.parts.source)):
        what = "tests" if tested.parts.tests else "comments and documentation"
        new = {test for command in commands for test in tested.new_tests(command, TestOutcome.PASSED)}
        summary = f"Nothing proves this fix: it changes no code, only {what}."
        return None, Proof(GateState.FLAGGED, summary, passing_on_base=frozenset(new))
    if not commands:
        summary = "No test command ran on both the base and this change, so nothing is proven."
        return None, Proof(GateState.NEEDS_APPROVAL, summary)
    found = []
    for command in commands:
        found.append((command, (yield from prove(tested, command, broken))))
        if found[-1][1].state is GateState.PASSED:
            break
    return min(found, key=lambda pair: _BEST_FIRST.index(pair[1].state))


def _undo_hunks(
    tested: TestedChange, command: GateCommand, tests: Iterable[str], proof: Proof
) -> Experiment[Undoing | None]:
    hunks = source_hunks(tested)
    if proof.tests and len(hunks) == 1:
        return None  # Undoing the only hunk gives the base, which has been tried.
    paths = [each.new.path for each in tested.parts.tests if each.new]
    edited = edited_ids(tested.policy, tested.parts.tests, tested.on_base[command.name].tests or ())
    edited &= tested.runs[command.name].tests_that(TestOutcome.PASSED)
    by_file, alone = tested.only_files(command, paths), tested.only_tests(command, {*tests, *edited})
    # A test beside them may be the one that notices a hunk, so whole files are better if time allows.
    is_routine = proof.tests and not any(each.dropped for each in hunks)
    is_quick = (tested.can_spare if is_routine else tested.can_afford)(command, times=len(hunks))
    selected = (by_file or command) if is_quick else (alone or by_file or command)
    return (yield from undo_hunks_cheaply(tested, selected, is_proven=bool(proof.tests)))


def _unless_no_hunk_matters(proof: Proof, undoing: Undoing | None) -> Proof:
    if proof.state is not GateState.PASSED or not undoing or not 0 < undoing.total == len(undoing.unnoticed):
        return proof
    summary = "Nothing proves this fix: its tests pass whichever hunk of its source is undone."
    return replace(proof, state=GateState.FLAGGED, summary=summary)
