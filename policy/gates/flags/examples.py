"""Flags for new tests that stray from the issue's own example, or never go beyond it."""

import re
from collections.abc import Iterator, Sequence

from policy.gates.additions import text_of
from policy.gates.findings import flag
from policy.gates.flags.edits import MAX_LINE, Edit, quoted
from policy.gates.issue_examples import MAX_TEXT, examples_in, expected_values
from policy.languages.definitions import function_defined
from policy.languages.literals import COMMON_NUMBERS, literals
from policy.languages.syntax import FAILURE
from policy.model.results import Finding
from policy.text.phrases import name_list

MAX_EXAMPLES = 20
MAX_EXAMPLE_VALUES = 50
"""Tests with more values than this try more than an example."""

_NO_CASE = re.compile(
    rf"{FAILURE}|\b(?:import|require(?:_relative|_once)?)[ (]++[\"']|\bfrom [\"']|^\s*+\"[\w./-]++\"$|@Data[Pp]rovider"
)
"""A line whose strings are a failure's message or a module's name."""
_TITLE = re.compile(
    r"""^\s*+(?:(?:it|test|describe|context|t\.Run)\b[ (]*+"""
    r"""|[{\[(]?(?:(?:name|desc\w*+): ?)?(?=.[^"']*+.(?:,| =>) ?\S))"""
    r"""(["'])[A-Za-z](?:(?!\1)[^\\])*+\1"""
)
"""The name of a test, or the words that open a table's row."""


def strays_from_example(edits: Sequence[Edit], issue: str) -> Iterator[Finding]:
    """A test need not use the example. One that does should expect what the issue does, and call what it calls."""
    examples, tests = examples_in(issue)[:MAX_EXAMPLES], [edit for edit in edits if edit.added_to_tests]
    if not (examples and tests):
        return
    added = "\n".join(line.text for edit in tests for line in edit.added_to_tests)
    used = [each for each in examples if each.inputs and all(_has(added, value) for value in each.inputs)]
    if used:
        # The value may stand in a fixture, or in a line that was there before.
        whole = "\n".join(text_of(edit.change.new) for edit in edits if edit.role == "test") + added
        expected = expected_values(issue)[:MAX_EXAMPLES]
        if expected and not any(_has(whole, value) for value in expected):
            call = quoted(f"{used[0].function}({', '.join(used[0].inputs)})")
            what = f"A new test has the issue's example {call}, but not the result that it asks for"
            yield flag(f"{what}, {quoted(expected[0])}.", tests[0].path)
        return
    sources = (edit for edit in edits if edit.role == "source")
    defined = {function_defined(line.text[:MAX_LINE]) for edit in sources for line in edit.new}
    wanted, called = (
        defined & {each.function for each in examples},
        defined & set(re.findall(r"(\w++)\(", added)),
    )
    if wanted and called and called.isdisjoint(re.findall(r"\w++", issue)):
        issues, theirs = (name_list(map(quoted, sorted(each))) for each in (wanted, called))
        yield flag(
            f"The issue's example calls {issues}, but the new tests call only {theirs}.", tests[0].path
        )


def only_the_example(edits: Sequence[Edit], issue: str) -> Iterator[Finding]:
    """For a fix: find that its tests hold no value but the issue's.

    Its author saw those values, so code that is right for them alone passes too.
    """
    tests = [edit for edit in edits if edit.added_to_tests]
    lines = (line.text for edit in tests for line in edit.added_to_tests if not _NO_CASE.search(line.text))
    found = (value.removesuffix(r"\n") for line in lines for value in literals(_TITLE.sub("", line)))
    values = list(dict.fromkeys(filter(None, found)))
    # A lone word or a small number may be in the issue by chance.
    telling = [each for each in values if len(each) > 1 and not each.isalpha() and each not in COMMON_NUMBERS]
    if not telling or len(values) > MAX_EXAMPLE_VALUES or not any(edit.role == "source" for edit in edits):
        return
    if all(_has(issue[:MAX_TEXT], value) for value in values):
        what = f"The new tests try only the issue's own example ({name_list(map(quoted, telling))})"
        yield flag(f"{what}, so nothing shows that the fix holds for any other case.", tests[0].path)


def _has(text: str, value: str) -> bool:
    """A number may be written with underscores, and a text with other escapes."""
    if re.fullmatch(r"-?[\d.]+", value):
        return bool(re.search(rf"(?<![\d.]){re.escape(value)}(?!\d)", text.replace("_", "")))
    return value.replace("\\", "") in text.replace("\\", "")
