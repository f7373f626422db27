"""The `prepare` stage: fetch the base, and run the repository's commands on it before any model is paid."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from policy.config.keys import Mode
from policy.forge_state.refresh import force_refresh
from policy.model.engine_state import Counters
from policy.model.events import Topic
from policy.model.forge import Comment, Person, Review, ReviewThread
from policy.model.holds import ENVIRONMENT_FAULTS, End, Hold, Reason
from policy.model.pipeline_names import FIX
from policy.model.request import Feedback
from policy.model.revision import TreeRef
from policy.model.stage_state import Backlog, Base, EarlierPull
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow
from policy.slash_commands.parser import without_controls
from policy.text.outbound import clip

BLOCKER_RECHECK_SECONDS = 1800
BACKLOG_RECHECK_SECONDS = 3600
MAX_EARLIER_FEEDBACK = 20
MAX_FEEDBACK_LENGTH = 4000


def decide(workflow: Workflow, now: float) -> Decision | None:
    if workflow.base and workflow.base.branch == wanted_base_branch(workflow):
        return None if workflow.preparation.baseline else Step.RUN_BASELINE
    if step := force_refresh(workflow, Topic.ISSUE):
        return step
    if blockers := workflow.observed.blockers:
        return Hold(Reason.BLOCKED_BY_ISSUE, ", ".join(blockers), until=now + BLOCKER_RECHECK_SECONDS)
    return backlog_hold(workflow, now) or Step.FETCH_BASE


def on_retry(workflow: Workflow, reason: Reason) -> Workflow:
    """A base that has not yet been prepared is fetched again, since a person may have mended it."""
    if workflow.preparation.baseline:
        return workflow
    return replace(with_unlocked_base(workflow) if reason in ENVIRONMENT_FAULTS else workflow, base=None)


STAGE = Stage(decide, on_retry)


def with_base(workflow: Workflow, base: Base, start: TreeRef, existing_head: str | None) -> Workflow:
    subject = workflow.subject
    if workflow.request.from_stranger and base.policy.strangers == "refuse":
        return workflow.stopped_by(End(Reason.STRANGER_REFUSED))
    if workflow.base and workflow.base.branch != base.branch:
        workflow = _without_work(workflow)
    if workflow.forked_from and subject.locked_base:
        start = workflow.publication.start or start
    return (
        replace(workflow, base=base)
        .with_publication(start=start, pushed=existing_head, owns_branch=subject.strategy != "current")
        .with_controls(mode=effective_mode(workflow, base))
    )


def with_locked_base(workflow: Workflow, base: Base | None) -> Workflow:
    """Start from that very commit. Its branch is fixed too, since the policy may name another by then."""
    if base is None:
        return workflow
    subject = replace(workflow.subject, locked_base=base.commit, base_branch=base.other_branch)
    return replace(workflow, subject=subject)


def wanted_base_branch(workflow: Workflow) -> str | None:
    """None until the policy has been read, if nobody named a branch."""
    return workflow.subject.base_branch or (workflow.base.branch if workflow.base else None)


def on_branch(workflow: Workflow, base_branch: str) -> Workflow:
    """Ask for another base branch. The work so far is kept until that is known to exist."""
    subject = replace(workflow.subject, base_branch=base_branch, locked_base=None)
    workflow = replace(workflow, subject=subject, counters=Counters()).with_engine(task=None)
    return workflow.with_controls(cancelled_rounds=workflow.controls.cancelled_rounds + 1)


def _without_work(workflow: Workflow) -> Workflow:
    """A plan or a patch for one branch says nothing of another. People's feedback still holds."""
    workflow = workflow.reset_stages().with_engine(sessions={}).with_feedback(addressed=0)
    return workflow.with_observed(rules=None, base_head=None)


def in_backlog(workflow: Workflow, limit: int, now: float) -> Workflow:
    """Wait for the scheduler to find a place: before the base is fetched, or before the pull request opens."""
    return workflow.with_preparation(backlog=Backlog(limit=limit, until=now + BACKLOG_RECHECK_SECONDS))


def backlog_hold(workflow: Workflow, now: float) -> Hold | None:
    backlog = workflow.preparation.backlog
    return Hold(Reason.REVIEW_BACKLOG, until=backlog.until) if backlog and now < backlog.until else None


def with_unlocked_base(workflow: Workflow) -> Workflow:
    return replace(workflow, subject=replace(workflow.subject, locked_base=None))


def with_branch(workflow: Workflow, branch: str) -> Workflow:
    """Use another name for a task branch that could not be pushed."""
    return replace(workflow, subject=replace(workflow.subject, branch=branch))


def effective_mode(workflow: Workflow, base: Base) -> Mode:
    return allowed_mode(workflow, workflow.controls.mode or workflow.request.mode or base.policy.mode)


def allowed_mode(workflow: Workflow, wanted: Mode) -> Mode:
    """A change for a stranger's issue is never merged by us, nor is a person's pull request that we fix."""
    never_merges = workflow.request.from_stranger or workflow.request.pipeline == FIX
    return Mode.DRAFT if never_merges and wanted is Mode.MERGE else wanted


def with_existing_branch(
    workflow: Workflow, previous: Workflow | None, *, is_open: bool, is_abandoned: bool
) -> Workflow:
    """Commits on the branch count as a person's, unless the issue's previous workflow pushed them all."""
    pushed, before = workflow.publication.pushed, previous.publication if previous else None
    is_ours = before is not None and before.pushed == pushed and not before.has_adopted_commits
    return workflow.with_publication(
        has_adopted_commits=is_open and not is_ours, builds_on_pull=is_open, is_branch_abandoned=is_abandoned
    )


def earlier_pull(
    previous: Workflow,
    reviews: Sequence[Review],
    threads: Sequence[ReviewThread],
    comments: Sequence[Comment],
    trusted: Collection[Person],
    *,
    is_merged: bool,
) -> EarlierPull:
    """Comments come last, since the reason for closing is usually the last of them."""
    posts: list[tuple[Review | Comment, str | None]] = [
        *((comment, thread.path) for thread in threads for comment in thread.comments),
        *((each, None) for each in reviews),
        *((each, None) for each in comments),
    ]
    feedback = [
        Feedback(by=each.author.login, text=clip(text, MAX_FEEDBACK_LENGTH), location=location)
        for each, location in posts
        if each.author in trusted and (text := without_controls(each.body))
    ]
    paths = previous.revision.patch.paths if previous.revision else ()
    return EarlierPull(is_merged=is_merged, paths=paths, feedback=tuple(feedback[-MAX_EARLIER_FEEDBACK:]))
