"""CI for one commit: its pipelines' jobs, their child pipelines, and statuses from outside."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel

from adapters.forges.by_token.api import TokenApi
from adapters.forges.gitlab.project import GitLabProject, ProjectReply
from adapters.forges.http import PER_PAGE, reason, segment
from adapters.forges.protocol import Forbidden, NotFound, TransientForgeError
from policy.ci.definition import GITLAB_FILE
from policy.model.forge import CHECK_NAME, Check, CheckReport, CheckState, CiRun

_STATES = {
    "success": CheckState.PASSED,
    "failed": CheckState.FAILED,
    "canceled": CheckState.CANCELLED,
    "canceling": CheckState.CANCELLED,
    "skipped": CheckState.SKIPPED,
    "manual": CheckState.NEEDS_ACTION,
}
# A commit's scheduled and triggered pipelines do other work than testing it.
_TESTING_SOURCES = ("push", "merge_request_event", "web", "api")
_RECENT_MERGED_RESULTS = 5
_IN_FORK = " in project "
_RUNNER_FAULTS = (
    "api_failure",
    "ci_quota_exceeded",
    "data_integrity_failure",
    "no_matching_runner",
    "runner_system_failure",
    "runner_unsupported",
    "scheduler_failure",
    "stuck_or_timeout_failure",
)
# Our status joins the commit's pipeline. A pending one would keep that from ever finishing, and so
# withhold the event by which we learn that the rest has.
_OUR_STATES = {"pending": "skipped", "skipped": "skipped", "passed": "success", "failed": "failed"}


class PipelineReply(BaseModel):
    """A CI pipeline."""

    id: int
    project_id: int | None = None
    sha: str
    ref: str
    status: str
    source: str = "merge_request_event"
    web_url: str = ""
    yaml_errors: str | None = None

    def read(self) -> CiRun:
        return CiRun(id=str(self.id), file=GITLAB_FILE)


class JobReply(BaseModel):
    """A job, a trigger job, or a commit status from an outside service."""

    id: int
    name: str
    status: str
    allow_failure: bool = False
    web_url: str | None = None
    target_url: str | None = None
    description: str | None = None
    failure_reason: str | None = None
    pipeline_id: int | None = None
    downstream_pipeline: PipelineReply | None = None

    def read(self, run: CiRun | None = None, *, is_job: bool) -> Check:
        is_optional_button = self.status == "manual" and self.allow_failure
        return Check(
            id=str(self.id),
            name=self.name,
            state=CheckState.SKIPPED if is_optional_button else _STATES.get(self.status, CheckState.PENDING),
            url=self.web_url or self.target_url or "",
            summary=self.description or (self.failure_reason or "").replace("_", " "),
            is_job=is_job,
            may_fail=self.allow_failure,
            run=run,
            is_runner_fault=self.failure_reason in _RUNNER_FAULTS,
        )


class _Commit(BaseModel):
    parent_ids: list[str]


class GitLabPipelines(GitLabProject):
    """The CI methods of `GitLabCodeHost`."""

    def __init__(self, api: TokenApi, name: str, own_pipelines: deque[tuple[str, str]]) -> None:
        super().__init__(api, name)
        self._own_pipelines = own_pipelines

    async def checks(self, commit: str, pull: int | None = None) -> list[Check]:
        """Reads the jobs of the commit's pipelines, and the statuses from outside.

        A pipeline's own status is of no use, since ours counts towards it.
        """
        on_commit = await self._on_commit(commit)
        newest = {one.ref: one for one in on_commit if one.source in _TESTING_SOURCES}
        # Where a branch and its merge request both ran a job, GitLab goes by the merge request's.
        pipelines = sorted(newest.values(), key=lambda one: (one.source == "merge_request_event", one.id))
        listed = await self._of_request(pull) if pull else []
        pipelines += await self._merged_results(commit, _latest(listed, pull, "merge"))
        jobs = [check for pipeline in pipelines for check in await self._jobs(pipeline)]
        jobs = jobs or await self._jobs_in_fork(commit, listed, on_commit)
        tested = dict.fromkeys([commit, *(pipeline.sha for pipeline in pipelines)])
        outside = [status.read(is_job=False) for sha in tested for status in await self._statuses(sha)]
        # A name is unique only within a pipeline, so a job stands beside a status of its name in another.
        newest_of_each = [
            one for kind in (outside, jobs) for one in {each.name: each for each in kind}.values()
        ]
        # The jobs of a stage called `external` are listed as statuses too.
        return [one for one in {each.id: each for each in newest_of_each}.values() if one.name != CHECK_NAME]

    async def queue_checks(self, number: int) -> list[Check]:
        trains = _latest(await self._of_request(number), number, "train")
        return await self._jobs(trains[0]) if trains else []

    def log(self, check: Check) -> AsyncIterator[bytes]:
        if not check.is_job:
            raise NotFound(f"{check.name} is not a job, so GitLab has no log of it.")
        return self.api.stream(f"{self._job_path(check)}/trace", self.api.anonymous)

    async def rerun(self, checks: Sequence[Check]) -> bool:
        # A job that was already retried, or may not be, is refused with 403.
        answers = [
            await self.api.request("POST", f"{self._job_path(check)}/retry", accept=(400, 403, 404))
            for check in checks
            if check.is_job
        ]
        return any(answer.is_success for answer in answers)

    async def report_check(self, commit: str, report: CheckReport) -> bool:
        state, title = _OUR_STATES[report.state], report.title[:255]
        ours = [status for status in await self._statuses(commit) if status.name == CHECK_NAME]
        if ours and (ours[-1].status, ours[-1].description) == (state, title):
            return True
        if await self._would_stand_in_for_ci(commit):
            return False
        wanted = {"name": CHECK_NAME, "state": state, "description": title, "target_url": report.url}
        if not await self._on_commit(commit):
            self._own_pipelines.append((commit, state))
        elif ours and ours[-1].status == "failed" and ours[-1].pipeline_id:
            # Left to itself it joins the newest pipeline, and the old one would stay failed.
            wanted["pipeline_id"] = str(ours[-1].pipeline_id)
        status = {key: value for key, value in wanted.items() if value}
        path = f"{self.path}/statuses/{segment(commit)}"
        answer = await self.api.request("POST", path, json=status, accept=(400, 404, 409))
        # A fork's commit is on no branch here, and takes a status only once a pipeline here has run on it.
        if answer.status_code == 404 and "References for commit" not in reason(answer):
            raise self.api.error(answer)
        if answer.status_code == 409:  # Someone else's status is being written to the same commit.
            raise TransientForgeError(reason(answer))
        # Versions from before late 2024 take no skipped status. There ours shows only once it has a result.
        if answer.status_code == 400 and reason(answer) != "state does not have a valid value":
            raise self.api.error(answer)
        return answer.is_success

    async def _would_stand_in_for_ci(self, commit: str) -> bool:
        """Whether our status alone would make the pipeline that "Pipelines must succeed" asks for."""
        if not (await self.api.get(self.path, ProjectReply)).only_allow_merge_if_pipeline_succeeds:
            return False
        path = self.statuses_path(commit)
        newest = [one.id for one in await self._on_commit(commit)][-1:]
        return not any(
            one.name != CHECK_NAME and one.status not in ("skipped", "manual") and one.pipeline_id in newest
            for one in await self.api.get_all(path, JobReply, PER_PAGE)
        )

    async def _on_commit(self, commit: str) -> list[PipelineReply]:
        """Oldest first, without child pipelines."""
        found = await self.api.get_all(f"{self.path}/pipelines", PipelineReply, {"sha": commit, **PER_PAGE})
        return sorted(found, key=lambda one: one.id)

    async def _statuses(self, commit: str) -> list[JobReply]:
        path = self.statuses_path(commit)
        return sorted(
            await self.api.get_all(path, JobReply, {"stage": "external", **PER_PAGE}), key=lambda one: one.id
        )

    def _job_path(self, check: Check) -> str:
        job, _, fork = check.id.partition(_IN_FORK)
        return f"{f'/projects/{fork}' if fork else self.path}/jobs/{job}"

    async def _jobs_in_fork(
        self, commit: str, listed: Sequence[PipelineReply], own: Sequence[PipelineReply]
    ) -> list[Check]:
        """A fork's merge request has its pipelines in the fork, unless a member runs one here."""
        own_ids = {one.id for one in own}
        for one in listed:
            if one.sha == commit and one.id not in own_ids and one.source in _TESTING_SOURCES:
                with suppress(NotFound, Forbidden):
                    jobs = await self._jobs(one, f"/projects/{one.project_id}")
                    return [replace(job, id=f"{job.id}{_IN_FORK}{one.project_id}") for job in jobs]
        return []

    async def _of_request(self, number: int) -> list[PipelineReply]:
        """Newest first."""
        listed = await self.api.get(
            f"{self.path}/merge_requests/{number}/pipelines", list[PipelineReply], PER_PAGE
        )
        return sorted(listed, key=lambda one: -one.id)

    async def _merged_results(self, commit: str, merges: Sequence[PipelineReply]) -> Sequence[PipelineReply]:
        """The commit's merged-results pipeline, which runs on a temporary merge with it as last parent."""
        for pipeline in merges:
            merge = await self.api.get_optional(f"{self.path}/repository/commits/{pipeline.sha}", _Commit)
            if merge and merge.parent_ids[1:] == [commit]:
                return [pipeline]
        return []

    async def _jobs(self, pipeline: PipelineReply, project: str | None = None) -> list[Check]:
        path = f"{project or self.path}/pipelines/{pipeline.id}"
        jobs = sorted(await self.api.get_all(f"{path}/jobs", JobReply, PER_PAGE), key=lambda job: job.id)
        triggers = await self.api.get_all(f"{path}/bridges", JobReply, PER_PAGE)
        run, unfinished = pipeline.read(), [one for one in (*jobs, *triggers) if one.status not in _STATES]
        # The jobs behind a blocking manual one stay `created` until a person starts that.
        is_blocked = any(one.status == "manual" and not one.allow_failure for one in (*jobs, *triggers))
        behind = unfinished if is_blocked and all(one.status == "created" for one in unfinished) else []
        checks = [job.read(run, is_job=True) for job in jobs if job not in behind]
        for trigger in (trigger for trigger in triggers if trigger not in behind):
            checks += await self._triggered(trigger, pipeline, project)
        if checks:
            return checks
        errors = (await self.api.get(path, PipelineReply)).yaml_errors
        if not errors and pipeline.status != "failed":
            return []
        summary = errors or "The pipeline failed before it had any job."
        id, url = f"pipeline {pipeline.id}", pipeline.web_url
        return [Check(id=id, name="pipeline", state=CheckState.FAILED, url=url, summary=summary, run=run)]

    async def _triggered(self, trigger: JobReply, parent: PipelineReply, project: str | None) -> list[Check]:
        """Reads a trigger job and the jobs of its child pipeline.

        A trigger job passes at once unless it is told to wait, so a child's own jobs are read.
        """
        child = trigger.downstream_pipeline
        is_child = child is not None and (child.project_id, child.sha) == (parent.project_id, parent.sha)
        jobs = await self._jobs(child, project) if child and is_child else []
        return [
            trigger.read(parent.read(), is_job=False),
            *(
                replace(
                    job, name=f"{trigger.name} / {job.name}", may_fail=job.may_fail or trigger.allow_failure
                )
                for job in jobs
            ),
        ]


def _latest(listed: Sequence[PipelineReply], number: int | None, kind: str) -> list[PipelineReply]:
    return [one for one in listed if one.ref == f"refs/merge-requests/{number}/{kind}"][
        :_RECENT_MERGED_RESULTS
    ]
