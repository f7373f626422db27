"""What a review of a pull request says, and what it keeps to itself."""

from dataclasses import replace
from random import Random

import pytest

from policy.forge_state.markers import with_marker
from policy.model.diff import DiffStats
from policy.model.evidence import GateResult, GateState, Reproduction, ReproductionMark
from policy.model.forge import Comment, Person, ReviewThread
from policy.model.pull_review import EarlierReviews
from policy.model.results import Finding, ReviewResult
from policy.model.revision import Cause, PatchSummary, Revision, TreeRef
from policy.model.stage_state import Brief
from policy.stages import remarks
from policy.stages.pull_review import resolved_issue
from policy.text.diff_lines import diff_lines
from tests.support import builders

US, COLLEAGUE, STRANGER = Person("us", is_us=True), Person("colleague"), Person("stranger")


def lines_of(first, texts):
    return diff_lines(
        f"diff --git a/a.py b/a.py\n@@ -0,0 +{first} @@\n" + "".join(f"+{each}\n" for each in texts)
    )


TEXTS = [f"x{number} = {number}" for number in range(1, 31)]
LINES = lines_of(1, TEXTS)


def finding(message="The sum is wrong for no items", line=2, severity="blocker", path="a.py", **more):
    return Finding(severity=severity, message=message, path=path, line=line, **more)


def choose(*findings, gates=(), said=(), lines=LINES, changed=None, earlier=()):
    """A finding's command is the name of the mark that it gets, perhaps with more words after it."""

    def run(each, is_earlier=False):
        mark = ReproductionMark(each.command.split()[0])
        return Reproduction(by="reviewer", finding=each, mark=mark, is_earlier=is_earlier)

    revision = Revision(
        number=1,
        cause=Cause.PERSON,
        tree_ref=TreeRef(tree="t", parents=("p",), merge_base="p"),
        patch=PatchSummary(id="i", paths=("a.py",), stats=DiffStats()),
        gates=tuple(gates),
        reviewer=ReviewResult(findings=findings, criteria=()),
        reproductions=(
            *(run(each) for each in findings if each.command),
            *(run(each, True) for each in earlier),
        ),
    )
    brief = Brief(title="Add", kind="feature", summary="", criteria=(), paths=("**",))
    workflow = replace(builders.admitted(), revision=revision, brief=brief)
    return remarks.choose(workflow.with_pull_review(earlier=EarlierReviews(said=tuple(said))), lines, changed)


def kinds(outcome):
    return [(each.finding.severity, each.finding.line if each.place else None) for each in outcome.remarks]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (finding(command="reproduced"), [("blocker", 2)]),
        (finding(), [("minor", 2)]),
        (finding(command="also_on_base"), [("minor", 2)]),
        (finding(command="not_run"), [("minor", 2)]),
        (finding(command="not_reproduced"), []),
        (finding(command="reproduced", severity="minor"), [("minor", 2)]),
        (finding(line=99), []),
        (finding(line=None), []),
        (finding(path="b.py"), []),
        (finding(path="/work/a.py"), [("minor", 2)]),
        (finding(line=99, command="reproduced"), [("blocker", None)]),
    ],
)
def test_a_blocker_needs_a_reproduction_and_a_note_needs_a_line(given, expected):
    outcome = choose(given)
    assert (kinds(outcome), outcome.left_out) == (expected, 1 - len(expected))
    assert outcome.blockers == sum(severity == "blocker" for severity, _ in expected)


@pytest.mark.parametrize(
    ("name", "state", "expected", "blockers"),
    [
        ("secrets", "failed", [("blocker", 2)], 1),
        ("secrets", "needs_approval", [("minor", 2)], 0),
        ("diff-flags", "flagged", [("minor", 2)], 0),
        ("proof", "failed", [("minor", 2)], 0),
        ("forbidden-paths", "failed", [], 0),
        ("size", "failed", [], 0),
        ("hunks", "noted", [], 0),
    ],
)
def test_a_failed_gate_blocks_unless_it_only_bounds_agents(name, state, expected, blockers):
    outcome = choose(gates=[GateResult(name=name, state=GateState(state), summary="", findings=(finding(),))])
    assert (kinds(outcome), outcome.blockers) == (expected, blockers)


@pytest.mark.parametrize(
    ("more", "is_kept"),
    [
        ({"suggestion": "x2 = 3\r\n"}, True),
        ({"suggestion": "x = 0", "end_line": 4}, True),
        ({"suggestion": "x2 = 2"}, False),
        ({"suggestion": "x = 0", "end_line": 1}, False),
        ({"suggestion": "x = 0", "end_line": 10**15}, False),
        ({"suggestion": "x = 0", "line": 29, "end_line": 31}, False),
        ({"suggestion": "x = 0\n" * 11}, False),
    ],
)
def test_a_suggestion_is_small_and_on_the_diff(more, is_kept):
    (remark,) = choose(finding(**more)).remarks
    assert (remark.finding.suggestion is not None) is is_kept
    assert remark.place


RESOLVERS = {"resolved": COLLEAGUE, "resolved by the author": STRANGER, "resolved by our fix": US}


