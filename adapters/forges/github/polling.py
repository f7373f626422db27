"""Polling for GitHub: finds the changes whose webhooks were lost.

Each poll makes a few conditional requests, which cost no quota while the answer is the same: the most
recently updated issues and pull requests, each base branch and its rules, and whether CI has moved. What
those cannot show (checks of many commits, a queue's ejection, a deleted issue) one GraphQL sweep reads. It
has no ETag, so it runs after any change, and otherwise at gaps that double.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, Unpack

from pydantic import BaseModel, ValidationError

from adapters.forges.events import Wake, after_update, poll_digest, poll_item
from adapters.forges.github import queries
from adapters.forges.github.checks import check_urls
from adapters.forges.github.installation import RepositoryApi
from adapters.forges.github.rules import Branch, rule_urls
from adapters.forges.github_style.models import IssueReply
from adapters.forges.http import PER_PAGE, Params, Rejected, parse, with_query
from adapters.forges.protocol import Forbidden, NotFound, Watched
from policy.model.events import ForgeEvent, Topic
from policy.model.forge import READY_LABEL

LONGEST_GAP = 900
_OVERLAP = 60
"""Seconds for which an update may be listed after a later one."""
_RECENT: Params = {"state": "all", "sort": "updated", "direction": "desc", "per_page": 50}
_MAX_RECENT_PAGES = 40
_FEW_COMMITS = 2
_SWEPT_AT_ONCE = 100
_PULL_TOPICS = Topic.PULL | Topic.REVIEWS | Topic.COMMENTS


class _Cursor(BaseModel):
    etag: str | None = None
    """Kept here, since the list itself is too big to cache for every repository."""
    since: float = 0
    recent: dict[int, str] = {}
    signals: dict[str, str] = {}
    swept: dict[str, str] = {}
    ready: list[int] = []
    swept_at: float = 0
    changed_at: float = 0


class Poll:
    """One poll of one repository."""

    def __init__(self, api: RepositoryApi, cursor: str | None) -> None:
        try:
            self._before, self._is_first = _Cursor.model_validate_json(cursor or ""), False
        except ValidationError:
            self._before, self._is_first = _Cursor(), True
        self._api = api
        self._now = api.app.clock()
        self._ci_changed = False
        self._cursor = self._before.model_copy()
        self._items: list[ForgeEvent] = []

    async def run(self, watched: Watched) -> tuple[Sequence[ForgeEvent], str]:
        await self._check_conversations()
        await self._check_branches_and_ci(watched)
        await self._sweep_if_due(watched)
        return self._items, self._cursor.model_dump_json()

    async def _check_conversations(self) -> None:
        updated, is_complete = await self._updated()
        changed = {
            one.number: one for one in updated if self._before.recent.get(one.number) != poll_digest(one)
        }
        if self._is_first or not is_complete:
            ready = {"state": "open", "labels": READY_LABEL, **PER_PAGE}
            listed = await self._api.get_all(f"{self._api.path}/issues", IssueReply, ready)
            changed |= {one.number: one for one in listed}
        for one in changed.values():
            self._report(
                **after_update(one.conversation, is_ready=one.is_ready, is_first_poll=self._is_first)
            )
        if updated:
            self._cursor.since = since = max(one.updated_at.timestamp() for one in updated)
            self._cursor.recent = {one.number: poll_digest(one) for one in updated if _is_after(one, since)}

    async def _updated(self) -> tuple[list[IssueReply], bool]:
        """Those updated since the last poll, and whether that is all of them."""
        found: list[IssueReply] = []
        since = self._before.since
        for page in count(1):
            condition = {"If-None-Match": self._before.etag} if page == 1 and self._before.etag else {}
            response = await self._api.request(
                "GET",
                f"{self._api.path}/issues",
                params={**_RECENT, "page": page},
                headers=condition,
                accept=(304,),
            )
            if response.status_code == 304:
                break
            if page == 1:
                self._cursor.etag = response.headers.get("etag")
            listed = parse(list[IssueReply], response.content)
            found += [one for one in listed if _is_after(one, since)]
            if not listed or "next" not in response.links:
                break
            since = since or listed[0].updated_at.timestamp()  # A first poll does not read all history.
            if not _is_after(listed[-1], since):
                break
            if page == _MAX_RECENT_PAGES:
                return found, False
        return found, True

    async def _check_branches_and_ci(self, watched: Watched) -> None:
        self._cursor.signals = {}
        for branch in sorted(watched.base_branches):
            described, rulesets = [await self._content(url) for url in rule_urls(self._api, branch)]
            found = parse(Branch, described) if described else None
            moved = self._differs(f"head {branch}", found and found.commit)
            rules_changed = self._differs(f"rules {branch}", [found and found.protection, rulesets])
            if topics := Topic.BASE * moved | (Topic.RULES | Topic.PULL) * rules_changed:
                self._report(topics=Topic(topics), branch=branch)
        for url in await self._ci_urls(watched.commits_awaiting_ci):
            self._ci_changed |= self._differs(poll_digest(url), await self._content(url))

    async def _ci_urls(self, commits: frozenset[str]) -> list[str]:
        if len(commits) <= _FEW_COMMITS:
            return [url for commit in sorted(commits) for url in check_urls(self._api, commit)]
        if "actions" not in (await self._api.token()).permissions:
            return []
        # Its total grows with each workflow run that finishes, on any commit.
        return [with_query(f"{self._api.path}/actions/runs", {"status": "completed", "per_page": 1})]

    async def _sweep_if_due(self, watched: Watched) -> None:
        before = self._before
        pulls = sorted(watched.pulls)
        commits = sorted(sha for sha in watched.commits_awaiting_ci if re.fullmatch("[0-9a-f]{40,64}", sha))
        keys = {*(f"p{number}" for number in pulls), *(f"c{sha}" for sha in commits)}
        self._cursor.swept = {key: digest for key, digest in before.swept.items() if key in keys}
        has_changes = self._ci_changed or bool(self._items) or not keys <= before.swept.keys()
        gap = min(before.swept_at - before.changed_at, LONGEST_GAP)
        if watched == Watched() or (not has_changes and self._now - before.swept_at < gap):
            return
        for at in range(0, max(len(pulls), len(commits), 1), _SWEPT_AT_ONCE):
            await self._sweep(pulls[at : at + _SWEPT_AT_ONCE], commits[at : at + _SWEPT_AT_ONCE])
        self._cursor.swept_at = self._now
        if has_changes or self._items:
            self._cursor.changed_at = self._now

    async def _sweep(self, pulls: Iterable[int], commits: Iterable[str]) -> None:
        query = queries.sweep(pulls, commits)
        found = await self._api.query(query, dict[str, Any], "repository", partial=True, label=READY_LABEL)
        if listed := found.pop("ready"):
            ready = [issue["number"] for issue in listed["nodes"]]
            for number in set(self._cursor.ready) - set(ready) - {item.issue or 0 for item in self._items}:
                self._report(topics=Topic.ISSUE, issue=number)
            self._cursor.ready = ready
        for key, value in found.items():
            self._cursor.swept[key] = poll_digest(value)
            if self._cursor.swept[key] == self._before.swept.get(key):
                continue
            if key.startswith("c"):
                self._report(topics=Topic.CI, commit=key[1:])
            else:
                self._report(topics=_PULL_TOPICS, pull=int(key[1:]))

    async def _content(self, url: str) -> bytes:
        try:
            return (await self._api.page(url)).content
        except (NotFound, Forbidden, Rejected):
            return b""

    def _differs(self, signal: str, value: object) -> bool:
        self._cursor.signals[signal] = poll_digest(value)
        return self._cursor.signals[signal] != self._before.signals.get(signal)

    def _report(self, **wake: Unpack[Wake]) -> None:
        self._items.append(poll_item(self._api.app.forge, self._api.name, wake))


def _is_after(issue: IssueReply, since: float) -> bool:
    return issue.updated_at.timestamp() >= since - _OVERLAP
