"""GitLab's reviews. It keeps only each person's current verdict, so system notes supply their order and text."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from adapters.forges.events import has_command
from adapters.forges.gitlab.project import GitLabProject, NoteReply, find_person
from adapters.forges.http import PER_PAGE
from adapters.forges.models import User
from adapters.forges.protocol import NotFound
from policy.forge_state.markers import is_posted
from policy.model.forge import Conversation, LineComment, Person, Review, ReviewThread

_Verdict = Literal["approved", "changes_requested", "commented"]
_VERDICT_NOTES: dict[str, _Verdict] = {
    "approved this merge request": "approved",
    "requested changes": "changes_requested",
    "left review comments": "commented",
}
_REVIEWER_ADDED, _REVIEWER_REMOVED = "requested review from ", "removed review request for "
_STILL_REVIEWING = ("review_started", "reviewed")
"""A later comment puts a reviewer in one of these states, and their request for changes stands."""
_SUMMARY_SECONDS = 60


class _Reviewer(BaseModel):
    user: User
    state: str = ""


class _Approvals(BaseModel):
    approved_by: list[_Reviewer] = []


class _Version(BaseModel):
    """The merge request's diff after one push."""

    base_commit_sha: str
    start_commit_sha: str
    head_commit_sha: str

    def position_of(self, comment: LineComment) -> dict[str, object]:
        """An added line must have only its new number, and an unchanged line both."""
        return {
            "position_type": "text",
            "base_sha": self.base_commit_sha,
            "start_sha": self.start_commit_sha,
            "head_sha": self.head_commit_sha,
            "old_path": comment.old_path,
            "new_path": comment.path,
            "new_line": comment.line,
            **({"old_line": comment.old_line} if comment.old_line else {}),
        }


class GitLabReviews(GitLabProject):
    """The review methods of `GitLabCodeHost`."""

    async def reviews(self, number: int) -> Sequence[Review]:
        notes = await self.notes(Conversation("pull", number))
        current = await self._current_verdicts(number, notes)
        reviews: list[Review] = []
        last_comment: dict[Person, NoteReply] = {}
        for note in notes:
            author = self.us.person(note.author)
            if note.is_public_comment and note.type != "DiffNote":
                last_comment[author] = note
            elif note.system and (verdict := _VERDICT_NOTES.get(note.body)):
                is_current = verdict in ("commented", current.get(author))
                body = _summary(last_comment.pop(author, None), note)
                reviews.append(
                    Review(
                        id=note.id, author=author, verdict=verdict if is_current else "dismissed", body=body
                    )
                )
        noted = {review.author: review.verdict for review in reviews if review.verdict != "commented"}
        unnoted = [(author, verdict) for author, verdict in current.items() if noted.get(author) != verdict]
        return reviews + [
            Review(id=0, author=author, verdict=verdict, body="") for author, verdict in unnoted
        ]

    async def request_review(self, number: int, reviewer: str) -> None:
        """The list is replaced whole. GitLab leaves out, with no error, whom it does not take."""
        path, person = f"{self.path}/merge_requests/{number}", await find_person(self.api, Person(reviewer))
        if person is None:
            raise NotFound(f"There is no account {reviewer}, and a group cannot be a reviewer.")
        ids = [one.user.id for one in await self.api.get_all(f"{path}/reviewers", _Reviewer, PER_PAGE)]
        if person.id not in ids:
            await self.api.request("PUT", path, json={"reviewer_ids": [*ids, person.id]})

    async def review_threads(self, number: int) -> Sequence[ReviewThread]:
        return [
            ReviewThread(
                id=discussion.id,
                path=discussion.notes[0].new_path,
                line=discussion.notes[0].new_line or discussion.notes[0].old_line,
                resolved=all(note.resolved for note in discussion.notes if note.is_public_comment),
                resolved_by=self.us.person(by) if (by := discussion.notes[0].resolved_by) else None,
                comments=tuple(note.read(self.us) for note in discussion.notes if note.is_public_comment),
                commit=discussion.notes[0].head_sha
                if discussion.notes[0].new_line
                else discussion.notes[0].base_sha,
            )
            for discussion in await self.discussions(number)
            if self.is_review_thread(discussion)
        ]

    async def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        """Each comment is a request of its own. The summary is a plain comment, and comes last."""
        path = f"{self.path}/merge_requests/{number}"
        posted = [note.read(self.us) for note in await self.notes(Conversation("pull", number))]
        if is_posted(body, posted):
            return
        if comments := [each for each in comments if not is_posted(each.body, posted)]:
            versions = await self.api.get_all(f"{path}/versions", _Version, PER_PAGE)
            version = next((each for each in versions if each.head_commit_sha == commit), None)
            if version is None:
                raise NotFound(f"!{number} has no diff for the commit {commit[:7]}.")
            for each in comments:
                thread = {"body": each.body, "position": version.position_of(each)}
                await self.api.request("POST", f"{path}/discussions", json=thread)
        await self.api.request("POST", f"{path}/notes", json={"body": body})

    async def reply(self, number: int, thread: ReviewThread, body: str) -> None:
        path = f"{self.path}/merge_requests/{number}/discussions/{thread.id}/notes"
        await self.api.request("POST", path, json={"body": body})

    async def resolve(self, number: int, thread: ReviewThread) -> None:
        path = f"{self.path}/merge_requests/{number}/discussions/{thread.id}"
        await self.api.request("PUT", path, json={"resolved": True}, accept=(304,))

    async def _current_verdicts(self, number: int, notes: Sequence[NoteReply]) -> dict[Person, _Verdict]:
        path = f"{self.path}/merge_requests/{number}"
        approvers = (await self.api.get(f"{path}/approvals", _Approvals)).approved_by
        current: dict[Person, _Verdict] = {self.us.person(one.user): "approved" for one in approvers}
        requesters = self._change_requesters(notes)
        for one in await self.api.get_all(f"{path}/reviewers", _Reviewer, PER_PAGE):
            if one.state == "requested_changes":
                requesters.add(self.us.person(one.user))
            elif one.state not in _STILL_REVIEWING:
                requesters.discard(self.us.person(one.user))
        return current | dict.fromkeys(sorted(requesters, key=lambda one: one.login), "changes_requested")

    def _change_requesters(self, notes: Sequence[NoteReply]) -> set[Person]:
        """Someone who is no reviewer can request changes too, and only a note records that."""
        requesters: set[Person] = set()
        for note in (note for note in notes if note.system):
            verdict = _VERDICT_NOTES.get(note.body)
            if verdict == "changes_requested":
                requesters.add(self.us.person(note.author))
            elif verdict == "approved":
                requesters.discard(self.us.person(note.author))
            elif note.body.startswith((_REVIEWER_ADDED, _REVIEWER_REMOVED)):
                removed = note.body.partition(_REVIEWER_REMOVED)[2].replace(",", " ").split()
                requesters = {one for one in requesters if f"@{one.login}" not in removed}
        return requesters


def _summary(comment: NoteReply | None, verdict: NoteReply) -> str:
    """Returns the text of a review.

    A review's summary is posted as a plain comment just before its verdict. A command is read as a comment.
    """
    if comment is None or comment.type or has_command(comment.body):
        return ""
    return (
        comment.body if (verdict.created_at - comment.created_at).total_seconds() <= _SUMMARY_SECONDS else ""
    )
