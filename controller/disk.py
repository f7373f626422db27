"""What this process knows its own disk to hold. The disk is a cache: forgetting costs time only."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Holdings:
    objects: set[str] = field(default_factory=set)
    """Git objects that are in the mirror."""
    set_up: dict[str, str] = field(default_factory=dict)
    """For each workspace, the commit or tree that `setup` ran on."""
    transcripts: dict[str, int] = field(default_factory=dict)
    """For each line, the version of the transcript in its home."""
    in_use: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while a task runs in the workspaces, or they are removed."""


class Disk:
    def __init__(self) -> None:
        self._holdings: dict[str, Holdings] = defaultdict(Holdings)

    def of(self, workflow: str) -> Holdings:
        return self._holdings[workflow]

    def forget(self, workflow: str) -> None:
        self._holdings.pop(workflow, None)
