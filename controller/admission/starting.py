"""Builds a new workflow, from a snapshot of an issue or from text."""

import asyncio
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from adapters.forges.protocol import Tracker
from controller.admission.linked_issues import linked_issues
from controller.context.trust import trusted_among, with_hidden_marked
from controller.process.runtime import Runtime
from policy.branch_names import task_branch
from policy.config.keys import Mode
from policy.errors import BadArgument
from policy.model.events import ForgeEvent, Topic, text_revision
from policy.model.forge import Comment, Conversation, Issue, Person
from policy.model.forge_state import Observed
from policy.model.holds import Hold, Reason
from policy.model.request import LOCAL, SETUP, BranchStrategy, Feedback, Parent, Request, Subject
from policy.model.stage_state import Base
from policy.model.workflow import Note, Workflow
from policy.people import admission, vouching
from policy.people.controls import MAX_FEEDBACK
from policy.stages import environment
from policy.stages.prepare import with_locked_base
from policy.text.characters import printable
from policy.text.inbound import picture_urls, visible_text
from policy.text.outbound import clip

MAX_TITLE = 100
ID_LENGTH = 12
_HEADING_MARK = re.compile(r"^#+\s")


@dataclass(frozen=True, slots=True, kw_only=True)
class StartOptions:
    """How to start a workflow. Whoever builds one has checked that the actor may work in the repository."""

    forge: str
    repository: str
    actor: str
    actor_id: int | None = None
    repository_id: int | None = None
    by_operator: bool = False
    by_label: bool = False
    mode: Mode | None = None
    base: str | None = None
    agent: str | None = None
    model: str | None = None
    strategy: BranchStrategy = "worktree"
    branch: str | None = None
    id: str | None = None


def options_from(
    item: ForgeEvent, actor: Person, *, by_label: bool = False, base: str | None = None
) -> StartOptions:
    """The options for work that was asked for on the forge."""
    return StartOptions(
        forge=item.forge,
        repository=item.repository,
        repository_id=item.repository_id,
        actor=actor.login,
        actor_id=actor.id,
        by_label=by_label,
        base=base,
    )


