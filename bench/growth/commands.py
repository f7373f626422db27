"""Every command, as a process of its own."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE

from cyclopts import App

from adapters.forges.scratch import SCRATCH_TOPIC
from bench.growth import codebase
from bench.growth.controls import CASES
from bench.growth.installation import Installation, Stage
from bench.growth.probes import Action, Probe
from controller import cli
from controller.admission import starting
from controller.cli.exits import Exit
from demo.served import bare_environment, write_settings
from policy.model.holds import Reason
from tests.support.postgres import database_url
from tests.support.world import FORGE

PROGRAM = Path(sys.executable).with_name("mergewright")
WITH, WITHOUT = "beside a server", "with no server"
Words = Callable[[Installation], Awaitable[Sequence[object]]]


def listed(app: App = cli.app, above: str = "") -> set[str]:
    names = [name for name in app if not name.startswith("-")]
    return {each for name in names for each in listed(app[name], f"{above} {name}")} or {above.strip()}


async def _start(at: Installation, *words: object, **streams: int) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        PROGRAM, *map(str, words), cwd=at.folder, env=bare_environment(at.folder), stdin=DEVNULL, **streams
    )


async def _run(at: Installation, *words: object, exits: Sequence[Exit]) -> None:
    process = await _start(at, *words, stdout=PIPE, stderr=PIPE)
    said = await process.communicate()
    assert process.returncode in exits, (words, process.returncode, said)


async def _nothing(at: Installation) -> Sequence[object]:
    return ()


def _command(
    name: str,
    words: Words = _nothing,
    grows_with: str = "",
    *,
    stage: Stage = Stage.ANSWERING,
    variant: str | None = None,
    exits: Sequence[Exit] = (Exit.COMPLETED,),
) -> Probe:
    async def arrange(at: Installation) -> Action:
        return partial(_run, at, *name.split(), *await words(at), exits=exits)

    usual = WITHOUT if stage is Stage.STOPPED else WITH
    return Probe("commands", name, arrange, usual if variant is None else variant, grows_with, stage)


def _fixed(*words: object) -> Words:
    async def given(at: Installation) -> Sequence[object]:
        return words

    return given


async def _subject(at: Installation) -> Sequence[object]:
    return [at.subject()]


async def _controlled(at: Installation, name: str) -> Sequence[object]:
    state, arguments = CASES[name]
    return [at.subject(*state), *arguments.values()]


async def _ended(at: Installation) -> Sequence[object]:
    return [at.spare(Reason.DONE)[0]]


async def _first_step(at: Installation) -> Sequence[object]:
    id, steps = at.spare(Reason.IN_REVIEW)
    return [id, steps[0]]


async def _last_step(at: Installation) -> Sequence[object]:
    return [at.id, at.steps[-1]]


async def _plan(at: Installation) -> Sequence[object]:
    (at.folder / "requirement.md").write_text(at.requirement())
    return [at.checkout, "--file", "requirement.md", "--mode", "plan-only"]


async def _history(at: Installation) -> Sequence[object]:
    return [at.checkout, "--history", codebase.COMMITS * at.scale]


async def _setup(at: Installation) -> Sequence[object]:
    commands = [{"name": "tests", "run": "python3 -m unittest discover"}]
    at.world.agent.will("setup", result={"summary": "As CI does.", "setup": "", "commands": commands})
    return [at.checkout, "--run", "--agent"]


async def _scratch(at: Installation) -> Sequence[object]:
    site = at.world.site.add_repository(f"acme/scratch-{starting.new_id()}", {"README": ""})
    await site.set_topics(SCRATCH_TOPIC)
    return ["--live", f"{FORGE}:{site.repository}"]


async def _evaluation(at: Installation) -> Sequence[object]:
    return [at.evaluation]


async def _new_file(at: Installation) -> Sequence[object]:
    return [f"backup-{starting.new_id()}.db"]


async def _to_postgres(at: Installation) -> Sequence[object]:
    """From the installation's own database, which stays in use, since it is not in the new data folder."""
    folder = at.folder / f"postgres-{starting.new_id()}"
    folder.mkdir()
    url = await at.closing.enter_async_context(database_url())
    at.postgres_config = write_settings(folder, database_url=url)
    return [at.folder / "data" / "mergewright.db", "--config", at.postgres_config]


async def _until_ready(at: Installation, name: str) -> Action:
    if name == "worker" and at.postgres_config is None:
        await _run(at, "move-to-postgres", *await _to_postgres(at), exits=[Exit.COMPLETED])

    async def start() -> None:
        config = at.postgres_config if name == "worker" else at.config
        process = await _start(at, name, "--config", config, stderr=PIPE)
        try:
            while b'"event": "ready"' not in (line := await process.stderr.readline()):
                assert line, f"{name} ended before it was ready"
        finally:
            process.kill()
            await process.communicate()

    return start


def _either_way(stage: Stage) -> Iterator[Probe]:
    yield _command("workflows list", stage=stage)
    yield _command("workflows show", _subject, "milestones", stage=stage)
    yield _command("workflows watch", _subject, "events", stage=stage, exits=[Exit.PERSON_NEEDED])
    yield _command("workflows diff", _subject, "the diff", stage=stage)
    yield _command("workflows delete", _ended, "milestones", stage=stage)


def _on_a_clone() -> Iterator[Probe]:
    branch, judged = _fixed("checkout", "--head", codebase.BRANCH), (Exit.COMPLETED, Exit.PERSON_NEEDED)
    for name in ("check", "review"):
        yield _command(name, branch, "the diff and the tests", variant="", exits=judged)
    yield _command("check", _history, "commits", variant="--history")
    yield _command("policy check", _fixed("checkout"), variant="")
    yield _command("policy check", _fixed("checkout", "--run"), "files and tests", variant="--run")
    yield _command("policy check", _setup, "files and tests", variant="--run --agent")
    for words in (("--list",), ("--yes", "--bare")):
        given = _fixed("checkout", "--last", 1, *words)
        yield _command("eval", given, "files and tests", variant=" ".join(words))


def probes() -> Iterator[Probe]:
    for stage in (Stage.WORKING, Stage.STOPPED):
        yield _command("run", _plan, stage=stage)
    for stage in (Stage.ANSWERING, Stage.STOPPED):
        yield from _either_way(stage)
    yield from (_command(f"workflows {name}", partial(_controlled, name=name)) for name in CASES)
    yield _command("workflows cancel", _first_step, "milestones")
    yield _command("workflows fork", _last_step, "milestones")
    # With no server, a control goes on to do the workflow's work. These two leave it none.
    yield _command("workflows pause", _subject, stage=Stage.STOPPED)
    yield _command("workflows done", _subject, stage=Stage.STOPPED)
    yield _command("workflows show", _evaluation, "attempts", variant="of an evaluation")
    yield from _on_a_clone()
    yield _command("doctor", _scratch, variant="--live")
    yield _command("completion", _fixed("bash"), variant="")
    yield _command("init", _fixed("--name", "forge", "--no-input"), "repositories", variant="")
    yield _command("doctor", _nothing, "repositories", variant="", exits=[Exit.COMPLETED, Exit.FAILED])
    yield _command("audit", _nothing, "the log", variant="")
    yield _command("backup", _new_file, "the database")
    yield _command("move-to-postgres", _to_postgres, "the database", stage=Stage.STOPPED, variant="")
    for name in ("worker", "serve"):
        yield Probe("commands", name, partial(_until_ready, name=name), "until ready", stage=Stage.STOPPED)
