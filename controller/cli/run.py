"""`mergewright run`: from the command's words to a workflow."""

import getpass
import sys
from pathlib import Path

from adapters.forges.local import LocalHost
from controller import starting
from controller.cli.exits import Exit, Usage
from controller.cli.foreground import drive, foreground
from controller.cli.progress import JsonLines, Terminal
from controller.service import Service
from controller.settings import Settings, find_settings, load_settings
from policy.admission import MOST_TEXT
from policy.config import Mode
from policy.definition import LOCAL
from policy.workflow import Workflow


async def run(
    repo: str, text: str | None, file: Path | None, mode: str | None, json: bool, config: Path | None
) -> Exit:
    settings, id = load_settings(find_settings(config)), starting.new_id()
    is_url = repo.casefold().startswith(("http://", "https://"))
    if [is_url, text is not None, file is not None].count(True) != 1:
        raise Usage(
            "Say what should change in exactly one way: as TEXT, with --file, or by an issue's URL as REPO."
        )
    requirement = _read(file) if file else text or ""
    wanted = Mode(mode) if mode else None
    async with foreground(settings, id) as service:
        if is_url:
            workflow = await _from_url(service, repo, wanted, id)
        else:
            folder = str(Path(repo).expanduser().resolve())
            await LocalHost(folder).describe()
            request = starting.Request(
                forge=LOCAL, repository=folder, actor=getpass.getuser(), mode=wanted, id=id
            )
            workflow = starting.from_text(service, request, requirement)
        _need_agents(service, settings)
        await service.isolate()
        await service.store.workflows.create([workflow])
        return await drive(service, id, JsonLines() if json else Terminal())


def _read(file: Path) -> str:
    try:
        with sys.stdin.buffer if str(file) == "-" else file.expanduser().open("rb") as source:
            raw = source.read(4 * MOST_TEXT + 1)
        if len(raw) > 4 * MOST_TEXT:
            raise Usage(f"{file} has more than {MOST_TEXT:,} characters; split the work.")
        text = raw.decode("utf-8-sig")
    except OSError as error:
        raise Usage(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Usage(f"{file} is not UTF-8 text; save it as UTF-8.")
    return text


async def _from_url(service: Service, url: str, mode: Mode | None, id: str) -> Workflow:
    for name, forge in service.forges.items():
        if found := forge.locate(url):
            repository, number = found
            if not service.settings.forges[name].allows(repository):
                raise Usage(f"{repository} is not among the `repositories` of [forges.{name}]; add it there.")
            issue = await forge.tracker(repository).issue(number)
            if not issue.open:
                raise Usage("That issue is closed; reopen it first.")
            request = starting.Request(
                forge=name, repository=repository, actor=getpass.getuser(), mode=mode, id=id
            )
            return await starting.from_issue(service, request, issue, at=service.clock())
    raise Usage(
        "That is not the URL of an issue on a forge in the settings; `mergewright init` adds a forge."
    )


def _need_agents(service: Service, settings: Settings) -> None:
    for _, name in settings.lines:
        agent = service.agent(name)
        if agent is None:
            raise Usage(
                "No agent was found. Install a supported agent's CLI and set its usual key variable, "
                "or add [agents.default] to mergewright.toml."
            )
        if problem := agent.problem():
            raise Usage(f"agents.{name}: {problem}")
