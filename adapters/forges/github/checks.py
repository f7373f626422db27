"""CI for one commit: check runs, commit statuses, workflow runs that have no job to show, and our own check."""

import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from adapters.forges.github import queries
from adapters.forges.github.installation import GitHubRepository, RepositoryApi
from adapters.forges.github.models import Connection
from adapters.forges.http import PER_PAGE, Params, Rejected, open_client, segment, with_query
from adapters.forges.models import WithId, nested
from adapters.forges.protocol import Forbidden, NotFound
from policy.ci.failures import is_runner_fault
from policy.model.forge import CHECK_NAME, Check, CheckReport, CheckState, CiRun

_STATES = {
    None: CheckState.PENDING,
    "pending": CheckState.PENDING,
    "success": CheckState.PASSED,
    "neutral": CheckState.SKIPPED,
    "skipped": CheckState.SKIPPED,
    "cancelled": CheckState.CANCELLED,
    "stale": CheckState.CANCELLED,
    "action_required": CheckState.NEEDS_ACTION,
}
_JOB_URL = re.compile(r"/actions/runs/(\d+)/jobs?/")
_JOB_ID = re.compile(r"job-(\d+)-of-(\d+)")
_CONCLUSIONS = {"passed": "success", "failed": "failure", "skipped": "skipped"}
_MAX_ANNOTATIONS = 50
_MAX_BUTTONS = 3
_MAX_BYTES = 65_000


class CheckRun(WithId):
    """A check run on a commit."""

    name: str
    status: str
    conclusion: str | None
    html_url: str | None = None
    details_url: str | None = None
    external_id: str | None = None
    title: str | None = nested("output", "title", default=None)
    summary: str | None = nested("output", "summary", default=None)
    annotations_count: int = nested("output", "annotations_count", default=0)
    app_id: int | None = nested("app", "id", default=None)
    app_slug: str = nested("app", "slug", default="")
    suite: int | None = nested("check_suite", "id", default=None)


class _Status(WithId):
    context: str
    state: str
    target_url: str | None = None
    description: str | None = None


class _WorkflowRun(WithId):
    name: str | None = None
    path: str = ""
    workflow_id: int
    event: str
    head_branch: str | None
    check_suite_id: int | None = None
    run_attempt: int = 1
    status: str | None
    conclusion: str | None
    html_url: str

    def read(self) -> CiRun:
        return CiRun(id=str(self.id), file=self.path.partition("@")[0], event=self.event)


class _Annotation(BaseModel):
    message: str | None


def check_urls(api: RepositoryApi, commit: str) -> tuple[str, str]:
    path = f"{api.path}/commits/{segment(commit)}"
    return with_query(f"{path}/check-runs", PER_PAGE), with_query(f"{path}/status", PER_PAGE)


async def check_runs(api: RepositoryApi, commit: str) -> list[CheckRun]:
    """Oldest first, our own among them."""
    runs = await api.get_all(check_urls(api, commit)[0], CheckRun, key="check_runs")
    return sorted(runs, key=lambda run: run.id)


class _Ejection(BaseModel):
    group: str | None = nested("beforeCommit", "oid", default=None)


class GitHubChecks(GitHubRepository):
    """The CI methods of `GitHubCodeHost`."""

    async def checks(self, commit: str, pull: int | None = None) -> Sequence[Check]:
        # Workflows are read first: one that had finished by then has all its jobs in the later list.
        workflows = await _workflow_runs(self.api, commit)
        others = [run for run in await check_runs(self.api, commit) if run.app_id != self.api.app.us.app_id]
        # GitHub lists the latest of each name within each run, and one workflow may have run several times.
        current = {(run.workflow_id, run.event, run.head_branch): run for run in workflows}.values()
        superseded = (
            {run.check_suite_id for run in workflows} - {run.check_suite_id for run in current} - {None}
        )
        latest = {(run.suite, run.name): run for run in others if run.suite not in superseded}.values()
        statuses = await self.api.get_all(check_urls(self.api, commit)[1], _Status, key="statuses")
        jobless = [_from_workflow(run) for run in current if pull and _has_unlisted_jobs(run, latest)]
        by_suite = {run.check_suite_id: run for run in current if run.check_suite_id}
        jobs = [_from_check_run(run, by_suite.get(run.suite or 0)) for run in latest]
        return [*jobs, *map(_from_status, statuses), *jobless]

    async def log(self, check: Check) -> AsyncIterator[bytes]:
        job = _JOB_ID.fullmatch(check.id)
        if job is None:
            raise NotFound(f"{check.name} does not run on GitHub Actions, so GitHub has no log of it.")
        anonymous = partial(open_client, network=self.api.app.network)
        try:
            async for chunk in self.api.stream(f"{self.path}/actions/jobs/{job[1]}/logs", anonymous):
                yield chunk
        except NotFound:
            # A job that got no runner, or lost it, has no log. Only its annotations say why.
            notes = await self.api.get(f"{self.path}/check-runs/{job[1]}/annotations", list[_Annotation])
            errors = [f"##[error]{note.message}" for note in notes]
            if not is_runner_fault(errors):
                raise
            yield "\n".join(errors).encode()

    async def rerun(self, checks: Sequence[Check]) -> bool:
        jobs = filter(None, (_JOB_ID.fullmatch(check.id) for check in checks))
        started = False
        for workflow_run in dict.fromkeys(job[2] for job in jobs):
            # Refused without the permission, while the run is unfinished, and after 30 days.
            with suppress(Forbidden, NotFound, Rejected):
                await self.api.request("POST", f"{self.path}/actions/runs/{workflow_run}/rerun-failed-jobs")
                started = True
        return started

    async def report_check(self, commit: str, report: CheckReport) -> bool:
        body, annotations = _report_body(report), _report_annotations(report)
        # The run itself remembers what it shows, so that a repeat after a crash can tell.
        shown, annotated = _digest(body), _digest(annotations)
        body["external_id"] = f"{annotated}-{shown}"
        runs = await check_runs(self.api, commit)
        last = next((run for run in reversed(runs) if run.app_id == self.api.app.us.app_id), None)
        if last and last.external_id == body["external_id"]:
            return True
        has_annotations = last is not None and (last.external_id or "").startswith(annotated)
        # Annotations can only be added, and a finished run cannot be reopened: a new run then takes its place.
        if (
            last is None
            or (last.annotations_count and not has_annotations)
            or (last.status == "completed" and report.state == "pending")
        ):
            body["output"]["annotations"] = annotations
            await self.api.request("POST", f"{self.path}/check-runs", json={**body, "head_sha": commit})
        else:
            body["output"]["annotations"] = [] if has_annotations else annotations
            await self.api.request("PATCH", f"{self.path}/check-runs/{last.id}", json=body)
        return True

    async def queue_checks(self, number: int) -> Sequence[Check]:
        path = ("repository", "pullRequest", "timelineItems")
        ejections = await self.api.query(queries.LAST_EJECTION, Connection[_Ejection], *path, number=number)
        group = ejections.nodes[0].group if ejections.nodes else None
        return await self.checks(group) if group else []


