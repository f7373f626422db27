"""Applies an edited settings file without a restart."""

import asyncio
from contextlib import suppress
from pathlib import Path

import structlog

from controller.process.runtime import Runtime
from controller.settings import Settings
from controller.settings.loader import load_settings
from policy.config.toml_file import BadConfig
from policy.model.holds import Reason
from policy.model.workflow import Workflow
from state.errors import DatabaseUnavailable, Missing

log = structlog.get_logger()

POLL_SECONDS = 1
NEED_A_RESTART = ("data_dir", "database_url", "server", "forges", "network")


async def watch_settings(runtime: Runtime, path: Path | None) -> None:
    """Apply the file whenever it changes, until cancelled."""
    applied = _file_version(path)
    while path:
        await asyncio.sleep(POLL_SECONDS)
        if (version := _file_version(path)) != applied:
            with suppress(DatabaseUnavailable):
                try:
                    await apply(runtime, load_settings(path))
                except BadConfig as error:
                    log.error("settings not reloaded", error=str(error))
                applied = version


def _file_version(path: Path | None) -> tuple[int, int] | None:
    with suppress(OSError):
        if path:
            return path.stat().st_mtime_ns, path.stat().st_size
    return None


async def apply(runtime: Runtime, new: Settings) -> None:
    old = runtime.settings
    kept = {key: getattr(old, key) for key in NEED_A_RESTART}
    runtime.settings = new.model_copy(update=kept)
    runtime.unused_triggers.clear()
    log.info(
        "settings reloaded", need_a_restart=[key for key, value in kept.items() if getattr(new, key) != value]
    )
    await runtime.store.workflows.reschedule()
    if (new.budgets, new.overrides) != (old.budgets, old.overrides):
        for id in await runtime.store.workflows.held_by(Reason.DAILY_BUDGET):
            with suppress(Missing):
                await runtime.store.workflows.change(id, _lift_daily_budget_hold)


def _lift_daily_budget_hold(workflow: Workflow) -> Workflow:
    return workflow.without_hold_or_end() if workflow.reason is Reason.DAILY_BUDGET else workflow
