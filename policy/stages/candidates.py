"""The `candidates` stage: work that has used up its repairs or reviews starts afresh, as a child.

The parent takes over a child's revision if that is no worse than its own. So it always holds the best attempt,
and asks a person about that one when no candidate is left. After a push, the child's tree becomes one more commit.
"""

from dataclasses import replace

from policy.config.gate_names import GateName
from policy.config.keys import Mode
from policy.forge_state.review_requests import is_reviewed
from policy.gates.outcome import flag_text, gates_of
from policy.model.evidence import GateResult, GateState
from policy.model.family import Child
from policy.model.holds import AWAITS_APPROVAL, End, Hold, Reason
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.stages.children import new_child, pass_feedback_on, send_to_child, spawn, wait_for
from policy.stages.implement import next_tree_ref
from policy.text.outbound import clip

GIVES_UP = (Reason.GATES_FAILED, *AWAITS_APPROVAL)
GIVES_UP_ON_CI = (Reason.CI_REPAIRS_SPENT, Reason.SAME_FAILURE)
MAX_FINDINGS = 10
MAX_FINDING_LENGTH = 500


def decide(workflow: Workflow, now: float) -> Decision | None:
    child = current(workflow)
    if child is None:
        return None
    if child.ended or child.reason in (*GIVES_UP, Reason.AGENT_BLOCKED):
        return Step.WEIGH_CANDIDATE
    if workflow.feedback.pending:
        return pass_feedback_on(workflow, [child])
    return wait_for(workflow, [child])


def recover(workflow: Workflow, stop: Hold | End, now: float) -> Workflow | None:
    """Start a candidate where another stage would give up on gates or CI, if the policy allows one more."""
    failures = workflow.candidates.failures
    if stop.reason in GIVES_UP and _failed(workflow) and not workflow.publication.pushed:
        failures = failures or (_what_failed(workflow),)
    elif stop.reason in GIVES_UP_ON_CI and _may_replace_pushed(workflow):
        failure = f"It passed the gates, but these checks of CI kept failing: {stop.detail}"
        failures = failures if failure in failures else (*failures[:-1], failure)
    else:
        return None
    number = len(candidates_of(workflow)) + 2
    is_candidate = workflow.parent is not None and workflow.parent.relation == "candidate"
    if number > workflow.policy.candidates or is_candidate:
        return None
    workflow = workflow.with_candidates(failures=failures, addressed=workflow.feedback.addressed)
    return spawn(workflow, _new_candidate(workflow, number, now))


STAGE = Stage(decide, recover=recover)


def candidates_of(workflow: Workflow) -> list[Child]:
    return [child for child in workflow.children if child.relation == "candidate"]


def current(workflow: Workflow) -> Child | None:
    """The candidate that has yet to be weighed."""
    return next(iter(candidates_of(workflow)[workflow.candidates.weighed :]), None)


def _may_replace_pushed(workflow: Workflow) -> bool:
    """A fresh start would throw away what a person has written, reviewed or asked to have merged."""
    publication = workflow.publication
    has_person = publication.has_adopted_commits or is_reviewed(workflow) or workflow.is_merge_requested
    return workflow.is_published and publication.owns_branch and not (has_person or workflow.merging.enqueued)


def _new_candidate(workflow: Workflow, number: int, now: float) -> Workflow:
    """It keeps the brief, which a person may have approved, but gets neither the plan nor the code."""
    child = new_child(workflow, "candidate", f"attempt-{number}", now)
    request, failures = child.request, enumerate(workflow.candidates.failures, 1)
    note = [
        request.note,
        "Earlier attempts at this change were given up, and none of their code is here. Find your own way.",
        *(f"Why attempt {each} failed:\n{text}" for each, text in failures),
    ]
    request = replace(
        request,
        title=f"Attempt {number}: {request.title}",
        note="\n\n".join(filter(None, note)),
        agents={**request.agents, "main": request.fallback or request.agents["main"]},
    )
    base = next_tree_ref(workflow).merge_base if workflow.is_published else require(workflow.base).commit
    subject = replace(child.subject, locked_base=base)
    child = replace(child, request=request, subject=subject, brief=workflow.brief)
    return child.with_controls(mode=Mode.NO_PUSH)


