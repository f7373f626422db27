"""What experiments are given, how they ask for a run, and how much time they may take."""

import re
from collections.abc import Collection, Generator, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeVar

from policy.config.keys import GateCommand, Policy
from policy.gates.experiments.parts import Parts, exact_text, split
from policy.gates.file_roles import is_program, is_test_file
from policy.languages.runner_commands import LINTER, narrow_command, select_tests
from policy.model.diff import Blob, FileChange
from policy.model.evidence import CommandRun, TestOutcome
from policy.model.results import ChangeKind

SHARE_OF_SUITE, QUICK_SUITE_SECONDS = 0.5, 4
ROUTINE_SHARE, ROUTINE_SECONDS = 0.4, 1
"""The budget where all is as expected. It leaves room for a run that takes longer than the last."""
FIRST_GUESS_SECONDS = 5
"""What a run of selected tests is taken to cost, until one has been timed."""
MIN_TIMEOUT_SECONDS, TIMEOUT_IN_SUITES = 60, 5
SCRIPTS = (".py", ".rb", ".php")
_PLAIN_CHANCE = re.compile(
    r"(?i)\brand|random|flak|shuffle|secrets|uuid|\btime[.(]|clock|\bnow\b|sleep|thread|concurren|\bgo func|pid\b"
)
_CHANCE = re.compile(
    rf"{_PLAIN_CHANCE.pattern}|rand|crypto|time|date|instant|parallel|async|promise|\bgo \w+\(|socket|http|hash"
    r"|\b(?:set|id)\(|\bmap\[|te?mp"
)
"""Words for what can differ between two runs. They only ever add runs, so a false match costs no verdict."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Effort:
    """How often tests are run. docs/gates.md derives the numbers from a test that fails 30% of the time."""

    alone_on_base: int = 7
    alone_on_revision: int = 2
    steady_on_base: int = 3
    """In place of those, for a new test where nothing names a source of chance. It then passes alone once."""
    reruns: int = 5
    needs_canary: bool = True
    spare_seconds: float = 10
    """The budget of a quick suite. Half of its time would not pay for starting its runner once."""
    speculate_from_seconds: float = 1
    """Trials run beside commands that take at least this long."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One run of a command on an altered tree."""

    changes: tuple[FileChange, ...] | None
    """The tree, as changes to the base. None is the revision, or in acceptance the merged commit."""
    command: GateCommand
    builds: tuple[GateCommand, ...] = ()
    """They run first in each new checkout. If one fails, its run is the trial's."""
    set_up_as: Literal["base", "revision"] | None = None
    """The tree whose environment serves, since the two differ only in tests that need no build."""
    is_repeat: bool = False
    """It may use the checkout that the last trial left, if that was of the same tree."""

    @property
    def checkout(self) -> Hashable:
        """Equal for trials that can share a checkout."""
        return self.changes, self.builds, self.set_up_as

    @property
    def key(self) -> Hashable:
        """Equal for trials that can stand in for each other. Their time limits may differ."""
        return self.checkout, self.command.name, self.command.run


@dataclass(frozen=True, slots=True)
class CheckoutCost:
    """What it took to check the revision out. Where `setup` ran again for it, it will for other source too."""

    seconds: float = 0
    has_run_setup: bool = False


T = TypeVar("T")
Experiment = Generator[Trial, CommandRun, T]


