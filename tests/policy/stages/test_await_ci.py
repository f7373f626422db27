"""The await_ci stage: waiting for checks, running them again, and repairing what they found."""

import pytest

from policy.ci.logs import LogExcerpt
from policy.ci.verdict import failure_logs
from policy.model.forge import RequiredCheck
from tests.support.builders import BASE, check
from tests.support.scenario.events import (
    base_moves,
    change,
    ci,
    ci_fails_twice,
    commands_ran,
    comment,
    control,
    person_pushes,
    pull_becomes,
    reach,
    repeat,
    wait,
    webhook,
    written,
)
from tests.support.tables import Containing, row, table

REQUIRED = {"required_checks": (RequiredCheck("ci"),)}
RED_BASE = {"base_checks": (check("lint", "failed"),)}
NO_LOG = (ci("failed", is_job=False), commands_ran(tests="passed"))
RETITLED = (ci_fails_twice(), written(changed=False, title="fix: it"))
MINUTE, HOUR = 60, 3600


def repaired(log):
    return repeat(1, ci_fails_twice(log), reach("ci_running"))


@table(
    row("green CI lets it merge", ci("passed"), merged=True, check="passed"),
    row(
        "a draft is left for review",
        ci("passed"),
        given={"mode": "draft"},
        hold="in_review",
        status="waiting",
        label="ai:in-review",
        phase="wait",
    ),
    row(
        "a running check is waited for",
        ci("pending"),
        hold="ci_running",
        detail="ci",
        has_slot=False,
        check="pending",
    ),
    row(
        "green CI of an earlier commit counts for nothing",
        repaired("one"),
        ci("passed", push=0),
        hold="ci_running",
    ),
    row(
        "an early status is not green while the jobs have yet to appear",
        ci("passed", "cla", is_job=False),
        wait(5 * MINUTE),
        hold="ci_running",
    ),
    row(
        "a required check gets 20 minutes to appear",
        ci("passed", "other"),
        wait(19 * MINUTE),
        given=REQUIRED,
        hold="ci_running",
        notified=False,
    ),
    row(
        "then it is named",
        ci("passed", "other"),
        wait(21 * MINUTE),
        given=REQUIRED,
        hold="checks_missing",
        detail="ci",
        notified=True,
    ),
    row("and cannot be excused", wait(21 * MINUTE), control("resume"), given=REQUIRED, hold="checks_missing"),
    row("other missing checks can", wait(21 * MINUTE), control("resume"), merged=True),
    row(
        "a request to merge ends the draft that CI may be skipping, and excuses nothing",
        wait(21 * MINUTE),
        comment("/ai merge"),
        given={"mode": "draft"},
        did="mark_ready",
        hold="ci_running",
    ),
    row(
        "with unreadable rules, no checks are not green",
        wait(21 * MINUTE),
        given={"readable": False, "ci_files": {}},
        hold="checks_missing",
    ),
    row("a repository without CI waits a minute", wait(50), given={"ci_files": {}}, hold="ci_running"),
    row("and then merges on its commands", wait(61), given={"ci_files": {}}, merged=True),
    row(
        "a check that needs action goes to a person", ci("needs_action"), hold="checks_need_action", writes=1
    ),
    row("and it carries on by itself", ci("needs_action"), ci("passed"), merged=True),
    row(
        "or passes over it when a person says so",
        ci("needs_action", "release"),
        ci("passed"),
        control("resume"),
        merged=True,
    ),
    row("our check makes way for a job that may wait for it", ci("pending"), wait(31), check="skipped"),
    row("not before a job has reported, since Gitea would show it as pending", wait(31), check="pending"),
    row("so that a late job gets its way too", wait(31), ci("pending"), wait(31), check="skipped"),
    row(
        "but not where the rules would then let the commit merge",
        ci("pending"),
        wait(31),
        given={"required_checks": (RequiredCheck("Mergewright"),)},
        check="pending",
    ),
    row(
        "which a required job prevents",
        ci("pending"),
        wait(31),
        given={"required_checks": (RequiredCheck("Mergewright"), RequiredCheck("ci"))},
        check="skipped",
    ),
    row("a check gets three hours", ci("pending"), wait(3 * HOUR - MINUTE), hold="ci_running"),
    row("then it is stuck", ci("pending"), wait(3 * HOUR), hold="checks_stuck", writes=1),
    row("until it ends after all", ci("pending"), wait(3 * HOUR), ci("passed"), merged=True),
    row(
        "a conflict is not waited on, since it gets no CI",
        base_moves(conflicts=True),
        did="sync",
        work="conflict",
    ),
    row("a base that only moved is", base_moves(), did="", hold="ci_running"),
    row(
        "a burst of events is not read one by one",
        ci("pending"),
        repeat(4, ci("pending", "lint", after=0)),
        read="",
        hold="ci_running",
    ),
    row(
        "but soon",
        ci("pending"),
        repeat(3, ci("pending", after=0)),
        ci("passed", after=0),
        wait(9),
        merged=True,
    ),
    start="ci_running",
)
def test_waiting(row):
    assert row.outcome() == row.expected


