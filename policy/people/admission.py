"""Whether an issue starts a workflow, and whose text may reach its agents."""

from collections.abc import Collection, Sequence

from policy.errors import BadArgument
from policy.model.forge import READY_LABEL, Edit, Issue, Person, Pull
from policy.text.characters import printable
from policy.text.markdown_tree import may_hide_text

EDIT_WINDOW_SECONDS = 300
MAX_TEXT = 200_000
BUG_WORDS = {"bug", "defect", "regression"}


def trust_by_name(person: Person, *, is_listed: bool) -> bool | None:
    """Whether a person is trusted, or None if that depends on write permission. A bot must be listed."""
    if person.is_us or not person.login:
        return False
    if is_listed:
        return True
    return False if person.is_bot else None


def is_ready(issue: Issue) -> bool:
    return issue.open and READY_LABEL in issue.labels


def is_bug(labels: Collection[str]) -> bool:
    """`bug`, `type: bug` and `kind/bug` are; `not a bug` and `debug` are not."""
    return any(label.replace("/", ":").rpartition(":")[2].strip() in BUG_WORDS for label in labels)


def editors_since(edits: Sequence[Edit], at: float) -> set[Person]:
    return {edit.editor for edit in edits if edit.at >= at}


def why_to_confirm(
    issue: Issue, edits: Sequence[Edit] | None, trusted: Collection[Person], at: float, *, has_changed: bool
) -> str:
    """Why a person must confirm the issue's text before any agent reads it. Empty if nobody need."""
    unseen = edit_warning(edits, trusted, at, has_changed) or markup_warning(issue, trusted)
    return " ".join(filter(None, (unseen, confidentiality_warning(issue))))


def edit_warning(
    edits: Sequence[Edit] | None, trusted: Collection[Person], labelled_at: float, changed_since_label: bool
) -> str | None:
    """Why the text may not be what the person who set the label read."""
    if edits is None:
        return "The issue's edit history cannot be read."
    if any(editor not in trusted for editor in editors_since(edits, labelled_at - EDIT_WINDOW_SECONDS)):
        return "Someone without write permission edited the issue shortly before or after it was labelled."
    if changed_since_label and not editors_since(edits, labelled_at):
        return (
            "The text has changed since the issue was labelled, and the history does not say who changed it."
        )
    return None


def markup_warning(issue: Issue, trusted: Collection[Person]) -> str | None:
    """Why the person who set the label may not have been shown all of a stranger's text."""
    if issue.author not in trusted and may_hide_text(issue.body):
        return "The text has an HTML tag after which the forge may not have shown you everything."
    return None


def confidentiality_warning(issue: Issue) -> str | None:
    if issue.confidential:
        return (
            "The issue is confidential. What it says would reach the merge request and its commits, "
            "which everyone with access to the project can read."
        )
    return None


def visible_title(titled: Issue | Pull) -> str:
    """A title is shown as plain text, so only invisible characters can hide in it."""
    return " ".join(printable(titled.title).split())


def check_size(characters: int) -> None:
    if characters > MAX_TEXT:
        raise BadArgument(
            f"The text has {characters:,} characters, and the limit is {MAX_TEXT:,}; "
            "split the work, or move long material into the repository."
        )
