"""Shows a workflow's events as they come: to a person, or as JSON lines."""

from collections.abc import Mapping
from typing import Any, Protocol

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from controller.views import EventView, GateView, MilestoneView, Result
from policy.text.characters import printable

MARKS = {"completed": ("✓", "green"), "failed": ("✗", "red")}
GATE_MARKS = {"passed": ("✓", "green"), "failed": ("✗", "red"), "needs_approval": ("?", "yellow")}
QUIET_KINDS = ("definition", "stop")


class Progress(Protocol):
    def __enter__(self) -> None: ...

    def __exit__(self, *error: object) -> None: ...

    def show(self, event: EventView) -> None: ...

    def finish(self, result: Result) -> None: ...


class JsonLines:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass

    def show(self, event: EventView) -> None:
        print(event.model_dump_json(exclude_none=True, ensure_ascii=True), flush=True)

    def finish(self, result: Result) -> None:
        print(result.model_dump_json(ensure_ascii=True), flush=True)


class Terminal:
    """Others' words go through `_plain`, so that neither markup nor escape codes in them take effect."""

    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._spinner = self._console.status("Starting")
        self._doing = "Starting"

    def __enter__(self) -> None:
        self._spinner.start()

    def __exit__(self, *error: object) -> None:
        self._spinner.stop()

    def show(self, event: EventView) -> None:
        if event.milestone and event.status == "running":
            self._doing = event.milestone.title
            self._spin("")
        elif event.milestone and event.milestone.kind not in QUIET_KINDS:
            self._settled(event.milestone)
        elif event.text and event.kind in ("text", "tool"):
            self._spin(event.text)
        elif event.status in ("waiting", "queued"):
            self._doing = event.status.capitalize()
            self._spin("")

    def _spin(self, activity: str) -> None:
        line = Text.assemble(_plain(self._doing), "  ", _plain(" ".join(activity[:300].split()), "dim"))
        line.truncate(self._console.width - 3, overflow="ellipsis")
        self._spinner.update(line)

    def _settled(self, milestone: MilestoneView) -> None:
        content, stats, usage = milestone.content, milestone.stats, milestone.usage
        objections = _objections(content)
        mark = MARKS.get("failed" if objections else milestone.status, ("-", "dim"))
        seconds = (milestone.ended_at or 0) - milestone.created_at
        facts = [f"{seconds:.1f} s"] if seconds > 0.05 else []
        facts += [f"{stats['files']} changed, +{stats['added']} -{stats['removed']}"] if stats else []
        facts += [f"${usage.cost_usd:.2f}"] if usage and usage.requests else []
        self._console.print(
            Text.assemble(mark, " ", _plain(milestone.title, "bold"), "  ", (", ".join(facts), "dim"))
        )
        text = content.get("text") if milestone.kind in ("prepare", "write") else None
        for line in (milestone.error, text, *_plan_lines(content), *objections):
            if line:
                self._indented(line)

    def _indented(self, text: str, style: str = "") -> None:
        self._console.print(Padding(_plain(text, style), (0, 0, 0, 4), expand=False))

    def finish(self, result: Result) -> None:
        console = self._console
        console.print()
        for gate in result.gates:
            self._gate(gate)
        colour = {"completed": "green", "failed": "red"}.get(result.status, "yellow")
        heading = result.status.replace("_", " ").capitalize()
        console.print(
            Text.assemble("\n" if result.gates else "", (heading, f"bold {colour}"), f": {result.what}.")
        )
        if result.detail:
            self._indented(result.detail)
        cost = (
            f"${result.usage.cost_usd:.2f}, {result.usage.tokens:,} tokens" if result.usage.requests else None
        )
        branch = f"{result.branch} at {result.head[:7]}" if result.head else None
        facts = {
            "Branch": branch,
            "Pull request": result.pull,
            "Patch": result.patch,
            "Cost": cost,
            "Next": result.next,
        }
        for name, value in facts.items():
            if value:
                console.print(Text.assemble((f"{name}: ", "bold"), _plain(value)), soft_wrap=True)

    def _gate(self, gate: GateView) -> None:
        mark = GATE_MARKS.get(gate.state, ("-", "dim"))
        self._console.print(
            Text.assemble(mark, " ", _plain(f"{gate.name:<16} "), _plain(gate.summary, "dim"))
        )
        if not gate.passed:
            for finding in gate.findings[:10]:
                self._indented(f"{finding.path}: {finding.message}" if finding.path else finding.message)
            if gate.output:
                self._indented(gate.output, "dim")


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def _plan_lines(content: Mapping[str, Any]) -> list[str]:
    plan = content.get("plan")
    if not plan:
        return []
    lines = [f"{plan['title']} ({plan['kind']})", plan["summary"], *(f"- {step}" for step in plan["steps"])]
    return lines + [f"Must hold: {criterion}" for criterion in plan["criteria"]]


def _objections(content: Mapping[str, Any]) -> list[str]:
    judgement = content.get("judgement") or {"findings": [], "criteria": []}
    return [
        *(
            f"{gate['name']}: {gate['summary']}"
            for gate in content.get("gates", ())
            if gate["state"] == "failed"
        ),
        *(finding["message"] for finding in judgement["findings"] if finding["severity"] == "blocker"),
        *(
            f"Criterion {each['id']}: {each['evidence']}"
            for each in judgement["criteria"]
            if each["verdict"] == "unmet"
        ),
    ]
