"""Reads the arguments of controls and jobs as people type them. Each function raises BadArgument with the remedy."""

import math
import re
from collections.abc import Collection

from policy.branch_names import missing_branch, typed_name
from policy.config.keys import Mode
from policy.errors import BadArgument
from policy.model.stage_state import BackportTarget
from policy.slash_commands.parser import unquoted

MAX_BRANCHES = 10
FORCE = "anyway"
_FILLER = {"to", "into", "onto", "on", "and", "&", "the", "this", "it", "too", "also", "branch", "branches"}
_COURTESY = {"please", "pls", "thanks", "thx"}


def mode_and_branch(argument: str) -> tuple[Mode | None, str | None]:
    """Read `[mode] [on <branch>]`."""
    mode, on, branch = f" {argument}".partition(" on ")
    return _mode(mode) if mode.strip() else None, _branch(branch) if on else None


def dollars(argument: str) -> float:
    return _number(argument.strip().removeprefix("$").casefold().removesuffix("usd"), "dollars, such as 25")


def seconds(argument: str) -> float:
    return _number(argument, "seconds, such as 600")


def backport_targets(argument: str, branches: Collection[str], own_base: str | None) -> list[BackportTarget]:
    """Read the first line, such as `to 1.x and 2.x, please`."""
    typed = re.split(r"[\s,;\uff0c\u3001]+", argument.strip().partition("\n")[0], maxsplit=5 * MAX_BRANCHES)
    words = list(dict.fromkeys(filter(None, (unquoted(word.removeprefix(":")) for word in typed))))
    names = [
        word for word in words if word in branches or word.casefold() not in {*_FILLER, *_COURTESY, FORCE}
    ]
    if not 0 < len(names) <= MAX_BRANCHES:
        raise BadArgument(f"Name 1 to {MAX_BRANCHES} branches, as in `/ai backport 1.x 2.x`.")
    for name in names:
        if name not in branches:
            raise BadArgument(missing_branch(name[:100], branches))
        if name == own_base:
            raise BadArgument(f"The pull request is for {name} already. Name another branch.")
    is_forced = FORCE in (word.casefold() for word in words if word not in names)
    return [BackportTarget(name, is_forced) for name in names]


def _branch(typed: str) -> str:
    try:
        return typed_name(typed)
    except ValueError as error:
        raise BadArgument(f"{error}.") from None


def _mode(word: str) -> Mode:
    try:
        return Mode(word.strip().casefold().replace("_", "-"))
    except ValueError:
        raise BadArgument(f"The mode must be one of {', '.join(Mode)}.") from None


def _number(text: str, kind: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < 1e6:
        raise BadArgument(f"Give a positive number of {kind}.")
    return number
