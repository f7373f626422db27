"""The jobs that start from a pull request, and what starts each. A new job is one more row of `JOBS`."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from policy.config.keys import Mode, Policy
from policy.errors import BadArgument
from policy.forge_state.reporting import reports_due
from policy.model.events import Trigger
from policy.model.forge import Check, CheckState, Pull, PullDetails
from policy.model.holds import Reason
from policy.model.pipeline_names import BACKPORT, FIX, FIXES, REVIEW, UPDATE
from policy.model.workflow import Update, Workflow, require
from policy.people.control_arguments import backport_targets
from policy.people.controls import ANSWERS, MAX_FEEDBACK
from policy.slash_commands.parser import UNCLEAR, SlashCommand
from policy.stages.backport import with_targets
from policy.text.outbound import clip

FIX_CRITERIA = (
    "CI passes on the pull request.",
    "The pull request still does all that its author meant it to.",
)
SHARED_CONTROLS = ("stop", "pause", "resume", "retry", "budget")
"""What a workflow takes from the comments on a pull request that it does not write, such as one that it reviews."""
STOPPED_BY_A_PERSON = (Reason.STOPPED, Reason.LABEL_REMOVED)


@dataclass(frozen=True, slots=True, kw_only=True)
class JobInput:
    """What a job's workflow is built from: its argument, and the pull request as admission found it."""

    pull: Pull
    details: PullDetails
    argument: str = ""
    may_push: bool = False
    """The forge lets us push to the pull request's branch, and it is neither protected nor the default one."""
    branches: Collection[str] = ()
    """Those of the repository, for a job that `names_branches`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PullJob:
    """One kind of work on a pull request."""

    pipeline: str
    command: str | None = None
    """A pattern for all that follows `/ai` in a request for it. Its group, if it has one, is the argument."""
    states: tuple[str, ...] = ("open",)
    trigger: Trigger = Trigger.NOTHING
    """What starts it unasked, where the default branch's policy enables it and wants it for this pull request."""
    is_enabled: Callable[[Policy], bool] = lambda policy: False
    is_wanted: Callable[[Policy, Pull, PullDetails], bool] = lambda policy, pull, details: True
    max_automatic: int = 2
    """How many runs in a row no person need ask for. This keeps two bots from waking each other for ever."""
    build: Callable[[Workflow, JobInput], Workflow]
    """Makes a workflow that is on the pull request into one for this job. Raises BadArgument."""
    names_branches: bool = False
    extend: Callable[[Workflow], Update] | None = None
    """Adds a new request to the workflow that is at this job already. Without it, the request is refused."""

    @property
    def is_fix(self) -> bool:
        return self.pipeline in FIXES

    def is_for_writer(self, argument: str) -> bool:
        """Whether a workflow that writes the pull request takes the request as feedback, as `/ai review the names`."""
        return self.is_fix or (self.pipeline == REVIEW and bool(argument))


def is_by_fix_bot(policy: Policy, pull: Pull, details: PullDetails) -> bool:
    """`[bot]` may be left out only for an app that can push here, since anyone can give an app any name."""
    login = details.author.login.casefold()
    names = {login, login.removesuffix("[bot]") if details.fork is None else login}
    return bool(login) and not names.isdisjoint(each.strip().casefold() for each in policy.fix_bots)


def _build_fix(workflow: Workflow, given: JobInput) -> Workflow:
    """Without the right to push, the task branch stays one of ours, and gets a pull request of its own."""
    subject, request = workflow.subject, workflow.request
    if len(given.argument) > MAX_FEEDBACK:
        raise BadArgument(f"The text after `/ai fix` may have at most {MAX_FEEDBACK:,} characters.")
    if given.may_push:
        subject = replace(subject, branch=given.details.branch, fork=given.details.fork, strategy="current")
    brief = replace(require(workflow.brief), kind="chore", summary="", criteria=FIX_CRITERIA)
    workflow = replace(workflow, subject=subject, brief=brief)
    return workflow.with_more_feedback(request.as_feedback(given.argument)) if given.argument else workflow


def _build_review(workflow: Workflow, given: JobInput) -> Workflow:
    """The policy's mode is for changes, and a review makes none."""
    request = replace(workflow.request, mode=Mode.NO_PUSH)
    return replace(workflow, request=request).with_pull_review(focus=clip(given.argument, MAX_FEEDBACK))


def _build_backport(workflow: Workflow, given: JobInput) -> Workflow:
    targets = backport_targets(given.argument, given.branches, given.pull.base)
    return with_targets(workflow.with_publication(pull=None), *targets)


