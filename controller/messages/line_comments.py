"""Builds a comment on lines of a diff, with a suggested replacement in the forge's own form."""

from adapters.forges.protocol import Forge
from policy.forge_state.markers import with_marker
from policy.model.forge import LineComment
from policy.text import outbound
from policy.text.diff_lines import DiffLine


def line_comment(
    forge: Forge, first: int, last: DiffLine, text: str, marker: str, suggestion: str | None = None
) -> LineComment:
    """Build a comment on the lines from `first` to `last`.

    `text` is Markdown that is safe to post. `suggestion` replaces the lines from `first` to `last`.
    """
    if suggestion is not None:
        language = forge.suggestion_language(last.number - first + 1)
        lines = f"line {first}" if first == last.number else f"lines {first} to {last.number}"
        block = language and outbound.suggestion(suggestion, language)
        text += f"\n\n{block}" if block else f"\n\nIn place of {lines}:\n\n{outbound.fenced(suggestion)}"
    return LineComment(
        path=last.path,
        old_path=last.old_path,
        first_line=first,
        line=last.number,
        old_line=last.old_number,
        body=with_marker(text, marker),
    )
