"""The strings and numbers in code, in any common language."""

import re

from policy.languages.lexers import UNTIL_QUOTE

# An escaped quote opens no string, which also keeps the search linear in a string that is not closed.
_DOUBLE = rf'(?<!\\){UNTIL_QUOTE}"'
STRING = _DOUBLE + "|" + _DOUBLE.replace('"', "'")
NUMBER = r"(?<![\w.])-?\d[\d_]*+(?:\.\d++)?"
"""Whatever follows it, such as the type in `5u8` or the full stop of a sentence."""
LITERAL = rf"{STRING}|{NUMBER}(?![\w.])"
COMMON_NUMBERS = frozenset({"0", "1", "-1", "2"})
"""They appear in so much code that two places sharing one means nothing."""
_LITERAL = re.compile(LITERAL)


def literals(text: str, pattern: re.Pattern[str] = _LITERAL) -> list[str]:
    """Strings lose their quotes, and numbers their underscores. Empty strings are left out."""
    values = pattern.findall(text)
    return [value for each in values if (value := each[1:-1] if each[0] in "\"'" else each.replace("_", ""))]
