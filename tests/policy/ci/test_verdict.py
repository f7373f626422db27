from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy.ci.definition import Push, read_definition
from policy.ci.verdict import judge_ci
from policy.config.keys import Policy
from policy.model.ci import CiFile
from policy.model.forge import BranchRules, CheckState, CiRun, RequiredCheck
from policy.model.stage_state import CiState
from tests.support.builders import HEAD, NOW, check

SOON, LATE, TOO_LATE = 5 * 60, 20 * 60, 3 * 3600
REQUIRED = BranchRules(required_checks=(RequiredCheck("ci"),))
PIPELINE = BranchRules(requires_pipeline=True)
NO_RULES = BranchRules()
STATUS = {"is_job": False}
CI, LINT = ".github/workflows/ci.yml", ".github/workflows/lint.yml"
PUSH = Push(branch="ai/issue-1", base_branch="main", paths=["src/a.py"], opens_pull=True, is_draft=False)
ONE = {CI: "on: pull_request"}
TWO = {**ONE, LINT: "on: pull_request"}
CIRCLE = {**ONE, ".circleci": ""}
GRAPH = {
    CI: """
on: pull_request
jobs:
  build: {}
  test: {name: "Test ${{ matrix.os }}", needs: build}
  audit: {}
  ci: {needs: test, if: always()}
"""
}


def job(name, state="passed", file=CI, event="pull_request", **more):
    return check(name, state, run=CiRun(id=file + event, file=file, event=event), **more)


def status(name, state="passed", host="ci.example"):
    return check(name, state, is_job=False, url=f"https://{host}/1")


def definition(files, push=PUSH):
    return read_definition(list(files), {path: text.encode() for path, text in files.items()}, push)


def verdict(checks, rules=NO_RULES, after=0, files=ONE, **record):
    record = {"definition": definition(files), "changed_at": NOW, **record}
    ci = CiState(commit=HEAD, since=NOW, checks=tuple(checks), **record)
    return judge_ci(ci, rules, Policy(), NOW + after)


@pytest.mark.parametrize(
    ("checks", "facts", "state"),
    [
        ([], {}, "pending"),
        ([], {"after": LATE}, "missing"),
        ([], {"after": LATE, "skip_missing": True}, "not_run"),
        ([], {"after": LATE, "skip_missing": True, "rules": REQUIRED}, "missing"),
        ([], {"files": {}}, "pending"),
        ([], {"files": {}, "after": 60}, "not_run"),
        ([], {"files": {}, "after": LATE, "rules": BranchRules(readable=False)}, "missing"),
        ([], {"files": {}, "after": 60, "definition": None}, "pending"),
        ([check("cla", **STATUS)], {}, "pending"),
        ([check("build", **STATUS)], {"files": {".circleci": ""}}, "passed"),
        ([check(state="failed")], {"outdated": frozenset({"ci"})}, "pending"),
        ([check(state="failed")], {"outdated": frozenset({"ci"}), "after": LATE}, "failed"),
        ([check(state="failed"), check("slow", "pending")], {}, "pending"),
        ([check(state="pending")], {"after": TOO_LATE}, "stuck"),
        ([check(state="skipped")], {"rules": REQUIRED}, "not_run"),
        ([check(), check("audit", "failed")], {}, "failed"),
        ([check(), check("audit", "failed", may_fail=True)], {}, "passed"),
        ([check(), check("audit", "failed")], {"rules": REQUIRED}, "passed"),
        ([check(), check("audit", "failed")], {"rules": replace(REQUIRED, readable=False)}, "failed"),
        ([check(), check(id="status", state="failed", **STATUS)], {"rules": REQUIRED}, "failed"),
        ([check(app=2)], {"rules": BranchRules(required_checks=(RequiredCheck("ci", app=1),))}, "pending"),
        ([check()], {"rules": BranchRules(required_checks=(RequiredCheck("Mergewright"),))}, "passed"),
    ],
)
def test_verdicts(checks, facts, state):
    assert verdict(checks, **facts).state == state


