"""The `mergewright workflows` commands. Each is a call to the API, with or without a server."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from controller.cli.client import ApiClient, connect, workflow_path
from controller.cli.command import Config, ModeName, command
from controller.cli.exits import Exit
from controller.cli.follow import follow, report_result
from controller.cli.foreground import run_existing
from controller.cli.progress import TerminalProgress, progress_for
from controller.presentation.schemas import WorkflowView
from controller.process import locks
from controller.settings import Settings
from controller.settings.loader import find_settings, load_settings
from controller.user_input import UsageError
from controller.web.api.schemas import Found, Timeline, control_route
from controller.web.errors import RequestError
from policy.model.family import root_id
from policy.people.controls import CONTROLS, ArgumentKind, ControlSpec
from policy.text.characters import printable

Id = Annotated[str, Parameter(help="The workflow's id.")]
MilestoneId = Annotated[int, Parameter(help="The milestone's id, as `workflows show` prints it.")]
Json = Annotated[bool, Parameter(help="Print JSON.")]

app = App(name="workflows")


@app.command(name="list")
@command
async def list_all(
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

    Args:
        search: Words of the title, or the number of an issue or pull request.
        status: open, ended, or statuses with commas between them.
        repository: forge:owner/name, or the absolute path of a local repository.
        needs_you: Only those that wait for a person.
        limit: How many to show, up to 200.
    """
    query = {"search": search, "status": status, "repository": repository, "needs_person": needs_you}
    async with connect(load_settings(find_settings(config))) as client:
        found = await client.fetch(Found, "GET", "/workflows", **query, limit=limit)
    print(found.model_dump_json(ensure_ascii=True)) if json else TerminalProgress().print_list(found)
    return Exit.COMPLETED


@app.command
@command
async def show(id: Id, /, *, json: Json = False, config: Config = None) -> Exit:
    """Show a workflow's milestones, gates and next step."""
    async with connect(load_settings(find_settings(config))) as client:
        workflow = await _get_workflow(client, id)
        timeline = await client.fetch(Timeline, "GET", f"{workflow_path(id)}/timeline")
    if json:
        print(
            _WorkflowWithTimeline(**dict(workflow), milestones=timeline.milestones).model_dump_json(
                ensure_ascii=True
            )
        )
    else:
        TerminalProgress().print_workflow(workflow, timeline.milestones)
    return Exit.COMPLETED


class _WorkflowWithTimeline(Timeline, WorkflowView):
    """The output of `workflows show --json`."""


@app.command
@command
async def watch(id: Id, /, *, json: Json = False, config: Config = None) -> Exit:
    """Follow a workflow until it ends or needs a person, and exit as `run` does."""
    settings, progress = load_settings(find_settings(config)), progress_for(json)
    async with connect(settings) as client:
        workflow = await _get_workflow(client, id)
        if _is_abandoned(client, settings, workflow):
            raise UsageError(
                f"No process is running it; `mergewright workflows resume {workflow.id}` carries it on."
            )
        return report_result(await follow(partial(client.poll_events, workflow.id), progress), progress)


@app.command
@command
async def diff(id: Id, /, *, config: Config = None) -> Exit:
    """Print the whole change, as a patch for `git apply`."""
    async with connect(load_settings(find_settings(config))) as client:
        # Read the tree's id first, so that it never names a later revision than the printed patch.
        tree = (await _get_workflow(client, id)).tree
        patch = await client.send("GET", f"{workflow_path(id)}/patch")
    print(f"This is tree {tree}.", file=sys.stderr)
    # A terminal would obey the escape codes in a file that an agent wrote.
    sys.stdout.buffer.write(
        printable(patch.decode(errors="replace")).encode() if sys.stdout.isatty() else patch
    )
    return Exit.COMPLETED


@app.command
@command
async def delete(id: Id, /, *, config: Config = None) -> Exit:
    """Erase an ended workflow, with its transcripts and unpushed work."""
    async with connect(load_settings(find_settings(config))) as client:
        await client.send("DELETE", workflow_path(id))
    print(f"Deleted {id.strip()}.")
    return Exit.COMPLETED


@app.command
@command
async def cancel(
    id: Id, milestone: MilestoneId, text: str | None = None, /, *, json: Json = False, config: Config = None
) -> Exit:
    """Drop what came after a milestone.

    Args:
        text: What to do instead. Without it, the workflow waits for feedback.
    """
    return await _send_control(id, f"milestones/{milestone}/cancel", json, config, feedback=text)


