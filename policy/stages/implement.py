"""The `implement` stage: an agent writes the first revision, and every repair that a later stage requests."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from policy.config.gate_names import GateName
from policy.gates.outcome import is_amendment_disputed, unmet_gates
from policy.gates.reproductions import to_run_again
from policy.model.diff import LeftOut
from policy.model.engine_state import Counters
from policy.model.events import Topic
from policy.model.evidence import GateResult
from policy.model.forge_state import PendingAnswer
from policy.model.holds import Hold, Reason
from policy.model.request import Feedback
from policy.model.results import WorkResult
from policy.model.revision import Cause, PatchSummary, Revision, TreeRef, WorkRequest
from policy.model.stage_state import BriefChange
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Update, Workflow, require
from policy.stages import amendments
from policy.text.merge_holds import is_holding_title


def decide(workflow: Workflow, now: float) -> Decision | None:
    if request := workflow.implementation.work_request:
        if request.blocked is None:
            return Step.IMPLEMENT
        if len(workflow.feedback.received) == request.feedback_seen:
            return Hold(Reason.AGENT_BLOCKED, request.blocked)
        return _unblocked(workflow).with_controls(restarts=workflow.controls.restarts + 1)
    if workflow.revision is None:
        return request_work(workflow, Cause.FEEDBACK if workflow.feedback.pending else Cause.IMPLEMENTATION)
    if workflow.feedback.pending:
        return request_work(replace(workflow, counters=Counters()), Cause.FEEDBACK)
    return None


def on_retry(workflow: Workflow, reason: Reason) -> Workflow:
    """An agent that found nothing to change, or was blocked, is asked again."""
    revision, request = workflow.revision, workflow.implementation.work_request
    if request and request.blocked and request.cause is Cause.CI:
        # What a person has mended may have turned CI green.
        workflow = workflow.with_implementation(work_request=None)
    return replace(_unblocked(workflow), revision=revision and replace(revision, no_change_reason=None))


STAGE = Stage(decide, on_retry)


def request_work(workflow: Workflow, cause: Cause, failures: Sequence[GateResult] = ()) -> Workflow:
    revision = workflow.revision
    is_unresolved = any(failure.name == GateName.CONFLICTS for failure in failures)
    conflict = revision.conflict if revision and is_unresolved else None
    ref = next_tree_ref(workflow)
    request = WorkRequest(cause=cause, tree_ref=ref, failures=tuple(failures), conflict=conflict)
    return workflow.with_implementation(work_request=request)


def request_local_repair(workflow: Workflow, failures: Sequence[GateResult]) -> Workflow | None:
    """Request a repair before the push, or return None if `local_repairs` is used up."""
    used = workflow.counters.local_repairs
    if used >= workflow.policy.local_repairs:
        return None
    return request_work(workflow.with_counters(local_repairs=used + 1), Cause.GATES, failures)


def may_rework(workflow: Workflow, failed: Sequence[GateResult] = ()) -> bool:
    """An agent does not rework what a person pushed, unless a person asks for that."""
    theirs = workflow.publication.adopted_paths
    blames_them = theirs and any(
        gate.name == GateName.SIZE or any(finding.path in theirs for finding in gate.findings)
        for gate in failed
    )
    is_theirs = require(workflow.revision).cause is Cause.PERSON or blames_them
    return workflow.counters.repair_forced or workflow.is_fix or not is_theirs


def is_repair_worthwhile(workflow: Workflow) -> bool:
    """Whether to send a judge's objection to the author, who may already have declined to change anything."""
    return may_rework(workflow) and require(workflow.revision).no_change_reason is None


def next_tree_ref(workflow: Workflow) -> TreeRef:
    """Where the next revision starts."""
    revision = workflow.revision
    if revision is None:
        return require(workflow.publication.start)
    if workflow.is_published:
        return replace(revision.tree_ref, parents=(require(revision.commit),))
    return revision.tree_ref


