"""Removes or reveals control characters and invisible Unicode."""

import re

ANSI = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][A-Z0-9])")

# Controls, and Unicode's default-ignorable code points.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U00013430-\U0001343f"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)
_EMOJI = r"[\xa9\xae\u203c-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
_JOINING_SCRIPT = r"[\u0600-\u0dff\u0f00-\u109f\u1780-\u18af]"
_NEEDED = re.compile(
    rf"(?<={_EMOJI})(?:\ufe0f?\u200d(?={_EMOJI})|[\ufe0e\ufe0f])"
    rf"|(?<={_JOINING_SCRIPT})[\u200c\u200d]"
    r"|(?<=[\u1820-\u18aa])[\u180b-\u180f]"
    r"|(?<=[0-9#*])\ufe0f(?=\u20e3)"
)
_SEPARATORS = re.compile(r"[\u2028\u2029]+")
_LINE_END = re.compile(r"\r\n?")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def normalise(text: str) -> str:
    """Drop a byte order mark, use LF line ends, and replace surrogates."""
    return _SURROGATE.sub("\ufffd", _LINE_END.sub("\n", text.removeprefix("\ufeff")))


def _needed_part(run: re.Match[str]) -> str:
    """Return the joiner or selector that opens a run of invisible characters, if it shapes its neighbour."""
    needed = _NEEDED.match(run.string, run.start())
    return needed[0] if needed else ""


def without_invisible(text: str) -> str:
    return _INVISIBLE.sub(_needed_part, text).replace("\u2028", " ").replace("\u2029", " ")


def reveal_invisible(text: str, form: str = "<U+{:04X}>") -> str:
    """Spell out invisible characters as `<U+200B>`, since a diff's reviewer must see all that is in it."""

    def spelled(run: re.Match[str]) -> str:
        kept = _needed_part(run)
        return kept + "".join(form.format(ord(character)) for character in run[0][len(kept) :])

    text = _SURROGATE.sub("\ufffd", text.replace("\r\n", "\n"))
    return _SEPARATORS.sub(spelled, _INVISIBLE.sub(spelled, text))


def printable(text: str) -> str:
    return without_invisible(ANSI.sub("", normalise(text)))
