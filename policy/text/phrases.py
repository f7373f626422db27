"""One line of an agent's or a person's words, with its code spans kept."""

from markdown_it import MarkdownIt

from policy.text.outbound import code, inline

_SPANS = MarkdownIt("zero").enable("backticks")


def phrase(text: str, limit: int = 300) -> str:
    """Safe wherever `inline` is. `limit` counts the characters that a reader sees."""
    line = " ".join(text[: 4 * limit].split())
    line = line if len(line) <= limit else line[: limit - 1] + "…"
    tokens = _SPANS.parseInline(line)[0].children or ()
    return "".join(
        code(each.content) if each.type == "code_inline" else _spaced(each.content) for each in tokens
    )


def _spaced(text: str) -> str:
    written = inline(text, 10 * len(text))
    return f"{' ' * text.startswith(' ')}{written}{' ' * (text.endswith(' ') and bool(written))}"
