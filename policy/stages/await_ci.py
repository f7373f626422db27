"""The `await_ci` stage: wait for CI on the pushed commit. A failure is run again, and only then repaired."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from policy.ci.definition import Push
from policy.ci.failures import fingerprint_of
from policy.ci.runs import file_of
from policy.ci.verdict import CiVerdict, is_required, judge_ci, next_read_at, satisfies
from policy.forge_state.refresh import force_refresh, refresh
from policy.model.ci import CiDefinition
from policy.model.events import Topic
from policy.model.evidence import GateResult, GateState
from policy.model.forge import CHECK_NAME, Check, CheckState
from policy.model.holds import Hold, Reason
from policy.model.revision import Cause
from policy.model.stage_state import FailureLogs
from policy.model.steps import Step
from policy.model.workflow import Decision, Note, Stage, Workflow, require
from policy.stages.implement import request_work
from policy.stages.sync import sync_within_limit

OwnCheckState = Literal["pending", "skipped", "passed", "failed"]
REASON_BY_VERDICT = {
    "missing": Reason.CHECKS_MISSING,
    "stuck": Reason.CHECKS_STUCK,
    "needs_action": Reason.CHECKS_NEED_ACTION,
}
MAX_LOG_TRIES = 6
MAX_RUNNER_RERUNS = 3
QUIET_SECONDS = 30
"""After CI has shown no change for so long, one of its jobs may be waiting for our check."""
ABOUT_CI = re.compile(r"\b(ci|pipelines?|workflows?|jobs?|checks?|builds?)\b", re.IGNORECASE)
ABOUT_FAILING = re.compile(r"\b(fail\w*|red|broke\w*)\b", re.IGNORECASE)


def decide(workflow: Workflow, now: float) -> Decision | None:
    """A local repository has no CI, and a merge queue runs its own."""
    if workflow.subject.is_local or workflow.merging.enqueued:
        return None
    if workflow.observed.rules is None:
        return Step.READ_RULES
    ci, verdict = workflow.ci, ci_verdict(workflow, now)
    if ci.is_draft and not require(workflow.pull).draft:
        return _after_ready(workflow, now)
    if verdict is None or ci.definition is None or refresh(workflow, Topic.CI):
        if verdict and verdict.state == "pending" and now < next_read_at(ci):
            return Hold(Reason.CI_RUNNING, ", ".join(verdict.names), until=next_read_at(ci))
        return Step.READ_CI
    # No event tells that a job has started, so a wait ends only on a new read.
    if verdict.state != "pending" and require(ci_verdict(workflow, ci.read_at)).state == "pending":
        return Step.READ_CI
    if workflow.reported.check != (ci.commit, own_check_state(workflow, now)) and not workflow.is_as_given:
        return Step.REPORT_CHECK
    if verdict.allows_merge:
        return None
    if verdict.state in ("failed", "cancelled"):
        return _after_failure(workflow, verdict)
    if step := refresh(workflow, Topic.BASE):
        return step
    # A pull request in conflict gets no CI at all, so waiting would be in vain.
    if workflow.base_head.conflicts:
        return sync_within_limit(workflow)
    if _is_held_up_by_draft(workflow, verdict):
        return Step.MARK_READY
    until, quiet_at = verdict.deadline, _quiet_at(workflow)
    if until and now < quiet_at and own_check_state(workflow, now) == "pending":
        until = min(until, quiet_at)
    return Hold(
        REASON_BY_VERDICT.get(verdict.state, Reason.CI_RUNNING), ", ".join(verdict.names), until=until
    )


def on_retry(workflow: Workflow, reason: Reason) -> Workflow:
    return workflow.with_ci(
        logs=None,
        reruns=0,
        skip_missing=reason is Reason.CHECKS_MISSING,
        skip_waiting=reason is Reason.CHECKS_NEED_ACTION,
    )


STAGE = Stage(decide, on_retry)


def ci_verdict(workflow: Workflow, now: float) -> CiVerdict | None:
    """The verdict on the current revision, or None unless CI has been read for exactly its commit."""
    if not workflow.is_published or workflow.ci.checks is None or workflow.observed.rules is None:
        return None
    return judge_ci(workflow.ci, workflow.rules, workflow.policy, now)


def own_check_state(workflow: Workflow, now: float) -> OwnCheckState:
    """The state that our own check on the pushed commit should show."""
    verdict = ci_verdict(workflow, now)
    if verdict and verdict.allows_merge:
        return "passed"
    if workflow.ended or (verdict and verdict.state != "pending"):
        return "failed"
    is_quiet = now >= _quiet_at(workflow) or workflow.reported.check == (workflow.ci.commit, "skipped")
    return "skipped" if verdict and is_quiet and _may_skip_own_check(workflow, verdict) else "pending"


def _is_held_up_by_draft(workflow: Workflow, verdict: CiVerdict) -> bool:
    """Whether CI that has not started may be waiting for the end of a draft that is to be merged."""
    ci = workflow.ci
    if not (workflow.should_merge and ci.is_draft) or workflow.merging.was_ready or verdict.checks:
        return False
    return verdict.state == "missing" or any(file.runs_when_ready for file in require(ci.definition).files)


def _quiet_at(workflow: Workflow) -> float:
    return max(workflow.ci.since, workflow.ci.changed_at) + QUIET_SECONDS


def _may_skip_own_check(workflow: Workflow, verdict: CiVerdict) -> bool:
    """A skipped check satisfies a rule. So where ours is required, another must keep the forge from merging."""
    if not workflow.ci.checks:
        return False  # Alone it would stand in for CI, so Gitea's adapter writes it as pending.
    rules, ours = workflow.rules, Check(id="", name=CHECK_NAME, state=CheckState.PENDING)
    if rules.readable and not any(satisfies(ours, each) for each in rules.required_checks):
        return True
    return bool(verdict.checks) and all(is_required(check, rules) for check in verdict.checks)


def _after_ready(workflow: Workflow, now: float) -> Workflow:
    """Wait for the runs that the end of the draft starts, and for no others."""
    ci = workflow.ci
    definition = ci.definition or CiDefinition()
    again = [file for file in definition.files if file.runs_when_ready]

    def is_outdated(check: Check) -> bool:
        if file := file_of(check, definition):
            return file in again and require(check.run).event in ("pull_request", "pull_request_target")
        return bool(again) and check.is_job and check.state is CheckState.SKIPPED

    files = (
        replace(file, event=file.event or "pull_request") if file in again else file
        for file in definition.files
    )
    return workflow.mark_stale(Topic.CI).with_ci(
        is_draft=False,
        definition=replace(definition, files=tuple(files)),
        outdated=ci.outdated | {check.id for check in ci.checks or () if is_outdated(check)},
        since=now if again or not ci.checks else ci.since,
        reads=0,
    )


def _after_failure(workflow: Workflow, verdict: CiVerdict) -> Decision:
    """Rule out a stale base, a red base and a flaky job before an agent is paid."""
    names, jobs = ", ".join(verdict.names), [check for check in verdict.checks if check.is_job]
    if verdict.state == "cancelled":
        return Step.RERUN_CI if jobs and not workflow.ci.reruns else Hold(Reason.CHECKS_CANCELLED, names)
    if step := force_refresh(workflow, Topic.BASE):
        return step
    if workflow.base_head.behind and (not workflow.is_fix or _may_be_due_to_base(workflow, verdict)):
        return sync_within_limit(workflow)
    if _fails_on_base(workflow, verdict.checks):
        return Hold(Reason.BASE_RED, names)
    if jobs:
        return repair(workflow, jobs) if workflow.ci.reruns else Step.RERUN_CI
    # The gates ran only the commands whose paths the change touches. CI may run them all.
    logs = workflow.ci.logs
    if logs is None or logs.job_ids != {check.id for check in verdict.checks}:
        if workflow.policy.commands:
            return Step.REPRODUCE_CI
    elif logs.failures:
        return repair(workflow, verdict.checks)
    said = (f"{check.summary} {check.url}".strip() for check in verdict.checks)
    return Hold(Reason.CHECKS_WITHOUT_LOGS, names, "\n".join(said))


def _may_be_due_to_base(workflow: Workflow, verdict: CiVerdict) -> bool:
    """Someone else's branch gets a merge commit only if it needs one. CI may have tested a merge with the base."""
    found_nothing = require(workflow.revision).no_change_reason is not None
    return workflow.base_head.conflicts or found_nothing or _fails_on_base(workflow, verdict.checks)


