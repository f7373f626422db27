"""Recognises the kinds of honest fix for which asking the agent for a failing test would be in vain."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from policy.config.keys import GateCommand
from policy.gates.experiments.parts import exact_text
from policy.gates.experiments.platforms import is_for_some_platforms
from policy.gates.experiments.trials import TestedChange
from policy.gates.file_roles import is_program
from policy.gates.inert import is_inert
from policy.gates.integrity import inventory_of
from policy.gates.issue_examples import reports_a_bug
from policy.languages.literals import literals
from policy.languages.source import TooComplex, normalised
from policy.languages.syntax import PYTHON, language_of
from policy.model.diff import FileChange
from policy.model.evidence import TestOutcome
from policy.text.phrases import name_list

_FLAKY = re.compile(r"(?i)\bflak(?:y|e|es|iness)\b|\bintermittent|\brace condition\b|\bdata race\b")
_LOCK = re.compile(r"_?(?:r?lock|R?Lock|(?:RW)?Mutex|mutex|RwLock|Semaphore|notify_all|synchronized|atomic)")
_UNSEEN_BY_TESTS = re.compile(
    r"(?i)\b(?:type[ -](?:hint|annotation|check|definition)|typings?\b|mypy|pyright|performance|slow|quadratic|redos"
    r"|memory leak|(?:compiler|build|gcc|clang) warning)"
)
_WORDING = re.compile(r"(?i)\b(?:typos?|(?:mis)?spell(?:ing|ed|t)s?|wording|grammar)\b")


def why_no_test_can_fail(tested: TestedChange, command: GateCommand) -> str | None:
    source = [each for each in tested.parts.source if not is_inert(each)]
    mended = [
        name for name, run in tested.runs.items() if run.passed and not tested.on_base.get(name, run).passed
    ]
    run = tested.runs[command.name]
    if not run.passed and not (run.executed and run.failures):
        return f"{command.name} breaks off on the base and on this change alike, so no test can tell"
    if run.failures and not tested.new_tests(command, *TestOutcome) and _adds_a_test(tested):
        return (
            f"its test did not run, perhaps because {command.name} stops at a failure that the base has too"
        )
    if others := [name for name in mended if all(name != each.name for each in tested.test_commands)]:
        return f"no test fails on the base, though {name_list(others)} does, and passes now"
    if not any(is_program(each.path) for each in source):
        return "it changes only settings, data or declarations, and no test fails on the base"
    if all(is_for_some_platforms(each) for each in source if is_program(each.path)):
        return "it changes code for certain systems or versions only, and no test fails on the base here"
    if skipped := tested.new_tests(command, TestOutcome.SKIPPED):
        return f"its test is skipped here ({name_list(sorted(skipped))})"
    if _FLAKY.search(tested.issue):
        return "the issue is about a failure that comes and goes, and no test fails on the base each time"
    if any(map(_LOCK.fullmatch, _exchanged_words(source)[1])):
        return "it adds a lock or the like, and no test fails on the base"
    if _UNSEEN_BY_TESTS.search(tested.issue.partition("\n")[0]):
        return (
            "the issue is about types, speed, memory or a compiler's warning, and no test fails on the base"
        )
    if _WORDING.search(tested.issue.partition("\n")[0]) and not reports_a_bug(tested.issue):
        return "the issue is about wording, and no test fails on the base"
    if _rewords_alike(tested) and not reports_a_bug(tested.issue):
        return "it replaces the same words in source and tests, and no test fails on the base"
    if all(map(_is_reformatted, source)) and not reports_a_bug(tested.issue):
        return "it changes only layout, and no test fails on the base"
    return None


def _is_reformatted(change: FileChange) -> bool:
    old, new = exact_text(change.old), exact_text(change.new)
    if not (old and normalised(old) == normalised(new) and literals(old) == literals(new)):
        return False
    return language_of(change.path) is not PYTHON or _depths(old) == _depths(new)


def _depths(python: str) -> list[int]:
    """How deep each statement stands, since in Python that is more than layout."""
    indents, depths, open_brackets = [-1], [], 0
    for line in filter(str.strip, PYTHON.lexer.tokens.sub("", python).split("\n")):
        if not open_brackets:
            indent = len(line) - len(line.lstrip())
            indents[bisect_left(indents, indent) :] = [indent]
            depths.append(len(indents))
        open_brackets += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
    return depths


def _adds_a_test(tested: TestedChange) -> bool:
    with suppress(TooComplex):
        return any(
            len(inventory_of(tested.policy, each.new).cases)
            > len(inventory_of(tested.policy, each.old).cases)
            for each in tested.parts.tests
        )
    return False


def _rewords_alike(tested: TestedChange) -> bool:
    """Whether tests and source exchange the same words for each other, and do nothing else with words."""
    in_tests, in_source = map(_exchanged_words, (tested.parts.tests, tested.parts.source))
    return all(in_tests) and in_tests == in_source


def _exchanged_words(changes: Sequence[FileChange]) -> tuple[set[str], set[str]]:
    old, new = Counter[str](), Counter[str]()
    for change in (each for each in changes if not is_inert(each)):
        old.update(re.findall(r"\w+", exact_text(change.old)))
        new.update(re.findall(r"\w+", exact_text(change.new)))
    return set(old - new), set(new - old)
