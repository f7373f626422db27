"""Pausing sandboxes, and the clock that stands still meanwhile."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Brake:
    """While it is held, every launch that was given it is frozen and its time limit stands still."""

    def __init__(self, longest: float = 3600) -> None:
        self.longest = longest
        self._held_since: float | None = None
        self._earlier_pauses = 0.0
        self._watchers: list[Callable[[], None]] = []

    @property
    def held(self) -> bool:
        return self._held_since is not None

    @property
    def held_seconds(self) -> float:
        """The length of the present pause."""
        return 0 if self._held_since is None else time.monotonic() - self._held_since

    @property
    def paused_seconds(self) -> float:
        """The length of all pauses, the present one included."""
        return self._earlier_pauses + self.held_seconds

    def clock(self) -> float:
        """Monotonic seconds that pass only while the brake is released."""
        return (time.monotonic() if self._held_since is None else self._held_since) - self._earlier_pauses

    def hold(self) -> None:
        if not self.held:
            self._held_since = time.monotonic()
            self._tell_watchers()

    def release(self) -> None:
        if self.held:
            self._earlier_pauses = self.paused_seconds
            self._held_since = None
            self._tell_watchers()

    @contextmanager
    def watched_by(self, on_change: Callable[[], None]) -> Iterator[None]:
        self._watchers.append(on_change)
        try:
            yield
        finally:
            self._watchers.remove(on_change)

    def _tell_watchers(self) -> None:
        for on_change in self._watchers:
            on_change()
