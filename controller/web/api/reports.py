"""The API endpoints about all the work together: the insights and the audit log."""

from datetime import UTC, date, datetime

from pydantic import Field

from controller.presentation import presenters
from controller.presentation.schemas import View
from controller.web.api.endpoints import API_PREFIX, Endpoints
from controller.web.api.schemas import Input
from controller.web.context import RequestContext
from controller.web.errors import RequestError
from policy.days import DAY, day_of
from state.workflow.insights import Figures, total_of
from state.workflow.listing import ENDED

AUDIT_PAGE = 1000
ENDPOINTS = Endpoints(API_PREFIX)


class Period(Input):
    """The number of days to report on."""

    days: int = Field(30, ge=1, le=366)


class Day(View):
    """The spend and the outcomes of one day (UTC)."""

    day: date
    cost_usd: float
    tokens: int
    requests: int
    completed: int
    failed: int
    cancelled: int


class Group(View):
    """The figures of the workflows that share a repository, a person, a pipeline or a model."""

    name: str
    cost_usd: float
    completed: int
    failed: int
    cancelled: int
    merged: int
    merged_unchanged: int = Field(description="Of those, the ones that nobody pushed to or had revised.")
    reverted: int = Field(description="Of those, the ones that a later commit on the base reverts.")
    median_seconds_to_merge: float | None = Field(description="From the request.")
    usd_per_merged: float | None = Field(description="`cost_usd`, failed work included, divided by `merged`.")


class Insights(View):
    """A period's figures, for each day and for each group. Groups come in the order of their spend."""

    days: list[Day]
    total: Group
    repositories: list[Group]
    people: list[Group]
    pipelines: list[Group]
    models: list[Group]
    deleted_cost_usd: float = Field(description="What deleted workflows spent. No other figure counts them.")


class AuditQuery(Input):
    """Where in the audit log to begin."""

    since: datetime | None = Field(None, description="Without a zone it is UTC.")
    after: int = Field(0, ge=0, lt=2**63, description="The id of the last entry that the caller has.")


class AuditEntry(View):
    """One act of a person, or a merge."""

    id: int
    time: datetime
    actor: str
    action: str
    workflow: str
    repository: str
    issue: int | None
    pull: int | None
    by_operator: bool | None = Field(
        description="It was done with the admin token or on the command line, and the name is not verified. "
        "Null if that was not recorded."
    )
    detail: str


class AuditPage(View):
    """Some entries of the audit log, oldest first. An empty page is the last."""

    entries: list[AuditEntry]


@ENDPOINTS.add("GET", "/insights")
async def insights(context: RequestContext, period: Period) -> Insights:
    """Spend, outcomes and merges: for each day (UTC), and by repository, person, pipeline and model."""
    first = day_of(context.runtime.clock()) - period.days + 1
    access, viewer, store = context.access, context.viewer, context.runtime.store
    found = await store.insights.since(first, await access.cached_writable_keys(viewer))
    counted, deleted = {labels.repository for labels in found.figures}, found.deleted_cost_usd
    # The cache may be stale, so check each repository that has a figure, and query again if one is refused.
    with_figures = counted.union(await access.cached_writable(viewer, deleted, are_stored=True))
    allowed = set(await access.writable(viewer, with_figures))
    if not counted <= allowed:
        found = await store.insights.since(first, allowed)

    def totals(day: int) -> Day:
        usage = found.spend_by_day[day]
        return Day(
            day=datetime.fromtimestamp(day * DAY, UTC).date(),
            cost_usd=usage.cost_usd,
            tokens=usage.tokens,
            requests=usage.requests,
            **{status.value: found.outcomes_by_day[day, status.value] for status in ENDED},
        )

    def groups(label: str) -> list[Group]:
        shown = presenters.repository_name if label == "repository" else str
        unsorted = (_group(shown(name), figures) for name, figures in found.by(label).items())
        return sorted(unsorted, key=lambda group: (-group.cost_usd, -group.merged, group.name))

    return Insights(
        days=[totals(day) for day in range(first, first + period.days)],
        total=_group("all", total_of(found.figures.values())),
        repositories=groups("repository"),
        people=groups("person"),
        pipelines=groups("pipeline"),
        models=groups("model"),
        deleted_cost_usd=sum(usd for key, usd in deleted.items() if key in allowed),
    )


def _group(name: str, figures: Figures) -> Group:
    ended = {status.value: figures.ended[status.value] for status in ENDED}
    rest = {key: getattr(figures, key) for key in Group.model_fields if hasattr(figures, key)}
    return Group(name=name, **ended, **rest)


@ENDPOINTS.add("GET", "/audit")
async def audit(context: RequestContext, query: AuditQuery) -> AuditPage:
    """Who did what, oldest first. It covers deleted workflows, and needs the admin token."""
    if not context.viewer.is_admin:
        raise RequestError(403, "The audit log covers every repository, so it needs the admin token.")
    since = query.since.replace(tzinfo=query.since.tzinfo or UTC).timestamp() if query.since else 0
    entries = [
        AuditEntry.model_validate(
            {
                **row._asdict(),
                "time": datetime.fromtimestamp(int(row.at), UTC),
                "workflow": row.workflow_id,
                "repository": presenters.repository_name(row.repo_key),
                "detail": row.detail and context.runtime.redact(row.detail),
            }
        )
        for row in await context.runtime.store.audit.page(since, query.after, AUDIT_PAGE)
    ]
    return AuditPage(entries=entries)