JOBS = {
    job.pipeline: job
    for job in (
        PullJob(pipeline=FIX, command=r"(?:please,? )?(?:fix\W*|([*_`]*fix\b.*))", build=_build_fix),
        PullJob(
            pipeline=REVIEW,
            command=r"(?:please,? )?[*_`]*review\b(?:(?:\W+(?:this|it|again|please|pr|mr)\b)*\W*|[:,]?\s+(.*))",
            trigger=Trigger.PUSH,
            is_enabled=lambda policy: policy.review_pulls,
            is_wanted=lambda policy, pull, details: not pull.draft,
            max_automatic=10,
            build=_build_review,
        ),
        PullJob(
            pipeline=BACKPORT,
            command=r"(?:please,? )?[*_`]*back-?port\b[*_`]*(.*)",
            states=("open", "merged"),
            build=_build_backport,
            names_branches=True,
            extend=lambda new: lambda live: with_targets(live, *new.backport.wanted),
        ),
        PullJob(
            pipeline=UPDATE,
            trigger=Trigger.RED_CI,
            is_enabled=lambda policy: bool(policy.fix_bots),
            is_wanted=is_by_fix_bot,
            build=_build_fix,
        ),
    )
}


def jobs_to_ask_for() -> list[str]:
    return [job.pipeline for job in JOBS.values() if job.command]


def job_named_by(command: SlashCommand) -> tuple[PullJob, str] | None:
    """The job and its argument. The parser takes a job's name with more words for feedback."""
    text = command.argument if command.name == "feedback" else command.name
    for job in JOBS.values():
        if job.command and (found := re.fullmatch(job.command, text, re.IGNORECASE | re.DOTALL)):
            return job, "".join(found.groups(""))
    return None


def jobs_asked_for(commands: Sequence[SlashCommand]) -> list[tuple[PullJob, str]]:
    """A comment that may also mean "wait" starts nothing."""
    is_unclear = any(each.name == UNCLEAR for each in commands)
    return [] if is_unclear else list(filter(None, map(job_named_by, commands)))


def is_handled(commands: Sequence[SlashCommand], on_pull: Sequence[Workflow]) -> bool:
    """Whether a comment does something on a pull request that none of these workflows writes."""
    is_control = any(each.name in (*SHARED_CONTROLS, UNCLEAR) for each in commands)
    is_answer = any(is_answer_for(workflow, each) for workflow in on_pull for each in commands)
    return bool(jobs_asked_for(commands) or (is_control and on_pull) or is_answer)


def is_answer_for(workflow: Workflow, command: SlashCommand) -> bool:
    """Whether the command answers a question that the workflow has asked for one of its children."""
    return workflow.asking is not None and command.name in ANSWERS


def unused_triggers(policy: Policy) -> Trigger:
    unasked = (Trigger.PUSH, Trigger.RED_CI)
    return Trigger(sum(each for each in unasked if not jobs_triggered_by(each, policy)))


def jobs_triggered_by(triggers: Trigger, policy: Policy) -> list[PullJob]:
    return [job for job in JOBS.values() if job.trigger & triggers and job.is_enabled(policy)]


def check_state(job: PullJob, pull: Pull) -> None:
    if pull.state not in job.states:
        states = " or ".join(job.states)
        raise BadArgument(
            f"The pull request is {pull.state}, and a {job.pipeline} needs one that is {states}."
        )


def is_red(checks: Sequence[Check]) -> bool:
    return any(each.state is CheckState.FAILED and not each.may_fail for each in checks)


def may_yet_fail(checks: Sequence[Check], policy: Policy, waited: float) -> bool:
    """Whether CI is still worth waiting for, that many seconds after the push."""
    if not checks:
        return waited < policy.checks_appear_seconds
    return waited < policy.checks_finish_seconds and any(each.state is CheckState.PENDING for each in checks)


def is_news_to(earlier: Workflow | None, head: str) -> bool:
    """Whether to start unasked after this workflow: never twice on one head, nor once a person has stopped it."""
    if earlier is None:
        return True
    seen = (earlier.request.head, earlier.publication.pushed)
    return head not in seen and earlier.reason not in STOPPED_BY_A_PERSON


def counted(workflow: Workflow, earlier: Workflow | None) -> Workflow:
    """Count a run that no person asked for, or raise BadArgument if there have been too many in a row."""
    runs = (earlier.request.automatic_runs if earlier else 0) + 1
    if runs > JOBS[workflow.request.pipeline].max_automatic:
        raise BadArgument(
            f"Mergewright has worked here {runs - 1} times in a row unasked, and now waits for a person."
        )
    return replace(workflow, request=replace(workflow.request, automatic_runs=runs))


def succession(new: Workflow, earlier: Workflow) -> Literal["start", "wait", "extend", "replace", "skip"]:
    """What becomes of a request for a job that an earlier workflow has on this pull request. Raises BadArgument."""
    extends = JOBS[new.request.pipeline].extend is not None
    if earlier.ended:
        # A new workflow silences the earlier one, which may have yet to say how its own request ended.
        return "wait" if extends and reports_due(earlier) else "start"
    if extends:
        return "extend"
    if earlier.is_on_given_pull and earlier.request.head != new.request.head:
        return "replace"
    if new.request.by_policy:
        return "skip"
    raise BadArgument("That is under way already. If it waits for a person, an earlier comment says why.")
