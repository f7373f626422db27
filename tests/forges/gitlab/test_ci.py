import pytest

from adapters.forges.protocol import TransientForgeError
from demo.site import STRANGER
from policy.model.events import Topic
from policy.model.forge import CheckReport, Enqueued
from tests.support.fake_gitlab.records import ID


async def states(host, pull):
    return {check.name: check.state for check in await host.checks(pull.head, pull.number)}


async def test_merged_results_count_only_for_the_commit_that_they_merged(
    site, project, host, open_pull, inbox
):
    old = await open_pull()
    project.ci.report(project.ci.start_merged(project.requests[1]), "tests", "success")
    assert any(item.pull == 1 and Topic.CI in item.topics for item in await inbox.take())
    assert await states(host, old) == {"tests": "passed"}

    await site.push("ai/issue-1", {"more.py": ""})
    new = await host.pull(1)
    assert await states(host, new) == {}

    merged = project.ci.start_merged(project.requests[1])
    project.ci.report(merged, "tests", "failed")
    project.ci.post_status(merged.sha, "maintainer", "outside", "running")
    await site.set_ci(new.head, "tests", "passed", log="")
    assert await states(host, new) == {"tests": "failed", "outside": "pending"}


async def test_a_job_does_not_hide_an_outside_status_of_its_name_in_another_pipeline(
    project, host, open_pull
):
    pull = await open_pull()
    project.ci.report(project.ci.of_push(pull.head), "tests", "success")
    merged = project.ci.start_merged(project.requests[1])
    project.ci.report(merged, "lint", "success")
    project.ci.post_status(merged.sha, "maintainer", "tests", "failed")

    checks = await host.checks(pull.head, pull.number)

    assert {(each.name, each.is_job, each.state) for each in checks} == {
        ("lint", True, "passed"),
        ("tests", True, "passed"),
        ("tests", False, "failed"),
    }


async def test_a_failure_in_a_child_pipeline_is_seen_behind_a_trigger_that_passed(project, host, open_pull):
    pull = await open_pull()
    child = project.ci.start_child(project.ci.of_push(pull.head), "backend")
    project.ci.report(project.ci.start_child(child, "db", allow_failure=True), "migrate", "failed")
    project.ci.report(child, "tests", "failed", log="boom")

    checks = {check.name: check for check in await host.checks(pull.head, pull.number)}

    assert {name: (check.state, check.is_job, check.may_fail) for name, check in checks.items()} == {
        "backend": ("passed", False, False),
        "backend / tests": ("failed", True, False),
        "backend / db": ("passed", False, True),
        "backend / db / migrate": ("failed", True, True),
    }
    assert [chunk async for chunk in host.log(checks["backend / tests"])] == [b"boom"]


async def test_only_a_manual_job_that_blocks_needs_a_person(project, host, open_pull):
    pull = await open_pull()
    pipeline = project.ci.of_push(pull.head)
    project.ci.report(pipeline, "deploy", "manual", allow_failure=True)
    project.ci.report(pipeline, "release", "manual")
    project.ci.report(pipeline, "later", "created")
    assert await states(host, pull) == {"deploy": "skipped", "release": "needs_action"}

    project.ci.report(pipeline, "tests", "running")
    assert (await states(host, pull))["later"] == "pending"


async def test_a_superseded_or_scheduled_pipeline_does_not_count(project, host, open_pull):
    pull = await open_pull()
    project.ci.report(project.ci.start(pull.head), "old", "canceled")
    newest = project.ci.start(pull.head, "web")
    for number in range(130):
        project.ci.report(newest, f"shard {number}", "success")
    project.ci.report(project.ci.start(pull.head, "schedule"), "nightly", "failed")
    assert await states(host, pull) == {f"shard {number}": "passed" for number in range(130)}


