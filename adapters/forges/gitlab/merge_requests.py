"""GitLab's merge requests: opening, state and merging."""

import math
import re
from datetime import datetime
from itertools import takewhile
from typing import Literal

from pydantic import BaseModel

from adapters.forges.gitlab.project import Issuable, ProjectReply
from adapters.forges.gitlab.reviews import GitLabReviews
from adapters.forges.http import PER_PAGE, reason, segment
from adapters.forges.models import FileReply, nested
from adapters.forges.protocol import Forbidden, NotFound, TransientForgeError
from policy.config.keys import MergeMethod
from policy.model.forge import Enqueued, Mergeability, Merged, MergeRefused, Pull, PullDetails

_DRAFT = re.compile(r"^(?:\s*(?:draft:|\[draft\]|\(draft\)))+\s*", re.IGNORECASE)
_STATES: dict[str, Literal["closed", "merged"]] = {"closed": "closed", "merged": "merged"}
# Any other status names a rule that is not met.
_MERGEABILITY = {
    "mergeable": Mergeability.CLEAN,
    "conflict": Mergeability.DIRTY,
    "broken_status": Mergeability.DIRTY,
    "need_rebase": Mergeability.BEHIND,
    **dict.fromkeys(("checking", "unchecked", "preparing", "approvals_syncing"), Mergeability.UNKNOWN),
}
_ON_THE_TRAIN = ("idle", "fresh", "stale", "merging")


class _DiffRefs(BaseModel):
    base_sha: str | None = None


class _MergeRequest(Issuable):
    diff_refs: _DiffRefs | None = None
    sha: str | None
    draft: bool
    source_branch: str
    target_branch: str
    allow_collaboration: bool | None = None
    source_project_id: int | None
    target_project_id: int
    detailed_merge_status: str
    has_conflicts: bool = False
    merge_when_pipeline_succeeds: bool = False
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    merger: str | None = nested("merge_user", "username", default=None)

    @property
    def mergeability(self) -> Mergeability:
        """The status gives only one of the reasons, and a conflict may hide behind it."""
        reported = _MERGEABILITY.get(self.detailed_merge_status, Mergeability.BLOCKED)
        return Mergeability.DIRTY if reported is Mergeability.BLOCKED and self.has_conflicts else reported

    @property
    def merged_commit(self) -> str | None:
        """A fast-forward makes no merge commit."""
        return self.merge_commit_sha or self.squash_commit_sha or self.sha if self.state == "merged" else None


class _Version(BaseModel):
    head_commit_sha: str | None
    created_at: datetime


class _TrainEntry(BaseModel):
    status: str


