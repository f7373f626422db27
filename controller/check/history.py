"""Judges many commits of a local repository by the gates that run nothing."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from adapters.forges.local import LocalHost
from adapters.git.errors import GitError
from adapters.git.mirrors.mirror import Mirror
from controller.check.changes import CheckedChange
from controller.check.judge import PolicyReader, at_gates, new_workflow, tree_ref_of
from controller.check.local_runs import LocalContext
from controller.context.step import stats_of
from controller.effects.gates import static_gates
from controller.process.runtime import Runtime
from controller.user_input import UsageError
from policy.model.evidence import GateResult
from policy.model.revision import PatchSummary
from policy.path_patterns import matches


@dataclass(frozen=True, slots=True)
class JudgedCommit:
    """A commit with its gates' results."""

    change: CheckedChange
    gates: Sequence[GateResult]
    edits_tests: bool


async def judge_history(
    runtime: Runtime, folder: Path, changes: Sequence[CheckedChange]
) -> AsyncIterator[JudgedCommit]:
    """No sandbox needs the objects, so they are read in place. To fetch them would copy the whole history."""
    policies, git_folder = PolicyReader(), Path((await LocalHost(folder).remote()).url)
    with TemporaryDirectory(prefix="mergewright-history-") as temporary:
        mirror = Mirror(Path(temporary, "mirror.git"), runtime.network, borrows_from=git_folder)
        for change in changes:
            context = LocalContext(runtime, new_workflow(runtime, folder, change))
            context.mirror = mirror
            try:
                yield await _judge(context, policies, change)
            except GitError as error:
                raise UsageError(
                    f"Cannot read commit {change.head[:7]}. If the clone was made with --filter, "
                    f"clone it again without. {error}"
                ) from None


async def _judge(context: LocalContext, policies: PolicyReader, change: CheckedChange) -> JudgedCommit:
    files = await context.mirror.changes(change.merge_base, change.head)
    policy = await policies.of(context, change)
    # No other revision is compared with this one, so the commit can stand for the patch's id.
    patch = PatchSummary(id=change.head, paths=tuple(each.path for each in files), stats=stats_of(files))
    context.workflow = at_gates(context.workflow, change, policy, await tree_ref_of(context, change), patch)
    edits_tests = any(each.old and matches(policy.test_paths, each.old.path) for each in files)
    return JudgedCommit(change, await static_gates(context, files), edits_tests)
