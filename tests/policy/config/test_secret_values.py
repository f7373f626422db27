import pytest

from policy.config.keys import Policy
from policy.config.secret_values import credentials_in, private_values


@pytest.mark.parametrize(
    "script",
    [
        "NPM_TOKEN=s3cret-value npm ci",
        "export API_KEY='s3cret-value'",
        "pip install -i https://ci:s3cret-value@mirror.example.com/simple .",
        "git clone https://s3cret-value@git.example.com/a",
        "npm config set //mirror.example.com/:_authToken s3cret-value",
        "curl -H 'Authorization: Bearer s3cret-value' mirror",
        "curl -u ci:s3cret-value mirror",
        "tool login --password s3cret-value",
        "echo machine mirror login ci password s3cret-value >~/.netrc",
    ],
)
def test_a_credential_in_a_script_is_found(script):
    assert set(credentials_in(Policy(setup=script), [])) == {"s3cret-value"}


@pytest.mark.parametrize(
    "script",
    [
        "PGPASSWORD=postgres psql",
        "TOKEN=$OTHER_TOKEN make",
        "tool --key /run/key.pem",
        "python3 -m pytest tests/e2e_v2",
        ".venv/bin/python3.12 -m pip install -r requirements/py312.txt Django==5.1.2",
    ],
)
def test_ordinary_words_stay_readable(script):
    policy = Policy(setup=script)

    assert credentials_in(policy, ["development"]) == private_values(policy, ["development", "1"]) == []


@pytest.mark.parametrize("token", ["eyJhbGci1.eyJzdWIi.SflKxw", "q2/AbCd+efGh1234Zz==", "Tr0ub4dor!3"])
def test_a_token_is_private_wherever_it_stands(token):
    assert private_values(Policy(setup=f"sign-in '{token}'"), []) == [token]