@dataclass(kw_only=True)
class TestedChange:
    """The facts about one change, and the time that experiments on it have taken."""

    __test__ = False  # Keeps pytest from collecting this class.

    policy: Policy
    runs: dict[str, CommandRun]
    """The commands' runs on the revision, by name."""
    on_base: dict[str, CommandRun]
    kind: ChangeKind = "chore"
    issue: str = ""
    changes: Sequence[FileChange] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The revision's files that `plan.paths_to_read` names."""
    effort: Effort = field(default_factory=Effort)
    flaky: set[str] = field(default_factory=set)
    """The tests, or commands, that both failed and passed on the revision."""
    checkout: CheckoutCost = field(default_factory=CheckoutCost)
    spent: float = 0
    _slowest: dict[str, float] = field(default_factory=dict)

    @cached_property
    def parts(self) -> Parts:
        return split(self.policy, self.changes)

    @cached_property
    def new_names(self) -> set[str]:
        """The words of the change's source that those files did not have."""
        old, new = set(), set()
        for change in self.parts.source:
            if is_program(change.path):
                old.update(re.findall(r"\w+", exact_text(change.old)))
                new.update(re.findall(r"\w+", exact_text(change.new)))
        return new - old

    @cached_property
    def names_chance(self) -> bool:
        """Whether a changed file or a test file speaks of random numbers, clocks, threads or the like."""
        texts = [*(each.new.content for each in self.changes if each.new), *self.files.values()]
        return any(_CHANCE.search(text.decode(errors="replace")) for text in texts if text)

    @cached_property
    def adds_chance(self) -> bool:
        """Whether a line that the change adds to code or tests plainly does."""
        return any(
            _PLAIN_CHANCE.search(line)
            for each in self.changes
            if is_program(each.path)
            for line in set(exact_text(each.new).splitlines()) - set(exact_text(each.old).splitlines())
        )

    @property
    def test_commands(self) -> list[GateCommand]:
        ran = (each for each in self.policy.commands if each.name in self.runs)
        return [each for each in ran if each.is_test or self.runs[each.name].tests is not None]

    def new_tests(self, command: GateCommand, *outcomes: TestOutcome) -> set[str]:
        """The revision's tests with these outcomes that the base's report lacks."""
        known = base.tests if (base := self.on_base.get(command.name)) else None
        return set() if known is None else self.runs[command.name].tests_that(*outcomes) - known.keys()

    def only_tests(self, command: GateCommand, tests: Collection[str]) -> GateCommand | None:
        script = select_tests(command.run, tests, self.files)
        return command.model_copy(update={"run": script}) if script else None

    def only_files(self, command: GateCommand, paths: Iterable[str]) -> GateCommand | None:
        script = narrow_command(command.run, sorted(filter(command.runs, paths)), self.files)
        return command.model_copy(update={"run": script}) if script else None

    def revision_with(self, blobs: Iterable[Blob]) -> tuple[FileChange, ...]:
        edited = {blob.path: blob for blob in blobs}
        kept = [
            replace(each, new=edited.pop(each.new.path, each.new)) if each.new else each
            for each in self.changes
        ]
        return (*kept, *(FileChange(None, blob) for blob in edited.values()))

    def can_afford(self, command: GateCommand, times: int = 1, *, beside: float = 0) -> bool:
        """Whether the budget has room for runs that are not needed for a verdict, but could well change one."""
        suites = self._suite_seconds
        budget = self.effort.spare_seconds if suites < QUICK_SUITE_SECONDS else suites * SHARE_OF_SUITE
        return self._spent_after(command, times) + beside < budget

    def can_spare(self, command: GateCommand, times: int = 1, *, beside: float = 0) -> bool:
        """The same for runs that confirm a verdict or add a note. Every fix would pay for them."""
        budget = max(self._suite_seconds * ROUTINE_SHARE, ROUTINE_SECONDS)
        return self._spent_after(command, times) + beside < budget and self.can_afford(command, times)

    def _spent_after(self, command: GateCommand, times: int) -> float:
        whole = self.runs[command.name].seconds
        selected = self._slowest.get(command.name, min(whole, FIRST_GUESS_SECONDS))
        return self.spent + times * (whole if self.is_whole(command) else selected)

    @property
    def _suite_seconds(self) -> float:
        return sum(self.runs[each.name].seconds for each in self.test_commands)

    def is_whole(self, command: GateCommand) -> bool:
        return command in self.policy.commands

    def run(
        self,
        changes: Sequence[FileChange] | None,
        command: GateCommand,
        *,
        is_repeat: bool = False,
        set_up_as: Literal["revision"] | None = None,
    ) -> Experiment[CommandRun]:
        """Ask for a run. An altered tree may loop for ever, so its time is limited by that of the suite."""
        seconds = max(MIN_TIMEOUT_SECONDS, round(TIMEOUT_IN_SUITES * self.runs[command.name].seconds))
        run = yield Trial(
            changes=None if changes is None else tuple(changes),
            command=command.model_copy(update={"timeout_seconds": min(seconds, command.timeout_seconds)}),
            builds=self._builds_for(command),
            set_up_as=None if changes is None else set_up_as or self._set_up_as(changes, command),
            is_repeat=is_repeat,
        )
        self.spent += run.seconds
        if not self.is_whole(command):
            self._slowest[command.name] = max(run.seconds, self._slowest.get(command.name, 0))
        return run

    def _set_up_as(
        self, changes: Sequence[FileChange], command: GateCommand
    ) -> Literal["base", "revision"] | None:
        """Some `setup`s read every file, if only to find a version, and would run again for each tree."""

        def are_scripts(differing: Iterable[FileChange]) -> bool:
            sides = [side for each in differing for side in (each.old, each.new) if side]
            return all(each.path.endswith(SCRIPTS) and is_test_file(self.policy, each) for each in sides)

        if "--pyargs" in command.run:  # It runs the installed copy of the tests.
            return None
        if are_scripts(changes):
            return "base"
        ours, theirs = ({FileChange(each.old, each.new) for each in tree} for tree in (changes, self.changes))
        return "revision" if are_scripts(ours ^ theirs) else None

    def _builds_for(self, command: GateCommand) -> tuple[GateCommand, ...]:
        """The earlier commands, without which a test could fail merely for want of what they build."""
        names = [each.name for each in self.policy.commands]
        earlier = (
            each for each in self.policy.commands[: names.index(command.name)] if each.name in self.runs
        )
        return tuple(each for each in earlier if self.runs[each.name].passed and _may_build(each))


def _may_build(command: GateCommand) -> bool:
    described = f"{command.name} {command.run}"
    return not command.is_test and bool(
        re.search("build|compile", described) or not re.search(LINTER, described)
    )
