"""The command `mergewright eval`."""

import hashlib
import logging
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated, get_args

from cyclopts import Parameter, validators

from adapters.forges.local import LocalHost
from controller.admission import starting
from controller.cli.command import Config, command
from controller.cli.exits import Exit
from controller.cli.follow import on_interrupt
from controller.cli.progress import Progress, TerminalProgress, progress_for
from controller.cli.scorecard import JsonReport, TerminalReport
from controller.context.step import StepContext
from controller.engine.worker import working
from controller.evaluation.finding import find_cases
from controller.messages.advice import ADVICE
from controller.presentation.scorecards import attempt_at, scorecard_of
from controller.process import locks
from controller.process.logs import start_logging
from controller.process.runtime import Runtime, open_runtime
from controller.settings import Settings
from controller.settings.by_repository import RepositoryName
from controller.settings.loader import find_settings, load_settings
from controller.user_input import UsageError, person_at_terminal, read_start
from policy.config.keys import Mode
from policy.evaluation import sources
from policy.evaluation.scorecard import Scorecard
from policy.gates.findings import counted
from policy.model.evaluation import Case, Entrant, Evaluation, Skipped
from policy.model.holds import End, Reason
from policy.model.request import EVAL, LOCAL
from policy.model.results import SessionLine
from policy.model.workflow import Workflow, require, stop_with
from policy.people import controls
from state.errors import Missing

DEFAULT_CASES = 20
MAX_CASES_BYTES = 256 << 20
OWN_FOLDER = "eval-beside-server"
Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1000))]
Report = JsonReport | TerminalReport


@command
async def evaluate(
    repo: Path,
    /,
    *,
    last: Count = None,
    cases: Path | None = None,
    agent: tuple[str, ...] = (),
    bare: bool = False,
    budget: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lte=1_000_000))] = None,
    list_only: Annotated[bool, Parameter(name="--list")] = False,
    predictions: Path | None = None,
    jobs: Count = 2,
    yes: bool = False,
    json: bool = False,
    config: Config = None,
) -> Exit:
    """Score agents on a repository's past changes, by the tests that came with them.

    The same command resumes an evaluation that did not finish.

    Args:
        repo: A local clone. Nothing is written to it.
        last: How many cases to use. Default: the newest 20, or all in --cases.
        cases: Take the cases from this file of SWE-bench instances, as JSON or JSON lines.
        agent: An agent of the settings, which then does every step. Repeat it to compare. Default: as [lines] says.
        bare: Also try one plain call of each agent, with no plan, gates or review.
        budget: The most US dollars to spend in all. Default: the policy's budget for each attempt.
        list_only: Only show the cases. It needs no agent.
        predictions: Write SWE-bench's predictions to this .jsonl or .json file; with several agents, one for each.
        jobs: How many attempts run at once.
        yes: Start without asking.
        json: Print JSON, with the result on the last line.
    """
    settings, folder = load_settings(find_settings(config)), await LocalHost(repo).root()
    head = await LocalHost(folder).resolve("HEAD")
    if head is None:
        raise UsageError(f"{folder} has no commits.")
    if not (list_only or yes or sys.stdin.isatty()):
        raise UsageError("Nobody is there to confirm the cost. Add --yes, and --budget to bound it.")
    if predictions and not (predictions.suffix in (".json", ".jsonl") and predictions.parent.is_dir()):
        raise UsageError("--predictions must name a .jsonl or .json file, in a folder that exists.")
    instances = _read_instances(cases) if cases else None
    own_settings = settings.for_repository(RepositoryName(LOCAL, str(folder)))
    entrants = () if list_only else _entrants(own_settings, agent, bare=bare)
    progress = progress_for(json)
    report = TerminalReport(progress.console) if isinstance(progress, TerminalProgress) else JsonReport()
    async with _open(settings, repr((folder, head, last, instances, entrants)), progress) as (
        runtime,
        id,
        root,
    ):
        _check_agents(runtime, entrants)
        await runtime.isolate()
        if root is None:
            found = []
            with progress:
                async for each in find_cases(
                    runtime,
                    folder,
                    head,
                    count=last or (None if cases else DEFAULT_CASES),
                    instances=instances,
                    instances_file=cases and cases.resolve(),
                    on_command=progress.show_activity,
                ):
                    report.found(each)
                    found.append(each)
            root = _new_root(runtime, id, folder, found, entrants)
        state = replace(require(root.evaluation), jobs=require(jobs))
        if list_only:
            report.listed(state)
            return Exit.COMPLETED
        most = min(state.max_cost_usd, budget or root.controls.budget_usd or state.max_cost_usd)
        if not await _confirm(runtime, root, most, progress, is_confirmed=yes):
            return Exit.FAILED
        await _start(runtime, root, state.jobs, most)
        root = await _work(runtime, id, progress, report)
        card = await scorecard_of(runtime, root)
        if predictions:
            await _write_predictions(runtime, card, predictions, progress)
    return _finish(root, card, progress, report)


