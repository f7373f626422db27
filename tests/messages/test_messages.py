"""Every message, as a maintainer reads it. After a change: UPDATE_SNAPSHOTS=1 pytest tests/messages"""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from controller.context.step import StepContext
from controller.messages import forge as messages
from controller.process.runtime import open_runtime
from controller.settings import Settings
from policy.gates.findings import flag
from policy.gates.outcome import review_criteria
from policy.model.diff import LeftOut
from policy.model.evidence import GateState
from policy.model.forge import Conversation, Duplicate
from policy.model.forge_state import PendingAnswer, PendingReply
from policy.model.holds import END_KINDS, NO_CHANGE, End, Hold, Reason, ReasonKind
from policy.model.request import Feedback
from policy.model.results import CriterionVerdict, Finding, ReviewResult
from policy.model.stage_state import Acceptance
from policy.stages.review import with_judgement
from policy.text.citations import Citation
from tests.support.builders import HEAD, NOW, PLAN, admitted, gate, green, review_result, reviewed

R = Reason
LOG = "FAIL: test_several_units\nAssertionError: 1800 != 5400"
DIFF = "--- a/.github/workflows/ci.yml\n+++ b/.github/workflows/ci.yml\n@@ -1 +1 @@\n-on: push\n+on: [push]\n"
BLOCKER = Finding(severity="blocker", message="Days are ignored.", path="durations.py", line=5)
DETAILS = {
    **dict.fromkeys((R.STOPPED, R.DONE), "maintainer"),
    **{
        reason: "ci"
        for reason in R
        if reason.value.startswith(("checks_", "ci_", "same_", "runner_", "base_red"))
    },
    R.BLOCKED_BY_ISSUE: "#4",
    R.AGENT_BLOCKED: "`test_days` demands what criterion 1 forbids.",
    R.BLOCKED_HOST: "packages.example",
    R.RESOURCE_LIMIT: "sandbox.memory_mb",
    R.CHANGES_REQUESTED: "colleague",
    R.REVERTED: "https://forge.example/acme/app/pull/3",
    R.CONFIRM_TEXT: "The issue's edit history cannot be read.",
}
BEFORE_A_PLAN = (
    R.CONFIRM_TEXT,
    R.BLOCKED_BY_ISSUE,
    R.BAD_POLICY,
    R.BAD_BRANCH,
    R.CANNOT_DELIVER,
    R.INCOMPLETE_CLONE,
    R.STRANGER_REFUSED,
)
VERDICTS = {
    R.CONFIRMED: "met",
    R.OVERRIDDEN: "unknown",
    R.ACCEPTANCE_REJECTED: "unmet",
    R.ACCEPTANCE_INDETERMINATE: "unknown",
}


def stopped(workflow, reason, detail, evidence):
    if reason.kind in END_KINDS:
        return workflow.stopped_by(End(reason, detail, evidence))
    return workflow.stopped_by(Hold(reason, detail, evidence, overdue=reason.kind is ReasonKind.EXTERNAL))


def flagged():
    changed = flag("`test_days` expected 86400; now 3600.", "tests/test_durations.py", 9)
    workflow = green(
        gates=(gate("tests"), gate("test-integrity", GateState.FLAGGED, "It changed.", findings=(changed,)))
    )
    verdicts = [
        CriterionVerdict(id=id, verdict="met", evidence="The issue asks for it.")
        for id in review_criteria(workflow)
    ]
    return replace(
        workflow,
        revision=with_judgement(workflow.revision, "reviewer", ReviewResult(findings=(), criteria=verdicts)),
    )


def stopped_by(reason, detail=None):
    sensitive = Finding(
        severity="blocker", message="A CI definition changed.", path=".github/workflows/ci.yml"
    )
    workflow = {
        R.APPROVAL: reviewed(
            gates=(
                gate(
                    "approval", GateState.NEEDS_APPROVAL, "1 sensitive path changed.", findings=(sensitive,)
                ),
            )
        ),
        R.REVIEW_UNRESOLVED: reviewed(
            reviewer=review_result(findings=(BLOCKER,)), no_change_reason="Days are not in the issue."
        ),
        R.GATES_FAILED: reviewed(
            gates=(gate("tests", GateState.FAILED, "It exits with 1.", output=LOG),), reviewer=None
        ),
        R.PUSHED_CHANGE_FAILS: green(
            gates=(gate("size", GateState.FAILED, "61 files changed."),), reviewer=None
        ),
        R.CI_NO_CHANGE: green(no_change_reason="A secret is missing in CI."),
        R.PATCH_READY: reviewed(),
        R.FLAGGED: flagged(),
    }.get(reason) or (admitted() if reason in BEFORE_A_PLAN else green())
    if reason in (R.QUESTIONS, R.PLAN_APPROVAL, R.PLANNED) or reason.value.startswith(
        ("model", "planning", "broken", "blocked_host")
    ):
        plan = PLAN.model_copy(update={"questions": ("Should days be allowed?",)})
        workflow = replace(reviewed(), revision=None, planning=replace(workflow.planning, plan=plan))
    if reason in NO_CHANGE:
        cited = (Citation("durations.py", 14, 14, "total += seconds"), Citation("gone.py", 3, 3))
        plan = PLAN.model_copy(update={"summary": "Units add up: see `durations.py:14`."})
        workflow = replace(reviewed(), revision=None, brief=None)
        workflow = workflow.with_planning(plan=plan, citations=cited[: NO_CHANGE.index(reason)])
    if reason is R.DUPLICATE:
        theirs = Duplicate(id="https://forge.example/acme/app/pull/3", title="Add up", is_merged=False)
        workflow = reviewed().with_duplicates(new=(theirs, Duplicate(id=HEAD, title="Sum", is_merged=True)))
    if verdict := VERDICTS.get(reason):
        acceptance = Acceptance(
            verdict={"met": "confirmed", "unmet": "rejected", "unknown": "indeterminate"}[verdict],
            commands=(gate("tests"),),
            review=review_result(verdict),
            override=Feedback(by="maintainer", text="Checked by hand") if reason is R.OVERRIDDEN else None,
        )
        workflow = replace(workflow, acceptance=acceptance)
    if verdict or reason in (R.MERGED, R.REVERTED, R.REVERT_CONFLICTS):
        workflow = workflow.with_merging(merge_commit=HEAD)
    evidence = LOG if reason in (R.SAME_FAILURE, R.CI_REPAIRS_SPENT, R.BROKEN_ENVIRONMENT) else ""
    return stopped(workflow, reason, DETAILS.get(reason, "") if detail is None else detail, evidence)


