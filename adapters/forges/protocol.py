"""The protocols and errors that the controller uses for any forge. An adapter waits only for a new token."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from adapters.git.remote import Identity, Remote, UnsignedCommit
from policy.config.keys import MergeMethod
from policy.model.events import ForgeEvent
from policy.model.forge import (
    Address,
    BranchRules,
    Check,
    CheckReport,
    Comment,
    Conversation,
    Duplicate,
    Edit,
    Enqueued,
    Issue,
    LabelEvent,
    LineComment,
    Merged,
    MergeRefused,
    Person,
    Pull,
    PullDetails,
    Repository,
    Review,
    ReviewThread,
)


class BadSignature(Exception):
    """A webhook's signature is missing or wrong."""


class MalformedDelivery(Exception):
    """A webhook is signed, but its headers or payload cannot be read."""


class ForgeError(Exception):
    """A permanent failure of a request. The message names the cause and, where known, the remedy."""


class NotFound(ForgeError):
    """The forge has no such thing, or hides it from us."""


class Forbidden(ForgeError):
    """The forge refused our credential or its permissions. The message names what is missing."""


class TransientForgeError(Exception):
    """A network fault, 5xx or rate limit. A write may or may not have happened."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True, slots=True, kw_only=True)
class Watched:
    """The commits, pull requests and branches that a repository's workflows wait on, which a poll checks."""

    commits_awaiting_ci: frozenset[str] = frozenset()
    pulls: frozenset[int] = frozenset()
    base_branches: frozenset[str] = frozenset()


class Tracker(Protocol):
    """The issues of one repository."""

    async def issue(self, number: int) -> Issue:
        """Raises NotFound for a deleted or transferred issue, and for a pull request's number."""

    async def last_label_event(self, conversation: Conversation, label: str) -> LabelEvent | None: ...

    async def edits(self, conversation: Conversation) -> Sequence[Edit] | None:
        """None when the history cannot be read."""

    async def closing_pulls(self, number: int) -> Sequence[Duplicate]:
        """The open and the merged pull requests that the forge has linked to the issue as closing it."""

    async def open_blockers(self, number: int) -> Sequence[str]:
        """References, such as `#4`, to the open issues that block this one."""

    async def can_write(self, person: Person) -> bool:
        """As the forge reports it now; never cached. False if their login has gone to another account.

        A question that fails raises: an error is not a no.
        """

    async def comments(self, conversation: Conversation) -> Sequence[Comment]:
        """All, oldest first, without system notes and review threads."""

    async def hidden_comments(self, conversation: Conversation) -> Collection[int]:
        """The ids of the comments that the forge shows folded, as spam or the like."""

    async def add_comment(self, conversation: Conversation, body: str) -> Comment: ...

    async def edit_comment(self, conversation: Conversation, comment: int, body: str) -> None: ...

    async def delete_comment(self, conversation: Conversation, comment: int) -> None:
        """Raises NotFound for one that is gone."""

    async def add_reaction(self, conversation: Conversation, comment: int) -> None:
        """Put 👀 on a comment. A forge may refuse a second one."""

    async def add_label(self, conversation: Conversation, label: str) -> None:
        """Creates the label in the repository if it is missing."""

    async def remove_label(self, conversation: Conversation, label: str) -> None:
        """In any letter case. A label that is not there is no error."""

    async def close_issue(self, number: int) -> None: ...

    async def download_picture(self, url: str) -> bytes | None:
        """An attachment of at most 5 MB, or None. Only the forge's own hosts are asked."""

    async def poll(self, cursor: str | None, watched: Watched) -> tuple[Sequence[ForgeEvent], str]:
        """What may have changed since `cursor`, and the next cursor. Cheap when nothing has.

        Without a cursor, every open issue that is labelled ready is reported.
        """


