"""CI on Gitea, where Actions jobs, outside services and Mergewright all report as commit statuses."""

import re
from collections.abc import AsyncIterator, Sequence
from urllib.parse import urljoin, urlsplit

from pydantic import AliasChoices, BaseModel, Field

from adapters.forges.gitea.repository import LIMIT, GiteaRepository
from adapters.forges.http import Rejected, Website, segment
from adapters.forges.protocol import Forbidden, NotFound
from policy.model.forge import CHECK_NAME, Check, CheckReport, CheckState, CiRun

_STATES = {
    "pending": CheckState.PENDING,
    "success": CheckState.PASSED,
    "skipped": CheckState.SKIPPED,
}
# Gitea has no status for these outcomes of a job, and says them in words.
_STATES_BY_DESCRIPTION = {"Has been cancelled": CheckState.CANCELLED, "Has been skipped": CheckState.SKIPPED}
_REPORT_STATES = {"pending": "pending", "skipped": "skipped", "passed": "success", "failed": "failure"}
_JOB_NAME = re.compile(r"(.*?) / .* \((\w+)\)")
_MAX_PAGES = 20
_JOB_PAGE = re.compile(r"(/actions/runs/\d+)/jobs/\d+$")


class _Status(BaseModel):
    id: int
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class _Linked(BaseModel):
    id: int
    html_url: str


class _Listing(BaseModel):
    entries: list[_Linked] | None = Field(validation_alias=AliasChoices("workflow_runs", "jobs"))


class GiteaStatuses(GiteaRepository):
    """The CI methods of `GiteaCodeHost`."""

    async def checks(self, commit: str, pull: int | None = None) -> Sequence[Check]:
        latest = await self._latest(commit)
        return [self._check(status) for name, status in latest.items() if name != CHECK_NAME]

    async def report_check(self, commit: str, report: CheckReport) -> bool:
        state, title, url = _REPORT_STATES[report.state], report.title[:255].strip(), report.url or ""
        latest = await self._latest(commit)
        shown = latest.pop(CHECK_NAME, None)
        # A skipped status counts as a success, so alone it would stand in for CI that has yet to start.
        if state == "skipped" and not latest:
            state = "pending"
        if not shown or (shown.status, shown.description, shown.target_url) != (state, title, url):
            status = {"context": CHECK_NAME, "state": state, "description": title, "target_url": url}
            await self.api.request("POST", f"{self.path}/statuses/{segment(commit)}", json=status)
        return True

    async def log(self, check: Check) -> AsyncIterator[bytes]:
        page = _JOB_PAGE.search(check.url)
        if not (page and check.is_job):
            raise NotFound(f"{check.name} is not an Actions job, so Gitea has no log of it.")
        try:
            job = await self._job_id(run_page=page[1], job_page=page[0])
        except Forbidden:
            chunks = self._public_log(page[0])
        else:
            chunks = self.api.stream(f"{self.path}/actions/jobs/{job}/logs")
        async for chunk in chunks:
            yield chunk

    async def queue_checks(self, number: int) -> Sequence[Check]:
        """Gitea has no merge queue."""
        return []

    async def rerun(self, checks: Sequence[Check]) -> bool:
        """Only Gitea's page can run a job again."""
        return False

    async def _job_id(self, *, run_page: str, job_page: str) -> int:
        """Finds a job's id in the API, since a status links to its job by other numbers."""
        runs = f"{self.path}/actions/runs"
        run = await self._id_of(runs, run_page)
        return await self._id_of(f"{runs}/{run}/jobs", job_page)

    async def _id_of(self, listing: str, page_url: str) -> int:
        for page in range(1, _MAX_PAGES + 1):
            listed = (await self.api.get(listing, _Listing, {**LIMIT, "page": page})).entries
            if not listed:
                break
            for entry in listed:
                if entry.html_url.endswith(page_url):
                    return entry.id
        raise NotFound(f"{page_url} is not among the recent runs of {self.name}.")

    async def _public_log(self, job_page: str) -> AsyncIterator[bytes]:
        try:
            async with self.api.anonymous(self.web_url) as web:
                async for chunk in Website(web).stream(f"{job_page}/logs"):
                    yield chunk
        except (NotFound, Forbidden, Rejected):
            raise Forbidden(
                f"Cannot read the job's log in {self.name}. Unless a repository is public, Gitea lists its "
                "Actions runs only to owners: add Mergewright's account to the organisation's Owners team."
            ) from None

    async def _latest(self, commit: str) -> dict[str, _Status]:
        path = f"{self.path}/commits/{segment(commit)}/statuses"
        # Oldest first, so that a status which arrives between two pages pushes none out of sight.
        found = await self.api.get_all(path, _Status, {"sort": "highestindex", **LIMIT})
        return {status.context: status for status in sorted(found, key=lambda status: status.id)}

    def _check(self, status: _Status) -> Check:
        url = status.target_url
        if url.startswith("/"):
            url = urljoin(self.web_url, url)
        home = urlsplit(self.web_url).path.casefold()
        page = _JOB_PAGE.search(url) if _JOB_PAGE.sub("", url).casefold().endswith(home) else None
        file, event = named.groups() if (named := _JOB_NAME.fullmatch(status.context)) else (None, None)
        return Check(
            id=str(status.id),
            name=status.context,
            state=_STATES_BY_DESCRIPTION.get(status.description)
            or _STATES.get(status.status, CheckState.FAILED),
            url=url,
            summary=status.description,
            is_job=page is not None,
            run=CiRun(id=page[1], file=file, event=event) if page else None,
        )
