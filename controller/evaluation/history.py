"""Finds the evaluations that the same command has made before, so that it can continue or show the newest."""

import hashlib
from dataclasses import dataclass

from controller.admission.starting import ID_LENGTH
from controller.process import locks
from controller.process.runtime import open_runtime
from controller.settings import Settings
from policy.model.workflow import Workflow
from state.errors import Missing

OWN_FOLDER = "eval-beside-server"
MAX_DELETED = 20


@dataclass(frozen=True, slots=True)
class Located:
    """An evaluation's id, and the settings whose data folder holds it. `root` is None until it is stored."""

    settings: Settings
    id: str
    root: Workflow | None = None


async def locate(settings: Settings, request: str) -> tuple[Located | None, Located]:
    """Return the newest evaluation that was made for this request, and where another would go.

    Beside a server it has a folder of its own, and is still found there once the server has ended.
    """
    own = settings.model_copy(update={"data_dir": settings.data_dir / OWN_FOLDER, "database_url": None})
    if settings.database_url or locks.is_served(settings.data_dir):
        locks.make_data_dir(settings.data_dir)
        with locks.explain_write_errors():
            own.data_dir.mkdir(settings.data_dir.stat().st_mode, exist_ok=True)
        *stored, new = await _located_in(own, request)
    else:
        *stored, new = await _located_in(settings, request)
        stored += (await _located_in(own, request))[:-1] if own.data_dir.is_dir() else []
    return max(stored, key=lambda each: each.root.created_at if each.root else 0, default=None), new


async def _located_in(settings: Settings, request: str) -> list[Located]:
    """Those that are stored, and last an id that is free. Ids are numbered, and a deletion leaves a gap."""
    stored, free = list[Located](), list[Located]()
    with locks.foreground_lock(settings.data_dir):
        async with open_runtime(settings.model_copy(update={"forges": {}}), only=_id(request, 0)) as runtime:
            while len(free) < MAX_DELETED:
                id = _id(request, len(stored) + len(free))
                try:
                    stored.append(Located(settings, id, await runtime.store.workflows.get(id)))
                except Missing:
                    free.append(Located(settings, id))
    return [*stored, free[0]]


def _id(request: str, number: int) -> str:
    return hashlib.sha256(f"{request} {number}".encode(errors="replace")).hexdigest()[:ID_LENGTH]
