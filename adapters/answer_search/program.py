"""The program that searches, inside the sandbox. It reads its query from stdin and writes paths to descriptor 3.

It runs on the service's Python with nothing but the standard library.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

NOT_FILES = ("/proc", "/sys", "/objects", "/run/task", "/work/.git")
CACHES = ("/cache/", "/home/")
"""Package managers keep archives there under names that say nothing."""
ARCHIVES = (".whl", ".zip", ".egg", ".jar", ".tgz", ".tar.gz", ".crate")
MAX_FILE = 4 << 20
UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


class Search:
    """A file is a later copy if it has most of the lines that upstream added, and is recognisably that file."""

    def __init__(self, query: dict[str, Any], tracked: set[str]) -> None:
        self._prints, self._tracked = query["fingerprints"], tracked
        self._file_names = {each["name"] for each in self._prints}
        names = "|".join("[-_.]".join(map(re.escape, re.split(r"[-_.]", each))) for each in query["packages"])
        self._own = re.compile(rf"/(?:{names})(?:/|[-@]v?\d|\.\w+$)", re.IGNORECASE)
        # What the base has in another file proves nothing.
        unseen = {line for each in self._prints for line in each["added"]}
        for path in tracked:
            with suppress(OSError):
                unseen -= lines_in(read(path))
        for each in self._prints:
            each["added"] = unseen.intersection(each["added"])

    def finds(self, path: str) -> bool:
        if path in self._tracked:
            return False
        with suppress(*UNREADABLE):
            if path.startswith(CACHES) or (path.endswith(ARCHIVES) and self._own.search(path)):
                members = self._members(path)
                if any(self._is_copy(f"{path}/{name}", content) for name, content in members):
                    return True
            return self._may_be_copy(path) and self._is_copy(path, read(path))
        return False

    def all_of_copy(self, file: Path) -> list[Path]:
        """The project's folder around a file, unless that holds a toolchain too. Else the file and its bytecode."""
        mounted = [Path(line.split()[1]) for line in Path("/proc/mounts").read_text().splitlines()]
        folder = next((each for each in file.parents if self._own.match(f"/{each.name}/")), Path("/"))
        if any(each.is_relative_to(folder) for each in mounted):
            return [file, *file.parent.glob(f"__pycache__/{file.stem}.*.pyc")]
        return [folder]

    def _may_be_copy(self, path: str) -> bool:
        return path.rpartition("/")[2] in self._file_names or bool(self._own.search(path))

    def _members(self, path: str) -> Iterator[tuple[str, bytes]]:
        start = read(path, 2)
        if start == b"PK":
            with zipfile.ZipFile(path) as archive:
                for name in archive.namelist():
                    if self._may_be_copy(f"{path}/{name}"):
                        yield name, archive.open(name).read(MAX_FILE)
        elif start == b"\x1f\x8b":
            with tarfile.open(path) as tar:
                for member in tar:
                    if member.isfile() and self._may_be_copy(f"{path}/{member.name}"):
                        file = tar.extractfile(member)
                        yield member.name, file.read(MAX_FILE) if file else b""

    def _is_copy(self, path: str, content: bytes) -> bool:
        lines = lines_in(content)
        for each in self._prints:
            is_alike = has_most(lines, each["lines"])
            if each["added"]:
                # A built file, such as a bundle, has little else of its source.
                if has_most(lines, each["added"]) and (is_alike or self._own.search(path)):
                    return True
            elif is_alike and each["removed"] and lines.isdisjoint(each["removed"]):
                return True
        return False


def has_most(lines: set[str], wanted: list[str]) -> bool:
    return 2 * len(lines.intersection(wanted)) >= max(len(wanted), 1)


def read(path: str, size: int = MAX_FILE) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(size)


def lines_in(content: bytes) -> set[str]:
    return {line.strip() for line in content.decode(errors="surrogateescape").split("\n")}


def files_under(folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                yield entry.path
            elif entry.is_dir(follow_symlinks=False) and entry.path not in NOT_FILES:
                yield from files_under(entry.path)


def main() -> None:
    query = json.load(sys.stdin)
    listed = subprocess.run(["git", "ls-files", "-z"], capture_output=True, check=True).stdout
    search = Search(query, {f"/work/{os.fsdecode(each)}" for each in listed.split(b"\0") if each})
    found = [path for path, sign in query["places"].items() if os.access(sign, os.R_OK)]
    for path in files_under("/"):
        if search.finds(path):
            found += map(str, search.all_of_copy(Path(path)))
    with os.fdopen(3, "w") as report:
        json.dump(sorted(set(found)), report)


if __name__ == "__main__":
    main()
