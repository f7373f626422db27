"""Learns of reverts from the base branches' history, since no forge reports one."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import structlog
from sqlalchemy import Row

from adapters.forges.protocol import ForgeError, TransientForgeError
from adapters.git.errors import GitError
from controller.context import renames
from controller.context.step import StepContext
from controller.process.background import logging_errors
from controller.process.runtime import Runtime
from policy.days import DAY
from policy.git.merges import reverted_by
from state.errors import Missing

log = structlog.get_logger()

INTERVAL_SECONDS = 600
WATCHED_SECONDS = 90 * DAY


async def watch_reverts(runtime: Runtime) -> None:
    while True:
        with logging_errors("search for reverts failed"):
            await find_reverts(runtime)
        await asyncio.sleep(INTERVAL_SECONDS)


async def find_reverts(runtime: Runtime) -> None:
    by_branch = defaultdict(list)
    for merge in await runtime.store.merges.standing(runtime.clock() - WATCHED_SECONDS):
        by_branch[merge.repo_key, merge.base_branch].append(merge)
    for (repo_key, branch), merges in by_branch.items():
        try:
            await _search_branch(runtime, branch, merges)
        except (ForgeError, TransientForgeError, GitError, Missing) as error:
            log.info("reverts not searched", place=repo_key, error=str(error))


async def _search_branch(runtime: Runtime, branch: str | None, merges: Sequence[Row[Any]]) -> None:
    """Mark the merges that a later commit on the branch reverts.

    A repository whose mirror was evicted waits for its next workflow, rather than being cloned for this.
    """
    context = StepContext(runtime, await runtime.store.workflows.get(merges[-1].workflow_id))
    subject, mirror = context.subject, context.mirror
    with runtime.disk.in_job(context.workflow.id):
        if branch is None or not mirror.path.exists():
            return
        if not subject.is_local:
            if subject.forge not in runtime.forges:
                return
            if not await renames.may_work_in(runtime, subject.forge, subject.repository):
                return
        if (head := await context.remote_head(branch)) is None:
            return
        await context.fetch_commit(head)
        candidates = await mirror.commits_mentioning("revert", head, merges[0].merged_at - DAY)
    for sha, message in candidates.items():
        reverted = reverted_by(message, subject.repository)
        for merge in merges:
            if sha != merge.commit_sha and reverted.includes(
                merge.commit_sha, merge.head, merge.pull, merge.title
            ):
                await runtime.store.merges.mark_reverted(merge.workflow_id, merge.commit_sha, sha)
                log.info("reverted", workflow=merge.workflow_id, by=sha)
