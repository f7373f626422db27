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
_NAME = re.compile(r"@?\d*+[A-Za-z][\w./-]*+")
_NOT_PACKAGES = ("python", "php", "include-group")
_MAX_DEPTH = 6
_OF_THE_TESTS = ("/{test,tests}/*requirements*", "*proj")
"""Other manifests among the tests are fixtures."""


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
    """A bracket inside a string, as in `a[extra]`, ends no list."""
    string = r"""["'][^"'\n]*+["']"""
    for listed in re.findall(rf"""_requires?["']? ?[=:] ?(?:\[(?:{string}|[^\]])*+|\{{[^}}]*+)""", text):
        yield from re.findall(r"""["']([^"'\n]++)["'](?=\s*+(?:[,\]#]|$))""", listed)


def _below(heading: str) -> Callable[[str], Iterable[str]]:
    """Read the lines that are indented least under a heading, as INI and YAML list them."""

    def read(text: str) -> Iterator[str]:
        for block in re.findall(rf"(?m)^(?:{heading})(.*+(?:\n[ \t-].*+|\n(?=\n))*+)", text):
            first, *lines = block.split("\n")
            rows = [(len(line) - len(line.lstrip()), line.lstrip(" \t-")) for line in lines if line.strip()]
            yield first.strip()
            yield from (row for indent, row in rows if indent == rows[0][0])

    return read


def _matching(pattern: str) -> Callable[[str], Iterable[str]]:
    return partial(re.findall, re.compile(pattern, re.MULTILINE))


_READERS: dict[str, Callable[[str], Iterable[str]]] = {
    "{package,composer,vcpkg}.json": lambda text: _in_tables(json.loads(text), 1),
    "{pyproject.toml,Cargo.toml,Pipfile}": lambda text: _in_tables(tomllib.loads(text)),
    "setup.py": _in_setup_script,
    "setup.cfg": _below(r"(?:install_requires|tests_require) ?="),
    "{pubspec.yaml,environment.{yml,yaml}}": _below("(?:dev_)?dependencies:"),
    # What pip-compile writes is a lock file.
    "{*requirements*.{txt,in},**/requirements/*.{txt,in}}": lambda text: (
        () if "# via" in text else re.findall(r"(?m)^(?:(?:-e )?git\+\S*/)?(\w[\w.-]*+)", text)
    ),
    "go.mod": _matching(r"^(?:require |[ \t]++)([\w./~-]++) v\S++$"),
    "{Gemfile,*.gemspec}": _matching(r"""(?:^[ \t]*+gem|\.add_\w{0,12}dependency)[ (]++["']([\w.-]++)"""),
    "pom.xml": _matching(r"<dependency>\s*+(?:<groupId>[^<]*+</groupId>\s*+)?<artifactId>([^<]++)"),
    "build.gradle{,.kts}": _matching(
        r"""(?:[iI]mplementation|api|Only|[cC]ompile)[ (]++["'][\w.-]++:([\w.-]++)"""
    ),
    "*.{cs,fs,vb}proj": _matching(r'<PackageReference Include="([^"]++)'),
    "*.versions.toml": _matching(r"""= ?["'][\w.-]++:([A-Za-z][\w.-]*+)"""),
    "build.sbt": _matching(r'" %{1,3} "([A-Za-z][\w.-]*+)" %'),
    "Package.swift": _matching(r'\burl: ?"[^"\n]{0,200}/([\w-]++)'),
    "CMakeLists.txt": _matching(r"\b(?:find_package|FetchContent_Declare)\(\s*+(\w++)"),
    "mix.exs": _matching(r"^[ \t]*+\{:(\w++), "),
}


def new_dependencies(edits: Sequence[Edit]) -> Iterator[Finding]:
    """One that moves between sections or manifests, or gets another version, is not new."""
    manifests = [
        edit
        for edit in edits
        if (edit.role != "test" or matches(_OF_THE_TESTS, edit.path)) and not matches(SIDE_FOLDERS, edit.path)
    ]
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
