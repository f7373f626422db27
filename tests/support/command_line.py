"""Runs `mergewright` to its end, in a process of its own that is forked from one which has done the imports.

Those take longer than most commands. A test that signals the process, or reads from it while it runs,
starts `python -m controller` instead, and so does each installation in `tests/test_packaging.py`.
"""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

from controller.cli import main
from controller.effects import experiments

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "controller.cli.run", "controller.cli.workflows"])


def run_command(*words, cwd, env, text=True):
    """As `subprocess.run` with `capture_output`, and nothing on standard input. `full_effort` applies."""
    with TemporaryDirectory() as folder:
        outputs = Path(folder, "out"), Path(folder, "error")
        process = _FORKS.Process(
            target=_run, args=([*map(str, words)], cwd, env, outputs, experiments.EFFORT), daemon=True
        )
        process.start()
        process.join()
        printed = (each.read_text() if text else each.read_bytes() for each in outputs)
        return CompletedProcess(words, process.exitcode, *printed)


def _run(words, cwd, env, outputs, effort):
    experiments.EFFORT = effort
    for descriptor, path in enumerate([Path(os.devnull), *outputs]):
        with path.open("ab" if descriptor else "rb") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["mergewright", *words]
    main()