async def _workflow_runs(api: RepositoryApi, commit: str) -> list[_WorkflowRun]:
    if "actions" not in (await api.token()).permissions:
        return []
    of_commit: Params = {"head_sha": commit, "exclude_pull_requests": "true", **PER_PAGE}
    try:
        runs = await api.get_all(f"{api.path}/actions/runs", _WorkflowRun, of_commit, key="workflow_runs")
        return sorted(runs, key=lambda run: run.id)
    except (NotFound, Forbidden):  # Actions is turned off, or its permission was just withdrawn.
        return []


def _has_unlisted_jobs(workflow: _WorkflowRun, check_runs: Iterable[CheckRun]) -> bool:
    """Whether the workflow run has jobs that no check run shows.

    A job that needs another has no check run until it starts, nor has a workflow that cannot start.
    """
    jobs = [run for run in check_runs if run.suite == workflow.check_suite_id]
    if workflow.status != "completed":
        return all(job.status == "completed" for job in jobs)
    return not jobs and workflow.conclusion in ("action_required", "startup_failure", "failure")


def _state(status: str | None, conclusion: str | None) -> CheckState:
    if status == "waiting":  # For the approval of a deployment.
        return CheckState.NEEDS_ACTION
    return _STATES.get(conclusion, CheckState.FAILED) if status == "completed" else CheckState.PENDING


def _from_check_run(run: CheckRun, workflow: _WorkflowRun | None) -> Check:
    url = run.details_url or run.html_url or ""
    job = _JOB_URL.search(url) if run.app_slug == "github-actions" else None
    return Check(
        id=f"job-{run.id}-of-{job[1]}" if job else f"check-{run.id}",
        name=run.name,
        state=_state(run.status, run.conclusion),
        url=url,
        summary="\n\n".join(filter(None, (run.title, run.summary))),
        is_job=job is not None,
        # A run succeeds in spite of a failed job only if that has `continue-on-error`.
        may_fail=bool(job and run.conclusion == "failure" and workflow and workflow.conclusion == "success"),
        app=run.app_id,
        run=workflow.read() if workflow else CiRun(id=job[1]) if job else None,
    )


def _from_status(status: _Status) -> Check:
    return Check(
        id=f"status-{status.id}",
        name=status.context,
        state=_STATES.get(status.state, CheckState.FAILED),
        url=status.target_url or "",
        summary=status.description or "",
    )


def _from_workflow(run: _WorkflowRun) -> Check:
    return Check(
        id=f"workflow-{run.id}-{run.run_attempt}",
        name=run.name or f"workflow {run.workflow_id}",
        state=_state(run.status, run.conclusion),
        url=run.html_url,
        summary=f"The workflow started no job: {run.conclusion}." if run.conclusion else "",
        run=run.read(),
    )


def _report_body(report: CheckReport) -> dict[str, Any]:
    conclusion = _CONCLUSIONS.get(report.state)
    return {
        "name": CHECK_NAME,
        **({"status": "completed", "conclusion": conclusion} if conclusion else {"status": "in_progress"}),
        **({"details_url": report.url} if report.url else {}),
        "output": {"title": report.title[:255], "summary": _truncate(report.summary)},
        "actions": [
            {"identifier": button.command, "label": button.label[:20], "description": button.description[:40]}
            for button in report.buttons[:_MAX_BUTTONS]
        ],
    }


def _report_annotations(report: CheckReport) -> list[dict[str, Any]]:
    return [
        {
            "path": note.path,
            "start_line": max(note.line, 1),
            "end_line": max(note.line, 1),
            "annotation_level": note.level,
            "message": _truncate(note.message),
        }
        for note in report.annotations[:_MAX_ANNOTATIONS]
    ]


def _truncate(text: str) -> str:
    return text.encode(errors="replace")[:_MAX_BYTES].decode(errors="ignore")


def _digest(value: object) -> str:
    return sha256(to_json(value)).hexdigest()[:16]
