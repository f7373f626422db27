"""The stages of the `setup` pipeline: an agent proposes `setup` and the commands, and we rehearse and offer them.

The proposal is a revision that changes only the policy file, and its rehearsal stands for the gates. So it is
repaired and published like any other.
"""

from collections.abc import Sequence
from dataclasses import replace

import tomlkit

from policy.config.gate_names import GateName
from policy.config.keys import POLICY_FILE, Policy
from policy.gates.commands import judge_command
from policy.gates.findings import gate_result
from policy.model.evidence import CommandRun, GateResult, GateState, TestOutcome
from policy.model.holds import End, Reason
from policy.model.results import SetupProposal
from policy.model.stage_state import Brief
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.stages import gates, implement, prepare
from policy.text.phrases import counted

TITLE = "Tell Mergewright how to set up and test this repository"
BRIEF = Brief(
    title=TITLE,
    kind="chore",
    summary="The setup and the commands were rehearsed in a clean checkout.",
    criteria=(),
    paths=(POLICY_FILE,),
)
MAX_FAILING_SHARE = 0.1
"""A suite with few failures works, and an agent that had to get it green would leave those tests out."""


def _fetch(workflow: Workflow, now: float) -> Decision | None:
    """There is no baseline, since the base's own environment may be what is broken."""
    if workflow.base is None:
        return prepare.decide(workflow, now)
    return None if workflow.brief else replace(workflow, brief=BRIEF)


def _gate(workflow: Workflow, now: float) -> Decision | None:
    """An agent that gives the same answer after seeing it fail has no better one."""
    revision = require(workflow.revision)
    failed = [gate.name for gate in revision.gates or () if not gate.passed]
    if failed and revision.no_change_reason is not None:
        return End(Reason.GATES_FAILED, ", ".join(failed))
    return gates.decide(workflow, now)


def _with_step(stage: Stage, usual: Step, own: Step) -> Stage:
    def decide(workflow: Workflow, now: float) -> Decision | None:
        decision = stage.decide(workflow, now)
        return own if decision is usual else decision

    return replace(stage, decide=decide)


FETCH = Stage(
    _fetch, lambda workflow, reason: workflow if workflow.revision else prepare.on_retry(workflow, reason)
)
PROPOSE = _with_step(implement.STAGE, Step.IMPLEMENT, Step.PROPOSE_SETUP)
REHEARSE = _with_step(replace(gates.STAGE, decide=_gate), Step.RUN_GATES, Step.REHEARSE)
OFFER = Stage(lambda workflow, now: End(Reason.SETUP_OFFERED))


def unusable(why: str, output: str = "") -> GateResult:
    return gate_result(GateName.SETUP, GateState.FAILED, why, output=output)


def judge_rehearsal(policy: Policy, runs: Sequence[CommandRun], hosts: Sequence[str]) -> list[GateResult]:
    """Judge the commands' runs after a `setup` that passed, and that reached these hosts."""
    results = [_judge(run) for run in runs]
    if not any(run.executed or (run.is_test and run.tests is None) for run in runs):
        return [unusable("None of the commands runs a test."), *results]
    summary = "It passes" if policy.setup else "There is nothing to install"
    reached = f", and downloads from {', '.join(hosts)}" if hosts else ""
    return [gate_result(GateName.SETUP, GateState.PASSED, f"{summary}{reached}."), *results]


def _judge(run: CommandRun) -> GateResult:
    result = judge_command(run, None)
    are_few = 0 < len(run.failures) <= MAX_FAILING_SHARE * len(run.executed)
    if are_few and not run.timed_out and not run.tests_that(TestOutcome.NOT_LOADED):
        result = replace(result, state=GateState.NOTED)
    ran = f" It ran {counted(len(run.executed), 'test')}." if run.executed else ""
    return replace(result, summary=result.summary + ran)


def with_proposal(file: bytes, proposal: SetupProposal) -> bytes:
    """A command that keeps its name keeps its other keys, such as `paths`. The file must be valid."""
    text = file.decode("utf-8-sig")
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    spelled = {key.strip().lower(): key for key in document}
    earlier = document.pop(spelled.get("commands", "commands"), ())
    kept = {each.get("name"): each.unwrap() for each in earlier}
    document[spelled.get("setup", "setup")] = _script(proposal.setup)
    commands = tomlkit.aot()
    for each in proposal.commands:
        commands.append(
            tomlkit.item({**kept.get(each.name, {}), "name": each.name, "run": _script(each.run)})
        )
    document["commands"] = commands
    written = tomlkit.dumps(document)
    return (written.replace("\n", "\r\n") if "\r\n" in text else written).encode()


def _script(text: str) -> object:
    text = text.replace("\r\n", "\n").strip()
    return tomlkit.string(f"{text}\n", multiline=True) if "\n" in text else text
