"""The command `mergewright eval`."""

import asyncio
import logging
import secrets
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_args

from cyclopts import Parameter, validators
from pydantic import SecretStr

from adapters.forges.local import LocalHost
from controller.admission import starting
from controller.cli.command import Config, command
from controller.cli.exits import Exit
from controller.cli.follow import on_interrupt
from controller.cli.foreground import check_agents
from controller.cli.progress import Progress, TerminalProgress, progress_for
from controller.cli.scorecard import JsonReport, TerminalReport
from controller.engine.worker import working
from controller.evaluation import history
from controller.evaluation import predictions as prediction_files
from controller.evaluation.finding import find_cases
from controller.evaluation.history import Located
from controller.messages.advice import ADVICE
from controller.presentation.scorecards import attempt_at, scorecard_of
from controller.process import locks
from controller.process.logs import start_logging
from controller.process.runtime import Runtime, open_runtime
from controller.settings import ServerSettings, Settings
from controller.settings.by_repository import RepositoryName
from controller.settings.loader import find_settings, load_settings
from controller.user_input import UsageError, person_at_terminal, read_start
from controller.web.server import listening
from policy.config.keys import Mode
from policy.evaluation import sources
from policy.model.evaluation import Case, Entrant, Evaluation, Skipped
from policy.model.holds import End, Reason
from policy.model.pipeline_names import EVAL
from policy.model.request import LOCAL
from policy.model.results import SessionLine
from policy.model.workflow import Workflow, require, stop_with
from policy.people import controls
from policy.stages.evaluation import ATTEMPT_ENDS
from policy.text.phrases import counted

