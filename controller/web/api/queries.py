"""The API endpoints that only read. The page's views call them too."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Row
from sse_starlette import EventSourceResponse
from starlette.responses import Response

from controller.context.step import StepContext
from controller.messages.advice import ADVICE, PAUSED, behind_item
from controller.messages.diffs import Sides, diff_to_read
from controller.presentation import presenters
from controller.presentation.schemas import News, StatsView, WorkflowView
from controller.web.api import schemas
from controller.web.api.endpoints import API_PREFIX, Endpoints
from controller.web.api.schemas import After, Before, Search
from controller.web.context import RequestContext
from controller.web.errors import BadField, RequestError
from controller.web.streams import KEEP_ALIVE_SECONDS
from policy.config.gate_names import GateName
from policy.errors import Refused
from policy.model.forge import repo_key_of
from policy.model.holds import Reason
from policy.model.request import LOCAL
from policy.model.status import Status
from policy.model.workflow import Workflow
from policy.text.patches import join_patches
from state.workflow.listing import ENDED, OPEN, WorkflowFilter, WorkflowPage
from state.workflow.timeline import Milestone

MAX_DIFF = 1_000_000
MAX_FORKS = 200
STALLED_SECONDS = 120
GROUPS = {"open": OPEN, "ended": ENDED}

ENDPOINTS = Endpoints(API_PREFIX)


@ENDPOINTS.add("GET", "/workflows")
async def list_workflows(context: RequestContext, search: Search) -> schemas.Found:
    """List workflows, newest first, or a batch in the order in which it runs."""
    filter = WorkflowFilter(
        statuses=[status for word in search.status for status in GROUPS.get(word) or [Status(word)]],
        needs_person=search.needs_person,
        search=search.search,
        batch=search.batch,
    )
    repo_keys, confirmed = await context.access.cached_writable_keys(context.viewer), set[str]()
    if search.repository:
        named = _repo_keys_named(context, search.repository)
        repo_keys = [key for key in named if repo_keys is None or key in repo_keys]
    # The cache may be stale, so check each repository that the page shows, and query again without those refused.
    while True:
        page = await context.listing.page(replace(filter, repo_keys=repo_keys), search.limit, search.offset)
        shown = {row.repo_key for row in page.rows} if page.rows or not page.total else set(repo_keys or ())
        confirmed.update(await context.access.writable(context.viewer, shown - confirmed))
        if shown <= confirmed:
            return schemas.Found(workflows=summaries(page), total=page.total)
        repo_keys = [key for key in repo_keys or () if key in confirmed or key not in shown]


def _repo_keys_named(context: RequestContext, name: str) -> list[str]:
    if name.startswith("/"):
        return [repo_key_of(LOCAL, str(Path(name)))]
    forge, _, path = name.rpartition(":")
    return [repo_key_of(each, path) for each in ([forge] if forge else context.runtime.forges)]


def summaries(page: WorkflowPage) -> list[schemas.Summary]:
    return [_summary(row, page) for row in page.rows]


def _summary(row: Row[Any], page: WorkflowPage) -> schemas.Summary:
    reason = Reason(row.reason) if row.reason else None
    what = ADVICE[reason][0] if reason else None
    if row.is_paused and row.ended_at is None:
        what = PAUSED[0]
    elif earlier := page.holding_up.get(row.id):
        what = behind_item(earlier.position + 1, Status(earlier.status)).what
    return schemas.Summary.model_validate(
        {
            **row._asdict(),
            "reason": presenters.reason_shown(reason),
            "what": what,
            "repository": presenters.repository_name(row.repo_key),
            "pull_number": row.pull,
            "cost_usd": page.costs.get(row.id, 0),
        }
    )


@ENDPOINTS.add("GET", "/workflows/{id}")
async def show(context: RequestContext) -> WorkflowView:
    """Where a workflow stands, and the controls that it would take now."""
    return await presenters.workflow_view(context.runtime, context.workflow)


@ENDPOINTS.add("GET", "/workflows/{id}/timeline")
async def timeline(context: RequestContext) -> schemas.Timeline:
    """Its milestones, in the order of their creation."""
    return schemas.Timeline(milestones=await presenters.milestone_views(context.runtime, context.workflow.id))


@ENDPOINTS.add("GET", "/workflows/{id}/forks")
async def forks(context: RequestContext) -> schemas.Forks:
    """The workflows that were forked from it."""
    page = await context.listing.page(WorkflowFilter(forked_from=context.workflow.id), MAX_FORKS)
    return schemas.Forks(forks=summaries(page))


@ENDPOINTS.add("GET", "/workflows/{id}/pr-stats")
async def pr_stats(context: RequestContext) -> StatsView:
    """The size of the whole change."""
    return trees_and_stats(context.workflow, None)[1]


@ENDPOINTS.add("GET", "/workflows/{id}/pr-diff")
async def pr_diff(context: RequestContext) -> schemas.Diff:
    """The whole change against its merge base, pushed or not."""
    return await _diff(context, None)


@ENDPOINTS.add("GET", "/workflows/{id}/milestones/{mid}/diff")
async def milestone_diff(context: RequestContext) -> schemas.Diff:
    """What one milestone changed."""
    return await _diff(context, await context.milestone())


def trees_and_stats(workflow: Workflow, milestone: Milestone | None) -> tuple[Sides | None, StatsView]:
    """Return the trees to compare and the size of the change: a milestone's, or else the whole workflow's."""
    if milestone:
        old, new = milestone.old_tree, milestone.new_tree
        return (old, new) if old and new else None, StatsView(**milestone.stats or {})
    if revision := workflow.revision:
        return (revision.tree_ref.merge_base, revision.tree), StatsView.model_validate(revision.patch.stats)
    return None, StatsView()


async def _diff(context: RequestContext, milestone: Milestone | None) -> schemas.Diff:
    sides, stats = trees_and_stats(context.workflow, milestone)
    files = await diff_to_read(StepContext(context.runtime, context.workflow), sides, MAX_DIFF)
    is_cut = any(file.left_out for file in files)
    return schemas.Diff(diff=join_patches(files), stats=stats, cut=is_cut, tree=sides[1] if sides else None)


@ENDPOINTS.add("GET", "/workflows/{id}/patch", media_type="text/x-diff")
async def patch(context: RequestContext) -> Response:
    """The whole change, byte for byte, for `git apply`."""
    revision = context.workflow.revision
    if revision is None or not revision.patch.paths:
        raise Refused("The workflow has made no change yet.")
    step = StepContext(context.runtime, context.workflow)
    await step.ensure_objects()
    content = await step.mirror.patch(revision.tree_ref.merge_base, revision.tree, binary=True)
    if not may_have_patch(context):
        raise RequestError(
            403, "Until a revision passes the secrets gate, only the admin gets it unredacted."
        )
    attachment = {"Content-Disposition": f'attachment; filename="{context.workflow.id}.patch"'}
    return Response(content, media_type="text/x-diff", headers=attachment)


def may_have_patch(context: RequestContext) -> bool:
    gates = context.workflow.revision and context.workflow.revision.gates
    return context.viewer.is_admin or any(
        gate.name == GateName.SECRETS and gate.passed for gate in gates or ()
    )


@ENDPOINTS.add("GET", "/workflows/{id}/milestones/{mid}/session")
async def session(context: RequestContext, query: Before) -> schemas.Transcript:
    """The transcript of the milestone's line, up to the end of that milestone."""
    milestone = await context.milestone()
    if milestone.line is None:
        raise RequestError(404, "No agent took part in that milestone, so it has no transcript.")
    workflow, id = await context.listing.original_of(milestone, context.workflow.id)
    entries, earlier = await context.listing.transcript(
        workflow, milestone.line, id, query.before, query.limit
    )
    return schemas.Transcript.model_validate({"line": milestone.line, "entries": entries, "earlier": earlier})


