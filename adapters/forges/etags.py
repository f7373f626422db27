"""Replies kept for conditional requests. Each use is revalidated, so none is ever stale."""

from typing import NamedTuple

from cachetools import LRUCache

_ENTRY_OVERHEAD = 400


class Page(NamedTuple):
    etag: str | None
    content: bytes
    next_url: str | None


class EtagCache:
    """Forgets the least recently used replies once they outweigh `max_bytes`."""

    def __init__(self, max_bytes: int = 16 * 2**20) -> None:
        self._pages = LRUCache[str, Page](max_bytes, _weight)

    def get(self, url: str) -> Page | None:
        return self._pages.get(url)

    def put(self, url: str, page: Page) -> None:
        self._pages.pop(url, None)
        if page.etag is not None and _weight(page) <= self._pages.maxsize:
            self._pages[url] = page


def _weight(page: Page) -> int:
    return len(page.content) + _ENTRY_OVERHEAD
