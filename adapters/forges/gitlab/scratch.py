"""The `Scratch` for GitLab."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from adapters.forges.gitlab.forge import GitLab
from adapters.forges.gitlab.pipelines import JobReply
from adapters.forges.gitlab.project import GitLabProject, Issuable
from adapters.forges.http import segment
from adapters.forges.protocol import NotFound
from adapters.forges.scratch import Feature
from policy.model.forge import CHECK_NAME, Pull

_NO_ONE = 0


class _Project(BaseModel):
    topics: list[str]
    squash_commit_template: str | None = None
    merge_commit_template: str | None = None


class _Diff(BaseModel):
    diff_refs: dict[str, str | None] | None = None


class GitLabScratch(GitLabProject):
    """The `Scratch` for one GitLab project."""

    def __init__(self, forge: GitLab, repository: str) -> None:
        super().__init__(forge.api, repository)

    async def topics(self) -> Sequence[str]:
        return (await self.api.get(self.path, _Project)).topics

    async def unsupported(self) -> Mapping[Feature, str]:
        project = await self.api.get(self.path, _Project)
        has_template = project.squash_commit_template or project.merge_commit_template
        return {"merge_titles": "The project's template gives the message."} if has_template else {}

    async def open_issue(self, title: str, body: str) -> int:
        wanted = {"title": title, "description": body}
        return (await self.api.write("POST", f"{self.path}/issues", Issuable, wanted)).iid

    async def find_issues(self, title: str) -> Sequence[int]:
        newest = await self.api.get(f"{self.path}/issues", list[Issuable], {"state": "opened"})
        return [one.iid for one in newest if one.title.startswith(title)]

    async def edit_issue(self, number: int, part: Literal["title", "body"], text: str) -> None:
        wanted = {"title" if part == "title" else "description": text}
        await self.api.request("PUT", f"{self.path}/issues/{number}", json=wanted)

    async def delete_label(self, name: str) -> None:
        await self.api.request("DELETE", f"{self.path}/labels/{segment(name)}")

    async def own_check(self, commit: str) -> tuple[str, str] | None:
        path = self.statuses_path(commit)
        statuses = [one for one in await self.api.get_all(path, JobReply) if one.name == CHECK_NAME]
        ours = max(statuses, key=lambda one: one.id, default=None)
        return (ours.status, ours.description or "") if ours else None

    async def start_thread(self, pull: Pull, path: str, line: int, body: str) -> None:
        request = f"{self.path}/merge_requests/{pull.number}"
        commits = (await self.api.get(request, _Diff)).diff_refs
        if not commits:
            raise NotFound(f"!{pull.number} has no diff yet.")
        position = {**commits, "position_type": "text", "old_path": path, "new_path": path, "new_line": line}
        await self.api.request("POST", f"{request}/discussions", json={"body": body, "position": position})

    async def protect(self, branch: str) -> None:
        rule = {"name": branch, "merge_access_level": _NO_ONE, "push_access_level": _NO_ONE}
        await self.api.request("POST", f"{self.path}/protected_branches", json=rule)

    async def unprotect(self, branch: str) -> None:
        await self.api.request("DELETE", f"{self.path}/protected_branches/{segment(branch)}")
