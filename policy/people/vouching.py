"""Decides which text of outsiders may reach an agent: what stood above a trusted person's label or reply.

A forge shows only a comment's present text, so one that has changed since the trusted person acted is withheld.
Both times are the forge's own.
"""

import math
from collections.abc import Collection, Iterable, Sequence

from policy.model.events import text_revision
from policy.model.forge import Comment, Edit, Issue, Person
from policy.model.forge_state import Withheld
from policy.model.request import Feedback
from policy.model.workflow import Workflow
from policy.people.admission import visible_title
from policy.slash_commands.parser import parse_commands, without_controls
from policy.text.inbound import picture_urls
from policy.text.markdown_tree import may_hide_text
from policy.text.outbound import clip

MAX_COMMENTS = 30
MAX_LENGTH = 20_000
MAX_TOTAL_LENGTH = 60_000
"""These bound the outsiders' text that one label or reply passes on. The newest comments go first."""
MAX_PICTURES = 8
THREADS = "threads"
"""Stands for all review threads where a conversation's key is wanted."""


def version_of(comment: Comment) -> str:
    """A key for the comment with its present text."""
    return f"{comment.id}:{text_revision('', comment.body)}"


def stood_before_label(comment: Comment, at: float) -> bool:
    """Times may be whole seconds, so a comment of the label's own second may have come after it."""
    return max(comment.at, comment.changed_at) < at


def stood_before_label_by(person: Person | None, comment: Comment, at: float) -> bool:
    """Only a person's label says that they have had the comment before their eyes."""
    return person is not None and not person.is_bot and stood_before_label(comment, at)


def stood_before_reply(comment: Comment, reply: Comment) -> bool:
    """Ids order the comments of one second. Nothing orders an edit and a reply, so that edit counts as later."""
    if reply.author.is_bot:  # It may be trusted to give commands, but it has read nothing.
        return False
    if comment.changed_at > comment.at:
        return comment.id < reply.id and comment.changed_at < reply.at
    return comment.id < reply.id and comment.at <= reply.at


def passable(comments: Sequence[Comment], trusted: Collection[Person]) -> list[Comment]:
    """Of the comments that stood before a trusted person's act, those that the person is sure to have been shown.

    An outsider's command was refused, and does not come back as text.
    """
    outsiders = [each for each in comments if is_outsiders(each, trusted)]
    vouched, room = set(), MAX_TOTAL_LENGTH
    for each in reversed(outsiders[-MAX_COMMENTS:]):
        if (length := min(len(each.body), MAX_LENGTH)) <= room and not (
            may_hide_text(each.body) or parse_commands(each.body)
        ):
            vouched.add(each.id)
            room -= length
    return [each for each in comments if each.author in trusted or each.id in vouched]


def is_outsiders(comment: Comment, trusted: Collection[Person]) -> bool:
    return not (comment.author in trusted or comment.author.is_us or comment.is_hidden)


def as_feedback(
    comments: Iterable[Comment], trusted: Collection[Person], *, beside_code: bool = False
) -> list[Feedback]:
    """Comments as an agent reads them: their visible text, without the controls in it."""
    return [
        Feedback(by=each.author.login, text=text, authors=(each.author,))
        if each.author in trusted
        else Feedback(
            by=each.author.login or "a deleted account", text=clip(text, MAX_LENGTH), is_outsider=True
        )
        for each in comments
        if (text := without_controls(each.body, beside_code=beside_code))
    ]


def pictures_in(feedback: Iterable[Feedback]) -> list[str]:
    """The newest pictures that the feedback shows."""
    return list(dict.fromkeys(url for each in feedback for url in picture_urls(each.text)))[-MAX_PICTURES:]


def not_passed_on(workflow: Workflow, comments: Iterable[Comment]) -> list[Comment]:
    passed_on = workflow.observed.passed_on
    return [each for each in comments if not each.author.is_us and version_of(each) not in passed_on]


def mark_passed_on(workflow: Workflow, comments: Iterable[Comment]) -> Workflow:
    return workflow.with_observed(passed_on=workflow.observed.passed_on.union(map(version_of, comments)))


def with_withheld(
    workflow: Workflow, place: str, comments: Iterable[Comment], trusted: Collection[Person]
) -> Workflow:
    """Record the outsiders' comments at one place that no agent has been given, for the status to name."""
    withheld = tuple(
        Withheld(version=version_of(each), by=each.author.login)
        for each in not_passed_on(workflow, comments)
        # What bots say under a pull request, such as a coverage figure, waits for nobody.
        if is_outsiders(each, trusted) and (place == THREADS or not each.author.is_bot)
    )
    others = {key: each for key, each in workflow.observed.withheld.items() if key != place}
    return workflow.with_observed(withheld={**others, place: withheld} if withheld else others)


def authors_to_look_up(workflow: Workflow, comments: Iterable[Comment]) -> set[Person]:
    """Whose permission a read needs. A comment that is known to be an outsider's costs no second request."""
    known = {each.version for place in workflow.observed.withheld.values() for each in place}
    return {each.author for each in not_passed_on(workflow, comments) if version_of(each) not in known}


def edited_issue(workflow: Workflow, issue: Issue, edits: Sequence[Edit] | None) -> Comment | None:
    """The issue as a comment above all others, if it has been edited since its text was frozen.

    An edit that was undone counts too, since a reader may have seen the text in between.
    """
    observed = workflow.observed
    differs = observed.has_withheld_edit or text_revision(issue.title, issue.body) != observed.text_revision
    times = [edit.at for edit in edits or () if edit.at >= int(workflow.created_at)]
    if not (differs or times):
        return None
    body, changed_at = edit_text(issue, issue.body), max(times, default=math.inf)
    return Comment(id=0, author=issue.author, body=body, at=0, changed_at=changed_at)


def edit_text(issue: Issue, body: str) -> str:
    """The words in which an agent is told of an edit."""
    return f"The issue was edited, and now reads:\n\n# {visible_title(issue)}\n\n{body}"
