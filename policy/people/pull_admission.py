"""What a job takes from the pull request that it starts on: only the head and the text that the person saw."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from policy.branch_names import pull_branch
from policy.errors import BadArgument
from policy.git.commits import kind_of_titles
from policy.model.events import Topic
from policy.model.forge import (
    Comment,
    Edit,
    Person,
    Pull,
    PullDetails,
    Review,
    ReviewThread,
)
from policy.model.request import Feedback
from policy.model.stage_state import Brief
from policy.model.workflow import Workflow
from policy.people import admission, vouching
from policy.people.pull_jobs import PullJob
from policy.slash_commands.parser import parse_commands, text_before_commands
from policy.text.inbound import acceptance_criteria, visible_text
from policy.text.markdown_tree import may_hide_text


class HeadMoved(BadArgument):
    """The pull request has commits that the person who asked may not have seen."""

    def __init__(self) -> None:
        super().__init__(
            "The pull request has been pushed to since you asked, or just as you did. Read the new commits first."
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class JobRequest:
    """A request for a job: by a comment, by the label, by the policy, or else through the API."""

    job: PullJob
    at: float
    argument: str = ""
    head: str | None = None
    """The one that the person saw, if that is known."""
    comment: Comment | None = None
    labeller: Person | None = None
    by_policy: bool = False

    def follows(self, comment: Comment) -> bool:
        return comment.id < self.comment.id if self.comment else comment.at <= self.at

    def vouches_for(self, comment: Comment) -> bool:
        """Only a fix takes an outsider's comment, and only if a person asked for it below that comment."""
        if not self.job.is_fix:
            return False
        if self.comment:
            return vouching.stood_before_reply(comment, self.comment)
        return vouching.stood_before_label_by(self.labeller, comment, self.at)


def on_pull(workflow: Workflow, pull: Pull, asked: JobRequest, *, from_stranger: bool) -> Workflow:
    """Put a new workflow on the pull request. Its title and text, which are that one's, give the brief."""
    request = replace(
        workflow.request,
        pipeline=asked.job.pipeline,
        head=pull.head,
        by_policy=asked.by_policy,
        from_stranger=from_stranger,
    )
    subject = replace(workflow.subject, pull=pull.number, branch=pull_branch(pull.number, workflow.id))
    brief = brief_of(request.title, request.text)
    return (
        replace(workflow, request=request, subject=subject, brief=brief)
        .with_publication(pull=pull)
        .with_controls(mode_set_by=request.requester)
        .with_observed(given_pull=pull)
        # An event between our reads and the first save would find no workflow to wake.
        .mark_stale(Topic.PULL | Topic.COMMENTS | Topic.REVIEWS)
    )


def brief_of(title: str, text: str) -> Brief:
    criteria = tuple(acceptance_criteria(text)) or (title,)
    return Brief(title=title, kind=kind_of_titles([title]), summary=text, criteria=criteria)


def with_discussion(
    workflow: Workflow,
    vouched: Sequence[Comment],
    trusted: Collection[Person],
    asking: Comment | None,
    redact: Callable[[str], str],
) -> Workflow:
    """Give the agents the vouched comments that hold no command, and what leads up to the command in `asking`."""
    plain = [each for each in vouched if not parse_commands(each.body)]
    if asking:
        plain.append(replace(asking, body=redact(text_before_commands(asking.body))))
        trusted = {*trusted, asking.author}
    request = replace(workflow.request, comments=tuple(vouching.as_feedback(plain, trusted)))
    return vouching.mark_passed_on(replace(workflow, request=request), vouched)


def is_from_stranger(details: PullDetails, *, is_author_trusted: bool) -> bool:
    """Whether a stranger controls the commits. A trusted author can propose the branch of a stranger's fork."""
    owner = details.fork.partition("/")[0] if details.fork else details.author.login
    return not is_author_trusted or owner.casefold() != details.author.login.casefold()


def was_head_seen(head: str, named: str | None, *, pushed_at: float, asked_at: float) -> bool:
    """Whether the head was surely there when the person asked. `named` is the one in their request, if any.

    Forges date events in whole seconds, so only a named head tells the order within one second.
    """
    if named:
        return head.startswith(named) and pushed_at <= asked_at
    return pushed_at < int(asked_at)


def was_description_seen(
    body: str, edits: Sequence[Edit] | None, trusted: Collection[Person], at: float
) -> bool:
    """Whether whoever asked at that time was surely shown a stranger's text. Raises BadArgument if surely not."""
    if any(each not in trusted for each in admission.editors_since(edits or (), int(at))):
        raise BadArgument("The title or the description has been edited since you asked. Read it first.")
    return not (admission.edit_warning(edits, trusted, at, False) or may_hide_text(body))


def with_earlier_reviews(workflow: Workflow, pull: Pull, reviews: Sequence[Review]) -> Workflow:
    """A fix serves the open threads, and the reviews that ask for changes to this very head."""
    done = (
        each.key
        for each in reviews
        if each.verdict != "changes_requested"
        or each.commit not in (None, pull.head)
        or parse_commands(each.body)
    )
    return workflow.with_observed(processed_reviews=frozenset(done))


def with_own_findings(workflow: Workflow, threads: Sequence[ReviewThread]) -> Workflow:
    """Whoever asks for a fix asks for our review's open findings too, unless a fix has answered them."""
    findings = tuple(
        Feedback(
            by=f"Mergewright's review, passed on by {workflow.request.actor}",
            text=visible_text(thread.comments[0].body).strip(),
            is_from_agent=True,
            thread=thread.id,
            location=f"{thread.path}:{thread.line}" if thread.line else thread.path,
        )
        for thread in threads
        if not thread.resolved
        and [place for place, each in enumerate(thread.comments) if each.author.is_us] == [0]
    )
    return workflow.with_feedback(received=findings)
