"""Whether an issue starts a workflow, and whose words that workflow gets."""

from dataclasses import replace

import pytest

from policy.model.forge import Comment, Edit, Issue, Person
from policy.people import admission, vouching
from tests.support.tables import Containing

WRITER, OUTSIDER = Person("writer"), Person("outsider")
ISSUE = Issue(
    number=1,
    title="A bug",
    body="Fix it.",
    author=OUTSIDER,
    open=True,
    labels=frozenset({"ai-ready"}),
    url="",
)
LABELLED_AT = 1000


@pytest.mark.parametrize(
    ("person", "is_listed", "expected"),
    [
        (WRITER, False, None),
        (WRITER, True, True),
        (Person("bot", is_bot=True), False, False),
        (Person("bot", is_bot=True), True, True),
        (Person("us", is_us=True), True, False),
        (Person(""), True, False),
    ],
)
def test_trust_by_name_or_else_by_permission(person, is_listed, expected):
    assert admission.trust_by_name(person, is_listed=is_listed) is expected


@pytest.mark.parametrize(
    ("facts", "expected"), [({}, True), ({"open": False}, False), ({"labels": frozenset()}, False)]
)
def test_an_issue_is_ready_while_it_is_open_and_labelled(facts, expected):
    assert admission.is_ready(replace(ISSUE, **facts)) == expected


@pytest.mark.parametrize(
    ("label", "expected"),
    [("bug", True), ("type: bug", True), ("kind/bug", True), ("not a bug", False), ("debug", False)],
)
def test_which_labels_make_an_issue_a_bug(label, expected):
    assert admission.is_bug({label}) == expected


@pytest.mark.parametrize(
    ("edits", "has_changed", "says"),
    [
        pytest.param([], False, None, id="never edited"),
        pytest.param(None, False, "cannot be read", id="history unreadable"),
        pytest.param([(OUTSIDER, 1)], True, "without write permission", id="edit after label"),
        pytest.param([(OUTSIDER, -300)], False, "without write permission", id="edit before label"),
        pytest.param([(OUTSIDER, -301)], False, None, id="edit long before"),
        pytest.param([(WRITER, 1)], True, None, id="a writer's edit"),
        pytest.param([(WRITER, -1)], True, "does not say who", id="a change that the history lacks"),
    ],
)
def test_text_that_a_stranger_may_have_changed_is_in_doubt(edits, has_changed, says):
    history = edits and [Edit(editor=editor, at=LABELLED_AT + after) for editor, after in edits]

    assert admission.edit_warning(history, {WRITER}, LABELLED_AT, has_changed) == (says and Containing(says))


@pytest.mark.parametrize(
    ("author", "body", "expected"),
    [
        (OUTSIDER, "Fix the <title> here", True),
        (WRITER, "Fix the <title> here", False),
        (OUTSIDER, "Fix it.", False),
    ],
)
def test_a_strangers_markup_that_may_hide_text_is_in_doubt(author, body, expected):
    assert bool(admission.markup_warning(replace(ISSUE, author=author, body=body), {WRITER})) == expected


@pytest.mark.parametrize("confidential", [False, True])
def test_publishing_a_confidential_issue_is_in_doubt(confidential):
    assert bool(admission.confidentiality_warning(replace(ISSUE, confidential=confidential))) == confidential


def test_only_the_visible_words_of_comments_are_kept_and_no_control():
    comments = [
        Comment(id=1, author=WRITER, body=body, at=0)
        for body in ("Seen<!-- hidden -->", "<!-- hidden -->", "/ai stop", "Why\n/ai pause", "/ai Use tabs")
    ]

    assert [each.text for each in vouching.as_feedback(comments, [WRITER])] == ["Seen", "Why", "Use tabs"]
