"""Branch names: which are valid, and which a task branch may take."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from policy.text.characters import printable

MAX_TYPED_LENGTH = 200
# The rules of `git check-ref-format`.
_INVALID = re.compile(r"[\0- \x7f~^:?*\[\\]|\.\.|@\{|//|(?:^|/)\.|\.lock(?:/|$)|^[-/]|[/.]$|^@?$")
# Git would not read a name that starts with one of these as a branch.
_RESERVED = ("HEAD", "refs", "origin")
# After our own, the prefixes that rules on branch names most often ask for.
_PREFIXES = ("mergewright", "feature", "fix", "feat", "chore")
_TASK_BRANCH = re.compile(
    rf"(?:ai/|(?:(?:{'|'.join(_PREFIXES)})/)?ai-)(?:(?:issue|pull|backport)-[0-9]|[0-9a-f]{{12}})"
)


def is_valid_name(name: str) -> bool:
    return len(name) <= 1000 and not _INVALID.search(name)


def typed_name(typed: str) -> str:
    """A branch's name as a person gave it, trimmed. Raises ValueError."""
    name = typed.strip()
    is_plain = len(name) <= MAX_TYPED_LENGTH and printable(name) == name
    if not (is_plain and is_valid_name(name)) or name.partition("/")[0] in _RESERVED:
        raise ValueError(f"{printable(name)[:80]!r} is not a valid branch name; write one such as fix/parser")
    return name


def missing_branch(name: str, branches: Iterable[str]) -> str:
    """Say that there is no such branch, and which one may have been meant."""
    by_spelling = {each.casefold(): each for each in branches}
    similar = get_close_matches(name.casefold(), by_spelling, n=1, cutoff=0.7)
    return f"There is no branch {name}." + (f" Did you mean {by_spelling[similar[0]]}?" if similar else "")


def task_branch(issue: int | None, workflow_id: str) -> str:
    return f"ai/issue-{issue}" if issue else f"ai/{workflow_id}"


def pull_branch(pull: int, workflow_id: str) -> str:
    """Our own branch for work that starts from a pull request."""
    return f"ai/pull-{pull}-{workflow_id[:6]}"


def backport_branch(pull: int, target: str, root_id: str, number: int) -> str:
    """`number` counts the request's children, so that a second try at one target has a new branch."""
    return f"ai/backport-{pull}-to-{target.replace('/', '-')}-{root_id[:6]}-{number}"


def candidate_names(wanted: str) -> list[str]:
    """List names to try, in a fixed order, so that a later workflow of the same issue finds the same branch."""
    flat = wanted.replace("/", "-")
    return list(dict.fromkeys([wanted, flat, *(f"{prefix}/{flat}" for prefix in _PREFIXES)]))


def is_task_branch(name: str) -> bool:
    """Whether the name is one that we give to a branch of an agent's work."""
    return bool(_TASK_BRANCH.match(name))


def name_conflict(name: str, branches: Iterable[str]) -> str | None:
    """Say why a branch cannot be created, if so. Refs are files, so none can be a folder of another."""
    for other in branches:
        if name.startswith(f"{other}/") or other.startswith(f"{name}/"):
            return f"git cannot have it beside the branch {other}"
    return None
