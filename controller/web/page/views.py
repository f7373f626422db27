"""The page's views. They only read: the page's forms and buttons call the API."""

import asyncio
import math
from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import urlencode

from starlette.responses import Response

from adapters.forges.protocol import ForgeError, TransientForgeError
from controller.context.step import StepContext
from controller.messages.diffs import diff_to_read
from controller.presentation import presenters
from controller.presentation.scorecards import scorecard_of
from controller.web.api import queries, reports
from controller.web.api.endpoints import Endpoints
from controller.web.api.reports import Day, Period
from controller.web.api.schemas import After, Before, FileQuery, NewForm, Search, Summary
from controller.web.context import RequestContext
from controller.web.page.banner import banner_of, posted_review
from controller.web.page.grouping import grouped
from controller.web.page.headlines import Headline
from controller.web.page.highlighting import highlight_diff
from controller.web.page.offers import offers_for, ways_back
from controller.web.page.rendering import render
from policy.gates.outcome import answered_flags, review_criteria
from policy.model.family import root_id
from policy.model.workflow import Workflow
from policy.stages.plan import current_brief
from state.errors import Missing
from state.workflow import rows
from state.workflow.listing import WorkflowFilter
from state.workflow.timeline import Milestone

MAX_ACTIVITY_ENTRIES = 30
MAX_DIFF_LINES = 20_000
MAX_RELATIVES = 500
VIEWS = Endpoints()


async def _layout_values(context: RequestContext) -> dict[str, Any]:
    viewer, repo_keys = context.viewer, await context.access.cached_writable_keys(context.viewer)
    refused = await context.runtime.store.inbox.refused_labels(repo_keys)
    waiting = await context.listing.count(WorkflowFilter(repo_keys=repo_keys, needs_person=True))
    is_ambiguous = len(context.runtime.forges) > 1 and not viewer.is_admin
    return {
        "viewer": f"{viewer.forge}:{viewer.login}" if is_ambiguous else viewer.login,
        "waiting": waiting + len(refused),
        "refused_labels": refused,
        "path": context.request.scope["path"],
    }


async def _render_page(context: RequestContext, template: str, /, **values: Any) -> Response:
    return render(template, **await _layout_values(context), **values)


@VIEWS.add("GET", "/")
async def workflows(context: RequestContext, search: Search) -> Response:
    found = await queries.list_workflows(context, search)
    repo_keys = await context.access.cached_writable_keys(context.viewer)

    def link(**changes: object) -> str:
        query = {**context.request.query_params, "offset": None, **changes}
        return "?" + urlencode({name: value for name, value in query.items() if value})

    names = map(
        presenters.repository_name, await context.listing.repo_keys() if repo_keys is None else repo_keys
    )
    listed = found.workflows
    if not (search.status or search.needs_person or search.search):
        listed = [*listed, *await _families(context, {root_id(each.id) for each in listed})]
    return await _render_page(
        context, "list", found=found, rows=grouped(listed), search=search, link=link, repositories=names
    )


async def _families(context: RequestContext, ids: Collection[str]) -> list[Summary]:
    """Return these workflows with their descendants. A family has one repository, so access is known."""
    if not ids:
        return []
    wanted = WorkflowFilter(families=ids)
    return queries.summaries(await context.listing.page(wanted, MAX_RELATIVES))


@VIEWS.add("GET", "/counter")
async def counter(context: RequestContext) -> Response:
    """Render the count of Needs you, for a page that has nothing else to keep current."""
    return await _render_page(context, "counter")


@VIEWS.add("GET", "/needs-you")
async def needs_you(context: RequestContext, search: Search) -> Response:
    return await workflows(context, search.model_copy(update={"needs_person": True}))


@VIEWS.add("GET", "/new")
async def new(context: RequestContext, given: NewForm) -> Response:
    try:
        repositories = (await queries.repositories(context)).repositories
    except (ForgeError, TransientForgeError):
        # The form works without them, since they are only suggestions.
        repositories = []
    tools, models = (await queries.tools(context)).tools, (await queries.models(context)).models
    return await _render_page(
        context, "new", given=given, repositories=repositories, tools=tools, models=models
    )


@VIEWS.add("GET", "/insights")
async def insights(context: RequestContext, period: Period) -> Response:
    found = await reports.insights(context, period)
    return await _render_page(context, "insights", **dict(found), axis_top=axis_top)


def axis_top(days: Sequence[Day], stacked: Sequence[str]) -> float:
    """Return the top of a chart's axis: a round number, with a round half, that no bar exceeds."""
    return _round_up(max(sum(getattr(day, name) for name in stacked) for day in days))


def _round_up(most: float) -> float:
    most = most or 1
    scale = 10 ** math.floor(math.log10(most))
    return float(next(step * scale for step in (2, 4, 6, 8, 10) if step * scale >= most))


@VIEWS.add("GET", "/tokens")
async def tokens(context: RequestContext) -> Response:
    return await _render_page(context, "tokens", tokens=(await queries.list_tokens(context)).tokens)


@VIEWS.add("GET", "/workflows/{id}")
async def timeline(context: RequestContext) -> Response:
    return await _render_page(context, "timeline", **await _timeline_values(context, None))


