"""GitHub's rate limits, which hold for each installation."""

from collections import defaultdict
from collections.abc import Callable

import httpx

from adapters.forges.http import reason, retry_after
from adapters.forges.pacing import Pacer, Quota, RateLimited, Ration

# A little under GitHub's 80 and 500 for creating content, and its 900 points for each endpoint.
_WRITES = (Quota(75, 60), Quota(480, 3600))
_READS = (Quota(800, 60),)


class Limits:
    def __init__(self, write_interval: float, clock: Callable[[], float]) -> None:
        self.pacer = Pacer(write_interval, clock, _WRITES)
        self._clock = clock
        self._reads: dict[str, Ration] = defaultdict(lambda: Ration(_READS if write_interval else ()))
        self._silent_until = 0.0

    def admit(self, resource: str) -> None:
        now = self._clock()
        if now < self._silent_until:
            raise RateLimited("GitHub's rate limit has not passed yet.", self._silent_until - now)
        self._reads[resource].spend(now)

    def obey(self, limit: RateLimited) -> RateLimited:
        """GitHub may ban an App that keeps asking while it is limited."""
        self._silent_until = self._clock() + (limit.retry_after or 0)
        return limit


def rate_limit(response: httpx.Response, now: float) -> RateLimited | None:
    if response.status_code not in (403, 429):
        return None
    said = reason(response)
    if response.status_code == 429 or "retry-after" in response.headers or "rate limit" in said.lower():
        return limited(response, said, now)
    return None


def limited(response: httpx.Response, said: str, now: float) -> RateLimited:
    reset = response.headers.get("x-ratelimit-reset", "")
    is_spent = response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal()
    wait = retry_after(response) or (max(1.0, int(reset) - now) if is_spent else 60.0)
    return RateLimited(f"GitHub's rate limit was reached: {said}", wait)