@table(
    row(
        "a failed job is run again first",
        ci("failed"),
        did="rerun_ci",
        hold="ci_running",
        timeline=Containing("Running again: ci"),
    ),
    row("a flake costs no repair", ci("failed"), ci("passed"), merged=True, writes=1),
    row(
        "a second failure is repaired from its log",
        ci_fails_twice(),
        work="ci",
        failures=["ci"],
        parents=[0],
        check="failed",
    ),
    row("so is the first, if it cannot be run again", ci("failed"), given={"can_rerun": False}, work="ci"),
    row("a branch that is behind is synced first", base_moves(), ci("failed"), did="sync", task="gates"),
    row(
        "a failing optional check is not repaired",
        ci("failed", "audit"),
        ci("passed"),
        given=REQUIRED,
        merged=True,
        writes=1,
    ),
    row("a cancelled job is run again", ci("cancelled"), did="rerun_ci"),
    row("once", repeat(2, ci("cancelled")), hold="checks_cancelled", writes=1),
    row("a cancelled status cannot be", ci("cancelled", is_job=False), hold="checks_cancelled", did=""),
    row(
        "a status without a log is not repaired",
        ci("failed", is_job=False, summary="Coverage fell"),
        commands_ran(tests="passed"),
        hold="checks_without_logs",
        evidence="Coverage fell",
        writes=1,
    ),
    row(
        "unless one of our commands fails too",
        ci("failed", is_job=False),
        commands_ran(docs="failed"),
        work="ci",
        failures=["docs"],
    ),
    row("or a maintainer pastes the log", *NO_LOG, comment("```\nerror: boom\n```"), work="feedback"),
    row("which other talk is not", *NO_LOG, comment("I will look later"), hold="checks_without_logs"),
    row(
        "nor a stranger's paste",
        *NO_LOG,
        comment("```\nerror\n```", by="stranger"),
        hold="checks_without_logs",
    ),
    row(
        "a runner's failure is run again three times",
        repeat(3, ci("failed")),
        given={"log_cause": "runner"},
        did="rerun_ci",
    ),
    row(
        "and never repaired",
        repeat(4, ci("failed")),
        given={"log_cause": "runner"},
        hold="runner_failure",
        writes=1,
    ),
    row("a missing log is asked for again", ci_fails_twice(None), hold="logs_pending", needs_person=False),
    row("and used when it comes", ci_fails_twice(None), change(log="late"), wait(5), work="ci"),
    row(
        "without it the agent never guesses",
        ci_fails_twice(None),
        wait(120),
        hold="logs_unreadable",
        detail="ci: 403",
        log_reads=6,
        writes=1,
    ),
    start="ci_running",
)
def test_a_check_that_is_not_green(row):
    assert row.outcome() == row.expected