@VIEWS.add("GET", "/workflows/{id}/changes")
async def changes(context: RequestContext, since: After) -> Response:
    """Render the parts of the timeline that have changed since an event."""
    return await _render_page(context, "changes", **await _timeline_values(context, since.after))


async def _timeline_values(context: RequestContext, after: int | None) -> dict[str, Any]:
    store, listing, id = context.runtime.store, context.listing, context.workflow.id
    # Read the event cursor first, so that the stream delivers whatever the later reads miss.
    cursor = (await listing.newest_events([id])).get(id, 0)
    workflow = await store.workflows.get(id)
    only = None if after is None else await listing.milestones_changed(id, after)
    milestones, usage = await store.milestones(id, only), await store.ledger.by_milestone(id, only)
    running = next((each for each in milestones if each.status == "running" and each.line), None)
    view = await presenters.workflow_view(context.runtime, workflow)
    # A pause hides a child's question, but a consent would still answer it.
    asker = await store.workflows.asker(workflow.with_controls(paused_by=None))
    family = await _families(context, [id] if workflow.children else [])
    return {
        "cursor": cursor,
        "workflow": view,
        "banner": await banner_of(context.runtime, workflow, asker),
        "offers": offers_for(workflow, view, asker),
        "ways": await _ways_back(context, workflow, milestones[-1:] if after is None else milestones),
        "parent_title": view.parent and await listing.title_of(view.parent),
        "family": {each.id: each for each in family},
        "forks": (await queries.forks(context)).forks,
        "stored": workflow,
        "headlines": [Headline(each, usage.get(each.id)) for each in milestones],
        "activity": await listing.activity(id, running.id, MAX_ACTIVITY_ENTRIES) if running else [],
        "now": context.runtime.clock(),
    }


async def _ways_back(
    context: RequestContext, workflow: Workflow, milestones: Sequence[Milestone]
) -> dict[int, list[str]]:
    ids = [each.id for each in milestones if each.has_checkpoint]
    saved = await context.listing.checkpoints(workflow.id, ids) if ids else {}
    return {id: ways_back(workflow, rows.parse(document)) for id, document in saved.items()}


@VIEWS.add("GET", "/workflows/{id}/milestones/{mid}")
async def milestone(context: RequestContext) -> Response:
    """Render the body of an expanded milestone."""
    found = await context.milestone()
    ways = await _ways_back(context, context.workflow, [found])
    return render("milestone", id=context.workflow.id, milestone=found, ways=ways)


async def _render_document(context: RequestContext, kind: str, /, **values: Any) -> Response:
    """Render in a thread, since a long document would hold up webhooks."""
    values |= {"workflow": await queries.show(context), "stored": context.workflow}
    return await asyncio.to_thread(render, f"documents/{kind}", **await _layout_values(context), **values)


@VIEWS.add("GET", "/workflows/{id}/definition")
@VIEWS.add("GET", "/workflows/{id}/plan")
@VIEWS.add("GET", "/workflows/{id}/review")
@VIEWS.add("GET", "/workflows/{id}/report")
async def document(context: RequestContext) -> Response:
    kind = context.request.scope["route"].path.rpartition("/")[2]
    return await _render_document(
        context,
        kind,
        current_brief=current_brief,
        review_criteria=review_criteria,
        answered_flags=answered_flags,
        posted=await posted_review(context.runtime, context.workflow),
    )


@VIEWS.add("GET", "/workflows/{id}/scorecard")
async def scorecard(context: RequestContext) -> Response:
    if (evaluation := context.workflow.evaluation) is None:
        raise Missing(context.workflow.id)
    card = await scorecard_of(context.runtime, context.workflow)
    costs = (cost for each in card.agents for cost in each.usd_per_case.interval or [each.usd_per_case.mean])
    values = {"card": card, "evaluation": evaluation, "workflow": await queries.show(context)}
    return await _render_page(context, "scorecard", **values, most_usd=_round_up(max(costs)))


@VIEWS.add("GET", "/workflows/{id}/diff")
@VIEWS.add("GET", "/workflows/{id}/milestones/{mid}/diff")
async def diff(context: RequestContext, query: FileQuery) -> Response:
    milestone = await context.milestone() if "mid" in context.request.path_params else None
    sides, stats = queries.trees_and_stats(context.workflow, milestone)
    patches = await diff_to_read(
        StepContext(context.runtime, context.workflow),
        sides,
        queries.MAX_DIFF,
        only=[query.file] if query.file else (),
        least_for_line=queries.MAX_DIFF // MAX_DIFF_LINES,
    )
    files = await asyncio.to_thread(highlight_diff, patches)
    heading = f"Changes in “{milestone.title}”" if milestone else "The whole change"
    if query.file and len(files) < stats.files:
        heading = "One file of the change"
    return await _render_document(
        context,
        "diff",
        heading=heading,
        files=files,
        stats=stats,
        sides=sides,
        file_asked=query.file,
        has_patch=queries.may_have_patch(context),
    )


@VIEWS.add("GET", "/workflows/{id}/milestones/{mid}/session")
async def session(context: RequestContext, query: Before) -> Response:
    return await _render_document(context, "session", transcript=await queries.session(context, query))
