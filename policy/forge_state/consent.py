"""Consents, such as `approve` and `merge`, count only for the plan or revision that their sender was shown."""

from collections.abc import Sequence
from hashlib import sha256

from policy.model.events import Topic
from policy.model.family import ConsentTarget
from policy.model.holds import Reason
from policy.model.workflow import Workflow

ABOUT_THE_PLAN = (Reason.PLAN_APPROVAL, Reason.QUESTIONS, Reason.PLANNED)
SHORT_ID_LENGTH = 12


def consent_target(workflow: Workflow) -> ConsentTarget:
    if (child := workflow.asking) and child.question:
        return child.question.consent
    revision, plan = workflow.revision, plan_id(workflow)
    if plan and workflow.reason in ABOUT_THE_PLAN:
        is_first = not workflow.feedback.addressed and not workflow.controls.cancelled_rounds
        return ConsentTarget("plan", (plan,), is_first)
    if revision is None:
        return ConsentTarget("text", (), is_first=True)
    trees = (revision.tree, *revision.same_patch_trees)
    if workflow.is_merged:
        return ConsentTarget("revision", trees, not workflow.subject.is_follow_up)
    return ConsentTarget("revision", trees, len(trees) == workflow.engine.revisions_made)


def plan_id(workflow: Workflow) -> str | None:
    plan = workflow.planning.plan
    return sha256(ascii(plan.model_dump()).encode()).hexdigest()[:40] if plan else None


def why_invalid(workflow: Workflow, shown: Sequence[str]) -> str | None:
    """Why a consent does not count. `shown` has the ids, or prefixes of them, of what its sender read."""
    target = consent_target(workflow)
    if not target.ids or any(id.startswith(each.casefold()) for id in target.ids for each in shown):
        return None
    if shown:
        return outdated_message(workflow)
    if target.is_first:
        return None
    field = "plan" if target.noun == "plan" else "tree"
    return f"There has been more than one {target.noun}. Read the new one, and name it as `{field}`."


def outdated_message(workflow: Workflow) -> str:
    noun = consent_target(workflow).noun
    return f"That was not said of the current {noun}. Read the new one, then ask again."


def with_new_patch(workflow: Workflow) -> Workflow:
    """Read comments and reviews right after a push, to tell those about the old patch from later ones.

    Timestamps cannot do that: a forge's are whole seconds, and need not agree with our clock.
    """
    if not workflow.conversations:
        return workflow
    topics = Topic.COMMENTS | Topic.REVIEWS if workflow.pull else Topic.COMMENTS
    return workflow.with_observed(unread_since_push=topics.value).mark_stale(topics)


def may_predate_patch(workflow: Workflow, topic: Topic) -> bool:
    """Whether what is now being read of this topic may have been written before the current patch was pushed."""
    has_moved = workflow.pull is not None and workflow.pull.head != workflow.publication.pushed
    return has_moved or bool(workflow.observed.unread_since_push & topic.value)


def mark_read_since_push(workflow: Workflow, topic: Topic) -> Workflow:
    return workflow.with_observed(unread_since_push=workflow.observed.unread_since_push & ~topic.value)


def is_current_patch(workflow: Workflow, commit: str) -> bool:
    revision = workflow.revision
    return revision is not None and commit in (revision.commit, *revision.same_patch_commits)
