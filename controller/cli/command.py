"""What all commands share: common options, the event loop, and the mapping from errors to exit codes."""

import gc
import sys
from collections.abc import Callable, Coroutine
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, ParamSpec

from cyclopts import Parameter

from adapters.forges.protocol import ForgeError, TransientForgeError
from adapters.git.errors import GitError
from controller.cli.exits import Exit
from controller.user_input import UsageError
from policy.config.toml_file import BadConfig
from policy.errors import Refused
from sandbox.launch import IsolationUnavailable
from state.errors import DatabaseUnavailable, NewerDatabase

if sys.platform == "linux":
    from uvloop import run
else:
    from asyncio import run

P = ParamSpec("P")
Config = Annotated[
    Path | None,
    Parameter(help="The settings file. Default: ./mergewright.toml, then the user's config folder."),
]
ModeName = Literal["plan-only", "no-push", "draft", "merge"]


def command(function: Callable[P, Coroutine[Any, Any, Exit]]) -> Callable[P, Exit]:
    """Run `function` in an event loop, and turn each error that a person can mend into one line and an exit code."""

    @wraps(function)
    def launch(*args: P.args, **kwargs: P.kwargs) -> Exit:
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        try:
            return run(function(*args, **kwargs))
        except (UsageError, BadConfig, Refused, ForgeError, NewerDatabase) as error:
            return _print_error(error, Exit.USAGE)
        except (TransientForgeError, GitError, DatabaseUnavailable) as error:
            return _print_error(error, Exit.FAILED)
        except IsolationUnavailable as error:
            return _print_error(error, Exit.ISOLATION)
        except (KeyboardInterrupt, BrokenPipeError):
            return Exit.FAILED

    return launch


def _print_error(error: Exception, exit: Exit) -> Exit:
    print(f"mergewright: {error}", file=sys.stderr)
    return exit
