"""Installs programs from conda-forge into a folder: conda_install.py FOLDER SPEC..."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(folder: Path, specs: list[str]) -> None:
    stamp = folder / ".specs"
    if stamp.exists() and stamp.read_text() == " ".join(specs):
        return
    print(f"Installing {', '.join(specs)} from conda-forge into {folder}")
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder.resolve(), show_progress=False)
    stamp.write_text(" ".join(specs))


asyncio.run(main(Path(sys.argv[1]), sys.argv[2:]))