@ENDPOINTS.add("GET", "/workflows/{id}/events")
async def events(context: RequestContext, since: After) -> News:
    """The next events. When there are none, the answer waits up to a second for a change."""
    return await presenters.poll_events(context.runtime, context.workflow.id, since.after)


@ENDPOINTS.add("GET", "/workflows/{id}/events/stream", media_type="text/event-stream")
async def stream(context: RequestContext, since: After) -> Response:
    """Server-sent events: `connected`, then `status`, `milestone_updated` and `activity`."""
    try:
        after = After(after=context.request.headers.get("last-event-id") or since.after).after
    except ValueError:
        raise BadField("Last-Event-ID", "Give the id of an event, which is a number.") from None
    frames = context.services.streams.stream(context.workflow.id, after, context.is_still_allowed)
    return EventSourceResponse(frames, ping=KEEP_ALIVE_SECONDS, sep="\n", send_timeout=STALLED_SECONDS)


@ENDPOINTS.add("GET", "/tools")
async def tools(context: RequestContext) -> schemas.Tools:
    """The agents in the settings."""
    settings, found = context.runtime.settings, []
    for name, agent in settings.agents.items():
        lines = [line for line, choice in settings.choices().items() if choice.name == name]
        found.append(schemas.Tool(name=name, driver=agent.driver, model=agent.model, lines=lines))
    return schemas.Tools(tools=found)


@ENDPOINTS.add("GET", "/models")
async def models(context: RequestContext) -> schemas.Models:
    """The models in the settings."""
    agents = (await tools(context)).tools
    return schemas.Models(
        models=[schemas.Model(name=each.model, agent=each.name) for each in agents if each.model]
    )


@ENDPOINTS.add("GET", "/repositories")
async def repositories(context: RequestContext) -> schemas.Repositories:
    """Where the caller can start a workflow."""
    viewer, access = context.viewer, context.access
    if viewer.is_admin:
        hosted = [key for forge in context.runtime.forges for key in await access.repositories(forge)]
        names = [*sorted(hosted), *map(str, context.runtime.settings.local_repositories)]
    else:
        names = await access.cached_writable(
            viewer, await access.repositories(viewer.forge), are_stored=False
        )
    return schemas.Repositories(repositories=names)


@ENDPOINTS.add("GET", "/tokens")
async def list_tokens(context: RequestContext) -> schemas.TokenList:
    """The caller's personal tokens."""
    tokens = await context.access.tokens.personal(context.viewer.key)
    return schemas.TokenList(tokens=list(map(schemas.TokenView.model_validate, tokens)))