def repair(workflow: Workflow, jobs: Sequence[Check]) -> Decision:
    """Request a repair of the failed jobs, if their logs show a new failure of the code."""
    ci, counters = workflow.ci, workflow.counters
    logs, names = ci.logs, ", ".join(sorted(check.name for check in jobs))
    if logs is None or logs.job_ids != {check.id for check in jobs}:
        return Step.READ_LOGS
    if logs.unreadable:
        return Hold(Reason.LOGS_UNREADABLE, f"{names}: {logs.unreadable}")
    evidence = "\n\n".join(failure.output for failure in logs.failures)
    if logs.runner_failed:
        return (
            Step.RERUN_CI if ci.reruns < MAX_RUNNER_RERUNS else Hold(Reason.RUNNER_FAILURE, names, evidence)
        )
    if require(workflow.revision).no_change_reason is not None:
        return Hold(Reason.CI_NO_CHANGE, names, evidence)
    if logs.fingerprint is not None and logs.fingerprint == counters.last_failure_fingerprint:
        return Hold(Reason.SAME_FAILURE, names, evidence)
    if counters.ci_repairs >= workflow.policy.ci_repairs:
        return Hold(Reason.CI_REPAIRS_SPENT, names, evidence)
    workflow = (
        workflow.with_counters(
            ci_repairs=counters.ci_repairs + 1, last_failure_fingerprint=logs.fingerprint, syncs=0
        )
        .with_engine(has_merge_lock=False)
        .with_note(Note(kind="ci", title=f"CI failed: {names}", text=evidence, commit=ci.commit))
    )
    return request_work(workflow, Cause.CI, logs.failures)


