"""Read access to a commit's files for inference, and lookups in parsed settings that never raise."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property, partial
from typing import Any

import yaml

_JSON_EXTRAS = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//.*+|/\*(?s:.*?)(?:\*/|\Z)|,(?=\s*+[\]}])')
MAX_YAML = 100_000


@dataclass(frozen=True)
class Folder:
    """A folder of a commit: every path below it, and the content of a few files."""

    path: str
    """Relative to the repository's root; empty for the root."""
    paths: Sequence[str]
    """The files at any depth, relative to this folder."""
    files: Mapping[str, bytes]
    """Contents, by path from the repository's root."""
    parent: "Folder | None" = None
    """The nearest folder above that holds a manifest, or the root."""

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(path.partition("/")[0] for path in self.paths)

    @cached_property
    def _found(self) -> dict[str, list[str]]:
        return {}

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}" if self.path else name

    def relative_path_to(self, above: "Folder") -> str:
        """Such as `../../`, and empty for the folder itself."""
        return "../" * (self.path_of("").count("/") - above.path_of("").count("/"))

    def ancestors(self) -> list["Folder"]:
        return [self.parent, *self.parent.ancestors()] if self.parent else []

    def glob(self, *globs: str) -> list[str]:
        """The files and folders directly in this one that match, in the order of the globs."""
        return [
            name for glob in globs for name in sorted(filter(re.compile(translate(glob)).match, self._names))
        ]

    def has(self, *globs: str) -> bool:
        return bool(self.glob(*globs))

    def find(self, pattern: str) -> list[str]:
        """The paths, at any depth, in which a regular expression is found."""
        if pattern not in self._found:
            self._found[pattern] = list(filter(re.compile(pattern).search, self.paths))
        return list(self._found[pattern])

    def text(self, *names: str) -> str:
        contents = (self.files.get(self.path_of(name), b"") for name in names)
        return "\n".join(each.decode("utf-8-sig", "replace") for each in contents).replace("\r\n", "\n")

    def contains(self, pattern: str, *names: str) -> bool:
        return bool(re.search(pattern, self.text(*names), re.MULTILINE))

    def toml(self, name: str) -> dict[str, Any]:
        return _parsed(tomllib.loads, self.text(name))

    def json(self, name: str) -> dict[str, Any]:
        """Parse a JSON file, with comments and trailing commas allowed, as in devcontainer.json."""
        # Twice, since a comment may stand between a comma and its bracket.
        return _parsed(json.loads, _JSON_EXTRAS.sub(r"\1", _JSON_EXTRAS.sub(r"\1", self.text(name))))

    def yaml(self, name: str) -> dict[str, Any]:
        """Parse a YAML file, with every scalar as a string."""
        text = self.text(name)
        return _parsed(partial(yaml.load, Loader=yaml.BaseLoader), text) if len(text) <= MAX_YAML else {}


def _parsed(parse: Callable[[str], object], text: str) -> dict[str, Any]:
    """A file that cannot be parsed declares nothing. The tool that owns it will say what is wrong."""
    try:
        return table(parse(text))
    except (ValueError, RecursionError, yaml.YAMLError):
        return {}


def at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: object, *keys: str) -> dict[str, Any]:
    found = at(value, *keys)
    return found if isinstance(found, dict) else {}


def items(value: object, *keys: str) -> list[object]:
    """A single value counts as a list of one."""
    found = at(value, *keys)
    return found if isinstance(found, list) else [] if found is None else [found]


def strings(value: object, *keys: str) -> list[str]:
    return [each for each in items(value, *keys) if isinstance(each, str)]


def string(value: object, *keys: str) -> str:
    found = at(value, *keys)
    return found if isinstance(found, str) else ""
