"""The scorecard of an evaluation, as `--json` prints it and as the table and the page show it."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from policy.evaluation import statistics
from policy.evaluation.statistics import Interval
from policy.model.evaluation import Case, Entrant, Skipped
from policy.model.holds import Reason
from policy.model.workflow import Workflow, require
from policy.stages.evaluation import is_claimed
from policy.text.phrases import counted

Outcome = Literal["resolved", "claimed_but_wrong", "stopped", "not_scored"]


class AttemptResult(BaseModel):
    """One agent's attempt at one case."""

    event: Literal["attempt"] = "attempt"
    case: str
    title: str
    agent: str
    workflow: str
    outcome: Outcome
    reason: Reason | None
    """Why the pipeline stopped. A resolved change may have waited for a person."""
    why: str
    cost_usd: float
    minutes: float


class Mean(BaseModel):
    """An amount for each scored case."""

    mean: float
    interval: Interval | None


class AgentScore(BaseModel):
    """One agent's totals. `cases` counts those that were scored, and `cost_usd` all that it spent."""

    name: str
    model: str | None
    cases: int
    resolved: int
    claimed_but_wrong: int
    stopped: int
    not_scored: int
    cost_usd: float
    minutes: float
    resolved_interval: Interval
    claimed_but_wrong_interval: Interval
    stopped_interval: Interval
    usd_per_case: Mean
    minutes_per_case: Mean


class Comparison(BaseModel):
    """Two agents, on the cases that were scored for both."""

    first: str
    second: str
    cases: int
    only_first: int
    only_second: int
    p_value: float
    within_chance: bool

    @property
    def sentence(self) -> str:
        verdict = (
            "The difference is within chance" if self.within_chance else "The difference is beyond chance"
        )
        return (
            f"{counted(self.cases, 'case')}: {self.only_first} resolved only by {self.first} and "
            f"{self.only_second} only by {self.second}. {verdict} (p = {self.p_value:.2g})."
        )


class Scorecard(BaseModel):
    """The result of an evaluation, or what there is of it so far."""

    event: Literal["result"] = "result"
    id: str
    is_complete: bool
    agents: list[AgentScore]
    comparisons: list[Comparison]
    attempts: list[AttemptResult]
    skipped: list[Skipped]


def attempt_result(
    case: Case, entrant: Entrant, child: Workflow, candidates: Sequence[Workflow], cost_usd: float
) -> AttemptResult:
    attempt = require(child.attempt)
    score, reason = attempt.score, attempt.stop or child.reason
    outcome: Outcome = "not_scored"
    unscored = "It could not be run." if attempt.stop and child.hold_or_end else "It is unfinished."
    if score:
        outcome = "resolved" if score.is_resolved else "claimed_but_wrong" if is_claimed(child) else "stopped"
    return AttemptResult(
        case=case.id,
        title=case.title,
        agent=entrant.name,
        workflow=child.id,
        outcome=outcome,
        reason=reason,
        why=score.why if score else unscored,
        cost_usd=cost_usd,
        minutes=(attempt.seconds + sum(each.engine.active_seconds for each in candidates)) / 60,
    )


def scorecard(root: Workflow, attempts: Sequence[AttemptResult]) -> Scorecard:
    state = require(root.evaluation)
    by_agent = {each.name: [one for one in attempts if one.agent == each.name] for each in state.entrants}
    return Scorecard(
        id=root.id,
        is_complete=root.reason is Reason.EVALUATED,
        agents=[_agent_score(each, by_agent[each.name]) for each in state.entrants],
        comparisons=_comparisons(by_agent),
        attempts=list(attempts),
        skipped=list(state.skipped),
    )


def _agent_score(entrant: Entrant, attempts: Sequence[AttemptResult]) -> AgentScore:
    scored = [each for each in attempts if each.outcome != "not_scored"]
    counts = Counter(each.outcome for each in attempts)
    return AgentScore(
        name=entrant.name,
        model=entrant.agents["main"].model,
        cases=len(scored),
        resolved=counts["resolved"],
        claimed_but_wrong=counts["claimed_but_wrong"],
        stopped=counts["stopped"],
        not_scored=counts["not_scored"],
        cost_usd=sum(each.cost_usd for each in attempts),
        minutes=sum(each.minutes for each in attempts),
        resolved_interval=statistics.share_interval(counts["resolved"], len(scored)),
        claimed_but_wrong_interval=statistics.share_interval(counts["claimed_but_wrong"], len(scored)),
        stopped_interval=statistics.share_interval(counts["stopped"], len(scored)),
        usd_per_case=_mean([each.cost_usd for each in scored]),
        minutes_per_case=_mean([each.minutes for each in scored]),
    )


def _mean(values: Sequence[float]) -> Mean:
    return Mean(mean=fmean(values or [0]), interval=statistics.mean_interval(values))


def _comparisons(by_agent: dict[str, list[AttemptResult]]) -> list[Comparison]:
    resolved = {
        name: {each.case: each.outcome == "resolved" for each in attempts if each.outcome != "not_scored"}
        for name, attempts in by_agent.items()
    }
    pairs = [(a, b) for a, b in combinations(resolved, 2) if resolved[a].keys() & resolved[b].keys()]
    tallies = [
        Counter((resolved[a][case], resolved[b][case]) for case in resolved[a].keys() & resolved[b].keys())
        for a, b in pairs
    ]
    p_values = statistics.holm(
        [statistics.paired_p_value(each[True, False], each[False, True]) for each in tallies]
    )
    return [
        Comparison(
            first=first,
            second=second,
            cases=tally.total(),
            only_first=tally[True, False],
            only_second=tally[False, True],
            p_value=p_value,
            within_chance=p_value >= statistics.ALPHA,
        )
        for (first, second), tally, p_value in zip(pairs, tallies, p_values, strict=True)
    ]