class CodeHost(Protocol):
    """The branches, pull requests and CI of one repository."""

    async def describe(self) -> Repository: ...

    async def remote(self, *, renew: bool = False) -> Remote:
        """With a credential that is valid now. `renew` discards one that git saw refused."""

    async def fork_remote(self, fork: str) -> Remote:
        """Of a fork whose pull request lets maintainers push."""

    async def default_branch_file(self, path: str) -> bytes | None:
        """A small file, for a decision that is not worth a clone. None if there is none."""

    async def identity(self) -> Identity: ...

    async def rules(self, branch: str) -> BranchRules: ...

    async def why_cannot_publish(self) -> str | None:
        """Why we could not push or open a pull request here, and the remedy, as whole sentences."""

    async def why_cannot_push(self, branch: str) -> str | None:
        """The rule, as far as we can read them, that would stop us from creating this branch and pushing to it."""

    async def is_protected(self, branch: str) -> bool:
        """The branch must exist."""

    async def can_merge(self, person: Person, branch: str) -> bool | None:
        """Whether this person, or `ANY_WRITER`, could merge into the branch themselves.

        None: it may be restricted, the forge does not tell us to whom, and they are no administrator.
        """

    async def can_push(self, person: Person, branch: str) -> bool | None:
        """Like `can_merge`. The branch need not exist."""

    async def sign(self, commit: UnsignedCommit) -> str:
        """Has the forge make and sign a commit with this tree, and returns its SHA. Moves no branch."""

    async def find_pull(self, branch: str) -> Pull | None:
        """The open pull request from this repository's own `branch`; never one from a fork."""

    async def pull(self, number: int) -> Pull: ...

    async def pull_details(self, number: int) -> PullDetails: ...

    async def open_pull_at(self, commit: str) -> int | None:
        """The number of an open pull request whose head is this commit."""

    async def pushed_at(self, pull: Pull) -> float:
        """The latest time at which this head may have been pushed. Infinite if the forge has yet to note it."""

    async def open_pull(self, *, branch: str, base: str, title: str, body: str, draft: bool = True) -> Pull:
        """A repository without drafts gets an ordinary pull request."""

    async def pull_body(self, number: int) -> str: ...

    async def edit_pull(self, number: int, *, body: str) -> None: ...

    async def rename_pull(self, pull: Pull, title: str) -> None:
        """A draft stays a draft."""

    async def close_pull(self, number: int) -> None:
        """Without merging it. The branch stays."""

    async def mark_ready(self, number: int) -> None: ...

    async def reviews(self, number: int) -> Sequence[Review]:
        """All that were submitted, oldest first."""

    async def request_review(self, number: int, reviewer: str) -> None:
        """Of a login, or of a team as `org/team`. Safe to repeat. Raises ForgeError for one who cannot review."""

    async def review_threads(self, number: int) -> Sequence[ReviewThread]: ...

    async def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        """Neither approves nor requests changes. Safe to repeat, since each body ends with a marker.

        Raises ForgeError if the forge's diff of that commit lacks a comment's lines.
        """

    async def reply(self, number: int, thread: ReviewThread, body: str) -> None: ...

    async def resolve(self, number: int, thread: ReviewThread) -> None: ...

    async def checks(self, commit: str, pull: int | None = None) -> Sequence[Check]:
        """For exactly this commit, the latest attempt of each, without our own."""

    async def queue_checks(self, number: int) -> Sequence[Check]:
        """Those of the merge group from which the pull request was last ejected."""

    def log(self, check: Check) -> AsyncIterator[bytes]:
        """Streams a job's log. Raises NotFound or Forbidden."""

    async def rerun(self, checks: Sequence[Check]) -> bool:
        """False when the forge cannot run them again."""

    async def report_check(self, commit: str, report: CheckReport) -> bool:
        """Creates or updates our own check, and says whether it shows. Safe to repeat: annotations are not doubled."""

    async def merge(
        self, number: int, *, head: str, method: MergeMethod, title: str, message: str, queue: bool
    ) -> Merged | Enqueued | MergeRefused:
        """Merges only if the head is still `head`."""

    async def dequeue(self, number: int) -> None:
        """Takes a queued pull request out of the merge queue."""


class Forge(Protocol):
    """One configured server and account."""

    name: str
    max_body: int
    """The most characters that a comment or a pull request's body may have."""
    code_owner_files: ClassVar[tuple[str, ...]]
    """Where the forge looks for CODEOWNERS, in order."""
    code_owners_use_regexes: ClassVar[bool]
    ci_files: ClassVar[tuple[str, ...]]
    ci_folders: ClassVar[tuple[str, ...]]
    """With `ci_files`, where the forge looks for CI definitions."""

    def parse_webhook(self, headers: Mapping[str, str], body: bytes) -> ForgeEvent:
        """Does no I/O. Header names are lower case. Raises BadSignature, then MalformedDelivery.

        Events that we ignore give one with no topics.
        """

    def parse_issue_url(self, url: str) -> tuple[str, int] | None:
        """The repository and number, if this is the URL of an issue on this forge."""

    def pull_reference(self, number: int) -> str:
        """How a comment links to a pull request, such as `#7`."""

    def suggestion_language(self, lines: int) -> str | None:
        """What marks a code block as the replacement for a comment's lines. None if the forge has no suggestions."""

    def tracker(self, repository: str) -> Tracker: ...

    def code_host(self, repository: str) -> CodeHost: ...

    async def repositories(self) -> Sequence[str]:
        """All that our account can work in."""

    async def address(self, name: str, id: int | None = None) -> Address:
        """Of the repository with this id, whose last known name is `name`; without an id, of the one so named.

        Raises NotFound or Forbidden for one that was deleted, or that our account cannot reach.
        """

    def login_url(self, *, state: str, redirect: str) -> str | None:
        """Where the page sends a person to log in; None when no OAuth client is set."""

    async def finish_login(self, *, code: str, redirect: str) -> Person:
        """The person who came back with `code`."""

    async def person(self, who: Person) -> Person | None:
        """The account with this id or, lacking one, this login, as it is now. None if we can see none."""

    def secrets(self) -> Sequence[str]:
        """Every credential that this forge holds now, for the redactor."""

    async def aclose(self) -> None: ...
