"""Commands that this process has lately seen pass on a commit of a base branch.

A failure is never kept: a flaky one would excuse the same failure in every change that starts from there.
"""

from collections.abc import Callable, Hashable

from cachetools import TTLCache

from policy.config import Command, Policy
from policy.evidence import CommandRun

KEPT_SECONDS = 3600
"""What lies outside the commit, such as the newest version of a dependency, changes too."""
_MOST_CHARACTERS = 4_000_000
_ENTRY_OVERHEAD = 2000


class Passes:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._runs = TTLCache[Hashable, CommandRun](
            _MOST_CHARACTERS, KEPT_SECONDS, clock, lambda run: len(run.output) + _ENTRY_OVERHEAD
        )

    def find(self, place: str, commit: str, policy: Policy, command: Command) -> CommandRun | None:
        return self._runs.get(_key(place, commit, policy, command))

    def note(self, place: str, commit: str, policy: Policy, command: Command, run: CommandRun) -> None:
        key = _key(place, commit, policy, command)
        if run.passed:
            self._runs[key] = run
        else:
            self._runs.pop(key, None)

    def forget(self) -> None:
        self._runs.clear()


def _key(place: str, commit: str, policy: Policy, command: Command) -> Hashable:
    return place, commit, policy.model_dump_json(include={"setup", "services"}), command
