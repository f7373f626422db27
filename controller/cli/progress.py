"""Shows a workflow's events as they come: to a person, or as JSON lines."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from controller.check.results import CheckResult, CommitResult, HistoryResult, ReviewedResult
from controller.presentation.schemas import (
    EventView,
    GateView,
    MilestoneView,
    Result,
    UsageView,
    WorkflowState,
    WorkflowView,
    objections,
)
from controller.web.api.schemas import Found
from policy.gates.outcome import flag_text
from policy.model.evidence import GateResult
from policy.model.results import WITHOUT_CHANGE
from policy.text.characters import printable
from policy.text.phrases import counted

MARKS = {"completed": ("✓", "green"), "failed": ("✗", "red")}
GATE_MARKS = {
    "passed": ("✓", "green"),
    "failed": ("✗", "red"),
    "needs_approval": ("?", "yellow"),
    "flagged": ("!", "yellow"),
}
COLOURS = {"completed": "green", "failed": "red"}
VERDICTS = {
    "clean": ("Clean", "green", "every gate passed"),
    "failed": ("Failed", "red", "a gate failed"),
    "needs_approval": ("Needs approval", "yellow", "a person must accept what is marked ?"),
    "flagged": ("Flagged", "yellow", "a person should read the flags before merging"),
}
QUIET_KINDS = ("definition", "stop")


class JsonProgress(nullcontext[None]):
    """Prints each event, and then the result, as one line of JSON."""

    def show(self, event: EventView) -> None:
        print(event.model_dump_json(exclude_none=True, ensure_ascii=True), flush=True)

    def finish(self, result: Result | CheckResult | CommitResult | HistoryResult) -> None:
        print(result.model_dump_json(ensure_ascii=True), flush=True)

    finish_check = finish_review = finish_history = show_commit = finish

    def note(self, text: str) -> None:
        print(text, file=sys.stderr)

    def show_activity(self, text: str, activity: str = "Checking") -> None:
        pass


class TerminalProgress:
    """Prints workflows for a person. Untrusted text passes `_plain`, which disarms markup and escape codes."""

    def __init__(self) -> None:
        self.console = Console(highlight=False)
        self._spinner = self.console.status("Starting")
        self._activity = "Starting"

    def __enter__(self) -> None:
        self._spinner.start()

    def __exit__(self, *error: object) -> None:
        self._spinner.stop()

    def show(self, event: EventView) -> None:
        if event.milestone and event.status == "running":
            self._activity = event.milestone.title
            self._update_spinner("")
        elif event.milestone and event.milestone.kind not in QUIET_KINDS:
            self._print_milestone(event.milestone)
        elif event.text and event.kind in ("text", "tool"):
            self._update_spinner(event.text)
        elif event.status in ("waiting", "queued"):
            self._activity = event.status.capitalize()
            self._update_spinner("")

    def _update_spinner(self, detail: str) -> None:
        line = Text.assemble(_plain(self._activity), "  ", _plain(" ".join(detail[:300].split()), "dim"))
        line.truncate(self.console.width - 3, overflow="ellipsis")
        self._spinner.update(line)

    def _print_milestone(self, milestone: MilestoneView, label: str = "") -> None:
        content, stats, usage = milestone.content, milestone.stats, milestone.usage
        blockers = objections(content)
        outcome = "failed" if blockers else "news" if milestone.kind == "ci" else milestone.status
        mark = MARKS.get(outcome, ("-", "dim"))
        seconds = (milestone.ended_at or 0) - milestone.created_at
        facts = [f"{seconds:.1f} s"] if seconds > 0.05 else []
        facts += [f"{stats['files']} changed, +{stats['added']} -{stats['removed']}"] if stats else []
        facts += [_cost(usage)] if usage and usage.requests else []
        title = _plain(milestone.title[:1].upper() + milestone.title[1:], "bold")
        self.console.print(Text.assemble(mark, " ", (label, "dim"), title, "  ", (", ".join(facts), "dim")))
        text = content.get("text") if milestone.kind in ("prepare", "write") else None
        for line in (milestone.error, text, *_plan_lines(content), *blockers):
            if line:
                self._print_indented(line)

    def _print_indented(self, text: str, style: str = "") -> None:
        self.console.print(Padding(_plain(text, style), (0, 0, 0, 4), expand=False))

    def finish(self, result: Result) -> None:
        self._print_state(result, {"Patch": result.patch})

    def note(self, text: str) -> None:
        self.console.print(_plain(text), soft_wrap=True)

    def show_activity(self, text: str, activity: str = "Checking") -> None:
        self._activity = activity
        self._update_spinner(text)

    def finish_check(self, result: CheckResult) -> None:
        self._print_gates(result.gates)
        heading, colour, meaning = VERDICTS[result.status]
        self.console.print(Text.assemble("\n", (heading, f"bold {colour}"), f": {meaning}."))

    def finish_review(self, result: ReviewedResult) -> None:
        self._print_gates(result.gates)
        for each in result.findings:
            label = ("Blocker", "bold red") if each.severity == "blocker" else ("Note", "bold yellow")
            self.console.print(
                Text.assemble("\n", label, " ", _plain(f"{each.path or ''}:{each.line or ''}".strip(":")))
            )
            self._print_indented(each.message)
            if each.command:
                self._print_indented(f"$ {each.command}\n{each.output}".rstrip(), "dim")
            if each.suggestion:
                self._print_indented(f"Suggested:\n{each.suggestion}", "green")
        heading, colour, _ = VERDICTS[result.status]
        facts = (
            f"{counted(len(result.findings), 'finding')}, {result.left_out} left out, ${result.cost_usd:.2f}"
        )
        self.console.print(Text.assemble("\n", (heading, f"bold {colour}"), f": {facts}."))

    def show_commit(self, commit: CommitResult) -> None:
        if commit.gates:
            self.console.print(
                Text.assemble((commit.commit[:7], "yellow"), " ", _plain(commit.title, "bold"))
            )
        for gate in commit.gates:
            self._print_gate(gate)
            for finding in gate.findings[:10] if gate.passed else ():
                self._print_indented(flag_text(finding))

    def finish_history(self, result: HistoryResult) -> None:
        counts = (Column(name, justify="right") for name in ("FAILED", "ASKED", "FLAGGED", "SHARE"))
        table = Table("GATE", *counts, box=None, pad_edge=False)
        for gate in result.gates:
            spoke = (gate.failed, gate.needs_approval, gate.flagged)
            table.add_row(gate.name, *map(str, spoke), f"{sum(spoke) / result.commits:.1%}")
        self.console.print("", table)
        self.console.print(
            f"\n{result.clean} of {counted(result.commits, 'commit')} would have been clean; "
            f"{result.edit_tests} edited a test. No command or experiment was run."
        )

    def print_workflow(self, workflow: WorkflowView, milestones: Sequence[MilestoneView]) -> None:
        issue = f" #{workflow.issue}" if workflow.issue else ""
        self.console.print(_plain(workflow.title, "bold"))
        self.console.print(_plain(f"{workflow.id}  {workflow.repository}{issue}  {workflow.actor}\n", "dim"))
        for milestone in milestones:
            if milestone.kind not in QUIET_KINDS:
                self._print_milestone(milestone, f"[{milestone.id}] ")
        self._print_state(workflow, {"Controls": ", ".join(workflow.controls)})

    def print_list(self, found: Found) -> None:
        table = Table("ID", "STATUS", "REPOSITORY", "TITLE", box=None, pad_edge=False)
        table.columns[0].no_wrap = table.columns[1].no_wrap = True
        table.columns[2].overflow = "fold"
        for each in found.workflows:
            status = Text(each.status.value, "yellow" if each.needs_person else COLOURS.get(each.status, ""))
            issue = f" #{each.issue}" if each.issue else ""
            table.add_row(each.id, status, _plain(each.repository + issue), _plain(each.title))
        self.console.print(table if found.workflows else "No workflows.")
        if more := found.total - len(found.workflows):
            self.console.print(f"{more:,} more; narrow the search, or raise --limit.", style="dim")

    def _print_state(self, result: WorkflowState, more: Mapping[str, str | None]) -> None:
        console = self.console
        self._print_gates(result.gates)
        colour = COLOURS.get(result.status, "yellow")
        heading = result.status.replace("_", " ").capitalize()
        what = f": {result.what}." if result.what else "."
        console.print(Text.assemble("\n" if result.gates else "", (heading, f"bold {colour}"), what))
        if result.detail:
            self._print_indented(result.detail)
        cost = f"{_cost(result.usage)}, {result.usage.tokens:,} tokens" if result.usage.requests else None
        branch = f"{result.branch} at {result.head[:7]}" if result.head else None
        facts = {
            "Branch": branch,
            "Pull request": result.pull,
            **more,
            "Cost": cost,
            "Next": result.next,
        }
        for name, value in facts.items():
            if value:
                console.print(Text.assemble((f"{name}: ", "bold"), _plain(value)), soft_wrap=True)

    def _print_gates(self, gates: Sequence[GateView]) -> None:
        self.console.print()
        self._print_flags(gates)
        for gate in gates:
            self._print_gate(gate)

    def _print_flags(self, gates: Sequence[GateView]) -> None:
        results = (
            GateResult(**gate.model_dump(exclude={"passed", "findings"}), findings=gate.findings)
            for gate in gates
        )
        if flags := [each for result in results for each in result.flags]:
            self.console.print("Flags, to read before merging:", style="bold yellow")
            for each in flags:
                self._print_indented(flag_text(each))
            self.console.print()

    def _print_gate(self, gate: GateView) -> None:
        mark = GATE_MARKS.get(gate.state, ("-", "dim"))
        row = Table.grid(Column(no_wrap=True), Column(overflow="fold"))
        row.add_row(Text.assemble(mark, " ", _plain(f"{gate.name:<16} ")), _plain(gate.summary, "dim"))
        self.console.print(row)
        if not gate.passed:
            for finding in gate.findings[:10]:
                self._print_indented(
                    f"{finding.path}: {finding.message}" if finding.path else finding.message
                )
            if gate.output:
                self._print_indented(gate.output, "dim")


Progress = JsonProgress | TerminalProgress


def progress_for(json: bool) -> Progress:
    return JsonProgress() if json else TerminalProgress()


def _cost(usage: UsageView) -> str:
    return f"${usage.cost_usd:.2f}{' (estimated)' if usage.estimates else ''}"


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def _plan_lines(content: Mapping[str, Any]) -> list[str]:
    plan = content.get("plan")
    if not plan or plan.get("outcome") in WITHOUT_CHANGE:
        return []
    lines = [f"{plan['title']} ({plan['kind']})", plan["summary"], *(f"- {step}" for step in plan["steps"])]
    return lines + [f"Must hold: {criterion}" for criterion in plan["criteria"]]