def with_revision(
    workflow: Workflow, cause: Cause, ref: TreeRef, patch: PatchSummary, *, commit: str | None = None
) -> Workflow:
    """Make a new revision the current one. The same patch on a new base keeps its reviews and its approval."""
    number, last = workflow.engine.revisions_made + 1, workflow.revision
    summary = last.summary if last else ""
    revision = Revision(number=number, cause=cause, tree_ref=ref, patch=patch, summary=summary, commit=commit)
    if last:
        revision = replace(
            revision,
            description=last.description,
            reproductions=to_run_again(last.reproductions),
            last_rounds=last.last_rounds,
        )
    if last and cause in (Cause.SYNC, Cause.PERSON) and last.patch.id == patch.id:
        revision = replace(
            revision,
            tester=last.tester,
            reviewer=last.reviewer,
            reproductions=last.reproductions,
            reviewed_flags=last.reviewed_flags,
            late_blockers=last.late_blockers,
            approval=last.approval,
            left_out=last.left_out,
            same_patch_trees=(*last.same_patch_trees, last.tree),
            same_patch_commits=(*last.same_patch_commits, *filter(None, [last.commit])),
        )
    workflow = replace(workflow, revision=revision).with_engine(revisions_made=number)
    return workflow.with_implementation(work_request=None)


def with_draft(workflow: Workflow, tree: str) -> Workflow:
    """Let the next attempt carry on from the edits of a failed one, which were already paid for."""
    request = require(workflow.implementation.work_request)
    ref = replace(request.tree_ref, tree=tree)
    return workflow.with_implementation(work_request=replace(request, tree_ref=ref))


def blocked_by(work: WorkResult) -> str | None:
    """A strict schema makes a model fill in every field, and some write a word where they mean null."""
    text = (work.blocked or "").strip()
    return None if text.casefold().rstrip(".") in ("", "no", "none", "null", "false", "n/a") else text


def with_block(workflow: Workflow, why: str, tree: str, feedback_seen: int) -> Workflow:
    """The agent's edits are kept for its next try, but nothing judges or publishes them."""
    request = require(with_draft(workflow, tree).implementation.work_request)
    return workflow.with_implementation(
        work_request=replace(request, blocked=why, feedback_seen=feedback_seen)
    )


def _unblocked(workflow: Workflow) -> Workflow:
    request = workflow.implementation.work_request
    return workflow.with_implementation(work_request=request and replace(request, blocked=None))


def with_work(
    workflow: Workflow,
    work: WorkResult,
    tree: str,
    patch: PatchSummary,
    left_out: tuple[LeftOut, ...],
    addressed: int,
) -> Workflow:
    """Record what the agent wrote. `addressed` counts the feedback that it was shown."""
    request, last = require(workflow.implementation.work_request), workflow.revision
    ref = replace(request.tree_ref, tree=tree)
    same_tree = last is not None and ref == next_tree_ref(workflow)
    feedback, criteria = (
        workflow.feedback.received[workflow.feedback.addressed : addressed],
        workflow.criteria,
    )
    known = len(require(workflow.brief).changes)
    workflow = _with_brief(workflow, work, feedback, changed=not same_tree)
    changes = require(workflow.brief).changes[known:]
    workflow = _with_answers(workflow, work, addressed, changes, changed=not same_tree)
    if last and same_tree and _escapes(left_out) == _escapes(last.left_out):
        if workflow.criteria != criteria:
            last = replace(last, tester=None, reviewer=None)
            workflow = workflow.with_reported(described_commit=None)
        if workflow.publication.must_retitle and request.cause is Cause.CI:
            # CI may have objected to the words alone, so it is asked again about the same commit.
            workflow = replace(workflow, revision=_described(last, work))
            workflow = workflow.with_ci(reruns=0, logs=None).mark_stale(Topic.CI)
            return workflow.with_implementation(work_request=None)
        is_feedback = request.cause is Cause.FEEDBACK
        if is_feedback and GateName.REVIEW in unmet_gates(workflow):
            # Feedback may settle an objection without any change, so the judges are asked again.
            last = replace(last, tester=None, reviewer=None)
        last = replace(last, no_change_reason=None if is_feedback else work.summary)
        return replace(workflow, revision=last).with_implementation(work_request=None)
    cause = request.cause
    if last and not workflow.is_published and cause in (Cause.GATES, Cause.REVIEW):
        cause = last.cause
    cause = {Cause.PERSON: Cause.GATES, Cause.SYNC: Cause.CONFLICT}.get(cause, cause)
    workflow = with_revision(workflow, cause, ref, patch)
    new = replace(require(workflow.revision), left_out=left_out, conflict=request.conflict)
    return replace(workflow, revision=_described(new, work))


