"""The strings and numbers in a line of code, in any common language."""

import re

LITERAL = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|(?<![\w.])-?\d[\d_]*+(?:\.\d++)?(?![\w.])"""
COMMON_NUMBERS = frozenset({"0", "1", "-1", "2"})
"""They appear in so much code that two places sharing one means nothing."""
_LITERAL = re.compile(LITERAL)


def literals(text: str) -> list[str]:
    """Strings lose their quotes, and numbers their underscores. Empty strings are left out."""
    values = _LITERAL.findall(text)
    return [value for each in values if (value := each[1:-1] if each[0] in "\"'" else each.replace("_", ""))]
