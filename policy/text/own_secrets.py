"""Finds the service's own secrets in text, in each form that they take on the way."""

import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus

SHORTEST_SECRET = 8
"""Anything shorter also occurs in ordinary text."""
_OPENING = 4


class _Index(NamedTuple):
    secrets: tuple[str, ...]
    forms: dict[str, frozenset[str]]
    by_opening: dict[str, list[str]]
    """Each repository has a token, but they all open alike. So a few searches rule out any number of them."""


class OwnSecrets:
    def __init__(self, known: Callable[[], Iterable[str]]) -> None:
        """`known` is asked each time, since tokens come and go."""
        self._known = known
        self._index = _Index((), {}, {})

    def spans_in(self, text: str) -> Iterator[tuple[int, int]]:
        for opening, forms in self._current().by_opening.items():
            if (first := text.find(opening)) < 0:
                continue
            for form in forms:
                start = text.find(form, first)
                while start >= 0:
                    yield start, start + len(form)
                    start = text.find(form, start + len(form))

    def _current(self) -> _Index:
        """Threads share it, so it is replaced whole."""
        index, secrets = self._index, tuple(self._known())
        if secrets != index.secrets:
            forms = {secret: index.forms.get(secret) or _forms(secret) for secret in secrets}
            by_opening = defaultdict(list)
            for form in frozenset().union(*forms.values()):
                by_opening[form[:_OPENING]].append(form)
            index = self._index = _Index(secrets, forms, by_opening)
        return index


def _forms(secret: str) -> frozenset[str]:
    secret = secret.strip()
    if len(secret) < SHORTEST_SECRET:
        return frozenset()
    in_json = json.dumps(secret)[1:-1]
    forms = {secret, in_json, in_json.replace("/", "\\/"), json.dumps(secret, ensure_ascii=False)[1:-1]}
    forms |= {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    for encoded in _base64_forms(secret.encode()):
        forms |= {encoded, encoded.replace("+", "-").replace("/", "_")}
    lines = map(str.strip, secret.splitlines())
    return frozenset(forms | {line for line in lines if len(line) >= 16 and not line.startswith("-----")})


def _base64_forms(secret: bytes) -> Iterator[str]:
    """Alone, and at each offset inside longer data, less the characters that its neighbours affect."""
    yield b64encode(secret).decode()
    for offset in range(3):
        encoded = b64encode(bytes(offset) + secret).decode()
        yield encoded[(offset * 4 + 2) // 3 : (offset + len(secret)) * 4 // 3]