async def test_a_broken_ci_file_is_a_failure(project, host, open_pull):
    pull = await open_pull()
    project.ci.start(pull.head, yaml_errors="jobs config should contain at least one visible job")
    [check] = await host.checks(pull.head, pull.number)
    assert (check.state, check.is_job) == ("failed", False)
    assert "visible job" in check.summary


async def test_a_job_is_run_again_once(site, host, open_pull):
    pull = await open_pull()
    await site.set_ci(pull.head, "tests", "failed", log="boom")
    failed = await host.checks(pull.head, pull.number)

    assert await host.rerun(failed)
    assert not await host.rerun(failed)

    [again] = await host.checks(pull.head, pull.number)
    assert (again.state, again.id == failed[0].id) == ("pending", False)


async def test_our_status_does_not_hide_the_end_of_an_outside_check(site, host, open_pull, inbox):
    pull = await open_pull()
    await host.report_check(pull.head, CheckReport(state="pending", title="Waiting for CI", summary=""))
    await site.set_ci(pull.head, "jenkins", "pending")
    await inbox.take()

    await site.set_ci(pull.head, "jenkins", "passed")

    assert [(item.topics, item.commit) for item in await inbox.take()] == [(Topic.CI, pull.head)]


async def test_a_merge_train_ejects_and_then_merges(site, project, host, open_pull, merge, inbox):
    project.options["merge_trains_enabled"] = True
    pull = await open_pull(ready=True)
    assert (await host.rules("main")).merge_queue
    assert await merge(pull, queue=True) == await merge(pull, queue=True) == Enqueued()
    assert (await host.pull(1)).queued
    await inbox.take()

    project.ci.report(project.requests[1].train, "tests", "failed")
    assert any(item.pull == 1 and Topic.PULL in item.topics for item in await inbox.take())
    assert not (await host.pull(1)).queued
    assert [(check.name, check.state) for check in await host.queue_checks(1)] == [("tests", "failed")]
    assert await states(host, pull) == {}

    await merge(pull, queue=True)
    project.ci.report(project.requests[1].train, "tests", "success")
    assert (await host.pull(1)).merge_commit == await site.head("main")


async def test_leaving_the_train_counts_only_once_it_has_happened(project, host, open_pull, merge):
    project.options["merge_trains_enabled"] = True
    assert await merge(await open_pull(ready=True), queue=True) == Enqueued()

    project.requests[1].stuck_on_train = True
    with pytest.raises(TransientForgeError, match="Can't cancel"):
        await host.dequeue(1)

    project.requests[1].stuck_on_train = False
    await host.dequeue(1)
    assert project.requests[1].train is None


async def test_our_status_is_tried_again_while_another_is_being_written(site, project, host):
    commit = await site.head("main")
    project.ci.locked_commits.add(commit)
    with pytest.raises(TransientForgeError, match="in progress"):
        await host.report_check(commit, CheckReport(state="passed", title="Fine", summary=""))


async def test_a_gitlab_that_takes_no_skipped_status_shows_our_check_once_it_has_a_result(
    site, project, host
):
    project.takes_skipped_statuses, commit = False, await site.head("main")

    await host.report_check(commit, CheckReport(state="pending", title="Working", summary=""))
    assert await site.our_check(commit) is None

    await host.report_check(commit, CheckReport(state="passed", title="Fine", summary=""))
    assert (await site.our_check(commit)).state == "passed"


async def test_a_fork_s_merge_request_has_its_pipeline_in_the_fork(site, project, host):
    number = await site.open_fork_pull("change", {"a": "a\n"})
    head, fork = project.requests[number].sha, ID + project.users[STRANGER].id
    pipeline = project.ci.start(head, "push", "change", project=fork)
    project.ci.report(pipeline, "test", "failed", log="It broke.")

    (check,) = await host.checks(head, number)
    assert (check.name, check.state) == ("test", "failed")
    assert [chunk async for chunk in host.log(check)] == [b"It broke."]
    assert not await host.rerun([check])
    await host.report_check(head, CheckReport(state="passed", title="Passed", summary=""))
    assert await site.our_check(head) is None