@table(
    row("a new failure is repaired", repaired("one"), ci_fails_twice("two"), work="ci"),
    row(
        "the same failure stops early",
        repaired("one"),
        ci_fails_twice("one"),
        hold="same_failure",
        evidence="one",
        writes=2,
    ),
    row(
        "until a person pushes",
        repaired("one"),
        ci_fails_twice("one"),
        person_pushes(),
        reach("accept"),
        writes=2,
    ),
    row("a failure with no fingerprint is never the same", repaired(""), ci_fails_twice(""), work="ci"),
    row(
        "a repair that changes nothing is its own outcome",
        ci_fails_twice(),
        written(changed=False),
        hold="ci_no_change",
    ),
    row("a mended title has the job run again", *RETITLED, did="update_pull rerun_ci", hold="ci_running"),
    row(
        "a title that holds the merge is not mended",
        pull_becomes(title="WIP - it"),
        *RETITLED,
        hold="ci_no_change",
    ),
    row("a title is mended only once for one failure", *RETITLED, ci("failed"), hold="same_failure"),
    row(
        "the policy limits them",
        repaired("one"),
        repaired("two"),
        ci_fails_twice("three"),
        hold="ci_repairs_spent",
        evidence="three",
        writes=3,
    ),
    row(
        "retry runs the job again",
        repaired("one"),
        repaired("two"),
        ci_fails_twice("three"),
        control("retry"),
        did="rerun_ci",
    ),
    row(
        "and gives a fresh allowance",
        repaired("one"),
        repaired("two"),
        ci_fails_twice("three"),
        control("retry"),
        ci("failed"),
        work="ci",
    ),
    row(
        "a repair lifts the hold before it",
        ci("needs_action"),
        comment("/ai Add a note"),
        task="write",
        hold=None,
    ),
    start="ci_running",
    ci_repairs=2,
)
def test_repairs(row):
    assert row.outcome() == row.expected


@table(
    row("it is waited for", hold="base_red", detail="lint", status="waiting", did="", notified=False),
    row("a long wait is told", wait(6 * HOUR + 1), hold="base_red", status="paused", notified=True),
    row("the base's CI wakes it", routes=Containing(f"commit {BASE}")),
    row(
        "a mended base has the job run again",
        change(base_checks=(check("lint"),)),
        webhook("ci"),
        did="rerun_ci",
    ),
    row("a failure of our own beside it is ours", ci("failed", "tests"), did="rerun_ci"),
    row("a person can insist on the repair", control("retry"), ci("failed", "lint"), work="ci"),
    row(
        "an issue about that failure is repaired",
        ci("failed", "lint"),
        given={"title": "The lint job fails on main"},
        work="ci",
    ),
    row("one that only names the check is not", given={"title": "Add a lint job"}, hold="base_red"),
    row("nor one about another failure", given={"title": "The docs job fails"}, hold="base_red"),
    row("nor one that is not about CI", given={"title": "lint() fails on tabs"}, hold="base_red"),
    start=("ci_running", ci("failed", "lint")),
    **RED_BASE,
)
def test_a_check_that_fails_on_the_base_too(row):
    assert row.outcome() == row.expected


@pytest.mark.parametrize(
    ("causes", "failures", "has_fingerprint", "runner_failed"),
    [
        ({"a": "code", "b": "code"}, ["a", "b"], True, False),
        ({"a": "code", "b": "runner"}, ["a"], True, False),
        ({"a": "runner", "b": "runner"}, ["a", "b"], True, True),
        ({"a": "code", "b": "empty"}, ["a"], False, False),
        ({"a": "code"}, ["a"], False, False),
        ({"a": "empty"}, [], False, False),
    ],
)
def test_the_logs_of_two_failed_jobs(causes, failures, has_fingerprint, runner_failed):
    excerpts = {
        name: LogExcerpt(text="log", command="make", cause=cause, fingerprint="f")
        for name, cause in causes.items()
    }
    logs = failure_logs([check("a", "failed"), check("b", "failed")], excerpts, "403")

    assert [each.name for each in logs.failures] == failures
    assert (logs.fingerprint is not None, logs.runner_failed) == (has_fingerprint, runner_failed)
    assert logs.unreadable == (None if failures else "403")
