"""What the gates found. Evidence belongs to one revision and never satisfies another."""

import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BeforeValidator, PlainSerializer
from pydantic_core import from_json, to_json

from policy.config.gate_names import GateName
from policy.model.results import Finding


class GateState(StrEnum):
    """How a gate judged a revision."""

    PASSED = "passed"
    FAILED = "failed"
    NEEDS_APPROVAL = "needs_approval"
    FLAGGED = "flagged"  # Holds no push. The reviewer answers each flag, and only a person has it merged.
    WAIVED = "waived"
    NOTED = "noted"  # Shown in the report; holds nothing up and proves nothing.


@dataclass(frozen=True, slots=True, kw_only=True)
class GateResult:
    """One gate's judgement of one revision."""

    name: str
    state: GateState
    summary: str
    """One plain sentence."""
    findings: tuple[Finding, ...] = ()
    output: str = ""
    """Bounded and redacted."""
    is_test: bool = False
    """Whether it is about a command that runs tests."""
    passing_on_base: tuple[str, ...] = ()
    """For a fix that is not proven: some of its new tests, which pass without it."""

    @property
    def passed(self) -> bool:
        return self.state not in (GateState.FAILED, GateState.NEEDS_APPROVAL)

    @property
    def flags(self) -> tuple[Finding, ...]:
        """What a person must see before a merge. Those of `test-integrity` outlast a waiver of its blockers."""
        if self.state is GateState.FLAGGED:
            return self.findings or (Finding(severity="minor", message=self.summary),)
        is_integrity = self.name == GateName.TEST_INTEGRITY
        return tuple(each for each in self.findings if is_integrity and each.severity == "minor")


class TestOutcome(StrEnum):
    """What became of one test."""

    __test__ = False  # Keeps pytest from collecting this class.

    FAILED = "failed"
    NOT_LOADED = "not_loaded"  # An import, collection or compile error. Its id may be that of a whole file.
    PASSED = "passed"
    SKIPPED = "skipped"


def _compress(tests: dict[str, TestOutcome]) -> str:
    return b64encode(zlib.compress(to_json(tests))).decode()


def _decompress(stored: object) -> object:
    return from_json(zlib.decompress(b64decode(stored))) if isinstance(stored, str) else stored


Tests = Annotated[dict[str, TestOutcome], BeforeValidator(_decompress), PlainSerializer(_compress)]
"""Stored compressed, since a suite may have 100,000."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CommandRun:
    """The exit code, the output and the test report of one of the repository's commands."""

    name: str
    exit_code: int
    output: str
    """Bounded and redacted."""
    timed_out: bool = False
    seconds: float = field(default=0, compare=False)
    is_test: bool = False
    """Whether the command is meant to run tests, and so to give a report."""
    tests: Tests | None = None
    """By test id (see `policy.languages.test_ids`). None if there is no report: only the exit code counts."""
    messages: dict[str, str] = field(default_factory=dict)
    """The start of each failure's message by test id, for the first failures. Redacted, and only to be shown."""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.timed_out

    def tests_that(self, *outcomes: TestOutcome) -> set[str]:
        return {test for test, outcome in (self.tests or {}).items() if outcome in outcomes}

    @property
    def failures(self) -> set[str]:
        """The tests that failed or did not load."""
        return self.tests_that(TestOutcome.FAILED, TestOutcome.NOT_LOADED)

    @property
    def executed(self) -> set[str]:
        """The tests that ran, to pass or to fail."""
        return self.tests_that(TestOutcome.PASSED, TestOutcome.FAILED)


Judge = Literal["tester", "reviewer"]


class ReproductionMark(StrEnum):
    """What came of running a finding's command."""

    REPRODUCED = "reproduced"
    ALSO_ON_BASE = "also_on_base"
    NOT_REPRODUCED = "not_reproduced"
    NOT_RUN = "not_run"


@dataclass(frozen=True, slots=True, kw_only=True)
class Reproduction:
    """A judge's finding that has a command, and what the controller saw when it ran that."""

    by: Judge
    finding: Finding
    is_earlier: bool = False
    """The finding was about an earlier revision, which has been repaired since."""
    mark: ReproductionMark | None = None
    output: str = ""
