"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

from controller.cli import operation_commands, setup_commands, workflow_commands
from controller.cli.exits import Exit, launch
from controller.cli.options import Config, ModeName


def _version() -> str:
    from importlib.metadata import version

    return version("mergewright")


app = App(
    name="mergewright",
    help="Takes a labelled issue to a proven, merged and verified change, with coding agents in a sandbox.",
    help_format="plaintext",
    version=_version,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
policy = App(name="policy", help="Work with a repository's .mergewright.toml.")
app.command(policy)
for commands in (setup_commands, workflow_commands, operation_commands):
    commands.register(app)


@app.command
def run(
    repo: str,
    text: Annotated[str | None, Parameter(allow_leading_hyphen=False)] = None,
    /,
    *,
    file: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    mode: ModeName | None = None,
    json: bool = False,
    config: Config = None,
) -> Exit:
    """Run one workflow in the foreground, with no server.

    Parameters
    ----------
    repo
        A local repository, or an issue's URL.
    text
        What should change.
    file
        Read what should change from this file; - is standard input.
    mode
        How far to go. Default: as the policy says.
    json
        Print one event a line, and the result last.
    """
    from controller.cli.run import run

    return launch(run(repo, text, file, mode, json, config))


@app.command
def serve(*, config: Config = None) -> Exit:
    """Take webhooks, serve the API and the page, and do the work."""
    from controller.cli.serve import serve

    return launch(serve(config))


@policy.command
def check(repo: Path = Path(), /, *, run: bool = False, config: Config = None) -> Exit:
    """Validate a policy file and show the gates in force.

    Parameters
    ----------
    repo
        A checkout, or the policy file itself.
    run
        Also rehearse `setup` and the commands in the sandbox, on the last commit and with no model.
    """
    from controller.cli.policy_check import check

    return launch(check(repo, config, run=run))


def main() -> None:
    # Imports make many objects and no garbage. By default, a tenth of a start goes into searching them.
    gc.set_threshold(10_000)
    try:
        sys.exit(app(exit_on_error=False))
    except CycloptsError:
        sys.exit(Exit.USAGE)
    finally:
        gc.freeze()  # Spares the search at exit.
