"""Finds an evaluation's cases in a local repository."""

from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from adapters.forges.local import LocalHost
from controller.check.local_runs import local_workflow
from controller.context import bases
from controller.context.step import StepContext
from controller.evaluation import past_changes
from controller.evaluation.cases import CaseMaker, cutoff_at
from controller.process.runtime import Runtime
from policy.evaluation.sources import Instance
from policy.model.evaluation import Case, Skipped

MAX_SKIPPED_IN_A_ROW = 15
"""By then the history has reached a time whose tests no longer run."""


async def find_cases(
    runtime: Runtime,
    repository: Path,
    head: str,
    *,
    count: int | None,
    instances: Sequence[Instance] | None,
    instances_file: Path | None,
    on_command: Callable[[str], None],
) -> AsyncIterator[Case | Skipped]:
    """Yield each change that was tried, until `count` of them are cases."""
    host, context = LocalHost(repository), StepContext(runtime, local_workflow(runtime, repository, "eval"))
    remote = await host.remote()
    await context.mirror.fetch_unpushed(remote, head)
    git_folder, data = Path(remote.url), runtime.settings.data_dir.resolve()
    places = {repository: repository / ".git", git_folder: git_folder / "HEAD", data: data / "mirrors"}
    places |= {instances_file: instances_file} if instances_file else {}
    maker = CaseMaker(runtime, repository, await cutoff_at(context, head), places, on_command)
    if instances is None:
        policy = await bases.policy_in(context, head, await context.mirror.paths(head))
        listed = past_changes.from_history(context, head, policy)
    else:
        listed = past_changes.from_instances(host, instances)
    found = skipped = 0
    async for each in listed:
        made = each if isinstance(each, Skipped) else await maker.make(each)
        yield made
        found, skipped = (found + 1, 0) if isinstance(made, Case) else (found, skipped + 1)
        if found == count or (instances is None and skipped == MAX_SKIPPED_IN_A_ROW):
            return