class GitLabMergeRequests(GitLabReviews):
    """The merge request methods of `GitLabCodeHost`."""

    async def find_pull(self, branch: str) -> Pull | None:
        query = {"state": "opened", "source_branch": branch, "scope": "all", **PER_PAGE}
        found = await self.api.get_all(f"{self.path}/merge_requests", _MergeRequest, query)
        own = [one for one in found if one.source_project_id == one.target_project_id]
        return await self._read(own[0]) if own else None

    async def pull(self, number: int) -> Pull:
        return await self._read(await self._get(number))

    async def pull_details(self, number: int) -> PullDetails:
        found, fork, allows_push = await self._get(number), None, False
        if (source := found.source_project_id) != found.target_project_id:
            project = await self.api.get_optional(f"/projects/{source}", ProjectReply) if source else None
            fork = project.path_with_namespace if project else ""
            allows_push = bool(project and project.visibility != "private" and found.allow_collaboration)
        return PullDetails(
            author=self.us.person(found.author),
            body=found.description or "",
            branch=found.source_branch,
            fork=fork,
            fork_allows_push=allows_push,
            base_commit=found.diff_refs.base_sha if found.diff_refs else None,
        )

    async def open_pull_at(self, commit: str) -> int | None:
        query = {"state": "opened", "scope": "all", **PER_PAGE}
        found = await self.api.get_all(f"{self.path}/merge_requests", _MergeRequest, query)
        return next((each.iid for each in found if each.sha == commit), None)

    async def pushed_at(self, pull: Pull) -> float:
        """Versions are listed newest first. A new target branch makes one too, with the same head."""
        versions = await self.api.get(f"{self.path}/merge_requests/{pull.number}/versions", list[_Version])
        with_head = takewhile(lambda each: each.head_commit_sha == pull.head, versions)
        return min((each.created_at.timestamp() for each in with_head), default=math.inf)

    async def default_branch_file(self, path: str) -> bytes | None:
        found = await self.api.get_optional(
            f"{self.path}/repository/files/{segment(path)}?ref=HEAD", FileReply
        )
        return found.content if found else None

    async def open_pull(self, *, branch: str, base: str, title: str, body: str, draft: bool = True) -> Pull:
        title = f"{'Draft: ' * draft}{title}"[:255]
        wanted = {"source_branch": branch, "target_branch": base, "title": title, "description": body}
        return await self._read(
            await self.api.write("POST", f"{self.path}/merge_requests", _MergeRequest, wanted)
        )

    async def pull_body(self, number: int) -> str:
        return (await self._get(number)).description or ""

    async def edit_pull(self, number: int, *, body: str) -> None:
        await self.api.request("PUT", f"{self.path}/merge_requests/{number}", json={"description": body})

    async def rename_pull(self, pull: Pull, title: str) -> None:
        wanted = {"title": f"{'Draft: ' * pull.draft}{title}"}
        await self.api.request("PUT", f"{self.path}/merge_requests/{pull.number}", json=wanted)

    async def close_pull(self, number: int) -> None:
        await self.api.request("PUT", f"{self.path}/merge_requests/{number}", json={"state_event": "close"})

    async def mark_ready(self, number: int) -> None:
        title = _DRAFT.sub("", (await self._get(number)).title)
        await self.api.request("PUT", f"{self.path}/merge_requests/{number}", json={"title": title})

    async def merge(
        self, number: int, *, head: str, method: MergeMethod, title: str, message: str, queue: bool
    ) -> Merged | Enqueued | MergeRefused:
        wanted: dict[str, object] = {"sha": head, "squash": method == "squash"}
        if queue:
            verb, path = "POST", self._train(number)
        else:
            verb, path = "PUT", f"{self.path}/merge_requests/{number}/merge"
            project = await self.api.get(self.path, ProjectReply)
            templates = {"squash": project.squash_commit_template, "merge": project.merge_commit_template}
            # A message of ours would override the project's template.
            ours = (f"{kind}_commit_message" for kind, template in templates.items() if not template)
            wanted |= dict.fromkeys(ours, f"{title}\n\n{message}".strip())
        try:
            if method != "squash":
                # The merge itself can only turn squashing on, and a project may have it on by default.
                await self.api.request("PUT", f"{self.path}/merge_requests/{number}", json={"squash": False})
            response = await self.api.request(verb, path, json=wanted, accept=(400, 405, 406, 409, 422))
        except (Forbidden, NotFound) as error:
            return MergeRefused("other", str(error))
        after = await self._get(number)
        if after.sha != head:
            return MergeRefused("head_moved", reason(response))
        if after.merged_commit:
            return Merged(after.merged_commit)
        if queue and (response.is_success or await self._is_queued(after)):
            return Enqueued()
        return _refusal(after, response.status_code, reason(response))

    async def _get(self, number: int) -> _MergeRequest:
        return await self.api.get(f"{self.path}/merge_requests/{number}", _MergeRequest)

    async def dequeue(self, number: int) -> None:
        """A place on the train is a kind of auto-merge, and is cancelled as one."""
        path = f"{self.path}/merge_requests/{number}/cancel_merge_when_pipeline_succeeds"
        answer = await self.api.request("POST", path)
        # A failure is answered with 201 too.
        if (await self.pull(number)).queued:
            raise TransientForgeError(f"!{number} is still on the merge train: {reason(answer)}")

    def _train(self, number: int) -> str:
        return f"{self.path}/merge_trains/merge_requests/{number}"

    async def _is_queued(self, found: _MergeRequest) -> bool:
        if found.state not in ("opened", "locked") or not found.merge_when_pipeline_succeeds:
            return False
        entry = await self.api.get_optional(self._train(found.iid), _TrainEntry)
        return entry is not None and entry.status in _ON_THE_TRAIN

    async def _read(self, found: _MergeRequest) -> Pull:
        return Pull(
            number=found.iid,
            url=found.web_url,
            state=_STATES.get(found.state, "open"),
            draft=found.draft,
            head=found.sha or "",
            base=found.target_branch,
            title=_DRAFT.sub("", found.title) if found.draft else found.title,
            mergeability=found.mergeability,
            labels=found.label_names,
            queued=await self._is_queued(found),
            merge_commit=found.merged_commit,
            merged_by=found.merger if found.state == "merged" else None,
        )


def _refusal(after: _MergeRequest, status: int, error: str) -> MergeRefused:
    """Works out why a merge was refused.

    The answer is the same for every unmet condition, so the merge request is asked for the reason.
    """
    merge_status = after.detailed_merge_status
    message = f"{error} ({merge_status.replace('_', ' ')})"
    if status == 409:
        return MergeRefused("head_moved", error)
    if after.mergeability is Mergeability.DIRTY:
        return MergeRefused("conflict", message)
    if after.state == "locked" or merge_status == "ci_still_running":
        return MergeRefused("try_again", message)
    if after.mergeability is Mergeability.BLOCKED:
        return MergeRefused("other" if merge_status == "not_open" else "rule", message)
    return MergeRefused(
        "other" if status in (400, 422) and merge_status == "mergeable" else "try_again", message
    )
