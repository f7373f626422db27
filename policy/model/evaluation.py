"""Evaluations: past changes as cases, the agents that attempt them, and each attempt's score."""

from dataclasses import dataclass

from policy.model.holds import Reason
from policy.model.request import AgentChoice, Cutoff
from policy.model.results import SessionLine


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """A past change whose tests fail before it and pass after it. The answer is not here, but on disk under `key`."""

    id: str
    key: str
    title: str
    text: str
    issue: int | None = None
    """The issue that gave the text."""
    cutoff: Cutoff
    fail_to_pass: int
    pass_to_pass: int
    budget_usd: float
    """For each attempt."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A change that cannot serve as a case."""

    id: str
    title: str
    why: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Entrant:
    """An agent that attempts every case: in the whole pipeline, or with `is_bare` in one plain call."""

    name: str
    agents: dict[SessionLine, AgentChoice]
    fallback: AgentChoice | None = None
    is_bare: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    """The state of an evaluation's root workflow. Each attempt is a child."""

    cases: tuple[Case, ...]
    entrants: tuple[Entrant, ...]
    skipped: tuple[Skipped, ...] = ()
    jobs: int = 1
    """How many attempts run at once."""
    stopped: tuple[str, ...] = ()
    """The children whose agents have stopped for good, and that have been told to score their work."""
    rejected: tuple[str, ...] = ()
    """The children that have interrupted the evaluation once, because the provider rejected their request."""

    @property
    def max_cost_usd(self) -> float:
        return sum(case.budget_usd for case in self.cases) * len(self.entrants)


@dataclass(frozen=True, slots=True)
class Score:
    """What upstream's tests made of an attempt."""

    is_resolved: bool
    why: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """The state of a child that attempts one case."""

    case_key: str
    stop: Reason | None = None
    """Why its agents stopped."""
    seconds: float = 0
    """Its active time until then."""
    score: Score | None = None
