"""Takes secrets out of text. The secrets gate looks for the same things."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, quote_plus

REDACTED = "[redacted]"
SHORTEST_SECRET = 8
"""Anything shorter also occurs in ordinary text."""


@dataclass(frozen=True, slots=True)
class Secret:
    kind: str
    start: int
    end: int
    is_token: bool = False
    """Known only by its shape, which a placeholder in documentation has too."""


# Each shape opens with a literal, which lets the search skip ahead.
_TOKENS = {
    "a GitHub token": r"gh(?:s_\d+_[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}|[pousr]_[A-Za-z0-9]{36,})",
    "a GitHub access token": r"github_pat_\w{50,}",
    "a GitLab token": r"gl(?:pat|dt|rtr?|cbt|ptt|ft|imt|agent|oas|soat|ffct|wt)-[\w-]{20,}(?:\.\w\w\.\w+)?",
    "a model API key": r"sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{32,}|(?:sp-)?[A-Za-z0-9]{32,})",
    "an AWS access key": r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9+/])",
    "a Google API key": r"AIza[\w-]{35}(?![\w+/-])",
    "a Slack token": r"xox[abeprs]-\d[A-Za-z0-9-]{20,}",
    "a Stripe key": r"[sr]k_live_[A-Za-z0-9]{20,}",
    "an npm token": r"npm_[A-Za-z0-9]{36,}",
    "a PyPI token": r"pypi-AgE[\w-]{50,}",
    "a Hugging Face token": r"hf_[A-Za-z0-9]{34,}",
    "a DigitalOcean token": r"do[opr]_v1_[0-9a-f]{64}",
}
_TOKEN_SHAPES = {kind: re.compile(shape, re.ASCII) for kind, shape in _TOKENS.items()}
# After a letter, a prefix is the end of some other word, unless the letter ends an escape.
_WORD_START = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[0-9\[]m)")
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----)[\s\S]){0,200}?[A-Za-z0-9+/]{40}(?:(?!-----)[\s\S]){0,16000}+"
    r"-----END [A-Z0-9 ]{1,40}-----|(?:(?:\s|\\[nr])++[A-Za-z0-9+/=]{40,}+)++)"
)
# Fit for logs, but too common in honest tests and examples to hold up a change.
_CREDENTIALS = (
    re.compile(r"://[^\s/:@\"'<>]{0,256}+:(?![$%{<*\[])(?P<secret>[^\s/\"'<>]{1,2048})@(?=[\w\[])"),
    re.compile(r"://(?P<secret>[\w-]{20,2048}+)(?::x-oauth-basic)?@"),
    re.compile(
        r"[?&](?:(?:access|private|job)_token|token|api_?key|client_secret|sig|x-amz-signature)="
        r"(?P<secret>[\w%+/=.~-]{16,})",
        re.IGNORECASE,
    ),
    re.compile(
        r"(?:authorization|private-token|job-token|x-gitlab-token|api-key)\\?[\"']?[:=,] ?\\?b?[\"']?"
        r"(?:(?:bearer|basic|token) +(?P<secret>(?![a-z_]{1,19}\b)[\w+/=.~-]{8,})"
        r"|(?P<bare>(?=[\w+/=~-]{0,64}\d)[\w+/=~-]{16,}))",
        re.IGNORECASE,
    ),
    re.compile(r"(?P<secret>eyJ(?<![\w-]eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,})"),
)


class Redactor:
    def __init__(self, known: Callable[[], Iterable[str]]) -> None:
        """`known` gives the service's own secrets. It is asked each time, since tokens come and go."""
        self._known = known

    def __call__(self, text: str) -> str:
        spans = [(secret.start, secret.end) for secret in find_secrets(text, self._known())]
        spans += (
            found.span(found.lastgroup or 0) for shape in _CREDENTIALS for found in shape.finditer(text)
        )
        parts: list[str] = []
        done = 0
        for start, end in sorted(spans):
            if start >= done:
                parts += (text[done:start], REDACTED)
            done = max(done, end)
        return "".join(parts) + text[done:]


def find_secrets(text: str, known: Iterable[str]) -> Iterator[Secret]:
    """Known secrets, private keys and tokens. Finds may overlap."""
    for form in (form for secret in known for form in _forms(secret)):
        start = text.find(form)
        while start >= 0:
            yield Secret("one of this service's own secrets", start, start + len(form))
            start = text.find(form, start + len(form))
    for found in _KEY_BLOCK.finditer(text):
        yield Secret("a private key", *found.span())
    for kind, shape in _TOKEN_SHAPES.items():
        for found in shape.finditer(text):
            if _WORD_START.match(text, found.start()):
                yield Secret(kind, *found.span(), is_token=True)


@lru_cache(maxsize=1024)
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
