"""The advice for each hold and end: what happened, and the one sentence that tells a person what to do."""

from dataclasses import dataclass

from policy.forge_state.consent import SHORT_ID_LENGTH, consent_target
from policy.model.family import Child
from policy.model.holds import NO_CHANGE, End, Hold, Reason
from policy.model.revision import Cause
from policy.model.status import Status
from policy.model.steps import Step
from policy.model.workflow import Workflow, require
from policy.people.controls import CONTROLS, ControlSpec
from policy.stages import candidates, split

R = Reason
WAIT = "Nothing to do; it carries on by itself."
FIX_OR_RETRY = "Push a fix to the branch, give a hint with {feedback}, or use {retry} for a fresh allowance."
RESTART = "To start again, remove the `ai-ready` label and add it again."
ACCEPTANCE = (
    "Ask for a follow-up with {feedback}, undo the merge with {revert}, or accept it with {override}."
)

ADVICE: dict[Reason, tuple[str, str]] = {
    R.QUEUED: ("waiting for a free slot", WAIT),
    R.REVIEW_BACKLOG: (
        "queued until earlier pull requests are reviewed",
        "Review, merge or close one of Mergewright's pull requests, and it starts by itself. "
        "The bound is `max_unreviewed`.",
    ),
    R.MERGE_LOCK: ("waiting for its turn to merge", WAIT),
    R.BLOCKED_BY_ISSUE: ("waiting for the issues that block this one", "It starts once they are closed."),
    R.CI_RUNNING: ("waiting for CI", "It carries on when the checks report."),
    R.BASE_RED: (
        "the same checks fail on the base branch",
        "It carries on once the base is green; to have this change repaired anyway, use {resume}.",
    ),
    R.MERGE_PENDING: ("waiting for the forge to allow the merge", "It keeps trying; {stop} ends that."),
    R.IN_MERGE_QUEUE: (
        "in the merge queue",
        "It carries on when the queue merges or ejects the pull request.",
    ),
    R.FORGE_UNAVAILABLE: (
        "the forge does not answer as it should",
        "It keeps trying, and carries on by itself once the forge is back; {stop} ends that.",
    ),
    R.DISK_FULL: ("the server's disk is full", "It carries on by itself once the operator has made room."),
    R.CHILDREN_WORKING: ("the work listed here is under way", WAIT),
    R.AWAITS_MERGE: (
        "the backports begin once this is merged",
        "Nothing to do. To call them off, use {stop}.",
    ),
    R.CHILDREN_WAITING: (
        "the pull requests listed here wait for you",
        "Each says what it needs, and takes its own commands. This carries on by itself after them.",
    ),
    R.CHILD_NEEDS_PERSON: ("a part of the work needs a person", "Its own workflow says what to do."),
    R.PARENT_ENDED: ("the workflow that this belongs to has ended", "Nothing more to do here."),
    R.PART_ENDED: (
        "a part has ended without being merged",
        "Use {retry} to start that part afresh, or {stop} to leave the rest undone.",
    ),
    R.CANDIDATE_CHOSEN: (
        "it was the best attempt so far, and goes on in its parent",
        "Nothing more to do here.",
    ),
    R.CANDIDATE_DROPPED: ("an earlier attempt was better", "Nothing more to do here."),
    R.AGENT_BLOCKED: (
        "the agent cannot go on",
        "Say what to do with {feedback}, remove the cause and use {retry}, or use {stop}.",
    ),
    R.DUPLICATE: (
        "other work says that it closes this issue",
        "Use {stop} to leave it to that work, or {start} to go on anyway.",
    ),
    R.ANSWERED: ("here is an answer", "Close the issue if that settles it, or ask more with {feedback}."),
    R.ALREADY_DONE: (
        "this seems to be done already",
        "Close the issue if you agree, or say what is still wrong with {feedback}.",
    ),
    R.DECLINED: (
        "the agent advises against this change",
        "Close the issue if you agree, or say why it should be made with {feedback}.",
    ),
    R.MODEL_BUSY: ("the model is busy", WAIT),
    R.LOGS_PENDING: ("waiting for the CI logs", WAIT),
    R.QUESTIONS: (
        "the plan has open questions",
        "Answer with {feedback}, or use {start} to go on with the plan as it is.",
    ),
    R.PLAN_APPROVAL: ("the plan needs approval", "Use {start} to go on, or {feedback} to change the plan."),
    R.APPROVAL: (
        "this revision needs approval",
        "Read the diff, then use {approve}, or ask for a change with {feedback}.",
    ),
    R.REVIEW_UNRESOLVED: (
        "the review's objections still stand",
        "Overrule them with {approve}, settle the matter with {feedback}, or use {retry} for more rounds.",
    ),
    R.PUSHED_CHANGE_FAILS: (
        "the commits that were pushed to the branch do not pass the gates",
        "Push a fix, merge it yourself, or use {resume} to have the agent repair it.",
    ),
    R.IN_REVIEW: (
        "the pull request is ready for your review",
        "Merge it or use {merge}; review comments and {feedback} lead to a new revision.",
    ),
    R.CHECKS_MISSING: (
        "some checks never started",
        "Start them, or use {resume} to go on without those that are not required. If CI skips drafts, {merge} "
        "marks the pull request ready, and merges only once CI has passed.",
    ),
    R.CHECKS_STUCK: (
        "some checks have not finished in time",
        "Run them again; it carries on when they report.",
    ),
    R.CHECKS_NEED_ACTION: (
        "some checks wait for a person",
        "Approve or start them, or use {resume} to go on without those that are not required.",
    ),
    R.CHECKS_CANCELLED: ("some checks were cancelled", "Run them again, or use {retry}."),
    R.CHECKS_WITHOUT_LOGS: (
        "a check failed that has no log to repair from",
        "No command of ours fails on it. Paste its log in a code block, or say what to change with {feedback}.",
    ),
    R.LOGS_UNREADABLE: (
        "the CI logs cannot be read",
        "Give Mergewright permission to read them and use {retry}, or paste the failure in a code block.",
    ),
    R.RUNNER_FAILURE: (
        "CI's runner keeps failing",
        "The change is not at fault; mend the runner, then use {retry}.",
    ),
    R.SAME_FAILURE: ("the repair did not change the CI failure", FIX_OR_RETRY),
    R.CI_NO_CHANGE: ("the agent found nothing to change for the CI failure", FIX_OR_RETRY),
    R.CI_REPAIRS_SPENT: ("CI still fails after every allowed repair", FIX_OR_RETRY),
    R.TOO_MANY_SYNCS: (
        "the base keeps moving",
        "Merge the pull request yourself, or use {retry} at a quieter time.",
    ),
    R.TOO_MANY_EJECTIONS: (
        "the merge queue keeps ejecting the pull request",
        "Look at the queue, then use {retry}.",
    ),
    R.LEFT_QUEUE: (
        "the pull request left the merge queue with no failed check",
        "Use {resume} to queue it again.",
    ),
    R.BACK_TO_DRAFT: ("the pull request was turned back into a draft", "Mark it ready, or use {merge}."),
    R.HOLD_LABEL: (
        "the pull request is on hold",
        "Remove the label, or change the title; it then merges by itself.",
    ),
    R.WRONG_BASE: ("the pull request points at another base branch", "Point it back, or merge it yourself."),
    R.UNVERIFIED: ("neither a command nor CI has tested this change", "Check it yourself, then use {merge}."),
    R.FLAGGED: (
        "the change is flagged, so a person decides on the merge",
        "Read the flags. Then use {merge} or merge it yourself, or say what to change with {feedback}.",
    ),
    R.REVIEW_REQUIRED: (
        "the merge needs a review",
        "Have someone other than the person who started this approve this revision; it then merges by itself.",
    ),
    R.CHANGES_REQUESTED: (
        "a reviewer has requested changes",
        "It merges once they approve or their review is dismissed; {feedback} leads to a new revision.",
    ),
    R.MERGE_BLOCKED: (
        "a rule of the repository blocks the merge",
        "Satisfy the rule; it then merges by itself.",
    ),
    R.MERGE_NOT_ALLOWED: (
        "the merge needs the word of someone who may merge into the base branch",
        "Have someone who may use {merge}, or merge it by hand.",
    ),
    R.ACCEPTANCE_REJECTED: ("the merged change does not resolve the issue", ACCEPTANCE),
    R.ACCEPTANCE_INDETERMINATE: ("the merged change could not be verified", ACCEPTANCE),
    R.CONFIRM_TEXT: (
        "the issue's text needs confirming",
        "If the quoted text is what you want done, use {start}.",
    ),
    R.BAD_POLICY: (
        "the repository's policy file is not valid",
        "Mend it on the base branch, then use {resume}.",
    ),
    R.CANNOT_DELIVER: (
        "the work could not be delivered here",
        "Mend that, then use {resume}. No agent has run.",
    ),
    R.INCOMPLETE_CLONE: ("a part of the repository cannot be fetched", "Mend that, then use {resume}."),
    R.NO_BASE: (
        "the base branch cannot be used",
        "Use {stop} and name another. Or create it, or mend `base_branch` in the policy, and use {resume}.",
    ),
    R.BAD_BRANCH: (
        "the branch cannot be used",
        "Mend that and use {resume}, or use {stop} and name another.",
    ),
    R.BROKEN_ENVIRONMENT: (
        "the repository's commands cannot run",
        "Mend `setup`, `commands` or `services` in `.mergewright.toml`, which {setup} can work out for you, "
        "or have the operator install what is missing. Then use {resume}.",
    ),
    R.BLOCKED_HOST: (
        "the sandbox refused a host that the build needs",
        "Have the operator add it under `[[registries]]`, or to `egress` for more than downloads, "
        "in `mergewright.toml`, then use {resume}.",
    ),
    R.RESOURCE_LIMIT: (
        "the work ran into a limit of the sandbox",
        "Have the operator raise that setting, then use {resume}.",
    ),
    R.INTERRUPTED: (
        "Mergewright itself keeps stopping during one task",
        "Have the operator find out why, such as a lack of memory, then use {resume}.",
    ),
    R.AGENT_UNAVAILABLE: (
        "the agent cannot be started",
        "Have the operator mend it under `[agents]`, then use {resume}.",
    ),
    R.MODEL_UNAVAILABLE: (
        "the model has been unavailable for too long",
        "Use {resume} once the provider is back.",
    ),
    R.MODEL_QUOTA: ("the model provider's quota or credit is used up", "Top it up, then use {resume}."),
    R.MODEL_KEY: (
        "the model provider refused the key",
        "Have the operator mend the agent's `api_key` or cloud credentials, then use {resume}.",
    ),
    R.MODEL_REJECTED: (
        "the model provider refused the request",
        "If that is for its usage policy, reword the task or ask the provider for access. Otherwise have the "
        "operator check the agent's settings. Then use {resume}.",
    ),
    R.WORKFLOW_BUDGET: ("this workflow's budget is spent", "Raise it with {budget}, or use {stop}."),
    R.DAILY_BUDGET: (
        "a daily budget has no room",
        "It carries on by itself when there is room, after midnight UTC at the latest.",
    ),
    R.PLANNING_TIMEOUT: ("planning ran out of time", "Use {resume} to give it ten more minutes."),
    R.ROUND_CANCELLED: (
        "the round was cancelled",
        "Say what to do instead with {feedback}, or use {resume}.",
    ),
    R.FORCE_PUSHED: (
        "someone rewrote the branch",
        "Use {resume} to carry on from the branch as it is now, which drops any unpushed work, or use {stop}.",
    ),
    R.BASE_REWRITTEN: (
        "the branch holds commits that were removed from the base branch",
        "People's commits are on it too, so rebase it yourself, force-push it, and use {resume}.",
    ),
    R.PUSH_REFUSED: (
        "the push was refused",
        "Grant the permission or relax the rule that is named, and use {resume}; the patch is kept.",
    ),
    R.COMMIT_RULES: (
        "no commit message fits the repository's rules",
        "Relax the rule and use {resume}, or set `commit_title` in `.mergewright.toml` and start again.",
    ),
    R.CHECKOUT_NOT_CLEAN: (
        "the base branch was not fast-forwarded",
        "Run the command above yourself, or remove the cause and use {resume}.",
    ),
    R.REVERT_CONFLICTS: ("the revert conflicts with later commits", "Revert it by hand, then use {done}."),
    R.PLANNED: ("the plan is ready", "Use {start} to have it carried out, or {feedback} to change it."),
    R.PATCH_READY: (
        "the patch is ready, and nothing was pushed",
        "Get it with {diff}, or use {start} to have it pushed.",
    ),
    R.BRANCH_READY: ("the change is on its branch", "Review and merge the branch, or use {merge}."),
    R.FIXED: (
        "the pull request is fixed",
        "Read the new commits and merge it, or ask for more with `/ai fix <text>`.",
    ),
    R.NOTHING_TO_FIX: (
        "no check fails and nothing is in conflict",
        "To have something changed, comment `/ai fix <text>`.",
    ),
    R.EVALUATED: ("each case has been attempted", "Read the scorecard."),
    R.RESOLVED: ("it resolves the case", "Nothing more to do here."),
    R.UNRESOLVED: ("it does not resolve the case", "Nothing more to do here."),
    R.NOT_SCORED: ("the attempt could not be run, and counts for nothing", "Nothing more to do here."),
    R.EVAL_BUDGET: (
        "the evaluation has reached its `--budget`",
        "Run `mergewright eval` again with a larger one.",
    ),
    R.EVAL_INTERRUPTED: (
        "the evaluation could not go on",
        "Mend the cause, and run `mergewright eval` again.",
    ),
    R.BACKPORTED: ("each branch has been dealt with", "Nothing more to do."),
    R.ALREADY_THERE: ("not needed, since nothing is left to change on that branch", "Nothing more to do."),
    R.NOT_NEEDED: (
        "not needed, since its new tests pass on that branch without it "
        "(`/ai backport <branch> anyway` overrules this)",
        "Nothing more to do.",
    ),
    R.MERGED: ("the change is merged", "Nothing more to do."),
    R.CONFIRMED: ("the change is merged and verified", "Nothing more to do."),
    R.OVERRIDDEN: ("the merged change was accepted by override", "Nothing more to do."),
    R.REVIEWED: ("the review is posted", "Nothing more to do."),
    R.SETUP_OFFERED: (
        "a setup has been rehearsed, and is offered in a pull request",
        "Read it and merge it. Then resume any workflow that waits for the environment.",
    ),
    R.DONE: ("finished on request", "Nothing more to do."),
    R.GATES_FAILED: (
        "the change does not pass its gates, and was not pushed",
        "Give a hint with {feedback}, or use {retry} for a fresh allowance of repairs.",
    ),
    R.AGENT_FAILED: ("the agent did not deliver", "Use {retry} to try the same step again."),
    R.MERGE_FAILED: ("the forge refused the merge", "Mend the cause or merge it yourself, then use {retry}."),
    R.FORGE_ERROR: ("the forge or git would not do what was asked", "Mend the cause, then use {retry}."),
    R.ISOLATION: (
        "the sandbox is not available",
        "Have the operator run `mergewright doctor`, then use {retry}.",
    ),
    R.INTERNAL_ERROR: (
        "Mergewright ran into a fault of its own",
        "Have the operator read the log, then use {retry}.",
    ),
    R.STOPPED: ("stopped on request", RESTART),
    R.LABEL_REMOVED: ("the `ai-ready` label was removed", "To start again, add it again."),
    R.ISSUE_CLOSED: ("the issue was closed", "To start again, reopen it and set the `ai-ready` label anew."),
    R.PULL_CLOSED: ("the pull request was closed", RESTART),
    R.HEAD_MOVED: (
        "the pull request has new commits",
        "Read them, then ask again if the work is still wanted.",
    ),
    R.STRANGER_REFUSED: (
        "this repository takes no work from people without write permission",
        "Open an issue of your own for the work, and label that one.",
    ),
    R.OUT_OF_TIME: ("it reached the limit of active time", "Split the work into smaller issues."),
    R.REVERTED: ("a revert is ready", "Merge the revert to take the change back; the issue stays open."),
}
DETAIL_NAMES = {
    R.BLOCKED_BY_ISSUE: "Blocked by",
    R.HOLD_LABEL: "Held by",
    R.BLOCKED_HOST: "Hosts",
    R.RESOURCE_LIMIT: "Setting",
    R.CHANGES_REQUESTED: "Reviewers",
    R.COMMIT_RULES: "Patterns",
    R.REVERT_CONFLICTS: "Files",
    **dict.fromkeys((R.STOPPED, R.DONE), "Asked for by"),
    **dict.fromkeys((R.APPROVAL, R.REVIEW_UNRESOLVED, R.GATES_FAILED, R.PUSHED_CHANGE_FAILS), "Gates"),
    **dict.fromkeys((R.CI_RUNNING, R.BASE_RED, R.RUNNER_FAILURE, R.SAME_FAILURE, R.CI_NO_CHANGE), "Checks"),
    **dict.fromkeys((R.CI_REPAIRS_SPENT, R.CHECKS_MISSING, R.CHECKS_STUCK, R.CHECKS_NEED_ACTION), "Checks"),
    **dict.fromkeys((R.CHECKS_CANCELLED, R.CHECKS_WITHOUT_LOGS), "Checks"),
}
"""The label for each reason whose detail is a list of names and not a sentence."""
PAUSED = ("paused on request", "Use {resume} to go on, or {stop}.")
IN_BATCH = (
    "waiting for its turn in the batch",
    "It starts by itself after the items before it, unless one of those is paused or cancelled.",
)
ASK_AGAIN = "To start again, ask with a new `/ai` comment."
WITHOUT_LABEL = "To go on, start a new workflow."

