"""One repository on a running forge, as people and CI use it. Stories and the contract are written on this.

Each of `demo.fake_github`, `tests.support.fake_gitlab` and `tests.support.real_gitea` has the context manager

    site(folder, files, *, default_branch="main", clock=time.time)

where `files` maps paths to the content of the first commit. People are named by role, and a role is also the
login, except that a forge may mark a bot's: `other-bot[bot]`. In views, Mergewright's own login reads `US`.
Verbs send no webhook themselves: those wait for `flush`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from policy.model.forge import Conversation

MAINTAINER = "maintainer"
COLLEAGUE = "colleague"
STRANGER = "stranger"
OTHER_BOT = "other-bot"
US = "mergewright"

Files = Mapping[str, str | bytes | None]
"""None deletes the path."""
CiState = Literal["pending", "passed", "failed", "cancelled", "skipped"]
Verdict = Literal["approved", "changes_requested", "commented"]


@dataclass(frozen=True)
class Inline:
    path: str
    line: int
    body: str


@dataclass(frozen=True)
class CommentView:
    author: str
    body: str


@dataclass(frozen=True, kw_only=True)
class IssueView:
    number: int
    url: str
    open: bool
    labels: frozenset[str]
    comments: tuple[CommentView, ...]


@dataclass(frozen=True, kw_only=True)
class ThreadView:
    path: str
    resolved: bool
    comments: tuple[CommentView, ...]


@dataclass(frozen=True, kw_only=True)
class PullView:
    number: int
    branch: str
    base: str
    head: str
    draft: bool
    state: Literal["open", "closed", "merged"]
    title: str
    """Without a prefix that only marks a draft."""
    body: str
    labels: frozenset[str]
    comments: tuple[CommentView, ...]
    threads: tuple[ThreadView, ...]
    reviewers: frozenset[str]
    """Those whose review was requested."""


@dataclass(frozen=True, kw_only=True)
class CommitView:
    sha: str
    parents: tuple[str, ...]
    author: str
    message: str


@dataclass(frozen=True, kw_only=True)
class CheckView:
    state: Literal["pending", "passed", "failed"]
    title: str
    summary: str = ""


class Site(Protocol):
    """`on` is an issue's number, or a `Conversation`, which can also name a pull request."""

    settings: dict[str, Any]
    """The `[forges.x]` table, in values that TOML can hold. It has a webhook secret and no write pacing."""
    repository: str
    default_branch: str

    def send_webhooks_to(self, url: str | None) -> None:
        """While it is None, as at the start, events are lost."""

    async def flush(self) -> int:
        """Returns how many webhooks were pending, once each was delivered and answered with a 2xx."""

    async def open_issue(
        self, title: str, body: str | None = "", *, by: str = MAINTAINER, labels: Sequence[str] = ()
    ) -> int: ...

    async def edit_issue(
        self,
        on: int | Conversation,
        *,
        title: str | None = None,
        body: str | None = None,
        by: str = MAINTAINER,
    ) -> None: ...

    async def label(self, on: int | Conversation, label: str, *, by: str = MAINTAINER) -> None: ...

    async def unlabel(self, on: int | Conversation, label: str, *, by: str = MAINTAINER) -> None: ...

    async def comment(self, on: int | Conversation, body: str, *, by: str = MAINTAINER) -> int:
        """Returns the comment's id."""

    async def edit_comment(
        self, on: int | Conversation, id: int, body: str, *, by: str = MAINTAINER
    ) -> None: ...

    async def close_issue(self, number: int, *, by: str = MAINTAINER) -> None: ...

    async def open_pull(
        self,
        branch: str,
        title: str = "A change",
        body: str = "",
        *,
        base: str | None = None,
        by: str = COLLEAGUE,
    ) -> int:
        """From a branch that `push` has made."""

    async def open_fork_pull(
        self,
        branch: str,
        files: Files,
        title: str = "A change from a fork",
        body: str = "",
        *,
        allow_push: bool = True,
        by: str = STRANGER,
    ) -> int:
        """Commits the files on top of the default branch, to a branch of that person's fork."""

    async def push_to_fork(self, number: int, files: Files, *, force: bool = False) -> str:
        """As `push`, by the author of a pull request from a fork."""

    async def forbid_push_to_fork(self, number: int) -> None:
        """The author no longer lets maintainers push to the branch."""

    async def close_pull(self, number: int, *, by: str = MAINTAINER) -> None: ...

    async def retarget(self, number: int, base: str, *, by: str = MAINTAINER) -> None: ...

    async def set_draft(self, number: int, draft: bool, *, by: str = MAINTAINER) -> None: ...

    async def merge_pull(self, number: int, *, by: str = MAINTAINER) -> str:
        """Marks it ready if it is a draft, squashes it, and returns the commit that landed."""

    async def review(
        self,
        number: int,
        verdict: Verdict,
        body: str = "",
        *,
        inline: Sequence[Inline] = (),
        by: str = COLLEAGUE,
    ) -> None: ...

    async def push(
        self,
        branch: str,
        files: Files,
        *,
        message: str = "Change files",
        force: bool = False,
        by: str = MAINTAINER,
    ) -> str:
        """Adds one commit, and returns it. A new branch starts from the default branch.

        With `force`, the commit replaces the branch's last one.
        """

    async def set_ci(self, commit: str, name: str, state: CiState, log: str | None = None) -> None:
        """Reports the latest attempt of a check. With a log it is a job of the forge's own CI."""

    async def protect(self, *, checks: Sequence[str] = (), reviews: int = 0) -> None:
        """Sets what a pull request to the default branch needs. `push` can still move that branch."""

    async def set_topics(self, *topics: str) -> None: ...

    async def rename(self, repository: str) -> None:
        """Under another owner, it is a transfer."""

    async def rename_default_branch(self, name: str) -> None:
        """Open pull requests follow it."""

    async def issue(self, number: int) -> IssueView: ...

    async def pulls(self) -> Sequence[PullView]:
        """All, in any state, oldest first."""

    async def head(self, branch: str) -> str | None: ...

    async def file(self, ref: str, path: str) -> str | None: ...

    async def commits(self, branch: str) -> Sequence[CommitView]:
        """Its whole history, newest first."""

    async def reactions(self, on: int | Conversation, comment: int) -> set[str]: ...

    async def our_check(self, commit: str) -> CheckView | None: ...


def conversation(on: int | Conversation) -> Conversation:
    return Conversation("issue", on) if isinstance(on, int) else on