def _described(revision: Revision, work: WorkResult) -> Revision:
    summary, description = work.summary or revision.summary, work.description or revision.description
    return replace(revision, summary=summary, description=description)


def _with_brief(
    workflow: Workflow, work: WorkResult, feedback: Sequence[Feedback], *, changed: bool
) -> Workflow:
    brief, title, proposed = require(workflow.brief), (work.title or "").strip(), work.amendments
    is_for_ci = require(workflow.implementation.work_request).cause is Cause.CI
    is_new = title and title != brief.title
    if feedback and changed:
        brief = replace(brief, summary=work.summary or brief.summary)
        proposed = proposed or ((amendments.in_own_words(feedback),) if is_new else ())
    if not feedback and is_amendment_disputed(workflow):
        brief = amendments.restored(brief, proposed)
    brief = amendments.amended(brief, proposed, feedback)
    if title and (is_new or is_for_ci) and _may_retitle(workflow, is_asked=bool(feedback) or is_for_ci):
        brief = amendments.retitled(brief, title, feedback)
        workflow = workflow.with_publication(must_retitle=workflow.pull is not None)
    return replace(workflow, brief=brief)


def _may_retitle(workflow: Workflow, *, is_asked: bool) -> bool:
    """Our open pull request is renamed only for CI or on feedback, and never out of a hold that its title makes."""
    pull, last = workflow.pull, workflow.revision
    if workflow.is_on_given_pull:
        return False
    repairs_feedback = last is not None and last.cause is Cause.FEEDBACK and not workflow.is_published
    return pull is None or ((is_asked or repairs_feedback) and not is_holding_title(pull.title))


def _escapes(left_out: Sequence[LeftOut]) -> list[LeftOut]:
    return [each for each in left_out if each.is_escape]


def _with_answers(
    workflow: Workflow, work: WorkResult, addressed: int, changes: tuple[BriefChange, ...], *, changed: bool
) -> Workflow:
    """Queue an answer for each review thread. Other feedback gets one where it was given.

    The first pull request answers for itself, and so does a change that was asked for on the page.
    """
    feedback = workflow.feedback.received[workflow.feedback.addressed : addressed]
    if not feedback:
        return workflow
    replies = {reply.thread: reply.text for reply in work.replies}
    places = dict.fromkeys(
        (each.thread, each.conversation)
        for each in feedback
        if each.thread or (each.conversation and workflow.pull)
    )
    if not changed and all(thread for thread, _ in places) and not all(each.thread for each in feedback):
        places[None, None] = None
    answers = tuple(
        PendingAnswer(
            thread=thread,
            text=replies.get(thread or "") or work.summary,
            changed=changed,
            feedback_count=addressed,
            conversation=conversation,
            changes=changes if (thread, conversation) == next(iter(places)) else (),
        )
        for thread, conversation in places
    )
    workflow = workflow.with_reported(pending_answers=workflow.reported.pending_answers + answers)
    return workflow.with_feedback(addressed=addressed)


def add_evidence(about: Revision, add: Callable[[Revision], Revision]) -> Update:
    """An update that adds evidence to a revision. It does nothing if another revision is current by then."""

    def update(workflow: Workflow) -> Workflow:
        current = workflow.revision
        if current is None or current.number != about.number:
            return workflow
        return replace(workflow, revision=add(current))

    return update