DEFAULT_CASES = 20
MAX_CASES_BYTES = 256 << 20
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
    show: bool = False,
    restart: bool = False,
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
        show: Run nothing, and show this command's last evaluation. In a terminal, serve its page too.
        restart: Begin anew, and leave an unfinished evaluation as it is.
        predictions: Write SWE-bench's predictions to this .jsonl or .json file; with several agents, one for each.
        jobs: How many attempts run at once.
        yes: Start without asking.
        json: Print JSON, with the result on the last line.
    """
    if list_only + show + restart > 1:
        raise UsageError("Give only one of --list, --show and --restart.")
    settings, folder = load_settings(find_settings(config)), await LocalHost(repo).root()
    head = await LocalHost(folder).resolve("HEAD")
    if head is None:
        raise UsageError(f"{folder} has no commits.")
    if not (list_only or show or yes or sys.stdin.isatty()):
        raise UsageError("Nobody is there to confirm the cost. Add --yes, and --budget to bound it.")
    if predictions:
        prediction_files.check_path(predictions)
    instances = _read_instances(cases) if cases else None
    own_settings = settings.for_repository(RepositoryName(LOCAL, str(folder)))
    entrants = () if list_only else _entrants(own_settings, agent, bare=bare)
    progress = progress_for(json)
    report = TerminalReport(progress.console) if isinstance(progress, TerminalProgress) else JsonReport()
    # A commit to the branch in the meantime must not cost the attempts that have been paid for.
    branch = await LocalHost(folder).branch_named_by("HEAD") or head
    newest, new = await history.locate(settings, repr((folder, branch, last, instances, entrants)))
    if show:
        return await _show(newest, predictions, progress, report)
    is_resumed = newest and require(newest.root).reason is not Reason.EVALUATED and not restart
    located = newest if newest and is_resumed else new
    async with _open(located) as runtime:
        check_agents(runtime, (choice.name for each in entrants for choice in each.agents.values()))
        await runtime.open_sandbox()
        if (root := located.root) is None:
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
            root = _new_root(runtime, located.id, folder, found, entrants)
        state = replace(require(root.evaluation), jobs=require(jobs))
        if list_only:
            report.listed(state)
            return Exit.COMPLETED
        most = min(state.max_cost_usd, budget or root.controls.budget_usd or state.max_cost_usd)
        if not await _confirm(runtime, root, most, progress, is_confirmed=yes):
            return Exit.FAILED
        await _start(runtime, root, state.jobs, most, is_stored=located.root is not None)
        root = await _work(runtime, root.id, progress, report)
        await _report(runtime, root, predictions, progress, report)
    progress.note("To see it on a page, run the command again with --show.")
    cause = _cause(root)
    # To reach the budget is no failure: the person asked for that.
    return Exit.COMPLETED if cause in (Reason.EVALUATED, Reason.EVAL_BUDGET) else Exit.PERSON_NEEDED


async def _show(
    located: Located | None, predictions: Path | None, progress: Progress, report: Report
) -> Exit:
    """The page has a port and a token of its own and no forge, so that it takes nothing from a server."""
    if located is None:
        raise UsageError(
            "No evaluation was made on this branch with the same --last, --cases, --agent and --bare. "
            "One that began before a running server did is on that server's page."
        )
    token = secrets.token_urlsafe()
    server = ServerSettings(port=0, admin_token=SecretStr(token))
    settings = located.settings.model_copy(update={"server": server, "forges": {}})
    with locks.foreground_lock(settings.data_dir):
        async with open_runtime(settings, only=located.id) as runtime:
            start_logging(runtime.redact, logging.ERROR)
            await _report(runtime, require(located.root), predictions, progress, report)
            if sys.stdin.isatty() and isinstance(report, TerminalReport):
                interrupted = asyncio.Event()

                async def stop() -> None:
                    interrupted.set()

                async with listening(runtime) as address, on_interrupt(stop):
                    progress.note(f"Until Ctrl-C: {address}/workflows/{located.id}/scorecard#token={token}")
                    await interrupted.wait()
    return Exit.COMPLETED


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


@asynccontextmanager
async def _open(located: Located) -> AsyncIterator[Runtime]:
    data_dir = located.settings.data_dir
    with locks.foreground_lock(data_dir), locks.workflow_lock(data_dir, located.id):
        async with open_runtime(located.settings, only=located.id) as runtime:
            start_logging(runtime.redact, logging.ERROR)
            yield runtime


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
            f"Resuming {root.id}, which has made {counted(len(state.stopped), 'attempt')} for ${spent:,.2f}. "
            "--restart would begin anew."
        )
    size = f"{counted(len(state.cases), 'case')} for {counted(len(state.entrants), 'agent')}"
    progress.note(f"{size} may cost ${most:,.2f} in all, and at most one request more for each of --jobs.")
    budgets = runtime.settings.budgets
    daily, name = min((budgets.user_day.usd, "user_day"), (budgets.installation_day.usd, "installation_day"))
    if daily < most:
        progress.note(
            f"It stops for the day at ${daily:,.2f}, unless you raise budgets.{name} in the settings."
        )
    if is_confirmed:
        return True
    print("Start? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().casefold() in ("y", "yes")


async def _start(runtime: Runtime, root: Workflow, jobs: int, budget_usd: float, *, is_stored: bool) -> None:
    """Store a new evaluation, or reopen one with its attempts."""

    def ready(workflow: Workflow) -> Workflow:
        workflow = replace(workflow, evaluation=replace(require(workflow.evaluation), jobs=jobs))
        return controls.restart(workflow).with_controls(budget_usd=budget_usd)

    if is_stored:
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
                        if child.reason in ATTEMPT_ENDS and child.id not in shown:
                            shown.add(child.id)
                            total = len(state.cases) * len(state.entrants)
                            report.attempt(await attempt_at(runtime, root, at), len(shown), total)
                    at_work = [child.title for child in root.children if child.state == "working"]
                    if root.ended and not at_work:
                        return root
                    progress.show_activity("; ".join(at_work), "Working")
                    await watch.next_change()


async def _report(
    runtime: Runtime, root: Workflow, predictions: Path | None, progress: Progress, report: Report
) -> None:
    card = await scorecard_of(runtime, root)
    report.finish(card)
    if (cause := _cause(root)) and not card.is_complete:
        how = {Reason.EVAL_BUDGET: " with a larger one", Reason.DAILY_BUDGET: " tomorrow"}.get(cause, "")
        progress.note(f"It is not complete: {ADVICE[cause][0]}. To go on, run the command again{how}.")
    elif not card.is_complete:
        progress.note("It is not complete: it is still running, or was killed.")
    for path in await prediction_files.write(runtime, card, predictions) if predictions else ():
        progress.note(f"Predictions: {path}")


def _cause(root: Workflow) -> Reason | None:
    """Why the evaluation has ended, if it has."""
    end = root.engine.end
    if end is None:
        return None
    return Reason(end.detail) if end.reason is Reason.EVAL_INTERRUPTED else end.reason
