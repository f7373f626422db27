"""Controls: what a trusted person can ask of a workflow, by comment, button, API or command line."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from policy.config.keys import Mode
from policy.engine.budgets import ceiling
from policy.engine.pipelines import stages_of
from policy.engine.retries import dismissed, without_outage
from policy.errors import BadArgument, Refused
from policy.forge_state import consent
from policy.gates.outcome import unmet_gates
from policy.model.engine_state import Counters, Trust
from policy.model.events import Topic
from policy.model.family import root_id
from policy.model.forge import Conversation, Person
from policy.model.holds import AWAITS_APPROVAL, NO_CHANGE, End, Reason, ReasonKind
from policy.model.pipeline_names import CHANGE_NOTHING, FIX
from policy.model.request import Feedback
from policy.model.revision import Approval
from policy.model.status import Status, needs_person, status_of
from policy.model.steps import Phase
from policy.model.workflow import Note, Workflow, require
from policy.people import control_arguments
from policy.stages import gates, split
from policy.stages.children import send_to_child
from policy.stages.prepare import allowed_mode, on_branch, wanted_base_branch

MAX_FEEDBACK = 20_000
PLANNING_EXTENSION_SECONDS = 600
AWAITS_START = (
    Reason.CONFIRM_TEXT,
    Reason.DUPLICATE,
    Reason.PLAN_APPROVAL,
    Reason.QUESTIONS,
    Reason.PLANNED,
    Reason.PATCH_READY,
)
NOT_ACCEPTED = (Reason.ACCEPTANCE_REJECTED, Reason.ACCEPTANCE_INDETERMINATE)
FORCES_REPAIR = (Reason.BASE_RED, Reason.PUSHED_CHANGE_FAILS, Reason.REVIEW_UNRESOLVED)
REOPENED_BY_FEEDBACK = (
    Reason.PLANNED,
    Reason.PATCH_READY,
    Reason.BRANCH_READY,
    Reason.GATES_FAILED,
    *NO_CHANGE,
)
LIFTED_BY_MERGE = (
    Reason.BRANCH_READY,
    Reason.CHECKOUT_NOT_CLEAN,
    Reason.IN_REVIEW,
    Reason.UNVERIFIED,
    Reason.FLAGGED,
    Reason.MERGE_NOT_ALLOWED,
)
LIFTED_ONLY_BY = {
    Reason.CONFIRM_TEXT: "start",
    Reason.PLAN_APPROVAL: "start",
    Reason.QUESTIONS: "start",
    Reason.APPROVAL: "approve",
    Reason.UNVERIFIED: "merge",
    Reason.FLAGGED: "merge",
    Reason.BACK_TO_DRAFT: "merge",
    Reason.WORKFLOW_BUDGET: "budget",
}
"""The holds that ask for a decision, which a plain `resume` or `retry` must not stand in for."""
ANSWERS = ("start", "resume", "retry", "approve", "merge", "extend", "feedback")
"""The controls that go to a child while its parent asks a person on its behalf."""


@dataclass(frozen=True, slots=True)
class Control:
    """One use of a control, by one person."""

    name: str
    by: str
    argument: str = ""
    by_operator: bool = False
    by_id: int | None = None
    shown: tuple[str, ...] = ()
    """For a consent: the id of the tree or the plan that the person was shown."""
    conversation: Conversation | None = None
    above: tuple[Feedback, ...] = ()
    """For feedback in a comment: what stands above it, and no agent has seen."""
    is_passed_on: bool = False
    """The person gave it to another workflow of the family or batch, and the audit log has it there."""

    def passed_on(self) -> "Control":
        return replace(self, is_passed_on=True)

    @property
    def sender(self) -> Person | None:
        return None if self.by_operator else Person(self.by, id=self.by_id)

    @property
    def authors(self) -> tuple[Person, ...]:
        return (self.sender,) if self.sender else ()


ArgumentKind = Literal["mode", "seconds", "reason", "usd", "text"]
Handler = Callable[[Workflow, Control], Workflow]


@dataclass(frozen=True, slots=True)
class ControlSpec:
    """The one declaration of a control, from which its API route and its command are derived."""

    name: str
    handler: Handler
    summary: str
    argument: ArgumentKind | None
    is_consent: bool
    """It counts only for the plan or revision that its sender was shown."""

    @property
    def requires_argument(self) -> bool:
        return self.argument in ("reason", "usd", "text")


CONTROLS: dict[str, ControlSpec] = {}


def _control(
    name: str, summary: str, argument: ArgumentKind | None = None, *, is_consent: bool = False
) -> Callable[[Handler], Handler]:
    def declare(handler: Handler) -> Handler:
        CONTROLS[name] = ControlSpec(name, handler, summary, argument, is_consent)
        return handler

    return declare


def apply(workflow: Workflow, control: Control) -> Workflow:
    """Carry out a control and note it in the timeline, or raise Refused."""
    spec = CONTROLS[control.name]
    changed = _handle(workflow, control)
    if spec.is_consent and (why := consent.why_invalid(workflow, control.shown)):
        raise Refused(why)
    kind = "feedback" if control.name == "feedback" else "control"
    return changed.with_note(
        Note(
            kind=kind,
            title=control.name,
            by=control.by,
            by_operator=control.by_operator,
            is_passed_on=control.is_passed_on,
            text=control.argument,
        )
    )


def _handle(workflow: Workflow, control: Control) -> Workflow:
    child, is_own_pause = workflow.asking, control.name == "resume" and workflow.is_paused
    if child and child.question and control.name in ANSWERS and not is_own_pause:
        if control.name not in child.question.controls:
            raise Refused("That does not answer what was asked.")
        if control.name == "feedback":
            # Later children, and whoever verifies the whole, are told of the answer too.
            pending, workflow = workflow.feedback.pending, _feedback(workflow, control)
            if not pending:
                workflow = workflow.mark_feedback_addressed()
        return send_to_child(workflow, child, lambda each: apply(each, control.passed_on()))
    if control.name in ("merge", "feedback") and workflow.request.pipeline in CHANGE_NOTHING:
        raise Refused(
            f"A {workflow.request.pipeline} changes nothing on this pull request, so it takes no `{control.name}`."
        )
    return CONTROLS[control.name].handler(workflow, control)


def allowed(workflow: Workflow) -> list[str]:
    """The controls that would be accepted now, given a valid argument."""
    names = []
    for name, spec in CONTROLS.items():
        with suppress(Refused):
            _handle(workflow, Control(name, "", "0.01" if spec.requires_argument else ""))
            names.append(name)
    return names


def refuse_unless(condition: object, workflow: Workflow, why: str) -> None:
    if not condition:
        raise Refused(f"{why} (the workflow is {status_of(workflow).value.replace('_', ' ')}).")


def refuse_if_handed_out(workflow: Workflow) -> None:
    if any(child.relation == "part" or not child.ended for child in workflow.children):
        raise Refused("Other workflows have taken over parts of this one. Stop it, and start again.")


def restart(workflow: Workflow) -> Workflow:
    return (
        without_outage(workflow)
        .without_hold_or_end()
        .with_engine(retry_at=None)
        .with_reported(muted=False, undelivered={})
        .with_controls(paused_by=None, dismissed=False, restarts=workflow.controls.restarts + 1)
    )


@_control("start", "Go on from a plan, a patch, open questions or text to confirm.", "mode", is_consent=True)
def _start(workflow: Workflow, control: Control) -> Workflow:
    named_mode, base = control_arguments.mode_and_branch(control.argument)
    is_new_base = base and base != wanted_base_branch(workflow)
    if is_new_base:
        refuse_unless(not workflow.subject.pull, workflow, "The pull request decides the base")
        is_open = not workflow.ended or workflow.reason in AWAITS_START
        refuse_unless(is_open, workflow, "An ended workflow cannot begin again")
        refuse_if_handed_out(workflow)
        if workflow.publication.pushed or workflow.publication.unconfirmed_pushes:
            raise Refused(
                f"The change has been pushed for {workflow.base_branch}. Use `backport` on its pull request, "
                "or close that and start again."
            )
    else:
        refuse_unless(workflow.reason in AWAITS_START, workflow, "Nothing waits to be started")
    mode = workflow.controls.mode
    if named_mode:
        mode, workflow = named_mode, workflow.with_controls(mode_set_by=control.sender)
    elif workflow.reason in (Reason.PLANNED, Reason.PATCH_READY):
        reached = (Mode.PLAN_ONLY,) if workflow.reason is Reason.PLANNED else (Mode.PLAN_ONLY, Mode.NO_PUSH)
        mode = Mode.DRAFT if workflow.policy.mode in reached else workflow.policy.mode
    workflow = workflow.with_controls(mode=allowed_mode(workflow, mode) if mode else None)
    if is_new_base:
        return restart(on_branch(workflow, require(base)))
    if workflow.reason is Reason.DUPLICATE and not named_mode:
        return restart(workflow)
    workflow = workflow.with_planning(approved=workflow.planning.plan is not None)
    # The gates run again, since a stranger's change needs approval only once it is to be pushed.
    return restart(gates.without_results(workflow)).mark_stale(Topic.ISSUE)


@_control("pause", "Freeze the work and its clock.")
def _pause(workflow: Workflow, control: Control) -> Workflow:
    refuse_unless(not workflow.ended and not workflow.is_paused, workflow, "There is nothing to pause")
    return workflow.with_controls(paused_by=control.by or "someone")


@_control("resume", "Go on after a pause, or after a cause has been mended.")
def _resume(workflow: Workflow, control: Control) -> Workflow:
    why = "Only a paused workflow can be resumed; use `retry` for a failed one"
    refuse_unless(not workflow.ended, workflow, why)
    return workflow.with_controls(paused_by=None) if workflow.is_paused else _retry(workflow, control)


@_control("stop", "End the workflow, its children, and the rest of its batch.")
def _stop(workflow: Workflow, control: Control) -> Workflow:
    refuse_unless(not workflow.ended, workflow, "There is nothing to stop")
    return workflow.stopped_by(End(Reason.STOPPED, control.by)).with_controls(paused_by=None)


@_control("retry", "Go on from a failure, with fresh allowances.")
def _retry(workflow: Workflow, control: Control) -> Workflow:
    hold, reason = workflow.hold, workflow.reason
    is_stuck = hold and (hold.needs_person or reason is Reason.BASE_RED) and reason is not Reason.IN_REVIEW
    has_failed = reason and reason.kind is ReasonKind.FAILED
    refuse_unless(is_stuck or has_failed, workflow, "Nothing has stopped that could go on")
    if reason in LIFTED_ONLY_BY:
        raise Refused(f"The workflow waits for `{LIFTED_ONLY_BY[reason]}`.")
    if reason is Reason.PLANNING_TIMEOUT:
        return _extend(workflow, replace(control, argument=""))
    if reason is Reason.PUSH_REFUSED:
        # Whoever asks for the push again answers for the feedback, so it is their right to push that counts.
        received = tuple(replace(each, authors=control.authors) for each in workflow.feedback.received)
        workflow = workflow.with_feedback(received=received)
    for stage in stages_of(workflow):
        workflow = stage.on_retry(workflow, require(reason))
    workflow = replace(workflow, counters=Counters(repair_forced=reason in FORCES_REPAIR))
    return restart(workflow).mark_stale(Topic.WATCHED | Topic.RULES)


@_control("approve", "Approve the revision or the plan that waits for it.", is_consent=True)
def _approve(workflow: Workflow, control: Control) -> Workflow:
    if workflow.reason is Reason.PLAN_APPROVAL:
        return _start(workflow, replace(control, argument=""))
    refuse_unless(workflow.reason in AWAITS_APPROVAL, workflow, "Nothing waits for approval")
    revision = require(workflow.revision)
    waived = (*(revision.approval.gates if revision.approval else ()), *unmet_gates(workflow))
    approved = replace(revision, approval=Approval(by=control.by, gates=waived))
    trust = workflow.controls.trust and Trust(workflow.controls.trust.by)
    return replace(workflow, revision=approved).with_controls(trust=trust).without_hold_or_end()


@_control("trust", "Vouch for a stranger's issue, so that its revisions need no approval.")
def _trust(workflow: Workflow, control: Control) -> Workflow:
    is_open = not workflow.ended or workflow.reason in AWAITS_START
    refuse_unless(is_open, workflow, "There is nothing left to vouch for")
    if not (workflow.request.from_stranger and workflow.subject.issue):
        raise Refused("It is for an issue whose author has no write permission.")
    if trust := workflow.controls.trust:
        raise Refused(f"{trust.by} has vouched for the issue already.")
    return workflow.with_controls(trust=Trust(control.by))


@_control("merge", "Merge, within the repository's rules.", is_consent=True)
def _merge(workflow: Workflow, control: Control) -> Workflow:
    is_open = not workflow.is_merged and (not workflow.ended or workflow.reason is Reason.BRANCH_READY)
    refuse_unless(workflow.is_published and is_open, workflow, "There is no pushed revision to merge")
    if workflow.request.pipeline == FIX:
        raise Refused("A fix only adds commits, so a person has to merge this pull request.")
    if workflow.is_untrusted:
        raise Refused("The issue's author has no write permission, so a person has to merge this change.")
    earlier = workflow.merging.requested_by if workflow.is_merge_requested else ()
    workflow = workflow.with_merging(
        requested_patch=require(workflow.revision).patch.id,
        requested_by=tuple(dict.fromkeys((*earlier, control.sender))),
        refusal=None,
        was_ready=False,
        left_queue=False,
    )
    return workflow.without_hold_or_end() if workflow.reason in LIFTED_BY_MERGE else workflow


@_control("done", "Finish a waiting workflow, or dismiss a failed one.")
def _done(workflow: Workflow, control: Control) -> Workflow:
    if workflow.ended and needs_person(workflow):
        return dismissed(workflow)
    waits = status_of(workflow) in (Status.WAITING, Status.PAUSED) and workflow.task is None
    refuse_unless(waits, workflow, "Only a waiting or failed workflow can be marked done")
    return workflow.stopped_by(End(Reason.DONE, control.by)).with_controls(paused_by=None)


@_control("override", "Accept a merged change against its verdict.", "reason", is_consent=True)
def _override(workflow: Workflow, control: Control) -> Workflow:
    refuse_unless(workflow.reason in NOT_ACCEPTED, workflow, "There is no acceptance verdict to override")
    if not control.argument.strip():
        raise BadArgument("An override needs a reason, which is recorded.")
    return workflow.with_acceptance(
        override=Feedback(by=control.by, text=control.argument)
    ).without_hold_or_end()


@_control("revert", "Prepare a revert of a merged change that was not accepted.", is_consent=True)
def _revert(workflow: Workflow, control: Control) -> Workflow:
    why = "Only a merged change that was not accepted can be reverted"
    refuse_unless(workflow.reason in NOT_ACCEPTED, workflow, why)
    if split.is_split(workflow):
        raise Refused(
            "The change was merged in parts. Revert their pull requests by hand, the last one first."
        )
    return workflow.with_acceptance(revert_requested=True).without_hold_or_end()


@_control("budget", "Set the workflow's budget.", "usd")
def _budget(workflow: Workflow, control: Control) -> Workflow:
    refuse_unless(not workflow.ended, workflow, "An ended workflow has no budget")
    usd = control_arguments.dollars(control.argument)
    if workflow.base and not control.by_operator and usd > (most := ceiling(workflow.policy)):
        raise BadArgument(
            f"The budget can be at most ${most:,.2f} (`max_budget_usd`). For more, ask the operator, "
            "who can set any on the page or with `mergewright workflows budget`."
        )
    if workflow.is_child and workflow.controls.budget_usd is None:
        return workflow.send(root_id(workflow.id), lambda root: apply(root, control.passed_on()))
    workflow = workflow.with_controls(budget_usd=usd, is_budget_capped=not control.by_operator)
    return restart(workflow) if workflow.reason is Reason.WORKFLOW_BUDGET else workflow


@_control("extend", "Give planning more time.", "seconds")
def _extend(workflow: Workflow, control: Control) -> Workflow:
    is_planning = not workflow.ended and workflow.engine.phase is Phase.PLANNING
    refuse_unless(is_planning, workflow, "Planning is not under way")
    given = control.argument
    seconds = control_arguments.seconds(given) if given else PLANNING_EXTENSION_SECONDS
    workflow = workflow.with_planning(extra_seconds=workflow.planning.extra_seconds + seconds)
    return restart(workflow) if workflow.reason is Reason.PLANNING_TIMEOUT else workflow


@_control("feedback", "Say what should be different.", "text")
def _feedback(workflow: Workflow, control: Control) -> Workflow:
    text = control.argument.strip()
    if not 0 < len(text) <= MAX_FEEDBACK:
        raise BadArgument(f"Feedback must have between 1 and {MAX_FEEDBACK:,} characters.")
    own = Feedback(by=control.by, text=text, authors=control.authors, conversation=control.conversation)
    return add_feedback(workflow, *control.above, own)


def add_feedback(workflow: Workflow, *feedback: Feedback) -> Workflow:
    """Queue feedback for the planner or the author. It lifts a hold that new work can get past, but no pause."""
    reason = workflow.reason
    reopens = reason in REOPENED_BY_FEEDBACK
    refuse_unless(reopens or not workflow.ended, workflow, "An ended workflow takes no feedback")
    workflow = workflow.with_more_feedback(*feedback)
    if reopens or reason in (Reason.ROUND_CANCELLED, Reason.PUSH_REFUSED, *AWAITS_APPROVAL):
        return workflow.without_hold_or_end().with_controls(restarts=workflow.controls.restarts + 1)
    return workflow
