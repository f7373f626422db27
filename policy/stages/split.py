"""The `split` stage: each part of a plan becomes a child with its own pull request, once those before it are merged."""

from collections.abc import Sequence
from dataclasses import replace

from policy.model.family import Child
from policy.model.holds import Hold, Reason
from policy.model.results import Plan
from policy.model.stage_state import Duplicates
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.stages.amendments import amended, in_own_words
from policy.stages.children import clear_merge, new_child, pass_feedback_on, spawn, wait_for
from policy.stages.publish import with_merge_commit


def decide(workflow: Workflow, now: float) -> Decision | None:
    if not is_split(workflow):
        return None
    children = part_children(workflow)
    begun = [child for child in children if child]
    if workflow.feedback.pending:
        return pass_feedback_on(workflow, [each for each in begun if not each.is_merged])
    if clearing := clear_merge(workflow):
        return clearing
    ready = [
        index
        for index, part in enumerate(require(workflow.planning.plan).parts)
        if children[index] is None and all(_is_finished(children[each]) for each in part.after)
    ]
    if ready:
        return spawn(workflow, *(_new_part(workflow, index, now) for index in ready))
    hold = wait_for(
        workflow, [each for each in begun if not _is_finished(each) and each.state != "cancelled"]
    )
    is_asking = hold is not None and hold.reason is Reason.CHILD_NEEDS_PERSON
    if not is_asking and any(each.state == "cancelled" and not each.is_merged for each in begun):
        return Hold(Reason.PART_ENDED)
    return hold or Step.COLLECT_PARTS


def on_retry(workflow: Workflow, reason: Reason) -> Workflow:
    """A part that was stopped, or whose pull request was closed, starts afresh."""
    if reason is not Reason.PART_ENDED:
        return workflow
    children = enumerate(part_children(workflow))
    ended = [index for index, each in children if each and each.state == "cancelled" and not each.is_merged]
    return spawn(workflow, *(_new_part(workflow, index, workflow.created_at) for index in ended))


STAGE = Stage(decide, on_retry)


def is_split(workflow: Workflow) -> bool:
    """A follow-up to the merged parts is one ordinary change."""
    plan = workflow.planning.plan
    return plan is not None and plan.outcome == "split" and not workflow.subject.is_follow_up


def part_children(workflow: Workflow) -> list[Child | None]:
    """For each part of the plan, its newest child, or None if it has not begun."""
    newest = {child.key: child for child in workflow.children if child.relation == "part"}
    return [newest.get(_key(index)) for index in range(len(require(workflow.planning.plan).parts))]


def with_merged_parts(workflow: Workflow, commit: str, parts: Sequence[Workflow] = ()) -> Workflow:
    """`commit` holds every part. The whole is verified with the feedback that was given on any of them."""
    brief, logs = require(workflow.brief), (each.feedback for each in (workflow, *parts))
    received = tuple(dict.fromkeys(each for log in logs for each in log.received))
    if received and any(each.part == "criterion" for part in parts for each in require(part.brief).changes):
        brief = amended(brief, [in_own_words(received)], received)
    workflow = replace(workflow, brief=brief).with_feedback(received=received)
    # The parent has no branch of its own to delete.
    return with_merge_commit(workflow, commit).with_merging(branch_deleted=True)


def _key(index: int) -> str:
    return f"part-{index + 1}"


def _is_finished(child: Child | None) -> bool:
    """A person can drop a part with `done`."""
    return child is not None and child.ended and (child.is_merged or child.reason is Reason.DONE)


def _new_part(workflow: Workflow, index: int, now: float) -> Workflow:
    """The person approved each part's criteria, so it needs no plan of its own."""
    whole, key = require(workflow.planning.plan), _key(index)
    part, child = whole.parts[index], new_child(workflow, "part", key, now)
    if tries := sum(each.key == key for each in workflow.children):
        child = replace(child, subject=replace(child.subject, branch=f"{child.subject.branch}-{tries + 1}"))
    brief = replace(
        require(workflow.brief),
        title=part.title,
        summary=part.summary,
        criteria=part.criteria or (part.title,),
        changes=(),
    )
    request = replace(child.request, title=part.title, note=_note(whole, index))
    return replace(
        child, request=request, brief=brief, duplicates=Duplicates(known=workflow.duplicates.known)
    )


def _note(whole: Plan, index: int) -> str:
    part = whole.parts[index]
    states = dict.fromkeys(part.after, " (merged)") | {index: " (this one)"}
    return "\n".join(
        [
            f"The issue is resolved in {len(whole.parts)} pull requests. {whole.summary}",
            *(f"{at + 1}. {each.title}{states.get(at, '')}" for at, each in enumerate(whole.parts)),
            "",
            f"This change is part {index + 1} alone. It must work by itself, and leave the other parts undone.",
            part.summary,
        ]
    )
