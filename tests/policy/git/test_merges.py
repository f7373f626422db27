"""Which commit messages revert a merge, and which merges count as unchanged."""

from dataclasses import replace

import pytest

from policy.git.merges import is_unchanged, reverted_by
from tests.support.builders import green

COMMIT, HEAD, TITLE = "1a2b3c4d" * 5, "9f8e7d6c" * 5, "Add up the units"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f'Revert "Anything"\n\nThis reverts commit {COMMIT}.', True),
        (f"Undo it\n\nThis reverts commit {HEAD}, reversing\nchanges made to {'0' * 40}.", True),
        (f"revert: units\r\n\r\nThis reverts commit\r\n{COMMIT[:7].upper()}", True),
        (f"Revert the units (#13)\n\nReverts `{COMMIT[:7]}` from #12, which was not confirmed.", True),
        ('Revert "Merge branch"\n\nThis reverts merge request !12', True),
        ("Take it back (#13)\n\nReverts Acme/App#12", True),
        ('Revert "Other words (#12)" (#13)', True),
        (f'Revert "{TITLE}" (#13)\n\nIt broke the build.', True),
        (f'Revert "{TITLE}"\n\nThis reverts commit {"0" * 40}.', False),
        (f'Revert "Revert "{TITLE} (#12)""', False),
        ("Update the library\n\nReverts acme/library#12", False),
        ("Reverts #123", False),
        ("Revert a stray edit (#12)", False),
        (f"Mend {COMMIT} and #12, so that nobody has to revert them", False),
    ],
)
def test_what_reverts_a_merge(message, expected):
    assert reverted_by(message, "acme/app").includes(COMMIT, HEAD, 12, TITLE) is expected


@pytest.mark.parametrize(
    ("milestones", "expected"),
    [
        ("plan feedback plan implement push", True),
        ("implement push ci implement push", True),
        ("implement push feedback implement", True),
        ("implement push feedback implement gates push", False),
    ],
)
def test_only_a_revision_that_a_person_asked_for_after_the_push_is_a_change(milestones, expected):
    assert is_unchanged(green(), milestones.split()) is expected


def test_a_persons_commit_is_a_change_even_if_it_was_merged_before_we_saw_it():
    unseen = replace(green().pull, head="d" * 40, state="merged", merged_by="colleague")

    assert not is_unchanged(green().with_publication(has_adopted_commits=True), ["push"])
    assert not is_unchanged(green().with_publication(pull=unseen), ["push"])
