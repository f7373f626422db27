"""Runs a command, and turns what a person can mend into one line and an exit code."""

import sys
from collections.abc import Coroutine
from enum import IntEnum
from typing import Any


class Exit(IntEnum):
    COMPLETED = 0
    FAILED = 1
    USAGE = 2
    PERSON_NEEDED = 3
    ISOLATION = 68


class Usage(Exception):
    pass


def launch(command: Coroutine[Any, Any, Exit]) -> Exit:
    import uvloop

    from adapters.forges.protocol import ForgeError, ForgeHiccup
    from adapters.git.errors import GitError
    from policy.controls import Refused
    from policy.toml_file import BadConfig
    from sandbox.launch import IsolationUnavailable
    from state.errors import DatabaseUnavailable, NewerDatabase

    try:
        return uvloop.run(command)
    except (Usage, BadConfig, Refused, ForgeError, NewerDatabase) as error:
        return _complain(error, Exit.USAGE)
    except (ForgeHiccup, GitError, DatabaseUnavailable) as error:
        return _complain(error, Exit.FAILED)
    except IsolationUnavailable as error:
        return _complain(error, Exit.ISOLATION)
    except (KeyboardInterrupt, BrokenPipeError):
        return Exit.FAILED


def _complain(error: Exception, exit: Exit) -> Exit:
    print(f"mergewright: {error}", file=sys.stderr)
    return exit