@pytest.mark.parametrize(
    ("states", "state", "names"),
    [
        ({"build": "passed", "Test linux": "failed", "ci": "failed"}, "failed", ["Test linux"]),
        ({"build": "failed", "Test ${{ matrix.os }}": "skipped", "ci": "skipped"}, "failed", ["build"]),
        ({"Test linux": "failed", "Test mac": "cancelled", "ci": "failed"}, "failed", ["Test linux"]),
        ({"Test linux": "cancelled", "ci": "failed"}, "cancelled", ["Test linux"]),
        ({"Test linux": "passed", "ci": "failed"}, "failed", ["ci"]),
        ({"Test linux": "failed", "audit": "failed", "ci": "failed"}, "failed", ["Test linux"]),
        ({"build": "passed", "ci": "skipped"}, "not_run", ["ci"]),
        ({"audit": "failed", "ci": "skipped"}, "not_run", ["ci"]),
        ({"not in the file": "failed", "ci": "skipped"}, "failed", ["not in the file"]),
        ({"audit": "pending", "ci": "failed"}, "pending", ["audit"]),
        ({"audit": "pending", "ci": "passed"}, "passed", ["ci"]),
        ({"Test linux": "pending"}, "pending", ["Test linux"]),
        ({"build": "failed", "Test ${{ matrix.os }}": "skipped"}, "failed", ["build"]),
        ({"build": "needs_action"}, "needs_action", ["build"]),
        ({"audit": "failed"}, "missing", ["ci"]),
    ],
)
def test_a_required_job_stands_for_those_that_it_needs(states, state, names):
    found = verdict([job(*each) for each in states.items()], REQUIRED, LATE + 1, GRAPH)

    assert (found.state, list(found.names)) == (state, names)


@pytest.mark.parametrize(
    ("checks", "facts", "awaited", "seconds"),
    [
        (
            [job("ci")],
            {"base_checks": (job("deploy", event="push"), job("Dependabot", file="dynamic/x"))},
            [],
            0,
        ),
        ([job("ci")], {"base_checks": (status("deploy/production"),)}, [], 0),
        ([job("ci")], {"earlier_checks": (check("CI", "pending", run=job("ci").run, **STATUS),)}, [], 0),
        ([job("ci")], {"files": {**ONE, ".travis.yml": ""}}, [], 0),
        ([job("ci")], {"files": TWO}, ["lint.yml"], SOON),
        ([job("ci")], {"files": TWO, "base_checks": (job("lint", file=LINT),)}, ["lint.yml"], LATE),
        ([job("ci", "skipped", event="push")], {"files": {CI: "on: [push, pull_request]"}}, ["ci.yml"], SOON),
        ([job("scan", file="dynamic/scan", event="dynamic")], {}, ["ci.yml"], SOON),
        ([job("ci")], {"files": CIRCLE}, ["CircleCI"], LATE),
        ([job("ci")], {"files": CIRCLE, "base_checks": (job("ci"),)}, ["CircleCI"], SOON),
        ([job("ci")], {"base_checks": (status("jenkins"),)}, ["jenkins"], SOON),
        (
            [job("ci"), status("cla", host="cla.example")],
            {"files": CIRCLE, "base_checks": (status("unit"),)},
            ["unit"],
            LATE,
        ),
        ([job("ci"), status("build")], {"base_checks": (status("build"), status("unit"))}, ["unit"], 45),
        ([status("unit")], {"files": CIRCLE, "base_checks": (status("unit"),)}, [], 0),
        ([status("unit")], {"files": {CI: "on: {push: {tags: ['v*']}}"}}, [], 0),
        ([status("cla")], {}, ["ci.yml"], LATE),
        ([], {"files": {CI: "on: {push: {tags: ['v*']}}"}}, ["any check"], 60),
    ],
)
def test_what_is_waited_for_beside_green_checks(checks, facts, awaited, seconds):
    at_once = verdict(checks, **facts)

    assert (list(at_once.names) if at_once.state == "pending" else []) == awaited
    assert (at_once.deadline or NOW) - NOW == seconds
    assert verdict(checks, after=seconds, **facts).allows_merge


@pytest.mark.parametrize(
    ("for_the_pull", "state"),
    [
        ([], "pending"),
        ([job("Test linux", "pending")], "pending"),
        ([job("Test linux", "failed"), job("ci", "skipped")], "failed"),
        ([job("audit", "pending"), job("ci")], "passed"),
    ],
)
def test_a_required_job_that_the_push_skipped_does_not_answer_for_the_pull_request(for_the_pull, state):
    assert verdict([job("ci", "skipped", event="push"), *for_the_pull], REQUIRED, files=GRAPH).state == state


