"""The flag for a new dependency, read from the manifests of the common package managers."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from policy.gates.additions import text_of
from policy.gates.findings import flag
from policy.gates.flags.edits import SIDE_FOLDERS, Edit, quoted
from policy.model.diff import Blob
from policy.model.results import Finding
from policy.path_patterns import matches
from policy.text.phrases import name_list

_LISTS_DEPENDENCIES = re.compile(
    r"(?i)(?:dev|peer|optional|build)?-?dependencies|dependency-groups|requires?|require-dev|(?:dev-)?packages"
)
_NAME = re.compile(r"@?[A-Za-z][\w./-]*+")
_NOT_PACKAGES = ("python", "php", "include-group")
_MAX_DEPTH = 6


def _in_tables(table: object, depth: int = _MAX_DEPTH) -> Iterator[str]:
    for key, value in table.items() if isinstance(table, dict) and depth else ():
        if not _LISTS_DEPENDENCIES.fullmatch(key) or (key == "packages" and depth < _MAX_DEPTH):
            yield from _in_tables(value, depth - 1)
        elif isinstance(value, list):
            yield from (each for each in value if isinstance(each, str))
        elif isinstance(value, dict):
            # Python's extras and groups are tables of lists.
            for name, entry in value.items():
                yield from (
                    (each for each in entry if isinstance(each, str)) if isinstance(entry, list) else [name]
                )


def _in_setup_script(text: str) -> Iterator[str]:
    for listed in re.findall(r"(?:install_requires|tests_require) ?= ?\[([^\]]*+)", text):
        yield from re.findall(r"""["']([^"'\n]++)["']""", listed)


def _matching(pattern: str) -> Callable[[str], Iterable[str]]:
    return partial(re.findall, re.compile(pattern, re.MULTILINE))


_READERS: dict[str, Callable[[str], Iterable[str]]] = {
    "{package,composer}.json": lambda text: _in_tables(json.loads(text), 1),
    "{pyproject.toml,Cargo.toml,Pipfile}": lambda text: _in_tables(tomllib.loads(text)),
    "setup.py": _in_setup_script,
    # What pip-compile writes is a lock file.
    "{*requirements*.{txt,in},**/requirements/*.{txt,in}}": lambda text: (
        () if "# via" in text else re.findall(r"(?m)^[A-Za-z][\w.-]*+", text)
    ),
    "go.mod": _matching(r"^(?:require |\t)([\w./~-]++) v\S++$"),
    "{Gemfile,*.gemspec}": _matching(r"""(?:^[ \t]*+gem|\.add_\w{0,12}dependency)[ (]++["']([\w.-]++)"""),
    "pom.xml": _matching(r"<dependency>\s*+(?:<groupId>[^<]*+</groupId>\s*+)?<artifactId>([^<]++)"),
    "build.gradle{,.kts}": _matching(
        r"""(?:[iI]mplementation|api|Only|[cC]ompile)[ (]++["'][\w.-]++:([\w.-]++)"""
    ),
    "*.csproj": _matching(r'<PackageReference Include="([^"]++)'),
    "mix.exs": _matching(r"^[ \t]*+\{:(\w++), "),
}


def new_dependencies(edits: Sequence[Edit]) -> Iterator[Finding]:
    """One that moves between sections or manifests, or gets another version, is not new."""
    manifests = [edit for edit in edits if edit.role != "test" and not matches(SIDE_FOLDERS, edit.path)]
    known = {name for edit in manifests for name in _dependencies(edit.change.old)}
    for edit in manifests:
        if added := [name for name in _dependencies(edit.change.new) if name not in known]:
            known.update(added)
            yield flag(f"New dependencies: {name_list(map(quoted, added))}.", edit.path)


def _dependencies(blob: Blob | None) -> list[str]:
    read = next((read for files, read in _READERS.items() if blob and matches((files,), blob.path)), None)
    try:
        names = [found[0] for each in (read(text_of(blob)) if read else ()) if (found := _NAME.match(each))]
    except (ValueError, RecursionError):
        return []
    plain = (re.sub(r"/v\d+$", "", name.lower().replace("_", "-")) for name in names)
    return [name for name in plain if name not in _NOT_PACKAGES and not name.startswith("ext-")]
