"""Polls each repository for the events that no webhook brought."""

from collections.abc import Sequence
from contextlib import suppress

import structlog

from adapters.forges.protocol import ForgeError, TransientForgeError, Watched
from controller.context import renames, trust
from controller.process.runtime import Runtime
from policy.model.events import ForgeEvent
from policy.model.forge import repo_key_of
from policy.model.holds import Reason
from state.intake.polls import DuePoll

log = structlog.get_logger()

LISTING_SECONDS = 900
CI_IS_SETTLED = (Reason.IN_REVIEW, Reason.MERGE_LOCK, Reason.REVIEW_REQUIRED, Reason.CHANGES_REQUESTED)
WATCHES_BASE = (Reason.BASE_RED, Reason.CI_RUNNING)


async def poll(runtime: Runtime, repo_key: str) -> None:
    name, _, repository = repo_key.partition(":")
    if name not in runtime.forges:
        await runtime.store.polls.change(gone=[repo_key])
        return
    due = await runtime.store.polls.due(repo_key)
    if due is None:
        return
    wait = runtime.settings.forges[name].poll_seconds if repository else LISTING_SECONDS
    items: Sequence[ForgeEvent] = ()
    cursor = due.cursor
    try:
        if repository:
            items, cursor = await _poll_repository(runtime, repo_key, due)
        else:
            await _list_repositories(runtime, name)
            await trust.bind_logins(runtime, name)
    except (TransientForgeError, ForgeError) as error:
        log.warning("poll failed", error=str(error))
        asked = error.retry_after if isinstance(error, TransientForgeError) else None
        wait = max(runtime.settings.forges[name].poll_seconds, asked or 0)
    await runtime.store.polls.done(repo_key, items, cursor, runtime.clock() + wait)


async def _poll_repository(
    runtime: Runtime, repo_key: str, due: DuePoll
) -> tuple[Sequence[ForgeEvent], str | None]:
    """A renamed repository keeps its row and its cursor, and is polled again at once under its new name."""
    forge, _, repository = repo_key.partition(":")
    if due.cursor is None:
        await renames.look_up(runtime, forge, repository)
        due = await runtime.store.polls.due(repo_key) or due
    try:
        return await runtime.forge(forge).tracker(repository).poll(due.cursor, _watched(due))
    except ForgeError:
        if repo_key_of(forge, (await renames.follow(runtime, repo_key)).name) == repo_key:
            raise
        return (), due.cursor


async def _list_repositories(runtime: Runtime, name: str) -> None:
    """Only a poll that is older than the listing is dropped, since a rename may overtake the listing."""
    store, allows = runtime.store, runtime.settings.forges[name].allows
    polled = await store.polls.repo_keys(name)
    listed = {repo_key_of(name, each): each for each in await runtime.forge(name).repositories()}
    missing = polled - listed.keys()
    for repo_key in sorted(missing | (listed.keys() & await store.repositories.without_id())):
        with suppress(ForgeError):
            await renames.follow(runtime, repo_key)
    # As with webhooks, a repository is polled under any name once it has had an allowed one.
    former = await store.repositories.former_names()
    allowed = {
        repo_key for repo_key, each in listed.items() if any(map(allows, (each, *former.get(repo_key, ()))))
    }
    await store.polls.change(added=allowed - polled, gone=polled - allowed)


def _watched(due: DuePoll) -> Watched:
    open_pulls = [each for each in due.live if each.pull]
    commits = {each.head for each in open_pulls if each.head and each.reason not in CI_IS_SETTLED}
    return Watched(
        commits_awaiting_ci=frozenset(commits | {each.red_base for each in open_pulls if each.red_base}),
        pulls=frozenset(each.pull for each in open_pulls),
        base_branches=frozenset(each.base_branch for each in open_pulls if each.reason in WATCHES_BASE),
    )
