import json
from base64 import b64encode, urlsafe_b64encode
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote

import pytest

from policy.text import own_secrets
from policy.text.redaction import Redactor
from tests.policy.text.fake_keys import TOKENS, chars, lock_file, private_key

OWN = f'{chars(10)}/"+ é?>{chars(10)}'
redact = Redactor(lambda: [OWN, "", "test"])


@pytest.mark.parametrize(
    "form", [OWN, quote(OWN, safe=""), json.dumps(OWN)[1:-1], b64encode(OWN.encode()).decode()]
)
def test_our_own_secret_goes_in_every_form(form):
    assert redact(f"a test {form} b") == "a test [redacted] b"


@pytest.mark.parametrize("encode", [b64encode, urlsafe_b64encode])
@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
def test_our_own_secret_goes_from_inside_longer_base64(encode, user):
    assert len(redact(encode(f"{user}{OWN}!".encode()).decode()).replace("[redacted]", "")) < 12


def test_a_secret_learned_later_goes_too_even_one_line_of_it():
    known, key = [], private_key()
    redactor = Redactor(lambda: known)
    line = key.splitlines()[3]
    assert redactor(line) == line
    known.append(key)
    assert redactor(line) == "[redacted]"


def test_thousands_of_secrets_that_open_alike_all_go_and_each_is_worked_out_once():
    known = [f"same-opening-{number:04}" for number in range(2000)]
    redactor = Redactor(lambda: known)
    with patch.object(own_secrets, "_forms", wraps=own_secrets._forms) as forms:
        assert redactor(f"same {known[1999]} {known[0]}") == "same [redacted] [redacted]"
        gone = known.pop(0)
        known.append("same-opening-late")
        assert redactor(f"{gone} {known[-1]} {known[7]}") == f"{gone} [redacted] [redacted]"

    assert forms.call_count == 2001


@pytest.mark.parametrize("kind", TOKENS)
@pytest.mark.parametrize("before", ["", "key=", "\\n", "%3D", "\x1b[1m"])
def test_tokens_go_whole(kind, before):
    assert redact(f"{before}{TOKENS[kind]} end") == f"{before}[redacted] end"


def test_a_private_key_goes_however_it_is_printed():
    key = private_key()
    for printed in (key, json.dumps(key), key.replace("\n", "\r\n12:00:01 "), key[:600]):
        assert not any(line in redact(printed) for line in key.splitlines()[1:-1])


@pytest.mark.parametrize(
    "template",
    [
        "https://user:{}@example.com/a",
        "redis://:{}@cache",
        "https://{}@example.com",
        "GET /a?private_token={}&b=1",
        "Authorization: Bearer {}",
        '{{"authorization": "Basic {}"}}',
        "PRIVATE-TOKEN: {}",
    ],
)
def test_credentials_go_and_their_setting_stays(template):
    assert redact(template.format(chars(23) + "1")) == template.format("[redacted]")
    assert redact(template.format("[redacted]")) == template.format("[redacted]")


def test_ordinary_text_is_untouched():
    text = lock_file(300) + Path(json.__file__).read_text()
    text += """
    +headers = {"Authorization": f"Bearer {token}"}
    -Authorization: Bearer $TOKEN, or authorization: token expired; authorization=request_authorization
    postgres://app:${PASSWORD}@db ssh://git@example.com:22/a http://localhost:80/@a
    task-0123456789abcdef0123456789abcdef01234567 npm_config_registry
    if line == "-----BEGIN PRIVATE KEY-----": until("-----END PRIVATE KEY-----")
    """
    assert redact(text) == text
