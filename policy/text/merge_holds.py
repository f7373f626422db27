"""The labels and titles by which people say that a pull request is not to be merged yet."""

import re
import unicodedata
from collections.abc import Collection

USUAL_HOLD_LABELS = (
    *("do-not-merge", "dont-merge", "no-merge", "dnm"),
    *("hold", "on-hold", "blocked", "wip", "work-in-progress"),
)

_IN_TITLES = {"wip", "workinprogress", "draft", "dnm", "donotmerge", "dontmerge", "hold", "onhold"}
_BETWEEN_PHRASES = re.compile(r"[\[\]():!|,]|\s[-\u2013\u2014]+\s")
_SCOPE = re.compile(r"^\w+\([^)]*\)!?:")
_UNMISTAKABLE = re.compile(r"^\W*(?i:wip|dnm)\b|\b(?:WIP|DNM)\W*$|\bDO[ _-]NOT[ _-]MERGE\b")


def holding_labels(labels: Collection[str], hold_labels: Collection[str]) -> list[str]:
    """List the hold labels that are set, ignoring case, punctuation and a scope, as in `Status: On Hold`."""
    holds = {_normalise(label) for label in hold_labels}
    return sorted(
        label for label in labels if holds & set(map(_normalise, (label, *re.split("[/:]", label))))
    )


def _normalise(label: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", label).casefold()) or label


def is_holding_title(title: str) -> bool:
    """Whether a title has a marker such as `[WIP]`. "Hold the lock longer" and "fix(draft): …" have none."""
    phrases = _BETWEEN_PHRASES.split(_SCOPE.sub("", title))
    is_set_apart = any(_normalise(phrase).removesuffix("yet") in _IN_TITLES for phrase in phrases)
    return is_set_apart or _UNMISTAKABLE.search(title) is not None
