"""The commands `mergewright init` and `mergewright doctor`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from controller.cli.command import Config, command
from controller.cli.exits import Exit
from controller.settings.loader import find_settings, load_settings
from controller.setup.doctor import run_checks
from controller.setup.init import InitOptions, initialise
from controller.setup.live.run import probe_forge
from controller.user_input import UsageError

_NO_FLAGS = InitOptions()


@command
async def init(options: InitOptions = _NO_FLAGS, *, config: Config = None) -> Exit:
    return Exit.COMPLETED if await initialise(options, config) else Exit.FAILED


@command
async def doctor(
    *,
    live: Annotated[
        str | None,
        Parameter(
            help="Instead, try the forge by writing to a repository that has the topic mergewright-scratch, "
            "given as <forge name>:<path>."
        ),
    ] = None,
    record: Annotated[
        Path | None, Parameter(help="With --live: keep the redacted traffic in this file, for a bug report.")
    ] = None,
    notify: Annotated[bool, Parameter(help="Also send a test message to each [[notify]] address.")] = False,
    config: Config = None,
) -> Exit:
    if live is not None:
        is_well = await probe_forge(load_settings(find_settings(config)), live, record)
    elif record:
        raise UsageError("--record keeps the traffic of --live. Give both, or neither.")
    else:
        is_well = await run_checks(config, notify=notify)
    return Exit.COMPLETED if is_well else Exit.FAILED
