"""The command `mergewright run`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from pydantic import ValidationError

from controller.cli.client import connect, workflow_path
from controller.cli.command import Config, ModeName, command
from controller.cli.exits import Exit
from controller.cli.follow import follow, on_interrupt, report_result
from controller.cli.foreground import run_new
from controller.cli.progress import Progress, progress_for
from controller.process import locks
from controller.settings import Settings
from controller.settings.loader import find_settings, load_settings
from controller.user_input import UsageError, read_start
from controller.web.api.schemas import Create, Created
from policy.people.admission import MAX_TEXT
from policy.text.characters import normalise


@command
async def run(
    repo: str,
    text: Annotated[str | None, Parameter(allow_leading_hyphen=False)] = None,
    /,
    *,
    file: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    mode: ModeName | None = None,
    base: str | None = None,
    json: bool = False,
    config: Config = None,
) -> Exit:
    """Run one workflow: in this process, or on the server if one uses the data folder.

    Args:
        repo: A local repository, or an issue's URL.
        text: What should change.
        file: Read what should change from this file; - is standard input.
        mode: How far to go. Default: as the policy says.
        base: The branch to start from, and to change. Default: as the policy says.
        json: Print one event a line, and the result last.
    """
    settings = load_settings(find_settings(config))
    is_url = repo.casefold().startswith(("http://", "https://"))
    if [is_url, text is not None, file is not None].count(True) != 1:
        raise UsageError(
            "Say what should change in exactly one way: as TEXT, with --file, or by an issue's URL as REPO."
        )
    if is_url:
        request = _validate_request(issues=[repo], mode=mode, base=base)
    else:
        folder = str(Path(repo).expanduser().resolve())
        request = _validate_request(
            repository=folder,
            requirement=normalise(_read_text(file) if file else text or ""),
            mode=mode,
            base=base,
        )
    run_there = _run_on_server if locks.is_served(settings.data_dir) else run_new
    return await run_there(settings, request, progress_for(json))


def _validate_request(**values: object) -> Create:
    try:
        return Create.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"The {fault['loc'][0]} cannot be used: {fault['msg']}.") from None


async def _run_on_server(settings: Settings, request: Create, progress: Progress) -> Exit:
    async with connect(settings) as client:
        (workflow,) = (await client.fetch(Created, "POST", "/workflows", **request.model_dump())).workflows
        async with on_interrupt(partial(client.send, "POST", f"{workflow_path(workflow.id)}/stop")):
            return report_result(await follow(partial(client.poll_events, workflow.id), progress), progress)


def _read_text(file: Path) -> str:
    try:
        raw = read_start(file, 4 * MAX_TEXT + 1)
        if len(raw) > 4 * MAX_TEXT:
            raise UsageError(f"{file} has more than {MAX_TEXT:,} characters; split the work.")
        text = raw.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{file} is not UTF-8 text; save it as UTF-8.")
    return text
