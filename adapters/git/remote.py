"""What git and a forge hand to each other."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Remote:
    url: str
    authorization: str | None = field(default=None, repr=False)
    """The value of the HTTP header. It reaches git through the environment, never a URL or a file."""
    proxy: str | None = None
    """One of our own, which judges each address. With it and no credential, redirects are safe to follow."""
    lfs_url: str | None = None

    @property
    def is_local(self) -> bool:
        """An absolute path is someone's own repository, whose hooks never run. A URL is a server."""
        return self.url.startswith("/")


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    email: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TreeEdit:
    path: str
    mode: str
    blob: str | None
    """None deletes the path."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UnsignedCommit:
    """A commit in the form from which a forge's API can rebuild it."""

    tree: str
    parents: tuple[str, ...]
    message: str
    parent_tree: str
    edits: tuple[TreeEdit, ...]
    """From the first parent's tree to `tree`."""
    read_blob: Callable[[str], Awaitable[bytes]]
