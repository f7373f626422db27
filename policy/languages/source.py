"""The outline of a source file, read from its indentation in linear time.

A native parser would read more, but this text comes from an agent and is read beside the service's secrets.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from policy.languages.syntax import Language

MAX_NESTING = 60


class TooComplex(Exception):
    """A source file is too large or too deeply nested to be analysed."""


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


@dataclass(eq=False, slots=True)
class Block:
    """A line with its attributes, all that is indented under it, and what closes it, as offsets."""

    indent: int
    start: int
    body: int
    """Where its heading ends."""
    end: int
    parent: "Block | None" = None

    def outwards(self, until: "Block | None" = None) -> Iterator["Block"]:
        """This block and those around it."""
        block: Block | None = self
        while block and block is not until:
            yield block
            block = block.parent


class Source:
    """A source file in two views with equal offsets: `code` blanks comments, and `bare` blanks strings too."""

    def __init__(self, text: str, language: Language) -> None:
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        tokens = language.lexer.tokens
        self.code = tokens.sub(lambda found: _blank(found) if found["comment"] else found[0], text)
        self.bare = tokens.sub(_blank, text)
        self.root = Block(-1, 0, 0, len(text))
        self._starts, self._owners = [0], [self.root]
        self._read_outline(compiled(language.attribute))
        self.blocks = list(dict.fromkeys(self._owners[1:]))

    def line(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def heading(self, block: Block) -> str:
        return self.bare[block.start : block.body]

    def block_at(self, offset: int) -> Block:
        return self._owners[bisect_right(self._starts, offset) - 1]

    def blank(self, blocks: Iterable[Block]) -> None:
        """Treat these blocks, given in the file's order, as comments."""
        code, bare, read = [], [], 0
        for block in blocks:
            if block.start >= read:
                blanked = _spaces(self.code[block.start : block.end])
                code += [self.code[read : block.start], blanked]
                bare += [self.bare[read : block.start], blanked]
                read = block.end
        self.code, self.bare = "".join([*code, self.code[read:]]), "".join([*bare, self.bare[read:]])

    def _read_outline(self, attribute: re.Pattern[str]) -> None:
        block, decorated = self.root, set()
        for found in compiled(r"^([ \t]*+)(?=\S)([)\]{}]|end\b)?.*+").finditer(self.bare):
            indent, start = len(found[1].expandtabs(4)), found.end(1)
            while block.parent and block.indent > indent:
                block = block.parent
            is_beside = block.indent == indent
            if is_beside and not found[2] and block in decorated:
                block.body = found.end()
            elif not (is_beside and found[2]):
                block = Block(indent, start, found.end(), 0, block.parent if is_beside else block)
            if attribute.fullmatch(self.bare, start, found.end()):
                decorated.add(block)
            elif not found[2]:
                decorated.discard(block)
            for depth, around in enumerate(block.outwards()):
                around.end = found.end()
                if depth > MAX_NESTING:
                    raise TooComplex
            self._starts.append(start)
            self._owners.append(block)


def normalised(code: str) -> str:
    """Code without what a formatter may change."""
    return compiled(r",(?=[)\]}])|;").sub("", "".join(code.split()).replace("'", '"'))


def _blank(found: re.Match[str]) -> str:
    """A string of several lines becomes part of one line, so that its indentation does not count."""
    if found["comment"]:
        return _spaces(found[0])
    return f'"{" " * (len(found[0]) - 2)}"'[: len(found[0])]


def _spaces(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))
