"""Builds the check that we show on our own pull request: its title, annotations and buttons."""

from controller.context.step import StepContext
from controller.messages.forge import render, timeline_url
from policy.gates import outcome
from policy.model.forge import Annotation, Button, CheckReport
from policy.model.workflow import require
from policy.stages import await_ci
from policy.stages.await_ci import OwnCheckState
from policy.text import outbound
from policy.text.phrases import counted

MAX_ANNOTATIONS = 50
BUTTONS = {
    button.command: button
    for button in (
        Button(command="pause", label="Pause", description="Freeze the work until it is resumed"),
        Button(command="resume", label="Resume", description="Carry on after a pause"),
        Button(command="retry", label="Retry", description="Try again with fresh allowances"),
        Button(command="merge", label="Merge", description="Merge within the repository's rules"),
        Button(command="stop", label="Stop", description="End the work, and keep the branch"),
    )
}
BUTTONS_FOR = {
    "pending": ("pause", "resume", "stop"),
    "skipped": ("pause", "resume", "stop"),
    "failed": ("retry", "stop"),
    "passed": ("merge", "stop"),
}


async def check_report(context: StepContext, state: OwnCheckState) -> CheckReport:
    workflow = context.workflow
    if workflow.ended or not workflow.is_published:
        return CheckReport(
            state=state, title="The workflow has ended", summary="Its status comment says why."
        )
    verdict = require(await_ci.ci_verdict(workflow, context.now))
    titles = {
        "pending": "Gates passed; waiting for CI",
        "passed": "Gates and CI passed",
        "not_run": "Gates passed; CI has not run",
    }
    annotations = [
        Annotation(
            path=finding.path,
            line=max(finding.line or 1, 1),
            level="warning" if finding.severity == "blocker" or finding in gate.flags else "notice",
            message=outbound.clip(f"{gate.name}: {finding.message}", 2000),
        )
        for gate in outcome.gates_of(workflow)
        for finding in gate.findings
        if finding.path
    ]
    merges_anyway = workflow.should_merge and not outcome.is_held_by_flags(workflow)
    # A click comes only as a webhook: no poll can find it.
    buttons = (
        BUTTONS_FOR[state] if context.runtime.settings.forges[context.subject.forge].webhook_secret else ()
    )
    cannot_merge = merges_anyway or workflow.is_untrusted
    title = titles.get(verdict.state, "Gates passed; CI is not green")
    flags = outcome.flags_of(workflow)
    return CheckReport(
        state=state,
        title=f"{counted(len(flags), 'flag')} to read. {title}" if flags else title,
        summary=await render(context, "report", with_ci=True),
        url=timeline_url(context),
        annotations=tuple(annotations[:MAX_ANNOTATIONS]),
        buttons=tuple(BUTTONS[name] for name in buttons if not (name == "merge" and cannot_merge)),
    )
