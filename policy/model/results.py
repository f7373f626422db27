"""The results that agents must return, whichever driver runs them. They are claims, and none is taken as fact."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

SessionLine = Literal["main", "review", "test", "verification"]
AgentStep = Literal[
    "plan", "review_plan", "implement", "repair", "resolve", "test", "review", "accept", "setup"
]
ChangeKind = Literal["fix", "feature", "chore"]
Outcome = Literal["change", "answer", "already_done", "decline", "split"]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

WITHOUT_CHANGE: tuple[Outcome, ...] = ("answer", "already_done", "decline")
MAX_PARTS = 10


class AgentResult(BaseModel):
    """The base of every result."""

    model_config = ConfigDict(frozen=True)


class Amendment(AgentResult):
    """A change to the acceptance criteria that a maintainer's feedback calls for."""

    id: int | None = Field(None, description="The criterion's number; null adds one.")
    text: str = Field(description="Its new wording; empty drops it.")


class Part(AgentResult):
    """One pull request of a change that is split."""

    title: Text
    summary: str
    criteria: tuple[Text, ...]
    after: tuple[int, ...] = Field((), description="The parts that must be merged first, by index from 0.")


class Plan(AgentResult):
    """A plan for the change, or the reason why there is none to make."""

    title: Text = Field(description="Imperative, at most 72 characters; it becomes the commit title.")
    kind: ChangeKind
    summary: str
    criteria: tuple[Text, ...] = Field(description="Each can be checked by reading or running the code.")
    steps: tuple[str, ...] = ()
    paths: tuple[Text, ...] = Field((), description="Globs of every file that will change, tests included.")
    checks: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    questions: tuple[Text, ...] = Field((), description="Only what a maintainer must decide first.")
    outcome: Outcome = "change"
    size: Literal["small", "normal"] = "normal"
    parts: tuple[Part, ...] = Field((), description="Only for a split.")
    amendments: tuple[Amendment, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _needs_only_its_text_without_a_change(cls, given: object) -> object:
        if not isinstance(given, dict) or given.get("outcome") not in WITHOUT_CHANGE:
            return given
        unused = {"title": "No change", "kind": "chore", "criteria": ()}
        return given | {name: value for name, value in unused.items() if not given.get(name)}

    @model_validator(mode="after")
    def _fits_its_outcome(self) -> Self:
        if self.outcome in WITHOUT_CHANGE and not self.summary.strip():
            raise ValueError(f"`summary` must hold the text of the {self.outcome}")
        if self.outcome != "split":
            return self
        if not 2 <= (count := len(self.parts)) <= MAX_PARTS:
            raise ValueError(f"a split must have between 2 and {MAX_PARTS} `parts`")
        if any(not 0 <= index < count for part in self.parts for index in part.after):
            raise ValueError(f"`after` must hold indexes of `parts`, from 0 to {count - 1}")
        try:
            TopologicalSorter({index: part.after for index, part in enumerate(self.parts)}).prepare()
        except CycleError:
            raise ValueError("a part waits for itself, through `after`; indexes count from 0") from None
        return self


class Reply(AgentResult):
    """A reply to a review thread."""

    thread: str
    text: str


class WorkResult(AgentResult):
    """What was done."""

    summary: str
    replies: tuple[Reply, ...] = ()
    title: str | None = Field(None, description="Only if the title no longer fits the change.")
    amendments: tuple[Amendment, ...] = ()
    description: str | None = Field(
        None, description="The pull request template, filled in, if there is one."
    )
    blocked: str | None = Field(
        None, description="Only if the work cannot be done honestly: what is in the way."
    )


class Finding(AgentResult):
    """A fault in the change."""

    severity: Literal["blocker", "minor"]
    message: Text
    path: str | None = None
    line: int | None = None
    command: str | None = Field(
        None, description="Shell that fails because of this fault, in a clean checkout."
    )
    suggestion: str | None = Field(None, description="If asked for: text to replace `line` to `end_line`.")
    end_line: int | None = None


class CriterionVerdict(AgentResult):
    """Whether one criterion is met."""

    id: int
    verdict: Literal["met", "unmet", "unknown"]
    evidence: str
    path: str | None = None
    line: int | None = None


class ReviewResult(AgentResult):
    """The findings, and a verdict on each criterion."""

    findings: tuple[Finding, ...]
    criteria: tuple[CriterionVerdict, ...]

    @property
    def blockers(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "blocker"]


class ProposedCommand(AgentResult):
    """A command that must pass."""

    name: Text
    run: Text


class SetupProposal(AgentResult):
    """How to install a repository's dependencies, and how to test it."""

    summary: str
    setup: str = Field(description="Shell. Empty if there is nothing to install.")
    commands: tuple[ProposedCommand, ...]


def cited_path(claim: CriterionVerdict | Finding) -> str:
    """The path relative to the repository, which agents see at /work."""
    return (claim.path or "").removeprefix("/work/").removeprefix("./")
