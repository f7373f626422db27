"""`mergewright workflows`. Only the commands' words are here, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from controller.cli.exits import Exit, launch
from controller.cli.options import Config, ModeName

Id = Annotated[str, Parameter(help="The workflow's id.")]
Milestone = Annotated[int, Parameter(help="The milestone's id, as `workflows show` prints it.")]
Tree = Annotated[str | None, Parameter(help="The revision that you read, as `workflows diff` names it.")]
Plan = Annotated[str | None, Parameter(help="The plan that you read, as the workflow's next step names it.")]
Json = Annotated[bool, Parameter(help="Print JSON.")]

WITHOUT_ARGUMENT = {
    "pause": "Freeze the work and its clock.",
    "resume": "Go on after a pause, a mended cause or a killed run.",
    "stop": "End the workflow, and the rest of its batch.",
    "retry": "Go on from a failure, with fresh allowances.",
    "done": "Finish a waiting workflow, or dismiss a failed one.",
}

workflows = App(
    name="workflows",
    help="See and steer workflows. With no server, a control carries the workflow on in the foreground.",
)


def register(app: App) -> None:
    app.command(workflows)


@workflows.command(name="list")
def list_all(
    search: str | None = None,
    /,
    *,
    status: str | None = None,
    repository: str | None = None,
    needs_you: bool = False,
    limit: int = 50,
    json: Json = False,
    config: Config = None,
) -> Exit:
    """List workflows, newest first.

    Parameters
    ----------
    search
        Words of the title, or the number of an issue or pull request.
    status
        open, ended, or statuses with commas between them.
    repository
        forge:owner/name, or the absolute path of a local repository.
    needs_you
        Only those that wait for a person.
    limit
        How many to show, up to 200.
    """
    from controller.cli.workflows import list_all

    wanted = {"search": search, "status": status, "repository": repository, "needs_person": needs_you}
    return launch(list_all({**wanted, "limit": limit}, json, config))


@workflows.command
def show(id: Id, /, *, json: Json = False, config: Config = None) -> Exit:
    """Show a workflow's milestones, gates and next step."""
    from controller.cli.workflows import show

    return launch(show(id, json, config))


@workflows.command
def watch(id: Id, /, *, json: Json = False, config: Config = None) -> Exit:
    """Follow a workflow until it ends or needs a person, and exit as `run` does."""
    from controller.cli.workflows import watch

    return launch(watch(id, json, config))


@workflows.command
def diff(id: Id, /, *, config: Config = None) -> Exit:
    """Print the whole change, as a patch for `git apply`."""
    from controller.cli.workflows import diff

    return launch(diff(id, config))


@workflows.command
def delete(id: Id, /, *, config: Config = None) -> Exit:
    """Erase an ended workflow, with its transcripts and unpushed work."""
    from controller.cli.workflows import delete

    return launch(delete(id, config))


def _control(id: str, route: str, json: bool, config: Path | None, **values: Any) -> Exit:
    from controller.cli.workflows import control

    return launch(control(id, route, json, config, **values))


def _plain_control(route: str) -> Callable[..., Exit]:
    def command(id: Id, /, *, json: Json = False, config: Config = None) -> Exit:
        return _control(id, route, json, config)

    return command


for _name, _about in WITHOUT_ARGUMENT.items():
    workflows.command(_plain_control(_name), name=_name, help=_about)


@workflows.command
def start(
    id: Id,
    mode: ModeName | None = None,
    /,
    *,
    tree: Tree = None,
    plan: Plan = None,
    json: Json = False,
    config: Config = None,
) -> Exit:
    """Go on from a plan, a patch, open questions or text to confirm.

    Parameters
    ----------
    mode
        How far to go.
    """
    return _control(id, "start", json, config, mode=mode, tree=tree, plan=plan)


@workflows.command
def approve(
    id: Id, /, tree: Tree = None, *, plan: Plan = None, json: Json = False, config: Config = None
) -> Exit:
    """Approve the revision or the plan that waits for it."""
    return _control(id, "approve", json, config, tree=tree, plan=plan)


@workflows.command
def merge(id: Id, /, tree: Tree = None, *, json: Json = False, config: Config = None) -> Exit:
    """Merge, within the repository's rules."""
    return _control(id, "merge", json, config, tree=tree)


@workflows.command
def revert(id: Id, /, tree: Tree = None, *, json: Json = False, config: Config = None) -> Exit:
    """Prepare a revert of a merged change that was not accepted."""
    return _control(id, "revert", json, config, tree=tree)


@workflows.command
def override(id: Id, reason: str, /, *, tree: Tree = None, json: Json = False, config: Config = None) -> Exit:
    """Accept a merged change against its verdict.

    Parameters
    ----------
    reason
        It is recorded with your name.
    """
    return _control(id, "verification_override", json, config, reason=reason, tree=tree)


@workflows.command
def budget(id: Id, usd: float, /, *, json: Json = False, config: Config = None) -> Exit:
    """Set the workflow's budget.

    Parameters
    ----------
    usd
        The new total, in US dollars.
    """
    return _control(id, "budget", json, config, usd=usd)


@workflows.command
def extend(id: Id, seconds: float | None = None, /, *, json: Json = False, config: Config = None) -> Exit:
    """Give planning more time.

    Parameters
    ----------
    seconds
        Default: 600.
    """
    return _control(id, "extend-planning-timeout", json, config, seconds=seconds)


@workflows.command
def feedback(id: Id, text: str, /, *, json: Json = False, config: Config = None) -> Exit:
    """Answer a question, or say what should be different.

    Parameters
    ----------
    text
        Your words, for the agent.
    """
    return _control(id, "resume-with-feedback", json, config, feedback=text)


@workflows.command
def cancel(
    id: Id, milestone: Milestone, text: str | None = None, /, *, json: Json = False, config: Config = None
) -> Exit:
    """Drop what came after a milestone.

    Parameters
    ----------
    text
        What to do instead. Without it, the workflow waits for feedback.
    """
    return _control(id, f"milestones/{milestone}/cancel", json, config, feedback=text)


@workflows.command
def fork(
    id: Id,
    milestone: Milestone,
    text: str | None = None,
    /,
    *,
    branch: str | None = None,
    json: Json = False,
    config: Config = None,
) -> Exit:
    """Start a new workflow from the work as it stood at a milestone.

    Parameters
    ----------
    text
        What the fork should do differently.
    branch
        A new branch for it. Default: ai/<its id>.
    """
    return _control(id, f"milestones/{milestone}/fork", json, config, feedback=text, branch=branch)