def _fails_on_base(workflow: Workflow, failed: Sequence[Check]) -> bool:
    """Whether the base fails the same checks. That is no excuse if the request is to mend them."""
    red = {check.name for check in workflow.ci.base_checks or () if check.state is CheckState.FAILED}
    if workflow.counters.repair_forced or any(check.name not in red for check in failed):
        return False
    text = f"{workflow.request.title}\n{workflow.request.text}"
    names_check = any(check.name.casefold() in text.casefold() for check in failed)
    return not (names_check and ABOUT_CI.search(text) and ABOUT_FAILING.search(text))


def push_of(workflow: Workflow) -> Push:
    publication, subject = workflow.publication, workflow.subject
    is_elsewhere = subject.fork or (workflow.is_on_given_pull and subject.strategy != "current")
    return Push(
        branch=None if is_elsewhere else subject.branch,
        base_branch=require(workflow.base).branch,
        paths=require(workflow.revision).patch.paths,
        opens_pull=not (publication.earlier_heads or publication.builds_on_pull),
        is_draft=require(workflow.pull).draft,
    )


def with_definition(workflow: Workflow, definition: CiDefinition) -> Workflow:
    return workflow.with_ci(definition=definition, is_draft=require(workflow.pull).draft)


def with_checks(
    workflow: Workflow, checks: Sequence[Check], base_checks: Sequence[Check] | None, now: float
) -> Workflow:
    """Record the checks as they were just read. `base_checks` is None if those were not read again."""
    ci = workflow.ci
    return workflow.mark_read(Topic.CI).with_ci(
        checks=tuple(checks),
        base_checks=ci.base_checks if base_checks is None else tuple(base_checks),
        changed_at=ci.changed_at if tuple(checks) == (ci.checks or ()) else now,
        reads=ci.reads + 1,
        read_at=now,
    )


def jobs_to_rerun(workflow: Workflow, now: float) -> list[Check]:
    return [check for check in require(ci_verdict(workflow, now)).red if check.is_job]


def after_rerun(workflow: Workflow, checks: Sequence[Check], started: bool, now: float) -> Workflow:
    workflow = workflow.with_ci(reruns=workflow.ci.reruns + 1, queue_checks=())
    if not started:
        return workflow
    outdated = workflow.ci.outdated | {check.id for check in checks}
    note = Note(kind="ci", title=f"Running again: {', '.join(check.name for check in checks)}")
    return workflow.with_ci(outdated=outdated, since=now, reads=0).with_note(note)


def with_reproduction(workflow: Workflow, verdict: CiVerdict, gates: Sequence[GateResult]) -> Workflow:
    """Let the commands that fail on the commit stand in for the logs of its failed checks."""
    failures = tuple(gate for gate in gates if gate.state is GateState.FAILED)
    logs = FailureLogs(
        job_ids=frozenset(check.id for check in verdict.checks),
        failures=failures,
        fingerprint=fingerprint_of([line for gate in failures for line in gate.output.splitlines()]),
    )
    return workflow.with_ci(logs=logs)


def with_logs(workflow: Workflow, logs: FailureLogs, now: float) -> Workflow:
    """A job's log can lag behind its verdict, so a missing log is asked for again."""
    tries = workflow.ci.log_tries + 1
    if logs.unreadable and tries < MAX_LOG_TRIES:
        return workflow.with_ci(log_tries=tries).stopped_by(Hold(Reason.LOGS_PENDING, until=now + 2.0**tries))
    return workflow.with_ci(logs=logs, log_tries=0)
