"""Writes `mergewright.toml` and the private keys beside it."""

import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from controller.settings import Settings, matching_key, normalise_key
from controller.settings.loader import load_settings
from policy.config.toml_file import BadConfig

HEADING = "# Mergewright's settings. They hold secrets: keep them out of version control.\n"


class SettingsFile:
    """The settings file, which `init` adds to. What is there stays as it is, comments included."""

    def __init__(self, path: Path) -> None:
        """Fail now if the file cannot be written, before anything is made on a forge."""
        self.path = path
        with self._writing():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.resolve().parent).close()

    def load(self) -> Settings:
        return load_settings(self.path if self.path.exists() else None)

    def has(self, key: str) -> bool:
        return key in map(normalise_key, self._document())

    def add(self, values: Mapping[str, Any]) -> None:
        with self._writing():
            document = self._document()
            before = tomlkit.dumps(document) if self.path.exists() else None
            # A heading among top-level keys such as `server.port` would capture those after it.
            dotted = {normalise_key(key.key) for key, _ in document.body if key and key.is_dotted()}
            for key, value in values.items():
                _add_missing(document, {key: value}, inline=key in dotted)
            if (text := tomlkit.dumps(document)) != before:
                self._replace(text)

    def save_key(self, name: str, key: str) -> str:
        """Save a private key beside the settings under the first free name, and return that name."""
        paths = (self.path.with_name(f"{name}{f'-{n}' if n > 1 else ''}.pem") for n in count(1))
        path = next(path for path in paths if not os.path.lexists(path))
        with (
            self._writing(),
            os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file,
        ):
            file.write(key)
        return path.name

    def _document(self) -> tomlkit.TOMLDocument:
        return tomlkit.parse(self.path.read_bytes().decode("utf-8-sig") if self.path.exists() else HEADING)

    def _replace(self, text: str) -> None:
        """Replace the file atomically, since a running server may be reading it."""
        target = self.path.resolve()
        descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            load_settings(draft)
            if target.exists():
                _inherit_access(draft, target.stat())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadConfig(
                f"Cannot write to {self.path.parent}: {error.strerror}. Give --config a file in a folder of yours."
            ) from None


def _add_missing(table: Any, values: Mapping[str, Any], *, inline: bool) -> None:
    for key, value in values.items():
        if (typed := matching_key(key, table)) not in table:
            table[key] = _inline(value) if inline else value
        elif isinstance(value, Mapping):
            _add_missing(table[typed], value, inline=inline or isinstance(table[typed], InlineTable))
        elif key == "registries":
            for entry in value:
                table[typed].append(entry)


def _inline(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _inherit_access(draft: Path, old: os.stat_result) -> None:
    """Copy the old file's owner and mode. If every account had access, only the owner now has."""
    with suppress(PermissionError):
        os.chown(draft, old.st_uid, old.st_gid)
        if not old.st_mode & stat.S_IRWXO:
            draft.chmod(stat.S_IMODE(old.st_mode))
