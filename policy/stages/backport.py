"""The stages of a request for backports: wait for the merge, then spawn a `cherry_pick` child for each branch."""

from dataclasses import replace

from policy.branch_names import backport_branch
from policy.git.commits import kind_of_titles
from policy.model.family import root_id
from policy.model.holds import End, Hold, Reason
from policy.model.pipeline_names import CHERRY_PICK
from policy.model.stage_state import Backport, BackportTarget, Brief
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.stages.children import clear_merge, new_child, spawn, wait_for


def decide(workflow: Workflow, now: float) -> Decision | None:
    source = require(workflow.observed.given_pull)
    if source.state != "merged":
        return End(Reason.PULL_CLOSED) if source.state == "closed" else Hold(Reason.AWAITS_MERGE)
    if wanted := workflow.backport.wanted:
        for target in wanted:
            workflow = spawn(workflow, _child(workflow, target, now))
        return replace(workflow, backport=Backport())
    latest = {child.key: child for child in workflow.children}.values()
    live = [child for child in latest if not child.ended]
    # A failure is told only when that keeps no other branch's question from being asked.
    failed = [] if any(child.question for child in live) else [c for c in latest if c.state == "failed"]
    return clear_merge(workflow) or wait_for(workflow, [*live, *failed]) or End(Reason.BACKPORTED)


STAGE = Stage(decide)


def with_targets(workflow: Workflow, *targets: BackportTarget) -> Workflow:
    """Add branches. Asking twice does no harm: a branch is tried again only after a failure, or if forced."""
    latest = {child.key: child for child in workflow.children}

    def is_new(target: BackportTarget) -> bool:
        child = latest.get(target.branch)
        if child is None or child.state in ("failed", "cancelled"):
            return True
        return target.is_forced and child.reason is Reason.NOT_NEEDED

    wanted = {each.branch: each for each in filter(is_new, (*workflow.backport.wanted, *targets))}
    return replace(workflow, backport=Backport(wanted=tuple(wanted.values())))


def _child(parent: Workflow, target: BackportTarget, now: float) -> Workflow:
    """The child for one branch. Merged code counts as trusted, but the description does not, and is left out."""
    source, branch, original = require(parent.observed.given_pull), target.branch, parent.request.title
    title = f"{original} (backport to {branch})"
    text = f"Backport to {branch} of the change that was merged into {source.base} as {source.merge_commit}."
    child = new_child(parent, "backport", branch, now)
    name = backport_branch(source.number, branch, root_id(parent.id), len(parent.children) + 1)
    brief = Brief(
        title=title,
        # Most backports are fixes, and a title that says nothing must not spare one its proof.
        kind="chore" if kind_of_titles([original]) == "chore" else "fix",
        summary="",
        paths=("**",),
        criteria=(f"The change does on {branch} what the original did on {source.base}, and nothing else.",),
    )
    return replace(
        child,
        request=replace(
            child.request,
            pipeline=CHERRY_PICK,
            title=title,
            text=text,
            head=None,
            from_stranger=False,
            comments=(),
        ),
        subject=replace(child.subject, pull=None, base_branch=branch, branch=name),
        brief=brief,
        backport=Backport(source=source, is_forced=target.is_forced),
    )
