"""The downloads that a sandbox is refused, so that it cannot fetch a later state of its own project. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from sandbox.proxy.destinations import Destination, HostPattern

_GIT = re.compile(r"git-upload-pack|/info/(?:refs|lfs)|\.git(?:/|$)")


@dataclass(frozen=True, slots=True)
class Withheld:
    """A project's forges, with their subdomains, and its packages on any host. Git is refused everywhere."""

    forges: Sequence[HostPattern]
    packages: Sequence[str]

    def covers(self, destination: Destination, target: str) -> bool:
        for forge in self.forges:
            is_named = f".{destination.host}".endswith(f".{forge.host}")
            if is_named and forge.port in (None, destination.port):
                return True
        while (plain := unquote(target)) != target:
            target = plain
        # Go's proxy writes a capital as `!` and the letter.
        target = target.casefold().replace("!", "")
        return bool(_GIT.search(target)) or any(_names(target, each) for each in self.packages)


def _names(target: str, package: str) -> bool:
    """Whether a request's target names the package.

    A name stands alone, or before a version or a suffix. `pytest-cov` is another package than `pytest`.
    """
    name = "[-_.]+".join(map(re.escape, re.split(r"[-_.]+", package.casefold())))
    return bool(re.search(rf"(?<![a-z0-9_.-]){name}(?![a-z0-9])(?![-_]+(?!v\d)[a-z])", target))
