"""The `pull_review` stage: gate and review someone else's change, and say what was found. Nothing is repaired."""

import re
from collections.abc import Sequence
from dataclasses import replace

from policy.forge_state.refresh import force_refresh
from policy.gates.reproductions import to_run_again
from policy.model.events import Topic
from policy.model.forge import Issue
from policy.model.holds import End, Hold, Reason
from policy.model.pull_review import EarlierReviews, Remark, ReviewOutcome
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.text.inbound import acceptance_criteria, visible_text, without_code
from policy.text.outbound import clip
from policy.text.phrases import counted

MAX_CRITERIA = 20
MAX_ISSUE_TEXT = 20_000
_RESOLVES = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|implements?|refs?)[*_:\s]{1,6}(?:issue )?"


def decide(workflow: Workflow, now: float) -> Decision | None:
    state, revision = workflow.pull_review, require(workflow.revision)
    if state.earlier is None:
        return Step.READ_EARLIER_REVIEWS
    if revision.gates is None:
        return Step.RUN_GATES
    if revision.reviewer is None:
        return Step.REVIEW
    if state.outcome is None:
        return force_refresh(workflow, Topic.PULL | Topic.COMMENTS) or Step.POST_REVIEW
    return End(Reason.REVIEWED, headline(state.outcome))


def recover(workflow: Workflow, stop: Hold | End, now: float) -> Workflow | None:
    """A review goes on without the commands and says so, since the author can do nothing about the base."""
    base = workflow.base
    if not (base and stop.reason is Reason.BROKEN_ENVIRONMENT) or workflow.pull_review.fault:
        return None
    policy = base.policy.model_copy(update={"setup": None, "commands": (), "services": ()})
    workflow = replace(workflow, base=replace(base, policy=policy))
    return workflow.with_pull_review(fault=stop.detail or "It is broken.").without_hold_or_end()


STAGE = Stage(decide, recover=recover)


def headline(outcome: ReviewOutcome) -> str:
    blockers, notes = outcome.blockers, sum(not each.is_blocker for each in outcome.remarks)
    parts = (
        counted(blockers, "blocker") if blockers else "No blockers",
        f"{outcome.dismissed_blockers} dismissed" if outcome.dismissed_blockers else "",
        counted(notes, "note") if notes else "",
        "" if outcome.has_run_commands else "nothing run",
    )
    return ", ".join(filter(None, parts))


def resolved_issue(description: str, repository_url: str) -> int | None:
    """The first issue of this repository that a description says it resolves. A bare mention is not enough."""
    reference = rf"(?:#|{re.escape(repository_url)}/(?:-/)?issues/)([1-9][0-9]{{0,8}})\b"
    found = re.search(rf"{_RESOLVES}\[?{reference}", without_code(description), re.IGNORECASE)
    return int(found[1]) if found else None


def with_issue(workflow: Workflow, issue: Issue | None, *, is_bug: bool = False) -> Workflow:
    """Judge the change by the issue's criteria. More people may read a review than a confidential issue."""
    brief = replace(require(workflow.brief), paths=("**",))
    if issue and not issue.confidential:
        title, text = issue.title, visible_text(issue.body)
        criteria = acceptance_criteria(text) or [f"It resolves the issue: {title}"]
        brief = replace(brief, criteria=tuple(criteria), kind="fix" if is_bug else brief.kind)
        workflow = workflow.with_pull_review(
            issue=issue.number, issue_text=clip(f"{title}\n\n{text}", MAX_ISSUE_TEXT)
        )
    return replace(workflow, brief=replace(brief, criteria=brief.criteria[:MAX_CRITERIA]))


def remarks_so_far(previous: Workflow | None) -> tuple[Remark, ...]:
    if previous is None:
        return ()
    return (*require(previous.pull_review.earlier).said, *require(previous.pull_review.outcome).remarks)


def with_earlier(workflow: Workflow, previous: Workflow | None, said: Sequence[Remark]) -> Workflow:
    """Carry on from our last review: its blockers are tried again, and the same patch costs no second call."""
    if previous is None:
        return workflow.with_pull_review(earlier=EarlierReviews(said=tuple(said)))
    last, revision = require(previous.revision), require(workflow.revision)
    earlier = EarlierReviews(said=tuple(said), blockers=require(previous.pull_review.outcome).blockers)
    revision = replace(revision, reproductions=to_run_again(last.reproductions))
    if not workflow.pull_review.focus and workflow.criteria == previous.criteria:
        earlier = replace(earlier, head=last.commit, last_round=last.last_round("reviewer"))
        revision = replace(revision, last_rounds=last.last_rounds)
        if last.patch.id == revision.patch.id:
            revision = replace(
                revision,
                reviewer=last.reviewer,
                reproductions=last.reproductions,
                reviewed_flags=last.reviewed_flags,
            )
    return replace(workflow, revision=revision).with_pull_review(earlier=earlier)


def is_worth_posting(workflow: Workflow, outcome: ReviewOutcome) -> bool:
    """After a push that changes nothing in our verdict, the check is enough, unless a person asked."""
    earlier = require(workflow.pull_review.earlier)
    is_news = earlier.head is None or bool(outcome.remarks) or outcome.blockers != earlier.blockers
    return is_news or not workflow.request.by_policy