def is_better(candidate: Workflow, workflow: Workflow) -> bool:
    """Whether to take the candidate's revision. A tie goes to it, as it may have had the stronger agent."""
    if not (gates_of(candidate) and _faults(candidate) <= _faults(workflow)):
        return False
    if not workflow.publication.pushed:
        return True
    ours, theirs = require(workflow.revision).tree_ref, require(candidate.revision).tree_ref
    return _may_replace_pushed(workflow) and theirs.merge_base == ours.merge_base and theirs.tree != ours.tree


def with_candidate(workflow: Workflow, candidate: Workflow) -> Workflow:
    """Keep the better of the two attempts, and end the candidate."""
    child, state, is_chosen = require(current(workflow)), workflow.candidates, is_better(candidate, workflow)
    end = End(Reason.CANDIDATE_CHOSEN if is_chosen else Reason.CANDIDATE_DROPPED)
    workflow = send_to_child(
        workflow, child, lambda each: each.without_hold_or_end().stopped_by(end)
    ).with_candidates(weighed=state.weighed + 1, failures=(*state.failures, _what_failed(candidate)))
    if not is_chosen:
        # The feedback that was passed on is still to be addressed here.
        return workflow.with_feedback(addressed=state.addressed)
    # Through the API, feedback can be given to the candidate alone.
    received = tuple(dict.fromkeys((*candidate.feedback.received, *workflow.feedback.received)))
    addressed = len(set(candidate.feedback.received[: candidate.feedback.addressed]))
    number, theirs = workflow.engine.revisions_made + 1, require(candidate.revision)
    # A stranger's change needs approval only once it is to be pushed, which a candidate's never is.
    revision = replace(theirs, number=number, gates=None if workflow.request.from_stranger else theirs.gates)
    if workflow.is_published:
        revision = replace(revision, tree_ref=replace(next_tree_ref(workflow), tree=theirs.tree))
    request = replace(workflow.request, agents=candidate.request.agents)
    return (
        replace(
            workflow, request=request, brief=candidate.brief, revision=revision, counters=candidate.counters
        )
        .with_feedback(received=received, addressed=addressed)
        .with_engine(revisions_made=number, sessions={})
    )


def _failed(workflow: Workflow) -> list[GateResult]:
    """The gates that another attempt could pass. One that only needs approval would need it again."""
    unmet = (gate for gate in gates_of(workflow) if not gate.passed)
    return [gate for gate in unmet if gate.state is GateState.FAILED or gate.name == GateName.REVIEW]


def _faults(workflow: Workflow) -> tuple[int, ...]:
    """Worst first: no change, failed gates that no approval waives, no review, and then what a person may waive."""
    revision, failed = require(workflow.revision), _failed(workflow)
    return (
        not revision.patch.paths,
        sum(gate.name not in (GateName.PROOF, GateName.REVIEW) for gate in failed),
        revision.reviewer is None,
        len(failed),
        sum(finding.severity == "blocker" for gate in failed for finding in gate.findings),
    )


def _what_failed(workflow: Workflow) -> str:
    """The gates' own words. Their output is left out, since a traceback quotes the code."""
    lines = []
    for gate in _failed(workflow):
        blockers = [each for each in gate.findings if each.severity == "blocker"][:MAX_FINDINGS]
        lines += [f"{gate.name}: {gate.summary}"]
        lines += [f"- {clip(flag_text(each), MAX_FINDING_LENGTH)}" for each in blockers]
    stop = workflow.hold_or_end
    return "\n".join(lines) or clip(stop.detail if stop else "", MAX_FINDING_LENGTH) or "It did not finish."
