"""The context of a task: its claim on the workflow, and the live view of what it runs."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from controller.context import faults
from controller.context.sandbox import SandboxContext
from controller.process.runtime import Runtime
from policy.model.workflow import Update, require
from policy.text.outbound import clip
from state.workflow.timeline import MilestoneResult
from state.workflow.writes import TaskClaim

MAX_ACTIVITY = 60_000
MAX_ENTRIES, MAX_CHARACTERS = 10_000, 16 << 20
"""How much activity one task may store. Past either, only its last entries are kept, and stored when it ends."""
LAST_ENTRIES = 50


@dataclass(frozen=True, slots=True)
class TaskResult:
    """What a task returns: the update to the workflow, and the content of its milestone."""

    update: Update
    milestone: MilestoneResult = field(default_factory=MilestoneResult)


class TaskContext(SandboxContext):
    """What a task's effect is given."""

    def __init__(self, runtime: Runtime, claim: TaskClaim) -> None:
        super().__init__(runtime, claim.workflow)
        self.claim = claim
        self.line = require(claim.workflow.task).step.spec.line
        self._activity: list[tuple[str, str]] = []
        self._entries = self._characters = 0
        self._last: deque[tuple[str, str]] = deque(maxlen=LAST_ENTRIES)
        self._flushing: asyncio.Task[None] | None = None

    def log_activity(self, kind: str, text: str, max_length: int = MAX_ACTIVITY) -> None:
        """Add an entry to the live view and the transcript. Those that arrive during a write are stored together."""
        if not text.strip():
            return
        # Redact first, since a secret that has been cut in two is no longer recognised.
        text = clip(self.runtime.redact(text), max_length)
        if self._entries < MAX_ENTRIES and self._characters < MAX_CHARACTERS:
            self._add(kind, text)
            return
        if not self._last:
            self._add("error", "This task has printed too much. All but its last entries are left out.")
        self._last.append((kind, text))

    def _add(self, kind: str, text: str) -> None:
        self._entries, self._characters = self._entries + 1, self._characters + len(text)
        self._activity.append((kind, text))
        if self._flushing is None or self._flushing.done():
            self._flushing = asyncio.create_task(self._store_activity())

    async def flush_activity(self) -> None:
        while self._last:
            self._add(*self._last.popleft())
        if self._flushing:
            await self._flushing

    async def _store_activity(self) -> None:
        while self._activity:
            entries, self._activity = self._activity, []
            with suppress(*faults.NOT_RECORDABLE):
                await self.runtime.store.add_activity(self.claim, self.line, entries)
