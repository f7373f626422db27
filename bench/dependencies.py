"""One happy issue in a repository whose `setup` installs much from a full download cache."""

import asyncio
import time
from statistics import median

from bench.rig import open_rig, scratch_folder
from bench.table import Row, show
from demo import project

PACKAGES, FILES_EACH, PACKAGE_KB = 1000, 20, 200
ROUNDS = 2
SETUPS = 4
"""On the base, for the gates, for the proof and on the merged commit."""
# As npm does it: the cache has an archive and an index entry for each package, and the install unpacks them.
INSTALL = f"""
import os, pathlib
cache = pathlib.Path(os.environ["npm_config_cache"])
for package in range({PACKAGES}):
    archive, index = (cache / kind / f"{{package % 256:02x}}" / str(package) / "entry" for kind in ("content", "index"))
    if not archive.exists():
        for path, size in (archive, {PACKAGE_KB} << 10), (index, 300):
            path.parent.mkdir(parents=True)
            path.write_bytes(os.urandom(size))
    content, folder = archive.read_bytes(), pathlib.Path("node_modules", str(package))
    folder.mkdir(parents=True)
    for file in range({FILES_EACH}):
        (folder / f"{{file}}.js").write_bytes(content[file :: {FILES_EACH}])
"""


async def _install_alone() -> float:
    """With a full cache, outside any sandbox."""
    async with scratch_folder() as folder:
        for turn in "12":
            (folder / turn).mkdir()
            began, env = time.perf_counter(), {"npm_config_cache": str(folder / "cache")}
            install = await asyncio.create_subprocess_exec(
                "/usr/bin/python3", "-c", INSTALL, cwd=folder / turn, env=env
            )
            assert await install.wait() == 0
        return time.perf_counter() - began


async def measure() -> list[Row]:
    async with open_rig(1 + ROUNDS) as rig:
        policy = 'setup = "/usr/bin/python3 install.py"\n' + project.files()[".mergewright.toml"]
        await rig.site.push("main", {"install.py": INSTALL, ".mergewright.toml": policy})
        await rig.happy_issue()
        rounds = [(await _install_alone(), (await rig.happy_issue()).to_close) for _ in range(ROUNDS)]
    install, ours = map(median, zip(*rounds, strict=True))
    files, megabytes = PACKAGES * FILES_EACH, PACKAGES * PACKAGE_KB // 1000
    return [
        Row(
            what=f"label to closed issue, with {files:,} files to install from a cache of {megabytes} MB",
            measured=f"{ours / (SETUPS * install):.1f}x its {SETUPS} runs of `setup` ({ours:.1f} s)",
            beside=f"one `setup` alone: {install:.1f} s",
        )
    ]


if __name__ == "__main__":
    show(asyncio.run(measure()))
