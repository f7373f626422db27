"""Markers: the hidden last line by which we recognise a comment or a review as one that we have posted."""

import re
from collections.abc import Iterable

from policy.model.forge import Comment, Review

_MARKER = re.compile(r"<!-- mergewright:(\S+) -->")


def with_marker(text: str, marker: str) -> str:
    """Add a hidden marker, by which the comment is found again in place of being posted twice."""
    return f"{text}\n\n<!-- mergewright:{marker} -->"


def marker_of(post: Comment | Review) -> str | None:
    return _marker_in(post.body) if post.author.is_us else None


def is_posted(body: str, posts: Iterable[Comment | Review]) -> bool:
    """Whether one of our posts has the marker of this body."""
    marker = _marker_in(body)
    return marker is not None and marker in map(marker_of, posts)


def _marker_in(body: str) -> str | None:
    found = _MARKER.fullmatch(body.rstrip().rpartition("\n")[2])
    return found[1] if found else None
