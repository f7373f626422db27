"""Lists the changes that may serve as cases: from a repository's history, or from SWE-bench's instances."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from adapters.forges.local import LocalHost
from adapters.forges.protocol import NotFound
from controller.check.changes import last_changes
from controller.context.step import StepContext
from controller.process.runtime import Runtime
from policy.config.keys import Policy
from policy.evaluation.sources import Instance, closed_issues, without_trailers
from policy.gates.experiments.parts import split
from policy.gates.inert import is_inert
from policy.git.submodules import http_url
from policy.model.diff import SUBMODULE, FileChange
from policy.model.evaluation import Skipped
from policy.text.inbound import visible_text

SEARCHED_COMMITS = 5000


@dataclass(frozen=True, slots=True, kw_only=True)
class PastChange:
    """A past change, as a commit or as patches, that has yet to be checked."""

    id: str
    base: str
    text: str
    issue: int | None = None
    commit: str | None = None
    patch: str = ""
    test_patch: str = ""

    @property
    def title(self) -> str:
        return self.text.strip().partition("\n")[0][:100]


async def from_history(
    context: StepContext, head: str, policy: Policy
) -> AsyncIterator[PastChange | Skipped]:
    """The fixes and features that change both tests and source, the newest first. The mirror must have `head`."""
    host = LocalHost(context.subject.repository)
    url = (http_url(await host.upstream_url()) or "").rstrip("/").removesuffix(".git")
    for change in await last_changes(host, head, SEARCHED_COMMITS, None):
        if change.kind != "chore" and _is_tested(
            policy, await context.mirror.changes(change.base, change.head)
        ):
            text = without_trailers(change.messages[0])
            past = PastChange(id=change.head[:12], base=change.base, commit=change.head, text=text)
            yield await _with_issue(context.runtime, url, past)


def _is_tested(policy: Policy, changes: Sequence[FileChange]) -> bool:
    if len(changes) > policy.max_changed_files or any(
        each.new and each.new.mode == SUBMODULE for each in changes
    ):
        return False
    parts = split(policy, changes)
    return any(each.new for each in parts.tests) and not all(map(is_inert, parts.source))


async def _with_issue(runtime: Runtime, url: str, past: PastChange) -> PastChange:
    """Comments are left out, since they often tell how it was solved."""
    for number in closed_issues(past.text, url):
        for forge in runtime.forges.values():
            if found := forge.parse_issue_url(f"{url}/issues/{number}"):
                with suppress(NotFound):
                    issue = await forge.tracker(found[0]).issue(number)
                    return replace(past, issue=number, text=f"{issue.title}\n\n{visible_text(issue.body)}")
    return past


async def from_instances(
    host: LocalHost, instances: Sequence[Instance]
) -> AsyncIterator[PastChange | Skipped]:
    for each in instances:
        base = await host.resolve(each.base_commit)
        past = PastChange(
            id=each.instance_id,
            base=base or "",
            text=each.problem_statement,
            patch=each.patch,
            test_patch=each.test_patch,
        )
        if not base:
            yield Skipped(past.id, past.title, "The repository lacks its base commit.")
        elif not past.title:
            yield Skipped(past.id, past.title, "Its problem_statement is empty.")
        else:
            yield past
