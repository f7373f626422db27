"""Spaces writes, so that a forge's limits on creating content are never reached."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from adapters.forges.protocol import ForgeHiccup

BURST = 20
"""Writes that go at once after a quiet spell: enough for one issue from label to close."""
LONGEST_SLEEP = 10.0


class RateLimited(ForgeHiccup):
    """Nothing happened, and nothing is wrong: ask again after `retry_after`."""


class Quota(NamedTuple):
    writes: int
    seconds: float


class Pacer:
    """A short wait is slept. A long one is raised, so that the caller's slot is free meanwhile."""

    def __init__(self, interval: float, clock: Callable[[], float], quotas: Sequence[Quota] = ()) -> None:
        self._interval = interval
        self._clock = clock
        self._quotas = quotas
        self._turns: deque[float] = deque(maxlen=max((quota.writes for quota in quotas), default=0))
        self._rested_at = 0.0
        self.slept = 0.0

    async def take_turn(self) -> None:
        if not self._interval:
            return
        now = self._clock()
        turn = max(now, self._rested_at - (BURST - 1) * self._interval)
        room_at = max(
            (
                self._turns[-writes] + seconds
                for writes, seconds in self._quotas
                if len(self._turns) >= writes
            ),
            default=now,
        )
        if room_at > now or turn - now > LONGEST_SLEEP:
            raise RateLimited("Writes are paced to stay within the forge's limits.", max(turn, room_at) - now)
        self._rested_at = max(self._rested_at, now) + self._interval
        self._turns.append(turn)
        if turn > now:
            self.slept += turn - now
            await asyncio.sleep(turn - now)
