"""Replies kept for conditional requests. Each use is revalidated, so none is ever stale."""

from collections import OrderedDict
from typing import NamedTuple

_ENTRY_OVERHEAD = 400


class Page(NamedTuple):
    etag: str | None
    content: bytes
    next_url: str | None


class EtagCache:
    """Forgets the least recently used replies once they outweigh `max_bytes`."""

    def __init__(self, max_bytes: int = 16 * 2**20) -> None:
        self._pages: OrderedDict[str, Page] = OrderedDict()
        self._room = max_bytes

    def get(self, url: str) -> Page | None:
        if url in self._pages:
            self._pages.move_to_end(url)
        return self._pages.get(url)

    def put(self, url: str, page: Page) -> None:
        self._drop(url)
        if page.etag is None:
            return
        self._pages[url] = page
        self._room -= _weight(page)
        while self._room < 0:
            self._drop(next(iter(self._pages)))

    def _drop(self, url: str) -> None:
        if page := self._pages.pop(url, None):
            self._room += _weight(page)


def _weight(page: Page) -> int:
    return len(page.content) + _ENTRY_OVERHEAD