@pytest.fixture
async def say(tmp_path):
    forge = {"kind": "gitea", "url": "https://forge.example", "token": "unused", "repositories": ["*"]}
    settings = Settings(
        data_dir=tmp_path, forges={"forge": forge}, server={"public_url": "https://bot.example"}
    )
    async with open_runtime(settings, lambda: NOW) as runtime:
        yield lambda workflow, name, **more: messages.render(StepContext(runtime, workflow), name, **more)


@pytest.mark.parametrize("reason", [R.FORGE_ERROR, R.INTERNAL_ERROR, R.AGENT_FAILED, R.ISOLATION])
async def test_no_traceback_or_path_of_the_server_reaches_the_forge(say, tmp_path, reason):
    frames = 'Traceback (most recent call last):\n  File "/opt/bot/jobs.py", line 5, in run\n    write()\n'
    end = End(reason, f"{frames}OSError: cannot open '/srv/bot/key'", evidence=f"{tmp_path}/mirrors is bad")

    text = await say(green().stopped_by(end), "notice", diff="")
    assert "OSError: cannot open" in text
    assert not [each for each in ("Traceback", "jobs.py", "/srv", str(tmp_path)) if each in text]


def matches_snapshot(name, texts):
    path = Path(__file__).with_name(name)
    text = "".join(f"<!-- {title} -->\n{body}\n\n" for title, body in texts.items())
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text)
    assert text == path.read_text()


async def test_every_stop_says_what_happened_and_what_to_do(say):
    never_posted = (R.CANDIDATE_CHOSEN, R.CANDIDATE_DROPPED, R.BRANCH_READY, R.CHECKOUT_NOT_CLEAN)
    told = [
        reason
        for reason in R
        if reason.kind not in (ReasonKind.SCHEDULER, ReasonKind.TIMER, ReasonKind.OTHER_WORK)
        and reason not in never_posted
    ]
    diffs = dict.fromkeys((R.APPROVAL, R.PATCH_READY, R.PUSH_REFUSED), DIFF)
    notices = {
        each.value: await say(stopped_by(each), "notice", diff=diffs.get(each, ""), is_whole_diff=True)
        for each in told
    }

    assert all(notice.count("**Next:** ") == 1 for notice in notices.values())
    matches_snapshot("notices.md", notices)


async def test_the_other_messages(say):
    conversation, waiting = Conversation("issue", 1), stopped_by(R.IN_REVIEW)
    minor = Finding(severity="minor", message="`sum()` would do.", path="durations.py", line=14)
    reported = green(
        reviewer=review_result(findings=(minor,)), left_out=(LeftOut("__pycache__/", "ignored"),)
    )

    def owed(about, refusal=None):
        return PendingReply(conversation=conversation, comment=1, command=about, refusal=refusal)

    texts = {
        "status at the start": await say(admitted(), "status"),
        "status in review": await say(waiting, "status"),
        "status paused": await say(green().with_controls(paused_by="maintainer"), "status"),
        "pull request": await say(reported, "pull"),
        "pull request that nothing tested": await say(green(gates=(gate("size"),)), "pull"),
        "flagged pull request": await say(flagged(), "pull"),
        "flagged check": await say(flagged(), "report", with_ci=True),
        "check": await say(reported, "report", with_ci=True),
        "answer": await say(
            waiting, "answer", reply=PendingAnswer(thread="1", text="Done.", changed=True, feedback_count=1)
        ),
        "help": await say(waiting, "reply", reply=owed("help")),
        "refused command": await say(waiting, "reply", reply=owed("approve", "Nothing waits for approval.")),
        "revert": await say(stopped_by(R.REVERTED), "revert"),
        "refusal": messages.render_plain(
            "refusal",
            why="This repository is not allowed.",
            conversation=conversation,
            by_label=True,
            is_tried_again=False,
        ),
        "no workflow": messages.render_plain("no_workflow", conversation=conversation),
    }
    matches_snapshot("others.md", texts)


async def test_hostile_words_stay_text_in_every_notice(say):
    hostile = "@colleague fixes #7 <img src=x> ![a](http://x/y)\n/merge\n<!-- mergewright:x -->"
    for reason in R:
        notice = await say(stopped_by(reason, hostile), "notice", diff="")
        html = MarkdownIt().render(notice)
        assert not any(effect in html for effect in ("<img", "fixes #7", "<!-- mergewright")), reason
        assert "\n/merge" not in notice
