import pytest

from policy.text.merge_holds import USUAL_HOLD_LABELS, holding_labels, is_holding_title

HOLDING_TITLES = [
    *("WIP", "wip fix it", "[WIP] Fix it", "Fix it (wip)", "Fix it WIP", "🚧 WIP: Fix it", "fix: [wip] it"),
    *(
        "Draft: Fix it",
        "Don't merge yet - Fix it",
        "Fix it DO NOT MERGE please",
        "[DNM] Fix",
        "Fix it, on hold",
    ),
]
OTHER_TITLES = [
    *("Wipe the cache", "Show the WIP limit", "Hold the lock longer", "fix(draft): Keep the text"),
    *("Do not merge empty configs", "Save a draft", "Raise the threshold", ""),
]


@pytest.mark.parametrize("title", HOLDING_TITLES + OTHER_TITLES)
def test_a_title_holds_only_when_it_says_so(title):
    assert is_holding_title(title) == (title in HOLDING_TITLES)


def test_a_label_holds_in_any_spelling_or_scope():
    holding = [
        "do not merge",
        "do-not-merge/hold",
        "don't merge",
        "status: on hold",
        "state::blocked",
        "⛔ wip",
    ]
    others = ["unblocked", "threshold", "automerge", "ai-ready", "🎉"]
    assert holding_labels([*holding, *others], USUAL_HOLD_LABELS) == sorted(holding)
    assert holding_labels(["🎉", "⛔"], ["⛔"]) == ["⛔"]
    assert holding_labels(["pr\u00fcfen"], ["pru\u0308fen"]) == ["pr\u00fcfen"]
