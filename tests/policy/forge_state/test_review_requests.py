"""When a review is requested, who is reminded, and what counts towards `max_unreviewed`."""

import pytest

from policy.days import DAY
from policy.forge_state.code_owners import owners_of
from tests.support.scenario.driver import PULL, STRANGER
from tests.support.scenario.events import comment, control, gated, planned, pull_merged, reach, review, wait
from tests.support.tables import row, table

IN_REVIEW = reach("in_review")
FLAGGED = (reach("gates"), gated(diff_flags="flagged"))


@table(
    row("not before CI is green", reach("ci_running"), review_requested=False),
    row("then at once", IN_REVIEW, review_requested=True, reminders=0),
    row("no reminder for three days", IN_REVIEW, wait(3 * DAY - 60), reminders=0),
    row("then one", IN_REVIEW, wait(30 * DAY), reminders=1, wakes_in=None),
    row("none once it is reviewed", IN_REVIEW, review("approved"), wait(4 * DAY), reminders=0),
    row("by a trusted person", IN_REVIEW, review("approved", by=STRANGER), wait(4 * DAY), reminders=1),
    row("none while paused", IN_REVIEW, control("pause"), wait(4 * DAY), reminders=0),
    row(
        "no request for what merges by itself",
        reach("confirmed"),
        given={"mode": "merge"},
        review_requested=False,
    ),
    row(
        "unless a review is required",
        reach("review_required"),
        given={"mode": "merge", "required_reviews": 1},
        review_requested=True,
        unreviewed=True,
    ),
    mode="draft",
)
def test_the_request_and_the_reminder(row):
    assert row.outcome() == row.expected


@table(
    row("work on its way counts", reach("write"), unreviewed=True),
    row("not while it waits for an answer", reach("plan"), planned(questions=("Why?",)), unreviewed=False),
    row("nor if it pushes nothing", reach("write"), given={"mode": "no-push"}, unreviewed=False),
    row("nor if it merges by itself", reach("ci_running"), given={"mode": "merge"}, unreviewed=False),
    row("which a flagged change cannot", *FLAGGED, reach("review"), given={"mode": "merge"}, unreviewed=True),
    row("so it counts during CI", *FLAGGED, reach("ci_running"), given={"mode": "merge"}, unreviewed=True),
    row(
        "until a person asks for the merge",
        *FLAGGED,
        reach("flagged"),
        control("merge"),
        given={"mode": "merge"},
        unreviewed=False,
    ),
    row("a pull request counts", IN_REVIEW, unreviewed=True),
    *(
        row(f"until it is {name}", IN_REVIEW, event, unreviewed=False, reschedules=True)
        for name, event in {
            "reviewed": review("approved"),
            "given feedback": comment("/ai Add a note", on=PULL),
            "merged": pull_merged(),
            "stopped": control("stop"),
        }.items()
    ),
    mode="draft",
)
def test_what_counts_as_unreviewed(row):
    assert row.outcome() == row.expected


GLOBS = """\
# Everyone\r
*       @lead\r
*.py    @python @acme/backend someone@example.com  # @nobody
/docs/* @writer
/vendor/
my\\ file @spaced
[Database][2] @dba
*.sql
!seed.sql
"""
REGEXES = """\
.*\\\\.go @gopher # Go
!docs/.* @acme/coders
(broken @nobody
"""


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        (GLOBS, "README", ["lead"]),
        (GLOBS, "a/b.py", ["python", "acme/backend"]),
        (GLOBS, "docs/a.md", ["writer"]),
        (GLOBS, "docs/deep/a.md", ["lead"]),
        (GLOBS, "vendor/a.py", []),
        (GLOBS, "my file", ["spaced"]),
        (GLOBS, "db/a.sql", ["lead", "dba"]),
        (GLOBS, "db/seed.sql", ["lead"]),
        (REGEXES, "cmd/main.go", ["gopher", "acme/coders"]),
        (REGEXES, "docs/ago", []),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_code_owners(text, path, expected):
    assert owners_of([path], text, has_regexes=text is REGEXES) == expected
