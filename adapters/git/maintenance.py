"""Starting the service's own work on sandbox files, in the maintenance sandbox."""

import io
import json
import marshal
import zipfile
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

from adapters.git.errors import GitError
from adapters.git.program import MAX_COMPLAINT
from sandbox.launch import Mount, Outcome
from sandbox.runner import Sandbox

# The one Python that every sandbox is sure to have is the one that runs its init.
DEFINE_PYTHON = """
own_python() {
  IFS= read -rd '' program </proc/1/cmdline
  LD_LIBRARY_PATH="${program%/*}/../lib:${program%/*}/../lib64" "$program" -I -S -X utf8 "$@"
}
"""


async def maintain(
    sandbox: Sandbox,
    purpose: str,
    script: str,
    mounts: Sequence[Mount],
    *,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> bytes:
    return output_of(await sandbox.maintain(script, mounts=mounts, env=env or {}, stdin=stdin), purpose)


def output_of(outcome: Outcome, purpose: str) -> bytes:
    if outcome.exit_code:
        said = outcome.stderr[-MAX_COMPLAINT:].decode(errors="replace").strip()
        cause = f"it passed its limit of {outcome.stopped_by}" if outcome.stopped_by else said
        raise GitError(f"Cannot {purpose}: {cause}")
    return outcome.stdout


async def run_job(
    sandbox: Sandbox, mounts: Sequence[Mount], job: str, **arguments: object
) -> tuple[dict[str, Any], bytes]:
    """Runs a job of `adapters.git.inside`, and returns its answer and what follows that."""
    script = f"{DEFINE_PYTHON}cat >/tmp/inside.zip; own_python /tmp/inside.zip"
    env = {"REQUEST": json.dumps({"job": job, **arguments})}
    output = await maintain(sandbox, f"use the workspace ({job})", script, mounts, env=env, stdin=_program())
    answer, _, rest = output.partition(b"\n")
    return json.loads(answer), rest


@cache
def _program() -> bytes:
    """Sent on stdin, because the sandbox's account may be unable to read our installation."""
    here = Path(__file__).parent
    archive = io.BytesIO()
    sources = {
        "__main__.py": b"from adapters.git.inside.jobs import main\nmain()\n",
        "adapters/__init__.py": b"",
    }
    for source in (here / "__init__.py", here / "names.py", *here.glob("inside/*.py")):
        sources[f"adapters/git/{source.relative_to(here)}"] = source.read_bytes()
    with zipfile.ZipFile(archive, "w") as program:
        for name, text in sources.items():
            program.writestr(f"{name}c", _compiled(name, text))
    return archive.getvalue()


def _compiled(name: str, source: bytes) -> bytes:
    """A .pyc file. The rest of its header would describe a source file beside it, and there is none."""
    return MAGIC_NUMBER.ljust(16, b"\0") + marshal.dumps(compile(source, name, "exec"))
