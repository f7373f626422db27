"""Prints an evaluation's cases, progress and scorecard: for a person, or as JSON lines."""

import json
from dataclasses import asdict

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from policy.evaluation.scorecard import AttemptResult, Mean, Scorecard
from policy.evaluation.statistics import Interval
from policy.model.evaluation import Case, Evaluation, Skipped
from policy.text.characters import printable
from policy.text.phrases import counted

HEADINGS = (
    "CASES",
    "RESOLVED",
    "CLAIMED\nBUT WRONG",
    "STOPPED\nHONESTLY",
    "DOLLARS\nA CASE",
    "MINUTES\nA CASE",
)
LOOKS = {
    "resolved": ("✓ resolved", "green"),
    "claimed_but_wrong": ("✗ claimed but wrong", "red"),
    "stopped": ("- stopped", "yellow"),
    "not_scored": ("? not scored", "dim"),
}


class JsonReport:
    """Prints one object on each line."""

    def found(self, each: Case | Skipped) -> None:
        line = (
            {"event": "case", **_public(each)}
            if isinstance(each, Case)
            else {"event": "skipped", **asdict(each)}
        )
        print(json.dumps(line), flush=True)

    def listed(self, state: Evaluation) -> None:
        cases, skipped = list(map(_public, state.cases)), list(map(asdict, state.skipped))
        print(json.dumps({"event": "result", "agents": [], "cases": cases, "skipped": skipped}))

    def attempt(self, result: AttemptResult, done: int, total: int) -> None:
        print(result.model_dump_json(ensure_ascii=True), flush=True)

    def finish(self, card: Scorecard) -> None:
        print(card.model_dump_json(ensure_ascii=True), flush=True)


class TerminalReport:
    """Prints lines as the work goes on, and a table at its end."""

    def __init__(self, console: Console) -> None:
        self._console = console

    def found(self, each: Case | Skipped) -> None:
        if isinstance(each, Skipped):
            mark, detail = ("skipped", "dim"), each.why
        else:
            mark, source = ("case   ", "green"), f"issue #{each.issue}" if each.issue else "its own text"
            detail = f"{counted(each.fail_to_pass, 'test')} to make pass, {each.pass_to_pass} to keep; from {source}"
        self._print(mark, f"{each.id} {each.title}", detail)

    def listed(self, state: Evaluation) -> None:
        self._console.print(f"\n{counted(len(state.cases), 'case')}, {len(state.skipped)} skipped.")

    def attempt(self, result: AttemptResult, done: int, total: int) -> None:
        words, colour = LOOKS[result.outcome]
        facts = f"{result.why} ({result.reason}, ${result.cost_usd:.2f}, {result.minutes:.1f} min)"
        self._print(
            (f"[{done}/{total}] {words}", colour), f"{result.agent}: {result.case} {result.title}", facts
        )

    def finish(self, card: Scorecard) -> None:
        columns = (Column(name, justify="right", no_wrap=True) for name in HEADINGS)
        table = Table(Column("AGENT", overflow="fold"), *columns, box=None, pad_edge=False)
        for each in card.agents:
            table.add_row(
                Text(printable(each.name)),
                str(each.cases),
                _share(each.resolved, each.cases, each.resolved_interval),
                _share(each.claimed_but_wrong, each.cases, each.claimed_but_wrong_interval),
                _share(each.stopped, each.cases, each.stopped_interval),
                _mean(each.usd_per_case, each.cases, 2),
                _mean(each.minutes_per_case, each.cases, 1),
            )
        spent, unscored = (
            sum(each.cost_usd for each in card.agents),
            sum(each.not_scored for each in card.agents),
        )
        lines = [
            f"Ranges are 95% confidence intervals. It cost ${spent:,.2f} in all.",
            *([f"Not scored: {counted(unscored, 'attempt')}."] if unscored else []),
            *(each.sentence for each in card.comparisons),
        ]
        self._console.print("", table, "", Text(printable("\n".join(lines))), sep="\n")

    def _print(self, mark: tuple[str, str], heading: str, detail: str) -> None:
        line = Text.assemble(mark, " ", printable(heading), "\n        ", (printable(detail), "dim"))
        self._console.print(line, soft_wrap=True)


def _public(case: Case) -> dict[str, object]:
    shown = ("id", "title", "text", "issue", "fail_to_pass", "pass_to_pass")
    return {name: getattr(case, name) for name in shown} | {"base": case.cutoff.commit}


def _share(count: int, cases: int, interval: Interval) -> Text:
    if not cases:
        return Text("-")
    return Text.assemble(
        f"{count} ({count / cases:.0%})\n", (f"{interval[0] * 100:.0f}-{interval[1]:.0%}", "dim")
    )


def _mean(amount: Mean, cases: int, digits: int) -> Text:
    if not cases:
        return Text("-")
    interval = "-".join(f"{each:.{digits}f}" for each in amount.interval or ())
    return Text.assemble(f"{amount.mean:.{digits}f}\n", (interval, "dim"))
