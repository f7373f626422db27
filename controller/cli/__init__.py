"""The command line. A command's module is imported only when it is chosen, so that `--help` is quick."""

import gc
import io
import sys
from functools import partial
from importlib.metadata import version
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

from controller.cli.exits import Exit, refuse_without_linux

LINUX_COMMANDS = {
    "init": (
        "setup:init",
        "Connect a forge and an agent, and write the settings. It only ever adds to them.",
    ),
    "doctor": ("setup:doctor", "Check everything that Mergewright needs, and name each remedy."),
    "run": ("run:run", "Run one workflow in the foreground, with no server."),
    "check": ("check:check", "Judge a branch by the gates, with no model, forge or settings."),
    "review": ("review:review", "Judge a branch by the gates, and then have the reviewer read it."),
    "eval": (
        "evaluate:evaluate",
        "Score agents on a repository's past changes, by the tests that came with them.",
    ),
    "serve": ("serve:serve", "Take webhooks, serve the API and the page, and do the work."),
    "worker": ("serve:worker", "Do work beside a server, on another machine. Needs database_url."),
    "workflows": (
        "workflows:app",
        "See and steer workflows. With no server, a control carries the workflow on in the foreground.",
    ),
    "audit": ("audit:audit", "Print who started, approved, merged or deleted what, as JSON lines."),
    "backup": ("backup:backup", "Copy the database to a file, also while the server runs."),
    "move-to-postgres": (
        "backup:move_to_postgres",
        "Fill the empty PostgreSQL database that database_url names.",
    ),
}
"""Each command's import path within this package, and its line in `--help`."""

app = App(
    name="mergewright",
    help="Takes a labelled issue to a proven, merged and verified change, with coding agents in a sandbox.",
    help_format="plaintext",
    version=partial(version, "mergewright"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.command(f"{__name__}.policy_check:app", name="policy", help="Work with a repository's .mergewright.toml.")


def _refuse(name: str, /, *words: Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]) -> Exit:
    return refuse_without_linux(name)


for _name, (_path, _help) in LINUX_COMMANDS.items():
    # On another system, the command's module cannot even be imported.
    _target = f"{__name__}.{_path}" if sys.platform == "linux" else partial(_refuse, _name)
    app.command(_target, name=_name, help=_help)


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> Exit:
    """Print the script that completes these commands in a shell."""
    print(app.generate_completion(shell=shell))
    return Exit.COMPLETED


def main() -> None:
    gc.disable()  # Until `command` runs: imports leave little garbage, and looking for it takes a fifth of their time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a character of a name.
    try:
        sys.exit(app(exit_on_error=False))
    except CycloptsError:
        sys.exit(Exit.USAGE)
