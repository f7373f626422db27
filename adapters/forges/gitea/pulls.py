"""Gitea's pull requests: opening, reviews and merging."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from adapters.forges.gitea.repository import LIMIT, GiteaRepository
from adapters.forges.github_style.models import IssueOrPull, ReviewReply
from adapters.forges.http import reason
from adapters.forges.models import CommentReply, User, label_names, nested
from adapters.forges.protocol import Forbidden, NotFound
from policy.config.keys import MergeMethod
from policy.forge_state.markers import is_posted
from policy.model.forge import (
    Comment,
    Enqueued,
    LineComment,
    Mergeability,
    Merged,
    MergeRefused,
    Pull,
    Review,
    ReviewThread,
)

_DRAFT = re.compile(r"^(?:\s*(?:WIP:|\[WIP\]))+\s*", re.IGNORECASE)
_REFUSALS: dict[Literal["head_moved", "conflict", "rule", "try_again"], tuple[str, ...]] = {
    "head_moved": ("head out of date",),
    "conflict": ("conflict",),
    # Gitea also answers a conflict with the first of these.
    "try_again": ("try again later", "push out of date", "behind the base"),
    "rule": (
        "status check",
        "approvals",
        "requested changes",
        "review request",
        "work in progress",
        "sign",
        "protected",
        "pushrejected",
        "dependenc",
    ),
}
# The API can only start a conversation, so a reply is a new one on the same line that names the old.
_REPLY = re.compile(r"\A<!-- reply-to:(\d+) -->\n\n")


class _Pull(IssueOrPull):
    html_url: str
    draft: bool
    mergeable: bool
    merged: bool
    merge_commit_sha: str | None
    merger: str | None = nested("merged_by", "login", default=None)
    head: str = nested("head", "sha")
    branch: str = nested("head", "ref")
    head_repository: int = nested("head", "repo_id")
    base: str = nested("base", "ref")
    base_repository: int = nested("base", "repo_id")

    def read(self) -> Pull:
        refused = Mergeability.BLOCKED if self.draft else Mergeability.UNEXPLAINED
        return Pull(
            number=self.number,
            url=self.html_url,
            state="merged" if self.merged else "open" if self.state == "open" else "closed",
            draft=self.draft,
            head=self.head,
            base=self.base,
            title=_DRAFT.sub("", self.title) if self.draft else self.title,
            mergeability=Mergeability.CLEAN if self.mergeable else refused,
            labels=label_names(self.labels),
            merge_commit=self.merge_commit_sha if self.merged else None,
            merged_by=self.merger,
        )


class _LineComment(CommentReply):
    body: str
    pull_request_review_id: int
    path: str
    position: int
    original_position: int
    """The line's number before the change, for a comment on a removed line."""
    resolver: User | None
    commit_id: str
    diff_hunk: str


