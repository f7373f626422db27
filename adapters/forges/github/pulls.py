"""GitHub's pull requests: opening, reviews and merging."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from adapters.forges.github import queries
from adapters.forges.github.installation import GitHubRepository
from adapters.forges.github.models import Connection, Sha
from adapters.forges.github_style.models import ReviewReply
from adapters.forges.http import PER_PAGE, Rejected, parse, reason
from adapters.forges.models import CommentReply, User, WithName, label_names, nested
from adapters.forges.protocol import Forbidden, NotFound
from policy.config.keys import MergeMethod
from policy.forge_state.markers import is_posted
from policy.model.forge import (
    Enqueued,
    LineComment,
    Mergeability,
    Merged,
    MergeRefused,
    Pull,
    Review,
    ReviewThread,
)

_MERGEABILITY = {
    "CLEAN": Mergeability.CLEAN,
    "HAS_HOOKS": Mergeability.CLEAN,
    "UNSTABLE": Mergeability.CLEAN,  # Only checks that no rule requires are not passing.
    "BEHIND": Mergeability.BEHIND,
    "BLOCKED": Mergeability.BLOCKED,
    "DRAFT": Mergeability.BLOCKED,
    "DIRTY": Mergeability.DIRTY,
    "UNKNOWN": Mergeability.UNKNOWN,
}
# GitHub tells its refusals apart only in words. The first kind with a word that is found holds.
_REFUSALS: dict[Literal["head_moved", "conflict", "rebase", "try_again", "rule"], tuple[str, ...]] = {
    "head_moved": ("head branch was modified", "expected head"),
    "conflict": ("merge conflict",),
    "rebase": ("be rebased",),
    "try_again": (
        "base branch was modified",
        "head branch is out of date",
        "not mergeable",
        "not in mergeable state",
        "already in progress",
        "try again",
        "has not yet",
        "not yet been",
    ),
    "rule": (
        "required",
        "review",
        "draft",
        "rule",
        "queue",
        "not allowed",
        "not authorized",
        "protected",
        "must",
    ),
}


class _Pull(BaseModel):
    id: str
    number: int
    url: str
    state: Literal["OPEN", "CLOSED", "MERGED"]
    title: str
    isDraft: bool
    isCrossRepository: bool
    headRefOid: str
    baseRefName: str
    mergeable: str
    mergeStateStatus: str
    isInMergeQueue: bool
    merge_commit: str | None = nested("mergeCommit", "oid", default=None)
    merged_by: str | None = nested("mergedBy", "login", default=None)
    labels: Connection[WithName]


class _Opened(BaseModel):
    node_id: str
    number: int
    html_url: str
    draft: bool = False
    head: Sha


class _LineComment(CommentReply):
    diffHunk: str


class _Pushed(BaseModel):
    at: datetime | None = nested("head", "repo", "pushed_at", default=None)


class _Thread(BaseModel):
    id: str
    path: str
    line: int | None
    originalLine: int | None
    isResolved: bool
    resolvedBy: User | None
    comments: Connection[_LineComment]


class GitHubPulls(GitHubRepository):
    """The pull request methods of `GitHubCodeHost`."""

    async def find_pull(self, branch: str) -> Pull | None:
        named = await self.api.query_all(
            queries.OPEN_PULLS, _Pull, "repository", "pullRequests", branch=branch
        )
        own = [pull for pull in named if not pull.isCrossRepository]
        return self._pull(own[0]) if own else None

    async def pull(self, number: int) -> Pull:
        return self._pull(
            await self.api.query(queries.PULL, _Pull, "repository", "pullRequest", number=number)
        )

    async def pushed_at(self, pull: Pull) -> float:
        """GitHub dates only the last push to any branch of the fork. A deleted fork takes no more."""
        at = (await self.api.get(f"{self.path}/pulls/{pull.number}", _Pushed)).at
        return at.timestamp() if at else 0

    async def open_pull(self, *, branch: str, base: str, title: str, body: str, draft: bool = True) -> Pull:
        wanted = {"head": branch, "base": base, "title": title[:256], "body": body, "draft": draft}
        try:
            opened = await self.api.write("POST", f"{self.path}/pulls", _Opened, wanted)
        except Rejected as error:
            if not draft or "draft pull requests are not supported" not in str(error).lower():
                raise
            opened = await self.api.write("POST", f"{self.path}/pulls", _Opened, {**wanted, "draft": False})
        self.api.pull_ids[opened.number] = opened.node_id
        return Pull(
            number=opened.number,
            url=opened.html_url,
            state="open",
            draft=opened.draft,
            head=opened.head.sha,
            base=base,
            title=title[:256],
            mergeability=Mergeability.UNKNOWN,
        )

    async def rename_pull(self, pull: Pull, title: str) -> None:
        await self.api.request("PATCH", f"{self.path}/pulls/{pull.number}", json={"title": title})

    async def mark_ready(self, number: int) -> None:
        await self.api.mutate(queries.MARK_READY, pull=await self._node_id(number))

    async def dequeue(self, number: int) -> None:
        try:
            await self.api.mutate(queries.DEQUEUE, pull=await self._node_id(number))
        except Rejected:
            # The queue may have merged or ejected it since the caller looked.
            if (await self.pull(number)).queued:
                raise

    async def reviews(self, number: int) -> Sequence[Review]:
        found = await self.api.get_all(f"{self.path}/pulls/{number}/reviews", ReviewReply, PER_PAGE)
        return [review.read(self.us) for review in found if review.is_submitted]

    async def review_threads(self, number: int) -> Sequence[ReviewThread]:
        path = ("repository", "pullRequest", "reviewThreads")
        threads = await self.api.query_all(queries.THREADS, _Thread, *path, number=number)
        return [await self._thread(thread) for thread in threads]

    async def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        if is_posted(body, await self.reviews(number)):
            return
        on_lines = [
            {"path": each.path, "line": each.line, "side": "RIGHT", "body": each.body}
            | ({"start_line": each.first_line, "start_side": "RIGHT"} if each.first_line < each.line else {})
            for each in comments
        ]
        review = {"event": "COMMENT", "commit_id": commit, "body": body, "comments": on_lines}
        await self.api.request("POST", f"{self.path}/pulls/{number}/reviews", json=review)

    async def reply(self, number: int, thread: ReviewThread, body: str) -> None:
        path = f"{self.path}/pulls/{number}/comments/{thread.comments[0].id}/replies"
        await self.api.request("POST", path, json={"body": body})

    async def resolve(self, number: int, thread: ReviewThread) -> None:
        await self.api.mutate(queries.RESOLVE, thread=thread.id)

    async def merge(
        self, number: int, *, head: str, method: MergeMethod, title: str, message: str, queue: bool
    ) -> Merged | Enqueued | MergeRefused:
        try:
            if queue:
                return await self._enqueue(number, head)
            wanted = {"sha": head, "merge_method": method, "commit_title": title, "commit_message": message}
            path = f"{self.path}/pulls/{number}/merge"
            response = await self.api.request("PUT", path, json=wanted, accept=(405, 409, 422))
        except (Forbidden, NotFound) as error:
            return MergeRefused("other", str(error))
        if response.is_success:
            return Merged(parse(Sha, response.content).sha)
        return refusal(reason(response), head_moved=response.status_code == 409)

    async def _enqueue(self, number: int, head: str) -> Enqueued | MergeRefused:
        try:
            await self.api.mutate(queries.ENQUEUE, pull=await self._node_id(number), head=head)
        except Rejected as error:
            if "already in the queue" not in str(error).lower():
                return refusal(str(error))
        return Enqueued()

    async def _node_id(self, number: int) -> str:
        if number not in self.api.pull_ids:
            await self.pull(number)
        return self.api.pull_ids[number]

    def _pull(self, found: _Pull) -> Pull:
        self.api.pull_ids[found.number] = found.id
        status = {"CONFLICTING": "DIRTY", "UNKNOWN": "UNKNOWN"}.get(found.mergeable, found.mergeStateStatus)
        return Pull(
            number=found.number,
            url=found.url,
            state="open" if found.state == "OPEN" else "merged" if found.state == "MERGED" else "closed",
            draft=found.isDraft,
            head=found.headRefOid,
            base=found.baseRefName,
            title=found.title,
            mergeability=_MERGEABILITY.get(status, Mergeability.UNEXPLAINED),
            labels=label_names(found.labels.nodes),
            queued=found.isInMergeQueue,
            merge_commit=found.merge_commit,
            merged_by=found.merged_by,
        )

    async def _thread(self, thread: _Thread) -> ReviewThread:
        comments = thread.comments.nodes
        if thread.comments.has_more:
            after = {"thread": thread.id, "cursor": thread.comments.end_cursor}
            comments += await self.api.query_all(
                queries.THREAD_COMMENTS, _LineComment, "node", "comments", **after
            )
        return ReviewThread(
            id=thread.id,
            path=thread.path,
            line=thread.line or thread.originalLine,
            resolved=thread.isResolved,
            resolved_by=self.us.person(thread.resolvedBy) if thread.resolvedBy else None,
            comments=tuple(comment.read(self.us) for comment in comments),
            code=comments[0].diffHunk if comments else "",
        )


def refusal(message: str, *, head_moved: bool = False) -> MergeRefused:
    for kind, words in _REFUSALS.items():
        if any(word in message.lower() for word in words):
            return MergeRefused(kind, message)
    return MergeRefused("head_moved" if head_moved else "other", message)
