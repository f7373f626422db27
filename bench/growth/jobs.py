"""Every job that a webhook can start, from the delivery until the workflow is at rest."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from bench.growth import codebase, texts
from bench.growth.installation import Installation, Stage
from bench.growth.probes import Action, Probe
from controller.admission.starting import new_id
from controller.web.webhooks import PREFIX as WEBHOOKS
from demo.site import COLLEAGUE, MAINTAINER, OTHER_BOT, STRANGER
from policy.model.forge import READY_LABEL, Conversation
from policy.model.holds import Reason
from policy.model.pipeline_names import BACKPORT, FIX, ISSUE, REVIEW, SETUP, UPDATE
from policy.people.pull_jobs import JOBS
from tests.support.world import FAILURE_LOG, FORGE

COMMENTS = 10
"""On each issue and pull request, multiplied by the scale."""
NOTHING_UNASKED = {"review_pulls": False, "fix_bots": []}
Prepare = Callable[[Installation], Awaitable[Action]]


def listed() -> set[str]:
    return {*JOBS, SETUP, ISSUE}


async def open_pull(at: Installation, *, base: str = "main", by: str = COLLEAGUE) -> tuple[int, str]:
    """The number and the head of a new pull request, which fixes the sample's bug and has been discussed."""
    site, branch = at.world.site, new_id()
    files = codebase.fixed_sample() | codebase.new_files(at.random, codebase.FILES * at.scale - 2)
    head = await site.push(branch, files, by=COLLEAGUE)
    number = await site.open_pull(branch, "Fix the sum of units", at.requirement(), base=base, by=by)
    for _ in range(COMMENTS * at.scale):
        await site.comment(Conversation("pull", number), texts.title(at.random), by=COLLEAGUE)
    return number, head


def _comment(at: Installation, number: int, text: str) -> Action:
    return partial(at.world.site.comment, Conversation("pull", number), text)


async def _review(at: Installation) -> Action:
    return _comment(at, (await open_pull(at))[0], "/ai review")


async def _push(at: Installation) -> Action:
    number, _ = await open_pull(at)
    await at.world.reconfigure(policy={"review_pulls": True})
    return partial(at.world.site.push, at.world.site.repo.issue(number).pull.branch, {"NEWS.md": "Sums.\n"})


def _fail(at: Installation, head: str) -> Action:
    return partial(at.world.site.set_ci, head, "ci", "failed", FAILURE_LOG)


async def _until_repaired(at: Installation, head: str, start: Action) -> None:
    """CI is run again first, in case it is flaky."""
    await at.world.after(start())
    await at.world.after(_fail(at, head)())
    assert (await at.newest_workflow()).publication.pushed != head


async def _fix(at: Installation, *, by_label: bool) -> Action:
    number, head = await open_pull(at)
    await _fail(at, head)()
    label = partial(at.world.site.label, Conversation("pull", number), READY_LABEL)
    return partial(_until_repaired, at, head, label if by_label else _comment(at, number, "/ai fix"))


async def _update(at: Installation) -> Action:
    _, head = await open_pull(at, by=OTHER_BOT)
    await at.world.reconfigure(policy={"fix_bots": [OTHER_BOT]})
    return partial(_until_repaired, at, head, _fail(at, head))


async def _backport(at: Installation) -> Action:
    site, newer, older = at.world.site, new_id(), new_id()
    for branch in (newer, older):
        await site.push(branch, {"VERSION": f"{branch}\n"})
    number, _ = await open_pull(at, base=newer)
    await site.merge_pull(number)
    return _comment(at, number, f"/ai backport {older}")


async def _issue(at: Installation, by: str = MAINTAINER) -> int:
    site = at.world.site
    number = await site.open_issue(texts.title(at.random), at.requirement(), by=by)
    for _ in range(COMMENTS * at.scale):
        await site.comment(number, texts.title(at.random), by=COLLEAGUE)
    return number


async def _setup(at: Installation) -> Action:
    commands = [{"name": "tests", "run": "python3 -m unittest -k one_unit"}]
    at.world.agent.will("setup", result={"summary": "As CI does.", "setup": "", "commands": commands})
    return partial(at.world.site.comment, await _issue(at), "/ai setup")


async def _start_on_branch(at: Installation) -> Action:
    await at.world.site.push(branch := new_id(), {"VERSION": "1\n"})
    return partial(at.world.site.comment, await _issue(at), f"/ai start on {branch}")


async def _trust(at: Installation) -> Action:
    world, number = at.world, await _issue(at, by=STRANGER)

    async def label_and_trust() -> None:
        await world.after(world.site.label(number, READY_LABEL))
        assert (await at.newest_workflow()).reason is Reason.APPROVAL
        await world.says("/ai trust", on=number)

    return label_and_trust


def _job(name: str, variant: str, prepare: Prepare, rests_at: Reason) -> Probe:
    async def arrange(at: Installation) -> Action:
        world = at.world
        world.site.send_webhooks_to(None)
        await world.reconfigure(policy=NOTHING_UNASKED)
        act, before = await prepare(at), await at.newest_workflow()
        world.site.send_webhooks_to(f"{world.url}{WEBHOOKS}{FORGE}")

        async def work() -> None:
            await world.after(act())
            world.site.send_webhooks_to(None)
            newest = await at.newest_workflow()
            assert newest.id != before.id and newest.reason is rests_at, newest.hold_or_end

        return work

    return Probe("jobs", name, arrange, variant, "files and comments", Stage.WORKING)


def probes() -> Iterator[Probe]:
    yield _job(REVIEW, "by a comment", _review, Reason.REVIEWED)
    yield _job(REVIEW, "by a push", _push, Reason.REVIEWED)
    yield _job(FIX, "by a comment", partial(_fix, by_label=False), Reason.CI_RUNNING)
    yield _job(FIX, "by the label", partial(_fix, by_label=True), Reason.CI_RUNNING)
    yield _job(UPDATE, "by red CI", _update, Reason.CI_RUNNING)
    yield _job(BACKPORT, "by a comment", _backport, Reason.CI_RUNNING)
    yield _job(SETUP, "by a comment", _setup, Reason.SETUP_OFFERED)
    yield _job(ISSUE, "by `/ai start on`", _start_on_branch, Reason.CI_RUNNING)
    yield _job(ISSUE, "of a stranger, with `/ai trust`", _trust, Reason.CI_RUNNING)