class GiteaPulls(GiteaRepository):
    """The pull request methods of `GiteaCodeHost`."""

    async def find_pull(self, branch: str) -> Pull | None:
        async for page in self.api.pages(f"{self.path}/pulls", list[_Pull], {"state": "open", **LIMIT}):
            for pull in page:
                if pull.branch == branch and pull.head_repository == pull.base_repository:
                    return pull.read()
        return None

    async def pull(self, number: int) -> Pull:
        return (await self.api.get(f"{self.path}/pulls/{number}", _Pull)).read()

    async def pushed_at(self, pull: Pull) -> float:
        """The entry of a push lists its commits. A queue writes it, after the head has moved."""
        timeline = await self.timeline(pull.number)
        pushes = [each for each in timeline if each.kind == "pull_push"]
        if pushes and pull.head not in (pushes[-1].body or ""):
            return math.inf
        # The first entry has the commits that it was opened with, which came before any comment or label.
        return pushes[-1].created_at.timestamp() if pushes and pushes[-1] is not timeline[0] else 0

    async def open_pull(self, *, branch: str, base: str, title: str, body: str, draft: bool = True) -> Pull:
        wanted = {"head": branch, "base": base, "title": f"{'WIP: ' * draft}{title}"[:255], "body": body}
        return (await self.api.write("POST", f"{self.path}/pulls", _Pull, wanted)).read()

    async def rename_pull(self, pull: Pull, title: str) -> None:
        wanted = {"title": f"{'WIP: ' * pull.draft}{title}"}
        await self.api.request("PATCH", f"{self.path}/pulls/{pull.number}", json=wanted)

    async def mark_ready(self, number: int) -> None:
        title = (await self.api.get(f"{self.path}/pulls/{number}", _Pull)).title
        await self.api.request("PATCH", f"{self.path}/pulls/{number}", json={"title": _DRAFT.sub("", title)})

    async def dequeue(self, number: int) -> None:
        """Gitea has no merge queue."""

    async def reviews(self, number: int) -> Sequence[Review]:
        return [review.read(self.us) for review in await self._submitted(number)]

    async def review_threads(self, number: int) -> Sequence[ReviewThread]:
        threads: list[ReviewThread] = []
        open_on_line: dict[object, list[Comment]] = defaultdict(list)
        for first, *answers in (await self._conversations(number)).values():
            said = [replace(one.read(self.us), body=_REPLY.sub("", one.body)) for one in (first, *answers)]
            # The page shows a line's open conversations as one, and a reply in a new review starts another.
            on_line = open_on_line[first.path, first.position, first.original_position, first.commit_id]
            threads.append(
                ReviewThread(
                    id=str(first.id),
                    path=first.path,
                    line=first.position or first.original_position or None,
                    resolved=first.resolver is not None,
                    resolved_by=self.us.person(first.resolver) if first.resolver else None,
                    comments=tuple(said),
                    above=tuple(one for one in on_line if one.id < first.id),
                    code=first.diff_hunk,
                )
            )
            on_line += said if first.resolver is None else []
        return threads

    async def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        path = f"{self.path}/pulls/{number}/reviews"
        ours = [
            one for one in await self.get_all_numbered(path, ReviewReply) if self.us.person(one.user).is_us
        ]
        if is_posted(body, [one.read(self.us) for one in ours if one.is_submitted]):
            return
        # A request that failed halfway leaves its comments in a pending review, which the next would submit.
        for pending in (one for one in ours if one.state == "PENDING"):
            await self.api.request("DELETE", f"{path}/{pending.id}")
        on_lines = [{"path": each.path, "new_position": each.line, "body": each.body} for each in comments]
        review = {"event": "COMMENT", "commit_id": commit, "body": body, "comments": on_lines}
        await self.api.request("POST", path, json=review)

    async def reply(self, number: int, thread: ReviewThread, body: str) -> None:
        first = next(iter((await self._conversations(number)).get(int(thread.id), ())), None)
        if first is None:
            raise NotFound(f"The conversation on {thread.path} was deleted.")
        comment = {
            "path": first.path,
            "new_position": first.position,
            "old_position": first.original_position,
            "body": f"<!-- reply-to:{first.id} -->\n\n{body}",
        }
        review = {"event": "COMMENT", "comments": [comment]}
        await self.api.request("POST", f"{self.path}/pulls/{number}/reviews", json=review)

    async def resolve(self, number: int, thread: ReviewThread) -> None:
        """Left to the reviewer: the API cannot, and an open conversation holds no merge back."""

    async def merge(
        self, number: int, *, head: str, method: MergeMethod, title: str, message: str, queue: bool
    ) -> Merged | Enqueued | MergeRefused:
        wanted = {
            "Do": method,
            "head_commit_id": head,
            "MergeTitleField": title,
            "MergeMessageField": message,
        }
        try:
            response = await self.api.request(
                "POST", f"{self.path}/pulls/{number}/merge", json=wanted, accept=(405, 409, 422)
            )
        except (Forbidden, NotFound) as refusal:
            return MergeRefused("other", str(refusal))
        after = await self.pull(number)
        if after.merge_commit and (response.is_success or after.head == head):
            return Merged(after.merge_commit)
        error = reason(response)
        if after.head != head:
            return MergeRefused("head_moved", error)
        kinds = (kind for kind, words in _REFUSALS.items() if any(word in error.lower() for word in words))
        return MergeRefused(next(kinds, "other"), error)

    async def _submitted(self, number: int) -> list[ReviewReply]:
        reviews = await self.get_all_numbered(f"{self.path}/pulls/{number}/reviews", ReviewReply)
        return sorted((one for one in reviews if one.is_submitted), key=lambda one: one.id)

    async def _conversations(self, number: int) -> dict[int, list[_LineComment]]:
        """By the id of the first comment. One review's comments on one line are one conversation."""
        comments: list[_LineComment] = []
        for review in await self._submitted(number):
            if review.comments_count:
                path = f"{self.path}/pulls/{number}/reviews/{review.id}/comments"
                listed = await self.api.get_all(path, _LineComment)
                # A review's `submitted_at` is when it was begun. Submitting it is an update.
                comments += (one.model_copy(update={"published_at": review.updated_at}) for one in listed)
        found: dict[int, list[_LineComment]] = {}
        first_at: dict[object, int] = {}
        for one in sorted(comments, key=lambda one: one.id):
            named = _REPLY.match(one.body) if self.us.person(one.author).is_us else None
            position = (one.pull_request_review_id, one.path, one.position, one.original_position)
            first = first_at.setdefault(
                position, int(named[1]) if named and int(named[1]) in found else one.id
            )
            found.setdefault(first, []).append(one)
        return found