def test_ci_of_which_a_part_never_came_has_not_tested_the_change():
    assert verdict([job("ci")]).tested
    assert not verdict([job("ci")], after=LATE, files=TWO).tested
    assert not verdict([check("cla", **STATUS)], after=LATE).tested


@pytest.mark.parametrize(
    ("checks", "facts", "state"),
    [
        ([], {"rules": PIPELINE, "after": LATE, "skip_missing": True}, "missing"),
        ([check(state="skipped")], {"rules": PIPELINE, "after": LATE}, "missing"),
        ([check(state="failed"), check("release", "needs_action")], {}, "failed"),
        ([check(), check("release", "needs_action")], {}, "needs_action"),
        ([check(), check("release", "needs_action")], {"skip_waiting": True}, "passed"),
        (
            [check(), check("release", "needs_action")],
            {"skip_waiting": True, "rules": PIPELINE},
            "needs_action",
        ),
        ([check(state="needs_action")], {"skip_waiting": True, "rules": REQUIRED}, "needs_action"),
    ],
)
def test_what_a_person_can_excuse(checks, facts, state):
    assert verdict(checks, **facts).state == state


@given(
    st.dictionaries(st.sampled_from(["ci", "lint", "cla"]), st.sampled_from(CheckState)),
    st.integers(0, 10**5),
    st.booleans(),
)
def test_ci_is_never_well_unless_the_required_check_is_there_and_satisfied(states, after, skip_missing):
    checks = [check(name, state) for name, state in states.items()]

    is_well = verdict(checks, REQUIRED, after, skip_missing=skip_missing).allows_merge
    assert is_well == (states.get("ci") in (CheckState.PASSED, CheckState.SKIPPED))


@pytest.mark.parametrize(
    ("on", "event"),
    [
        ("[push, pull_request]", "pull_request"),
        ("push", "push"),
        ("{schedule: [], workflow_dispatch: }", None),
        ("{push: {tags: ['v*']}}", None),
        ("{push: {tags: ['v*'], branches: ['**']}}", "push"),
        ("{push: {branches: ['*']}}", None),
        ("{push: {branches-ignore: ['ai/**']}}", None),
        ("{push: {paths: ['**']}}", None),
        ("{pull_request: {branches: [stable, 'v[0-9]+']}}", None),
        ("{pull_request: {branches: ['mai[m-n]+']}}", "pull_request"),
        ("{pull_request: {paths: ['**.py']}}", "pull_request"),
        ("{pull_request: {paths: ['**/src/**', '!**/a.py']}}", None),
        ("{pull_request: {paths: ['+', '*a*a*a*a*a*a']}}", None),
        ("{pull_request: {paths-ignore: ['docs/**']}}", "pull_request"),
        ("{pull_request: {paths-ignore: ['src/*']}}", None),
        ("{pull_request_target: {types: [opened]}}", "pull_request_target"),
        ("{pull_request: {types: [closed, labeled]}}", None),
        ("{pull_request: [", None),
        ("[[push], {a: b}]", None),
    ],
)
def test_the_event_by_which_a_workflow_is_sure_to_run(on, event):
    assert [file.event for file in definition({CI: f"on: {on}"}).files] == [event]


def test_gitea_reads_only_its_own_folder_where_there_is_one():
    files = {**ONE, ".gitea/workflows/a.yml": "on: push", ".gitea/workflows/README.md": ""}

    assert [file.name for file in definition(files).files] == ["a.yml"]


@pytest.mark.parametrize(
    ("text", "name", "event"),
    [
        ("\ufeffon: push\r\nname: CI\r\n", "CI", "push"),
        ("- on", "ci.yml", None),
        ("on: &a [*a]", "ci.yml", None),
        pytest.param("[" * 600, "ci.yml", None, id="deep"),
        (r'{on: push, name: "\U00110000"}', "ci.yml", None),
        (r'{on: push, name: "\UFFFFFFFF"}', "ci.yml", None),
        (r'{on: push, name: "a\ud800\0"}', "a??", "push"),
    ],
)
def test_an_odd_workflow_file_is_read_as_far_as_it_can_be(text, name, event):
    assert [(file.name, file.event) for file in definition({CI: text}).files] == [(name, event)]


def test_aliases_do_not_multiply_a_workflow_file():
    aliases = f"[{'*a,' * 300}]"
    text = f"x: &a {'a' * 3000}\non: push\njobs: {{j: {{name: {aliases}}}}}"

    assert definition({CI: text}).files == (CiFile(path=CI, name="ci.yml"),)
