"""Keys of the right shape, made at run time so that the repository holds none."""

import base64
import random
import string
import textwrap

_random = random.Random(7)


def chars(count, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=count))


def private_key():
    body = textwrap.fill(base64.b64encode(_random.randbytes(1190)).decode(), 64)
    return "-----BEGIN RSA {0}-----\n{1}\n-----END RSA {0}-----\n".format("PRIVATE KEY", body)


def lock_file(entries):
    return "".join(
        f'"integrity": "sha512-{base64.b64encode(_random.randbytes(64)).decode()}",\n'
        f'checksum = "{_random.randbytes(32).hex()}"\n'
        f"sha256={base64.urlsafe_b64encode(_random.randbytes(32)).decode()}\n"
        for _ in range(entries)
    )


TOKENS = {
    "classic": "ghp_" + chars(36),
    "installation": f"ghs_123456_eyJ{chars(33)}.eyJ{chars(120)}.{chars(170)}-{chars(170)}",
    "fine-grained": f"github_pat_{chars(22)}_{chars(59)}",
    "gitlab": "glpat-" + chars(20),
    "gitlab routable": f"glpat-{chars(40)}.01.{chars(9)}",
    "anthropic": f"sk-ant-api03-{chars(93)}AA",
    "openai": f"sk-proj-{chars(120)}",
    "aws": "AKIA" + chars(16, string.ascii_uppercase + "234567"),
    "google": "AIza" + chars(35),
    "slack": f"xoxb-{chars(12, string.digits)}-{chars(24)}",
    "stripe": "sk_live_" + chars(24),
    "npm": "npm_" + chars(36),
    "pypi": "pypi-AgE" + chars(90),
}
