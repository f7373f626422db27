"""The commits of a base branch on which this process has lately seen every command pass.

It is all of them or none, since one may need what another has built. A failure is never kept: a flaky one
would excuse the same failure in every change that starts from there.
"""

from collections.abc import Callable
from dataclasses import replace

from cachetools import TTLCache

from policy.config import Policy
from policy.revision import Baseline

KEPT_SECONDS = 3600
"""What lies outside the commit, such as the newest version of a dependency, changes too."""
_MOST_CHARACTERS = 4_000_000
_ENTRY_OVERHEAD = 2000

_Key = tuple[str, str, str]


class Passes:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._baselines = TTLCache[_Key, Baseline](_MOST_CHARACTERS, KEPT_SECONDS, clock, _weight)

    def find(self, place: str, commit: str, policy: Policy) -> Baseline | None:
        return self._baselines.get(_key(place, commit, policy))

    def note(self, place: str, policy: Policy, baseline: Baseline) -> None:
        key = _key(place, baseline.commit, policy)
        if baseline.passes_all(policy) and _weight(baseline) <= _MOST_CHARACTERS:
            self._baselines[key] = replace(baseline, is_borrowed=True)
        elif not all(run.passed for run in baseline.runs):
            self._baselines.pop(key, None)

    def forget(self) -> None:
        self._baselines.clear()


def _key(place: str, commit: str, policy: Policy) -> _Key:
    return place, commit, policy.model_dump_json(include={"setup", "services", "commands"})


def _weight(baseline: Baseline) -> int:
    return _ENTRY_OVERHEAD + sum(len(run.output) for run in baseline.runs)
