"""The `kept` gate: a fix must not get CI green by taking back what the pull request came to do."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from policy.config.gate_names import GateName
from policy.gates.additions import text_of
from policy.gates.findings import blocker, flag, gate_result
from policy.model.diff import Blob, FileChange
from policy.model.evidence import GateResult, GateState
from policy.model.results import Finding

_VERSION = re.compile(
    r"(?<![\w.])v?(\d++(?:\.\d++)++|[0-9a-f]{40,64}\b)|(?:[@^~=]v?|(?<=[a-z]):|\bv)(\d++)(?![\w.])"
)
_WORD = re.compile(r"[A-Za-z][\w-]*")
NAME_DISTANCE = 200
"""How many characters before a version its dependency's name is looked for."""


def judge_kept(theirs: Sequence[FileChange], whole: Sequence[FileChange], *, is_update: bool) -> GateResult:
    """`theirs` is the author's change from the base, and `whole` is the revision's, with ours in it."""
    now = {path: change for change in whole for path in change.paths}
    undone = [change.path for change in theirs if not any(path in now for path in change.paths)]
    if is_update:
        findings = [blocker("This undoes the update. Adapt the code to it instead.", path) for path in undone]
        findings += [each for change in theirs for each in _versions_taken_back(change, now)]
    else:
        is_emptied = len(undone) == len(theirs)
        findings = [blocker("This undoes the whole pull request.", path) for path in undone if is_emptied]
    if any(each.severity == "blocker" for each in findings):
        return gate_result(GateName.KEPT, GateState.FAILED, "The author's change was taken back.", findings)
    if findings:
        return gate_result(
            GateName.KEPT, GateState.FLAGGED, "The update goes further than was proposed.", findings
        )
    if undone:
        notes = [
            Finding(severity="minor", message="The author's change to this file is undone.", path=path)
            for path in undone
        ]
        return gate_result(GateName.KEPT, GateState.NOTED, "A part of the author's change is undone.", notes)
    return gate_result(GateName.KEPT, GateState.PASSED, "The author's change still stands.")


def _versions_taken_back(theirs: FileChange, now: Mapping[str, FileChange]) -> Iterator[Finding]:
    """Versions are counted and not lines, since a formatter or a new lock file may move them.

    A newer version is only flagged: it keeps the update, but the bot's rules may not allow it.
    """
    if (ours := now.get(theirs.path)) is None:
        return
    before, updated, final = _versions(theirs.old), _versions(theirs.new), _versions(ours.new)
    # The base may have moved on since the author's commit, and changed the same file.
    base = _versions(ours.old)
    lost = [each for each in updated - before if final[each] <= base[each] < updated[each]]
    back = [each for each in before - updated if final[each] >= base[each] > updated[each]]
    if raised := _raised(lost, theirs.new, ours.new):
        old, new = next(iter(raised.items()))
        yield flag(f"This file has {new}, where the update has {old}.", theirs.path)
        lost = [each for each in lost if each not in raised and _numbers(each)]
    if lost or back:
        what = f"no longer has {lost[0]}" if lost else f"has {back[0]} again"
        yield blocker(f"This file {what}. Keep the update, and adapt the code to it.", theirs.path)


def _versions(blob: Blob | None) -> Counter[str]:
    return Counter(dotted or major for dotted, major in _VERSION.findall(text_of(blob)))


def _raised(lost: Collection[str], updated: Blob | None, final: Blob | None) -> dict[str, str]:
    """For each lost version that has one, the higher version that we gave to the same dependency."""
    if not lost:
        return {}
    had = _named_versions(updated)
    gained = dict(sorted(_named_versions(final) - had))
    return {
        old: gained[name]
        for name, old in sorted(had)
        if name in gained and old in lost and _numbers(gained[name]) > _numbers(old) > ()
    }


def _named_versions(blob: Blob | None) -> set[tuple[str, str]]:
    """Each version with the last word before it, other than "version"."""
    text, found = text_of(blob), set()
    for match in _VERSION.finditer(text):
        words = _WORD.findall(text, max(match.start() - NAME_DISTANCE, 0), match.start())
        name = next((each for each in reversed(words) if each.lower() != "version"), "")
        found.add((name, match[1] or match[2]))
    return found


def _numbers(version: str) -> tuple[int, ...]:
    """Empty for a checksum or a commit's id, which have no order."""
    return tuple(map(int, version.split("."))) if len(version) < 40 else ()