TITLE_BY_CAUSE = {
    Cause.GATES: "Repair",
    Cause.REVIEW: "Address the review",
    Cause.FEEDBACK: "Address feedback",
    Cause.CI: "Repair CI",
    Cause.CONFLICT: "Resolve conflicts",
}


@dataclass(frozen=True, slots=True)
class Advice:
    """What happened and what to do next. It is Markdown, and all of it is our own text."""

    what: str
    next: str


def advice(workflow: Workflow, *, in_comments: bool) -> Advice | None:
    """The advice names controls as `/ai` commands in comments, and as command lines elsewhere."""
    if workflow.is_paused and not workflow.ended:
        what, sentence = PAUSED
    elif workflow.reason:
        what, sentence = ADVICE[workflow.reason]
    else:
        return None
    if sentence == RESTART and not workflow.request.by_label:
        sentence = ASK_AGAIN if workflow.subject.pull else WITHOUT_LABEL
    if workflow.reason is R.IN_REVIEW and workflow.is_untrusted:
        sentence = sentence.replace(" or use {merge}", " yourself")
    what, sentence = _adapted(workflow, what, sentence)
    # No comment reaches a workflow that only reports where it was asked for.
    is_unheard = in_comments and workflow.request.asked_in is not None
    if is_unheard and workflow.reason is not R.SETUP_OFFERED:
        sentence += " Or comment `/ai setup: <hint>` to begin anew."
    commands = {
        name: _command(workflow, spec, in_comments and not is_unheard) for name, spec in CONTROLS.items()
    }
    commands["setup"] = "`/ai setup`" if in_comments else "`mergewright policy check --run --agent`"
    return Advice(what, sentence.format(diff=f"`mergewright workflows diff {workflow.id}`", **commands))


