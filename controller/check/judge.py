"""Judges a change by the functions of a workflow's `gates` stage, in a data folder of its own."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from controller.check.changes import CheckedChange
from controller.check.local_runs import local_context, local_workflow, runtime_in
from controller.context import environments
from controller.context.faults import TaskFailed
from controller.context.step import StepContext
from controller.effects.gates import judge_revision, static_gates
from controller.messages.terminal import cause_of, tail_of
from controller.process import janitor, locks
from controller.process.runtime import Runtime
from controller.settings import Settings
from controller.user_input import UsageError
from policy.config.keys import POLICY_FILE, Policy
from policy.config.policy_file import effective_policy, files_to_read
from policy.config.toml_file import BadConfig
from policy.gates.commands import flag_if_untested
from policy.model.evidence import GateResult, GateState
from policy.model.forge import Repository
from policy.model.revision import Cause, PatchSummary, TreeRef
from policy.model.stage_state import Base, Brief
from policy.model.workflow import Workflow, require
from policy.people.admission import MAX_TEXT
from policy.stages.implement import with_revision

FOLDER = "check"


@asynccontextmanager
async def check_runtime(
    settings: Settings, *, with_sandbox: bool = True, only: str | None = None
) -> AsyncIterator[Runtime]:
    """Open the runtime that all checks share. It keeps environments, and shares none with workflows."""
    folder = settings.data_dir / FOLDER
    locks.make_data_dir(settings.data_dir)
    with locks.explain_write_errors():
        folder.mkdir(settings.data_dir.stat().st_mode, exist_ok=True)
    with locks.shared_folder_lock(folder) as (is_alone, admit_others):
        async with runtime_in(settings, folder, only) as runtime:
            if with_sandbox:
                await runtime.open_sandbox()
                if is_alone:
                    await janitor.clean_up(runtime)
            admit_others()
            yield runtime


async def judge_change(
    runtime: Runtime, folder: Path, change: CheckedChange, on_command: Callable[[str], None] = lambda _: None
) -> Sequence[GateResult]:
    """Run every gate and experiment. Raises UsageError where a workflow would stop for its environment."""
    workflow = await change_at_gates(runtime, folder, change)
    if not workflow.policy.commands:
        raise UsageError(
            f"No test command was found on the base. Name one under [[commands]] in {POLICY_FILE}, and commit "
            "that to the base. `--history 1` runs the gates that need none."
        )
    try:
        async with local_context(runtime, workflow, on_command) as context:
            # After a failure here nothing would run, so nobody should wait for the base's setup and tests.
            gates = await static_gates(context, await context.mirror.changes(change.merge_base, change.head))
            if any(gate.state is GateState.FAILED for gate in gates):
                return gates
            baseline = await environments.baseline(context, context.workspace("scratch"), change.merge_base)
            context.workflow = workflow.with_preparation(baseline=baseline)
            return flag_if_untested(*await judge_revision(context))
    except TaskFailed as failure:
        stop = require(failure.stop)
        raise UsageError(f"It cannot be judged. {cause_of(stop)}\n{tail_of(stop.evidence)}") from None


async def change_at_gates(runtime: Runtime, folder: Path, change: CheckedChange) -> Workflow:
    """Fetch the change, and make it the revision of a new workflow."""
    context = StepContext(runtime, new_workflow(runtime, folder, change))
    await context.at_remote(lambda remote: context.mirror.fetch_with_tags(remote, change.base))
    await context.at_remote(lambda remote: context.mirror.fetch_unpushed(remote, change.head))
    policy, ref = await PolicyReader().of(context, change), await tree_ref_of(context, change)
    return at_gates(context.workflow, change, policy, ref, await context.summarize_patch(ref))


def new_workflow(runtime: Runtime, folder: Path, change: CheckedChange) -> Workflow:
    """The commit messages stand for the issue."""
    return local_workflow(runtime, folder, "\n\n".join([*change.messages, change.head])[:MAX_TEXT])


class PolicyReader:
    """Reads the policies of one repository's changes. It keeps the last, since inference reads every path."""

    def __init__(self) -> None:
        self._files_to_read = lru_cache(1)(files_to_read)
        self._last: tuple[object, Policy] | None = None

    async def of(self, context: StepContext, change: CheckedChange) -> Policy:
        mirror = context.mirror
        paths = tuple(await mirror.paths(change.merge_base))
        files = await mirror.read(change.merge_base, await asyncio.to_thread(self._files_to_read, paths))
        if change.base != change.merge_base:
            files.pop(POLICY_FILE, None)
            files |= await mirror.read(change.base, [POLICY_FILE])
        if self._last is None or self._last[0] != (files, paths):
            try:
                policy = await asyncio.to_thread(effective_policy, context.settings.policy, files, paths)
            except BadConfig as error:
                raise BadConfig(f"In the base commit {change.base[:7]}: {error}") from None
            self._last = (files, paths), policy
        return self._last[1]


async def tree_ref_of(context: StepContext, change: CheckedChange) -> TreeRef:
    tree = await context.mirror.tree_of(change.head)
    return TreeRef(tree=tree, parents=(change.merge_base,), merge_base=change.merge_base)


def at_gates(
    workflow: Workflow, change: CheckedChange, policy: Policy, ref: TreeRef, patch: PatchSummary
) -> Workflow:
    """The workflow as it would be if an agent had just written the change."""
    request = workflow.request
    repository = Repository(default_branch=change.base_branch, url=workflow.subject.repository, private=True)
    workflow = replace(
        workflow,
        base=Base(repository=repository, commit=change.merge_base, policy=policy),
        brief=Brief(title=request.title, kind=change.kind, summary=request.text, criteria=()),
    )
    return with_revision(workflow, Cause.PERSON, ref, patch)