def thread(body, by=US, *, resolver=None, line=2):
    comment = Comment(id=1, author=by, body=body, at=0)
    return ReviewThread(
        id="1", path="a.py", line=line, resolved=bool(resolver), resolved_by=resolver, comments=(comment,)
    )


def after(first, fate, *, is_stored=True):
    (remark,) = choose(first).remarks
    body = with_marker(
        f"**{'Blocker' if remark.is_blocker else 'Note'}:** {first.message}", remarks.marker_for(remark)
    )
    threads = [] if fate == "deleted" else [thread(body, resolver=RESOLVERS.get(fate))]
    return remarks.said_before([remark] * is_stored, threads, [COLLEAGUE], LINES, str)


@pytest.mark.parametrize(
    ("fate", "is_stored"),
    [("open", True), ("open", False), ("resolved", True), ("resolved", False), ("deleted", True)],
)
def test_what_was_said_never_returns(fate, is_stored):
    said, moved = after(finding(), fate, is_stored=is_stored), lines_of(11, TEXTS)
    assert not choose(finding("An empty list gives a bad total", 12), said=said, lines=moved).remarks
    assert not choose(finding("the sum is wrong for no items.", 20), said=said, lines=moved).remarks
    assert choose(finding("An empty list gives a bad total", 20), said=said, lines=moved).remarks


@pytest.mark.parametrize(
    ("fate", "counts"),
    [
        ("open", (1, 0)),
        ("resolved", (0, 1)),
        ("deleted", (0, 1)),
        ("resolved by the author", (1, 0)),
        ("resolved by our fix", (1, 0)),
    ],
)
def test_an_earlier_blocker_counts_until_it_is_mended_or_dismissed(fate, counts):
    first = finding(command="reproduced")
    outcome = choose(said=after(first, fate), earlier=[first])
    assert (outcome.remarks, outcome.blockers, outcome.dismissed_blockers) == ((), *counts)
    assert choose(said=after(first, fate), earlier=[finding(command="not_reproduced")]).blockers == 0


def test_a_note_does_not_silence_a_new_blocker_on_its_line():
    outcome = choose(finding("It divides by zero", command="reproduced"), said=after(finding(), "resolved"))
    assert kinds(outcome) == [("blocker", 2)]


@pytest.mark.parametrize(("by", "count"), [(COLLEAGUE, 0), (STRANGER, 1)])
def test_only_a_trusted_persons_thread_counts_as_said(by, count):
    said = remarks.said_before((), [thread("What about no items?", by)], [COLLEAGUE], LINES, str)
    assert len(choose(finding(), said=said).remarks) == count


def test_a_later_push_gets_notes_only_on_what_it_changed():
    findings = finding("Old", 2), finding("New", 20), finding("Broken by it", 3, command="reproduced")
    assert kinds(choose(*findings, changed=lines_of(20, TEXTS[19:21]))) == [("blocker", 3), ("minor", 20)]


@pytest.mark.parametrize("seed", range(20))
def test_the_number_is_capped_and_no_reproduced_blocker_is_lost(seed):
    chance = Random(seed)
    notes = [finding(f"Note {n}", chance.randrange(40)) for n in range(chance.randrange(40))]
    proven = [
        finding(f"Bug {n}", chance.randrange(40), command=f"reproduced {n}")
        for n in range(chance.randrange(4))
    ]
    leaks = tuple(finding(f"Key {n}", chance.randrange(40)) for n in range(chance.randrange(15)))
    outcome = choose(
        *notes,
        *proven,
        gates=[GateResult(name="secrets", state=GateState.FAILED, summary="", findings=leaks)],
    )
    assert len(outcome.remarks) <= remarks.MAX_REMARKS
    assert sum(not each.is_blocker for each in outcome.remarks) <= remarks.MAX_NOTES
    assert outcome.blockers == len(proven) + 1
    assert all(("a.py", each.finding.line) in LINES for each in outcome.remarks if each.place)


def test_diff_lines_follow_renames_hunks_and_lines_that_look_like_headers():
    patch = (
        "diff --git a/old.py b/new.py\nrename from old.py\nrename to new.py\n--- a/old.py\n+++ b/new.py\n"
        "@@ -1,2 +1,2 @@\n--- gone\n+++ come\r\n same\n"
        "@@ -9 +9,2 @@ def f():\n last\n+end\n\\ No newline at end of file\n"
    )
    found = [(*key, each.old_path, each.old_number, each.text) for key, each in diff_lines(patch).items()]
    assert found == [
        ("new.py", 1, "old.py", None, "++ come"),
        ("new.py", 2, "old.py", 2, "same"),
        ("new.py", 9, "old.py", 9, "last"),
        ("new.py", 10, "old.py", None, "end"),
    ]


@pytest.mark.parametrize(
    ("description", "number"),
    [
        ("Like #3, but it FIXES: #12.", 12),
        ("**Closes** https://forge.example/acme/app/-/issues/4", 4),
        ("Resolves [#5](https://forge.example/acme/app/issues/5)", 5),
        ("Fixes other/app#3 and https://forge.example/other/app/issues/3", None),
        ("Write `fixes #3` to close one. See #4.", None),
    ],
)
def test_the_linked_issue_is_one_that_the_description_resolves(description, number):
    assert resolved_issue(description, "https://forge.example/acme/app") == number
