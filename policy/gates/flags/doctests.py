"""The flag for a doctest that now expects another result.

Doctests live in source and prose, so `base-tests` cannot put the base's version beside the new code.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from policy.gates.additions import text_of
from policy.gates.findings import flag
from policy.gates.flags.edits import Edit, quoted
from policy.gates.inert import is_inert
from policy.model.diff import Blob
from policy.model.results import Finding

_PROMPT = r"[ \t]*+(?:>>>|iex>) "
_EXAMPLES = (
    re.compile(rf"(?m)^{_PROMPT}(.++)((?:\n(?!{_PROMPT})[ \t]*+(?!```|\"\"\"|''')\S.*+)++)"),
    re.compile(r"(?m)^[ \t]*+//[/!] ++assert_eq!\((.{1,200}?), (.{1,200})\);"),
)
"""The call and its result, as Python and Elixir write them, and as Rust does."""


def altered_doctests(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Where no code changes, it is the example that was wrong."""
    for edit in (edit for edit in edits if edit.role != "test" and edit.change.old):
        old, new = _results(edit.change.old), _results(edit.change.new)
        call = next((call for call in old if old[call] - new[call] and new[call] - old[call]), None)
        if call and any(each.role == "source" and not is_inert(each.change) for each in edits):
            was, now = min(old[call] - new[call]), min(new[call] - old[call])
            yield flag(f"The example {quoted(call)} expected {quoted(was)}; now {quoted(now)}.", edit.path)


def _results(file: Blob | None) -> defaultdict[str, set[str]]:
    results, text = defaultdict[str, set[str]](set), text_of(file)
    for call, result in (found for pattern in _EXAMPLES for found in pattern.findall(text)):
        results[call.strip()].add(" ".join(result.split()))
    return results
