"""This process's record of what is on its disk. The disk is a cache, so a lost record only costs time."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from sandbox.freezer import Freezer


@dataclass
class WorkflowFiles:
    """What this process has on disk for one workflow."""

    in_use: asyncio.Lock
    """Held while a task runs in the workspaces, or they are removed."""
    objects: set[str] = field(default_factory=set)
    """Git objects that are in the mirror."""
    transcripts: dict[str, int] = field(default_factory=dict)
    """For each session line, the version of the transcript in its home."""


class DiskState:
    """The files of each workflow on this machine, and which workflows are using theirs."""

    def __init__(self) -> None:
        self._files: dict[str, WorkflowFiles] = {}
        # A lock outlives its record for as long as anyone holds it or waits for it.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._jobs: Counter[str] = Counter()
        self._watchers: list[set[str]] = []
        self.preparing: dict[str, tuple[Freezer, asyncio.Event]] = {}
        """For each repository whose environment is being prepared: that task's freezer, and its end."""

    def of(self, workflow: str) -> WorkflowFiles:
        if workflow not in self._files:
            self._files[workflow] = WorkflowFiles(self._locks.setdefault(workflow, asyncio.Lock()))
        return self._files[workflow]

    def known(self) -> set[str]:
        return set(self._files)

    def forget(self, workflow: str) -> None:
        self._files.pop(workflow, None)

    def forget_objects(self) -> None:
        for files in self._files.values():
            files.objects.clear()

    @contextmanager
    def in_job(self, workflow: str) -> Iterator[None]:
        self._jobs[workflow] += 1
        for watcher in self._watchers:
            watcher.add(workflow)
        try:
            yield
        finally:
            self._jobs -= Counter([workflow])

    def jobs_beside(self, workflow: str) -> int:
        """How many jobs and speculative runs other workflows have in this process."""
        return self._jobs.total() - self._jobs[workflow]

    @contextmanager
    def track_busy(self) -> Iterator[set[str]]:
        """Yield the workflows that have a job in this process. The set gains new ones, and never shrinks."""
        self._watchers.append(set(self._jobs))
        try:
            yield self._watchers[-1]
        finally:
            self._watchers.pop()