def new_id() -> str:
    return secrets.token_hex(ID_LENGTH // 2)


def from_text(runtime: Runtime, options: StartOptions, requirement: str) -> Workflow:
    """Typed text was never rendered, so none of it was hidden from its author and all counts. Raises BadArgument."""
    _check_size(len(requirement))
    text = runtime.redact(printable(requirement)).strip()
    if not text:
        raise BadArgument("The requirement has no visible text; say what should change.")
    title = " ".join(_HEADING_MARK.sub("", text.partition("\n")[0]).split())
    title = title if len(title) <= MAX_TITLE else title[: MAX_TITLE - 1] + "…"
    return new_workflow(runtime, options, title, text, None)


def for_setup(runtime: Runtime, options: StartOptions, hint: str = "") -> Workflow:
    """A workflow that works out the environment. What it finds is offered as a draft, or locally as a patch."""
    mode = Mode.NO_PUSH if options.forge == LOCAL else Mode.DRAFT
    workflow = new_workflow(runtime, replace(options, mode=mode), environment.TITLE, "", None)
    request, text = (
        replace(workflow.request, pipeline=SETUP),
        clip(runtime.redact(printable(hint)), MAX_FEEDBACK),
    )
    authors = (request.requester,) if request.requester else ()
    hints = (Feedback(by=options.actor, text=text, authors=authors),) if text.strip() else ()
    return replace(workflow, request=request).with_feedback(received=hints)


async def from_issue(
    runtime: Runtime,
    options: StartOptions,
    issue: Issue,
    *,
    at: float,
    text_revision_seen: str | None = None,
    known_trusted: Person | None = None,
) -> Workflow:
    """`at` is when the actor asked, and `text_revision_seen` identifies the text that they saw.

    `known_trusted` is the trusted person who asked on the issue itself. Raises BadArgument.
    """
    tracker = runtime.forge(options.forge).tracker(options.repository)
    conversation = Conversation("issue", issue.number)
    every_comment, edits = await asyncio.gather(tracker.comments(conversation), tracker.edits(conversation))
    comments = [comment for comment in every_comment if comment.at <= at]
    editors = admission.editors_since(edits or (), at - admission.EDIT_WINDOW_SECONDS)
    people = {issue.author, *editors, *(comment.author for comment in comments)}
    trusted = {each for each in people if each == known_trusted}
    trusted |= await trusted_among(people - trusted, runtime, options.forge, tracker)
    _check_size(len(issue.body) + sum(len(comment.body) for comment in comments if comment.author in trusted))

    redact, revision = runtime.redact, text_revision(issue.title, issue.body)
    # Only a person's label or command says that they have had the comments before their eyes.
    has_read = known_trusted is not None and not known_trusted.is_bot
    stood = [
        each
        for each in comments
        if each.author in trusted or (has_read and vouching.stood_before_label(each, at))
    ]
    vouched = await vouched_comments(runtime, tracker, conversation, stood, trusted)
    title, text = redact(admission.visible_title(issue)), redact(visible_text(issue.body))
    workflow = new_workflow(runtime, options, title, text, issue)
    bodies = (issue.body, *(comment.body for comment in vouched))
    pictures = dict.fromkeys(url for body in bodies for url in picture_urls(body))
    feedback = tuple(vouching.as_feedback(vouched, trusted))
    request = replace(
        workflow.request,
        from_stranger=issue.author not in trusted,
        is_bug=admission.is_bug(issue.labels),
        issue_type=issue.type,
        linked_issues=await linked_issues(
            runtime,
            options.forge,
            tracker,
            issue,
            [text, *(each.text for each in feedback if not each.is_outsider)],
        ),
        comments=feedback,
        pictures=tuple(pictures)[: vouching.MAX_PICTURES],
    )
    cursors = {conversation.key: max((comment.id for comment in comments), default=0)}
    observed = Observed(
        labels=issue.labels, text_revision=revision, is_confidential=issue.confidential, last_comment=cursors
    )
    warning = admission.edit_warning(edits, trusted, at, text_revision_seen not in (None, revision))
    warning = warning or admission.markup_warning(issue, trusted)
    warning = " ".join(filter(None, (warning, admission.confidentiality_warning(issue))))
    workflow = vouching.mark_passed_on(replace(workflow, request=request, observed=observed), vouched)
    if warning:
        workflow = workflow.stopped_by(Hold(Reason.CONFIRM_TEXT, warning))
    # An event between our reads and the first save would find no workflow to wake.
    return workflow.mark_stale(Topic.ISSUE | Topic.COMMENTS)


async def vouched_comments(
    runtime: Runtime,
    tracker: Tracker,
    conversation: Conversation,
    stood: Sequence[Comment],
    trusted: set[Person],
) -> list[Comment]:
    """Of the comments that stood above a request, those that may reach an agent, redacted."""
    vouched = vouching.passable(await with_hidden_marked(stood, trusted, tracker, conversation), trusted)
    return [replace(each, body=runtime.redact(each.body)) for each in vouched]


def as_batch(workflows: Sequence[Workflow], base: Base | None) -> list[Workflow]:
    batch = new_id()
    locked = (with_locked_base(each, base) for each in workflows)
    # Their issues were read side by side. With one time of creation, they sort by position.
    return [
        replace(each, created_at=workflows[0].created_at, parent=Parent("batch", batch, position))
        for position, each in enumerate(locked)
    ]


def new_workflow(
    runtime: Runtime, options: StartOptions, title: str, text: str, issue: Issue | None
) -> Workflow:
    id, number = options.id or new_id(), issue.number if issue else None
    subject = Subject(
        forge=options.forge,
        repository=options.repository,
        repository_id=options.repository_id,
        storage_key=f"{options.forge}#{options.repository_id}" if options.repository_id else None,
        issue=number,
        issue_url=issue.url if issue else None,
        branch=options.branch or task_branch(number, id),
        strategy=options.strategy,
        base_branch=options.base,
    )
    settings = runtime.settings_for(options.forge, options.repository)
    request = Request(
        title=title,
        text=text,
        actor=options.actor,
        actor_id=options.actor_id,
        by_operator=options.by_operator,
        by_label=options.by_label,
        mode=options.mode,
        agents=settings.choices(options.agent, options.model),
        fallback=settings.fallback(),
    )
    workflow = Workflow(id=id, created_at=runtime.clock(), request=request, subject=subject)
    note = Note(kind="definition", title=title, by=options.actor, text=text)
    return workflow.with_controls(mode_set_by=request.requester).with_note(note)


def _check_size(characters: int) -> None:
    if characters > admission.MAX_TEXT:
        raise BadArgument(
            f"The text has {characters:,} characters, and the limit is {admission.MAX_TEXT:,}; "
            "split the work, or move long material into the repository."
        )
