"""Reads the name that a line of code defines, in any common language."""

import re

_FUNCTION = re.compile(
    r"\s*+(?:(?:export|pub(?:\(\w++\))?|public|private|protected|static|final|async|const|unsafe) )*+"
    r"(?:(?:class|def|fn|fun|function\*?) (?:self\.)?(\w++)|func (?:\([^)]*+\) )?(\w++)"
    r"|(?:exports\.)?(\w++) = (?:async )?(?:function\b|\([^)]*+\) =>))"
)
_JAVA_METHOD = re.compile(r"\s*+(?:public|private|protected|internal) (?:[\w<>\[\],.?]++ )++(\w++)\(")


def function_defined(text: str) -> str:
    """The function or class that a line starts, or an empty string."""
    found = _FUNCTION.match(text) or _JAVA_METHOD.match(text)
    return found[found.lastindex or 0] if found else ""