@app.command
@command
async def fork(
    id: Id,
    milestone: MilestoneId,
    text: str | None = None,
    /,
    *,
    branch: str | None = None,
    json: Json = False,
    config: Config = None,
) -> Exit:
    """Start a new workflow from the work as it stood at a milestone.

    Args:
        text: What the fork should do differently.
        branch: A new branch for it. Default: ai/<its id>.
    """
    route = f"milestones/{milestone}/fork"
    return await _send_control(id, route, json, config, feedback=text, branch=branch)


_ARGUMENTS: dict[ArgumentKind, object] = {
    "mode": Annotated[ModeName | None, Parameter(help="How far to go.")],
    "seconds": Annotated[float | None, Parameter(help="Default: 600.")],
    "reason": Annotated[str, Parameter(help="It is recorded with your name.")],
    "usd": Annotated[float, Parameter(help="The new total, in US dollars.")],
    "text": Annotated[str, Parameter(help="Your words, for the agent.")],
}
_Tree = Annotated[str | None, Parameter(help="The revision that you read, as `workflows diff` names it.")]
_Plan = Annotated[str | None, Parameter(help="The plan that you read, as the workflow's next step names it.")]
_CONSENTS_TO_A_PLAN = ("start", "approve")


def _control_command(spec: ControlSpec) -> Callable[..., Exit]:
    """Build a control's command. Cyclopts reads its arguments and options from the signature made here."""
    new = inspect.Parameter
    parameters = [new("id", new.POSITIONAL_ONLY, annotation=Id)]
    if kind := spec.argument:
        default = new.empty if spec.requires_argument else None
        parameters.append(new(kind, new.POSITIONAL_ONLY, default=default, annotation=_ARGUMENTS[kind]))
    if spec.is_consent:
        position = new.KEYWORD_ONLY if spec.argument else new.POSITIONAL_OR_KEYWORD
        parameters.append(new("tree", position, default=None, annotation=_Tree))
    if spec.name in _CONSENTS_TO_A_PLAN:
        parameters.append(new("plan", new.KEYWORD_ONLY, default=None, annotation=_Plan))
    parameters.append(new("json", new.KEYWORD_ONLY, default=False, annotation=Json))
    parameters.append(new("config", new.KEYWORD_ONLY, default=None, annotation=Config))
    signature = inspect.Signature(parameters)

    async def send(*args: Any, **kwargs: Any) -> Exit:
        values = signature.bind(*args, **kwargs).arguments
        values["feedback"] = values.pop("text", None)
        return await _send_control(route=control_route(spec.name), **values)

    send.__signature__ = signature  # type: ignore[attr-defined]
    send.__annotations__ = {each.name: each.annotation for each in parameters}
    return command(send)


for _spec in CONTROLS.values():
    app.command(_control_command(_spec), name=_spec.name, help=_spec.summary)


async def _send_control(
    id: str, route: str, json: bool = False, config: Path | None = None, **values: Any
) -> Exit:
    """Send a control to the API. If no worker would then run the workflow, run it in this process."""
    settings = load_settings(find_settings(config))
    async with connect(settings) as client:
        workflow = await _get_workflow(client, id)
        if not (route in ("resume", "retry") and _is_abandoned(client, settings, workflow)):
            workflow = await client.fetch(WorkflowView, "POST", f"{workflow_path(id)}/{route}", **values)
    if not client.has_workers and route != "pause":
        exit = await run_existing(settings, root_id(workflow.id), progress_for(json))
        if exit is not None:
            return Exit.COMPLETED if route == "stop" else exit
    status = workflow.status.replace("_", " ")
    message = f"{workflow.id} is {status}. `mergewright workflows watch {workflow.id}` follows it."
    print(workflow.model_dump_json(ensure_ascii=True) if json else message)
    return Exit.COMPLETED


async def _get_workflow(client: ApiClient, id: str) -> WorkflowView:
    try:
        return await client.fetch(WorkflowView, "GET", workflow_path(id))
    except RequestError:
        raise UsageError(
            f"There is no workflow {id.strip()}; `mergewright workflows list` shows those there are."
        ) from None


def _is_abandoned(client: ApiClient, settings: Settings, workflow: WorkflowView) -> bool:
    """Whether the workflow could go on, but the foreground process that ran it was killed."""
    if not (client.has_workers or workflow.ended or workflow.needs_person):
        with suppress(locks.LockHeld), locks.workflow_lock(settings.data_dir, root_id(workflow.id)):
            return True
    return False
