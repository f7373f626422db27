"""The command `mergewright check`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from adapters.forges.local import LocalHost
from controller.check.changes import CheckedChange, branch_change, last_changes
from controller.check.history import judge_history
from controller.check.judge import check_runtime, judge_change
from controller.check.results import (
    CheckResult,
    CommitResult,
    GateCount,
    HistoryResult,
    check_result,
    verdict_of,
)
from controller.cli.command import command
from controller.cli.exits import Exit
from controller.cli.progress import Progress, progress_for
from controller.presentation.schemas import GateView
from controller.process.logs import start_logging
from controller.settings import Settings
from controller.settings.loader import find_settings, load_settings, user_settings_path
from controller.user_input import UsageError
from policy.model.results import ChangeKind


@command
async def check(
    repo: Path = Path(),
    /,
    *,
    base: str | None = None,
    head: str = "HEAD",
    kind: ChangeKind | None = None,
    history: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=100_000))] = None,
    json: bool = False,
    config: Path | None = None,
) -> Exit:
    """Judge a branch by the gates and experiments, under its base's policy. It needs no model, forge or settings.

    Exits with 0 if it is clean, 1 if a gate failed, 3 if it is flagged or needs approval, and 2 if it cannot be judged.

    Args:
        repo: A local repository. Nothing is written to it.
        base: What the change is for. Default: the default branch.
        head: The change's last commit.
        kind: A fix needs proof. Default: as the commit titles say.
        history: In place of that, run the gates that run nothing on each of this many commits, and count.
        json: Print JSON, with the result on the last line.
        config: The settings file. Default: as for other commands, but never one inside the repository.
    """
    if history and base:
        raise UsageError("--history compares each commit with its parent; leave out --base.")
    folder = await LocalHost(repo).root()
    host, progress = LocalHost(folder), progress_for(json)
    settings = settings_beside(folder, config)
    start_logging(str, logging.ERROR)
    if history:
        return await _check_history(settings, folder, await last_changes(host, head, history, kind), progress)
    return await _check_branch(
        settings, folder, await find_change(folder, base, head, kind, progress), progress
    )


async def find_change(
    folder: Path, base: str | None, head: str, kind: ChangeKind | None, progress: Progress
) -> CheckedChange:
    """Find the change, and say what is judged."""
    host = LocalHost(folder)
    change = await branch_change(host, base, head, kind)
    guessed = "" if kind else " (by the commit titles; see --kind)"
    progress.note(f"Checking {change.head[:7]} against {change.merge_base[:7]}, as a {change.kind}{guessed}.")
    if head == "HEAD" and await host.is_dirty():
        progress.note("The checkout has changes that are not committed. They are not judged.")
    return change


def settings_beside(folder: Path, given: Path | None) -> Settings:
    """Load the settings, but from inside the checkout only if `--config` names them.

    A file in the checkout may be the change's own, which could loosen the policy or open the sandbox.
    """
    found = find_settings(given)
    if not given and found and found.is_relative_to(folder):
        found = user_settings_path() if user_settings_path().exists() else None
    return load_settings(found)


def exit_for(result: CheckResult) -> Exit:
    return {"clean": Exit.COMPLETED, "failed": Exit.FAILED}.get(result.status, Exit.PERSON_NEEDED)


async def _check_branch(settings: Settings, folder: Path, change: CheckedChange, progress: Progress) -> Exit:
    async with check_runtime(settings) as runtime:
        with progress:
            gates = await judge_change(runtime, folder, change, progress.show_activity)
    result = check_result(change, gates)
    progress.finish_check(result)
    return exit_for(result)


async def _check_history(
    settings: Settings, folder: Path, changes: Sequence[CheckedChange], progress: Progress
) -> Exit:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    clean = edit_tests = 0
    async with check_runtime(settings, with_sandbox=False) as runtime:
        with progress:
            async for judged in judge_history(runtime, folder, changes):
                change, gates = judged.change, judged.gates
                progress.show_activity(change.title)
                commit = CommitResult(
                    status=verdict_of(gates),
                    commit=change.head,
                    title=runtime.redact(change.title),
                    kind=change.kind,
                    edits_tests=judged.edits_tests,
                    gates=[GateView.model_validate(gate) for gate in gates if verdict_of([gate]) != "clean"],
                )
                progress.show_commit(commit)
                clean, edit_tests = clean + (commit.status == "clean"), edit_tests + commit.edits_tests
                for gate in gates:
                    counts[gate.name][verdict_of([gate])] += 1
    totals = [GateCount.model_validate({"name": name, **count}) for name, count in counts.items()]
    progress.finish_history(
        HistoryResult(commits=len(changes), clean=clean, edit_tests=edit_tests, gates=totals)
    )
    return Exit.COMPLETED