def _read_instances(file: Path) -> list[sources.Instance]:
    try:
        content = read_start(file, MAX_CASES_BYTES + 1)
        if len(content) > MAX_CASES_BYTES:
            raise ValueError(f"it has more than {MAX_CASES_BYTES >> 20} MB")
        return sources.parse_instances(content.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{file} is not SWE-bench instances as JSON or JSON lines: {error}.") from None


def _entrants(settings: Settings, names: Sequence[str], *, bare: bool) -> tuple[Entrant, ...]:
    chosen = [
        Entrant(name=name, agents=dict.fromkeys(get_args(SessionLine), settings.choices(name)["main"]))
        for name in dict.fromkeys(names)
    ] or [Entrant(name=settings.lines.main, agents=settings.choices(), fallback=settings.fallback())]
    plain = [replace(each, name=f"{each.name} (bare)", is_bare=True) for each in chosen if bare]
    return (*chosen, *plain)


def _check_agents(runtime: Runtime, entrants: Sequence[Entrant]) -> None:
    for name in sorted({choice.name for each in entrants for choice in each.agents.values()}):
        if (agent := runtime.agent(name)) is None:
            known = ", ".join(runtime.settings.agents) or "none; `mergewright init --forge none` adds one"
            raise UsageError(f"The settings have no [agents.{name}]. They have: {known}.")
        if problem := agent.problem():
            raise UsageError(f"agents.{name}: {problem}")


@asynccontextmanager
async def _open(
    settings: Settings, request: str, progress: Progress
) -> AsyncIterator[tuple[Runtime, str, Workflow | None]]:
    """Yield the runtime, the evaluation's id, and the evaluation if the same request has left one unfinished."""
    if settings.database_url or locks.is_served(settings.data_dir):
        locks.make_data_dir(settings.data_dir)
        folder = settings.data_dir / OWN_FOLDER
        folder.mkdir(settings.data_dir.stat().st_mode, exist_ok=True)
        settings = settings.model_copy(update={"data_dir": folder, "database_url": None})
        progress.note(f"A server has the data folder. To see this evaluation, serve with data_dir = {folder}")
    with locks.foreground_lock(settings.data_dir), ExitStack() as stack:
        for run in count():
            id = hashlib.sha256(f"{request} {run}".encode(errors="replace")).hexdigest()[: starting.ID_LENGTH]
            async with open_runtime(settings, only=id) as runtime:
                root = await _stored(runtime, id)
                if root is None or root.reason is not Reason.EVALUATED:
                    stack.enter_context(locks.workflow_lock(settings.data_dir, id))
                    start_logging(runtime.redact, logging.ERROR)
                    yield runtime, id, root
                    return


async def _stored(runtime: Runtime, id: str) -> Workflow | None:
    try:
        return await runtime.store.workflows.get(id)
    except Missing:
        return None


def _new_root(
    runtime: Runtime, id: str, folder: Path, found: Sequence[Case | Skipped], entrants: tuple[Entrant, ...]
) -> Workflow:
    cases = tuple(each for each in found if isinstance(each, Case))
    skipped = tuple(each for each in found if isinstance(each, Skipped))
    if entrants and not cases:
        raise UsageError(
            "No case was found: none of the changes has tests that fail before it and pass after it. "
            "`mergewright policy check --run` shows whether the tests run at all."
        )
    options = starting.StartOptions(
        forge=LOCAL,
        repository=str(folder),
        actor=person_at_terminal(),
        by_operator=True,
        mode=Mode.NO_PUSH,
        id=id,
    )
    title = f"Evaluate {', '.join(each.name for each in entrants)} on {counted(len(cases), 'case')}"
    root = starting.from_text(runtime, options, title)
    state = Evaluation(cases=cases, entrants=entrants, skipped=skipped)
    return replace(root, request=replace(root.request, pipeline=EVAL), evaluation=state)


async def _confirm(
    runtime: Runtime, root: Workflow, most: float, progress: Progress, *, is_confirmed: bool
) -> bool:
    state = require(root.evaluation)
    if root.children:
        spent = (await runtime.store.ledger.total(root.id)).cost_usd
        progress.note(
            f"Resuming {root.id}, which has made {counted(len(state.stopped), 'attempt')} for ${spent:,.2f}."
        )
    size = f"{counted(len(state.cases), 'case')} for {counted(len(state.entrants), 'agent')}"
    progress.note(f"{size} may cost at most ${most:,.2f} in all.")
    if is_confirmed:
        return True
    print("Start? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().casefold() in ("y", "yes")


async def _start(runtime: Runtime, root: Workflow, jobs: int, budget_usd: float) -> None:
    """Store a new evaluation, or reopen one with its attempts."""

    def ready(workflow: Workflow) -> Workflow:
        workflow = replace(workflow, evaluation=replace(require(workflow.evaluation), jobs=jobs))
        return controls.restart(workflow).with_controls(budget_usd=budget_usd)

    if await _stored(runtime, root.id):
        await runtime.store.workflows.change(root.id, ready)
    else:
        await runtime.store.workflows.create([ready(root)])


async def _work(runtime: Runtime, id: str, progress: Progress, report: Report) -> Workflow:
    """Run the family until it is at rest, and report each attempt as it ends."""
    store, shown = runtime.store, set[str]()

    async def stop() -> None:
        await store.workflows.change(id, stop_with(End(Reason.STOPPED, person_at_terminal())))

    async with working(runtime), on_interrupt(stop):
        with progress:
            while True:
                with store.watch(id) as watch:
                    root = await store.workflows.get(id)
                    state = require(root.evaluation)
                    for at, child in enumerate(root.children):
                        if child.reason in (Reason.SCORED, Reason.NOT_SCORED) and child.id not in shown:
                            shown.add(child.id)
                            total = len(state.cases) * len(state.entrants)
                            report.attempt(await attempt_at(runtime, root, at), len(shown), total)
                    at_work = [child.title for child in root.children if child.state == "working"]
                    if root.ended and not at_work:
                        return root
                    progress.show_activity("; ".join(at_work), "Working")
                    await watch.next_change()


async def _write_predictions(runtime: Runtime, card: Scorecard, file: Path, progress: Progress) -> None:
    """The harness takes one patch for each instance, so each agent has a file of its own."""
    for agent in card.agents:
        name = "-".join("".join(each if each.isalnum() else " " for each in agent.name).split())
        attempts = (
            each for each in card.attempts if each.agent == agent.name and each.outcome != "not_scored"
        )
        patches = {each.case: await _patch_of(runtime, each.workflow) for each in attempts}
        path = file.with_stem(f"{file.stem}-{name}") if len(card.agents) > 1 else file
        with locks.explain_write_errors():
            path.write_text(
                sources.predictions(f"mergewright-{name}", patches, as_lines=file.suffix == ".jsonl")
            )
        progress.note(f"Predictions: {path}")


async def _patch_of(runtime: Runtime, id: str) -> str:
    context = StepContext(runtime, await runtime.store.workflows.get(id))
    if (revision := context.workflow.revision) is None:
        return ""
    await context.ensure_objects()
    return (await context.mirror.patch(context.base.commit, revision.tree, binary=True)).decode(
        errors="replace"
    )


def _finish(root: Workflow, card: Scorecard, progress: Progress, report: Report) -> Exit:
    """To reach the budget is no failure: the person asked for that."""
    end = require(root.engine.end)
    cause = Reason(end.detail) if end.reason is Reason.EVAL_INTERRUPTED else end.reason
    report.finish(card)
    if not card.is_complete:
        how = "with a larger one" if cause is Reason.EVAL_BUDGET else "unchanged"
        progress.note(f"It is not complete: {ADVICE[cause][0]}. To go on, run the command again {how}.")
    progress.note(f"On the page of `mergewright serve`: /workflows/{root.id}/scorecard")
    return Exit.COMPLETED if cause in (Reason.EVALUATED, Reason.EVAL_BUDGET) else Exit.PERSON_NEEDED
