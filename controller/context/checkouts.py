"""Checks out the tree that an agent or a gate needs, on a prepared environment."""

from adapters.git.mirrors.replay import SCRATCH_AUTHOR
from adapters.git.workspaces.environments import Environment
from adapters.git.workspaces.workspace import Workspace
from controller.context import environments
from controller.context.sandbox import SandboxContext
from policy.model.evidence import CommandRun
from policy.model.revision import TreeRef
from policy.model.workflow import require


async def for_author(context: SandboxContext, tree_ref: TreeRef, *, is_scratch: bool = False) -> Workspace:
    """The author's workspace. It keeps what the agent installed or built, until the base's environment changes.

    With `is_scratch` it is a clean copy instead, of which nothing is kept.
    """
    workspace, base = context.workspace("scratch" if is_scratch else "main"), tree_ref.merge_base
    if context.workflow.is_fix:
        # The agent needs the dependencies that the pull request asks for.
        theirs = require(context.workflow.publication.start).parents[0]
        environment, _ = await environments.for_change(context, workspace, theirs, base)
    else:
        environment, _ = await environments.for_base(context, workspace, base)
    await workspace.checkout(
        base, tree_ref.tree, clean=is_scratch, base=context.base_at(base), environment=environment
    )
    return workspace


async def for_judge(
    context: SandboxContext, commit: str, base: str, *, uncommitted: str | None = None
) -> Workspace:
    """A clean checkout of `commit`. Given its tree as `uncommitted`, `git diff HEAD` shows the change."""
    workspace, head = context.workspace("scratch"), base if uncommitted else commit
    environment, _ = await environments.for_change(context, workspace, commit, base)
    await workspace.checkout(
        head, uncommitted, clean=True, base=context.base_at(head), environment=environment
    )
    return workspace


async def for_commands(
    context: SandboxContext,
    commit: str,
    base: str,
    *,
    is_merged: bool = False,
    set_up_as: str | None = None,
    name: str = "scratch",
) -> tuple[Workspace, Environment | None, CommandRun | None]:
    """A checkout like a fresh clone of `commit` after `setup`, and the run of `setup` if that failed.

    `set_up_as` is another commit, whose environment serves this one. `name` is the workspace's.
    """
    workspace = context.workspace(name)
    environment, failed = await environments.for_change(context, workspace, set_up_as or commit, base)
    branch = context.base_at(commit if is_merged else base)
    await workspace.checkout(commit, clean=True, base=branch, environment=environment, with_edits=True)
    return workspace, environment, failed


async def commit_of(context: SandboxContext, base: str, tree: str) -> str:
    """Make an unpushed commit of the tree, since commands like `git diff origin/main...HEAD` see only commits."""
    if await context.mirror.tree_of(base) == tree:
        return base
    title = context.brief.title
    return await context.mirror.commit(tree, (base,), title, SCRATCH_AUTHOR, context.workflow.created_at)