def _adapted(workflow: Workflow, what: str, sentence: str) -> tuple[str, str]:
    """The words for a workflow that is split, is a part, is in a batch, or has no issue to close."""
    reason, is_split = None if workflow.is_paused else workflow.reason, split.is_split(workflow)
    if reason is R.QUEUED and workflow.batch and require(workflow.parent).position and not workflow.base:
        return IN_BATCH
    if reason is R.CHILDREN_WORKING and (is_split or candidates.current(workflow)):
        return "the parts are under way" if is_split else "a fresh attempt is under way", sentence
    if reason is R.PLAN_APPROVAL and is_split:
        return (
            "this is best done in parts",
            "Use {start} to have each made as its own pull request, or {feedback} to change the plan.",
        )
    if reason in NO_CHANGE and not workflow.subject.issue:
        return what, "If that does not settle it, say more with {feedback}."
    if sentence == ACCEPTANCE and is_split:
        return what, "Ask for a follow-up with {feedback}, or accept it with {override}."
    if sentence == WITHOUT_LABEL and workflow.is_part and workflow.cited_issue:
        return what, "To start this part afresh, use `/ai retry` on the issue."
    return what, sentence


def behind_item(number: int, status: Status) -> Advice:
    """The words for an item of a batch that an earlier one holds up. `number` counts from 1."""
    what = f"waiting for item {number} of its batch"
    if status is Status.CANCELLED:
        return Advice(f"{what}, which was cancelled", f"Delete item {number}, and this one starts.")
    if status in (Status.PAUSED, Status.PLANNING_TIMEOUT):
        return Advice(
            f"{what}, which needs a person", f"Item {number} says what it needs. This one starts after it."
        )
    return Advice(what, WAIT)


def child_state(child: Child) -> str:
    return "merged" if child.is_merged else ADVICE[child.reason][0] if child.reason else "under way"


def detail(stop: Hold | End) -> str:
    name = DETAIL_NAMES.get(stop.reason)
    return f"{name}: {stop.detail}" if name and stop.detail else stop.detail


def _command(workflow: Workflow, spec: ControlSpec, in_comments: bool) -> str:
    name, argument = spec.name, f" <{spec.argument}>" if spec.requires_argument else ""
    if in_comments:
        return f"`/ai{'' if name == 'feedback' else f' {name}'}{argument}`"
    if spec.is_consent and not (target := consent_target(workflow)).is_first:
        argument += f" --{'plan' if target.noun == 'plan' else 'tree'} {target.ids[0][:SHORT_ID_LENGTH]}"
    return f"`mergewright workflows {name} {workflow.id}{argument}`"


def task_title(workflow: Workflow) -> str:
    step, request = require(workflow.task).step, workflow.implementation.work_request
    by_cause = TITLE_BY_CAUSE.get(request.cause) if request and step is Step.IMPLEMENT else None
    return by_cause or require(step.spec.task_title)
