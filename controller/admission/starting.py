"""Builds a new workflow from text, and has what the builders for issues and pull requests share."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from adapters.forges.protocol import Tracker
from controller.context.trust import with_hidden_marked
from controller.process.runtime import Runtime
from policy.branch_names import task_branch
from policy.config.keys import Mode
from policy.errors import BadArgument
from policy.model.forge import Comment, Conversation, Issue, Person
from policy.model.pipeline_names import SETUP
from policy.model.request import LOCAL, BranchStrategy, Parent, Request, Subject
from policy.model.stage_state import Base
from policy.model.workflow import Note, Workflow
from policy.people import admission, vouching
from policy.people.controls import MAX_FEEDBACK
from policy.stages import environment
from policy.stages.prepare import with_locked_base
from policy.text.characters import printable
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


def new_id() -> str:
    return secrets.token_hex(ID_LENGTH // 2)


def from_text(runtime: Runtime, options: StartOptions, requirement: str) -> Workflow:
    """Typed text was never rendered, so none of it was hidden from its author and all counts. Raises BadArgument."""
    admission.check_size(len(requirement))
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
    workflow = replace(workflow, request=replace(workflow.request, pipeline=SETUP))
    text = clip(runtime.redact(printable(hint)), MAX_FEEDBACK)
    return workflow.with_more_feedback(workflow.request.as_feedback(text)) if text.strip() else workflow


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
