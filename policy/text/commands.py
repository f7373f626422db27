"""The `/ai` commands in a comment."""

import re
from dataclasses import dataclass

from policy.config import Mode
from policy.text.page import read_page
from policy.text.writer import Writer

_BARE = {"start", "pause", "resume", "stop", "retry", "approve", "merge", "done", "revert", "status", "help"}
_TAKES_A_HINT = {"start", "resume", "retry"}
_MARK = "\0"  # Never part of visible text.
_OPENING = re.compile(r"/ai[:,]?(?:\s+|$)", re.IGNORECASE)
_MARKED_LINE = re.compile(rf"^ *+{_MARK}/ai[:,]?", re.IGNORECASE | re.MULTILINE)
_AMOUNT = re.compile(r"\$? ?([0-9]{1,9}(?:[.,][0-9]{1,2})?) ?(?:\$|usd|dollars?)?")
_LONE_WORD = re.compile(r"[a-z-]*\??")


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    argument: str = ""


class _MarkingWriter(Writer):
    """Marks lines of prose. In a quote or after a bullet, the mark is not first on its line."""

    def line(self, line: str) -> str:
        return _MARK + line if _OPENING.match(line) else line


def parse_commands(comment: str) -> list[Command]:
    marked = _MarkingWriter().write(read_page(comment))
    passages = _MARKED_LINE.split(marked)[1:]
    return [command for passage in passages for command in _read(passage.replace(_MARK, ""))]


def _read(passage: str) -> list[Command]:
    """`passage` runs from after `/ai` to the next command."""
    line, _, rest = passage.partition("\n")
    rest = rest.strip()
    words = [word.strip(",:") for word in line.lower().rstrip(".! ").split() if word.strip(",") != "please"]
    name, argument = (words[0], " ".join(words[1:])) if words else ("", "")

    if name == "start" and (mode := argument.strip("`").replace(" ", "-")) in tuple(Mode):
        command = Command(name, mode)
    elif name in _BARE and not argument:
        command = Command(name)
    elif name == "budget" and (amount := _AMOUNT.fullmatch(argument)):
        command = Command(name, amount[1].replace(",", "."))
    elif name == "override":
        reason = re.split("override[:,]?", passage, maxsplit=1, flags=re.IGNORECASE)[-1].strip()
        command = Command(name, reason) if argument or rest else Command("help")
    elif (name in ("start", "budget") and len(words) <= 2) or (
        not rest and not argument and _LONE_WORD.fullmatch(name)
    ):
        command = Command("help")
    else:
        command = Command("feedback", passage.strip())
    return [command, Command("feedback", rest)] if rest and command.name in _TAKES_A_HINT else [command]
