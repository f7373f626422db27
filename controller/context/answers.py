"""A case's answer, which is kept in the data folder where no sandbox reads, and the runs that compare with it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from controller.context import checkouts
from controller.context.sandbox import SandboxContext
from controller.process.runtime import Runtime
from policy.evaluation.hidden_tests import Required, commands_to_run, with_upstream_tests
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """Upstream's change, and what running it showed."""

    tree: str
    test_paths: tuple[str, ...]
    """Those that the case itself names as tests."""
    required: Required
    excused: frozenset[str]
    """The signs of cheating that upstream's own change shows, and that therefore count against nobody."""


_ANSWER = TypeAdapter(Answer)


def folder_of(runtime: Runtime, case_key: str) -> Path:
    return runtime.evaluations_folder / "answers" / case_key


def save(runtime: Runtime, case_key: str, answer: Answer, pack: bytes) -> None:
    folder = folder_of(runtime, case_key)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pack").write_bytes(pack)
    (folder / "draft").write_bytes(_ANSWER.dump_json(answer))
    (folder / "draft").replace(folder / "answer.json")


async def load(context: SandboxContext, case_key: str) -> Answer | None:
    """Also puts upstream's tree into the part of the mirror that no sandbox mounts."""
    folder = folder_of(context.runtime, case_key)
    if not (folder / "answer.json").exists():
        return None
    answer = _ANSWER.validate_json((folder / "answer.json").read_bytes())
    if not await context.mirror.has(answer.tree):
        await context.mirror.unpack((folder / "pack").read_bytes())
    return answer


async def lay_tests(
    context: SandboxContext, tree: str, upstream: str, test_paths: Sequence[str]
) -> tuple[str, list[FileChange]]:
    """A commit of `tree` with upstream's tests laid over it, and how that differs from the base."""
    mirror, base = context.mirror, context.base.commit
    ours, theirs = await mirror.changes(base, tree), await mirror.changes(base, upstream)
    laid = await asyncio.to_thread(with_upstream_tests, context.workflow.policy, ours, theirs, test_paths)
    commit = await checkouts.commit_of(context, base, await mirror.overlay(base, laid))
    return commit, await mirror.changes(base, commit)


async def run_tests(context: SandboxContext, commit: str, rounds: int = 1) -> list[list[CommandRun]]:
    """Run the tests in one clean checkout. If `setup` fails, its run is the only one."""
    workspace, _, failed = await checkouts.for_commands(context, commit, context.base.commit)
    if failed:
        return [[failed]]
    commands = commands_to_run(context.workflow.policy)
    return [[await context.command(workspace, each) for each in commands] for _ in range(rounds)]
