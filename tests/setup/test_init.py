import asyncio
import os
import re
import signal
import stat
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest

from adapters.forges.github import webhooks as github_webhooks
from adapters.forges.github.onboarding import EVENTS, PERMISSIONS
from adapters.forges.labels import LABELS
from adapters.forges.onboarding import is_private
from adapters.forges.protocol import Forbidden, ForgeError
from controller.user_input import UsageError
from demo.fake_github import access, rate_limited, webhooks
from demo.site import US
from policy.config.toml_file import BadConfig
from policy.model.status import STATE_LABELS
from tests.support.sandboxes import until

SET_BY_PEOPLE = {"ai-ready", "ai-approved"}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def with_token(operator, site, **more):
    kind, url, token = (site.settings[key] for key in ("kind", "url", "token"))
    return {
        "forge": kind,
        "url": url,
        "token_file": operator.keeps(token),
        "repository": [site.repository],
        **more,
    }


def test_the_app_asks_for_what_the_adapter_uses():
    assert set(EVENTS) == set(github_webhooks._EVENTS)
    assert PERMISSIONS == access.PERMISSIONS
    assert {label.name for label in LABELS} == {*SET_BY_PEOPLE, *STATE_LABELS}


async def test_an_organisation_gets_an_app_with_a_webhook(operator, github, public_url):
    github.repo.labels["ai-ready"] = "AI-Ready"

    assert (
        await operator.init_with_browser(url=github.github.url, organisation="acme", public_url=public_url)
        == 0
    )

    made, forge = github.github.registration, operator.settings.forges["github"]
    assert (made.organisation, made.hook_url) == ("acme", f"{public_url}/webhooks/github")
    assert made.manifest["default_permissions"] == PERMISSIONS and not made.manifest["public"]
    assert made.manifest["callback_urls"] == [f"{public_url}/login/callback"]
    assert forge.webhook_secret.get_secret_value() == webhooks.SECRET and forge.repositories == ("acme/*",)
    assert forge.private_key_file.read_text() == access.private_key()
    assert (mode(operator.file), mode(forge.private_key_file), mode(operator.file.parent)) == (
        0o600,
        0o600,
        0o700,
    )
    assert set(github.repo.labels) == SET_BY_PEOPLE and "acme/app: made 1 label." in operator.said
    assert not any(secret in operator.said for secret in forge.secrets())


async def test_without_a_public_address_the_app_has_no_webhook(operator, github):
    github.github.browser_user = "acme"

    assert await operator.init_with_browser(url=github.github.url, workflows=True) == 0

    made, forge = github.github.registration, operator.settings.forges["github"]
    assert (made.organisation, made.hook_url, made.events) == (None, None, [])
    assert made.manifest["default_permissions"]["workflows"] == "write"
    assert forge.webhook_secret is None and "polls every 30 seconds" in operator.said


@pytest.mark.parametrize(("owner_type", "organisation"), [("Organization", "acme"), ("User", None)])
async def test_the_app_is_made_on_the_owner_of_the_repository(operator, github, owner_type, organisation):
    github.repo.owner_type, github.github.browser_user = owner_type, "someone" if organisation else "acme"

    assert await operator.init_with_browser(url=github.github.url, repository=["acme/app", "other/*"]) == 0
    assert github.github.registration.organisation == organisation
    assert "For other, transfer it" in operator.said


async def test_a_rate_limit_is_waited_out(operator, github):
    github.github.before("POST .*/labels$", rate_limited(1), skip=1)

    assert await operator.init_with_browser(url=github.github.url, organisation="acme") == 0
    assert set(github.repo.labels) == SET_BY_PEOPLE and "Waiting 1 s" in operator.said


async def test_a_machine_with_no_display_takes_a_pasted_address(operator, github, command, monkeypatch):
    monkeypatch.delenv("BROWSER")
    flags = ["init", "--forge", "github", "--url", github.github.url, "--organization", "acme"]
    process = await asyncio.create_subprocess_exec(
        *command, *flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    said = (await process.stdout.readuntil(b"address here.")).decode()
    action, fields = operator.form_in(unquote(re.search(r"data:text/html,(\S+)", said)[1]))

    async with httpx.AsyncClient(trust_env=False) as browser:
        back = (await browser.post(action, data=fields)).headers["location"]
        of_another_run = re.sub("state=.*", "state=other", back)
        assert (await browser.get(of_another_run)).status_code == 403
        process.stdin.write(f"{of_another_run}\n {back.removeprefix('http://')} \r\n".encode())
        said = (await process.stdout.readuntil(b"Waiting for that.")).decode()
        await browser.get(re.search(r"\S+/installations/new", said)[0])

    assert await process.wait() == 0
    assert "not the address" in said and set(github.repo.labels) == SET_BY_PEOPLE


async def test_a_second_forge_is_added_and_nothing_else_changes(operator, github, gitlab, public_url):
    first = '# Mine\r\n[Server]\r\nHost = "127.0.0.1"  # stays\r\n\r\n[policy]\r\nbudget_usd = 3\r\n'
    operator.writes("\ufeff" + first)
    operator.file.chmod(0o644)
    (operator.file.parent / "github.pem").write_text("another key")

    await operator.init_with_browser(url=github.github.url, organisation="acme")
    between = operator.settings.forges["github"]
    assert await operator.init(**with_token(operator, gitlab, public_url=public_url)) == 0

    assert set(first.splitlines()) <= set(operator.file.read_text().splitlines())
    assert operator.settings.forges["github"] == between and between.private_key_file.name == "github-2.pem"
    assert (operator.file.parent / "github.pem").read_text() == "another key"
    assert operator.settings.server.public_url == public_url and mode(operator.file) == 0o600


@pytest.mark.parametrize(
    "text",
    [
        'forges = {{ old = {{ kind = "gitlab", url = "{url}", token = "t", repositories = ["a/*"] }} }}',
        'forges.old = {{ kind = "gitlab", url = "{url}", token = "t", repositories = ["a/*"] }}\nserver.port = 0',
        '[forges.old]\nkind = "gitlab"\nurl = "{url}"\ntoken = "t"\nrepositories = ["a/*"]\n[server]\n[forges]',
    ],
)
async def test_settings_in_any_toml_style_can_be_added_to(operator, gitlab, public_url, text):
    operator.writes(text.format(url=gitlab.settings["url"]))
    operator.file.chmod(0o640)
    old = operator.settings.forges["old"]

    assert await operator.init(**with_token(operator, gitlab, public_url=public_url)) == 0

    assert operator.settings.forges["old"] == old and operator.settings.forges["gitlab"].webhook_secret
    assert operator.settings.server.public_url == public_url and mode(operator.file) == 0o640


async def test_on_gitlab_it_names_a_token_that_the_free_plan_can_make(operator, gitlab, public_url):
    assert await operator.init(**with_token(operator, gitlab, public_url=public_url)) == 0
    assert "Free plan" in operator.said and "service account" in operator.said


async def test_a_second_run_finishes_what_the_first_could_not(operator, gitlab, public_url):
    gitlab.project.users[US].level = 30
    assert await operator.init(**with_token(operator, gitlab, public_url=public_url)) == 1
    assert "Maintainer" in operator.said and "mergewright init --name gitlab`" in operator.said
    written = operator.file.read_bytes()

    gitlab.project.users[US].level = 40
    assert await operator.init(name="gitlab") == await operator.init(name="GitLab") == 0

    (hook,) = gitlab.set_up.hooks.values()
    assert hook["url"] == f"{public_url}/webhooks/gitlab" and gitlab.project.labels == SET_BY_PEOPLE
    assert gitlab.project.hooks.secret == operator.settings.forges["gitlab"].webhook_secret.get_secret_value()
    assert operator.file.read_bytes() == written and "nothing was missing" in operator.said


async def test_new_settings_replace_a_webhook_whose_secret_is_lost(operator, gitlab, public_url):
    await operator.init(**with_token(operator, gitlab, public_url=public_url))
    operator.file.unlink()
    await operator.init(**with_token(operator, gitlab, public_url=public_url))

    assert len(gitlab.set_up.hooks) == 1
    assert gitlab.project.hooks.secret == operator.settings.forges["gitlab"].webhook_secret.get_secret_value()


@pytest.mark.parametrize(
    ("change", "error", "says"),
    [
        ({"token_file": None}, UsageError, "--token-file"),
        ({"token_file": "not-the-token"}, Forbidden, "401"),
        ({"token_file": "token = abc"}, UsageError, "the token alone"),
        ({"repository": ["other/*"]}, ForgeError, "It reaches acme/platform/tools/app"),
        ({"url": "gitlab"}, BadConfig, "url must be an address"),
        ({"public_url": "https://"}, BadConfig, "public_url must be an address"),
        ({"name": "../up"}, UsageError, "--name"),
        ({"workflows": True}, ForgeError, "leave them out"),
        ({"forge": "gitea", "url": None}, UsageError, "Give --url"),
    ],
)
async def test_bad_input_is_named_and_saves_nothing(operator, gitlab, change, error, says):
    options = with_token(operator, gitlab) | change
    if isinstance(token := options["token_file"], str):
        options["token_file"] = operator.keeps(token)

    with pytest.raises(error, match=re.escape(says)):
        await operator.init(**options)
    assert not list(operator.file.parent.iterdir()) and not gitlab.project.labels


async def test_a_forge_that_is_there_is_never_replaced(operator, gitlab):
    options = with_token(operator, gitlab)
    operator.keeps(f"\ufeff{gitlab.settings['token']}\r\n")
    await operator.init(**options)
    written = operator.file.read_bytes()

    with pytest.raises(UsageError, match="another --name"):
        await operator.init(**options)
    assert operator.file.read_bytes() == written and not gitlab.set_up.hooks


async def test_the_command_that_it_names_adds_an_agent_after_a_forge(operator, gitlab, monkeypatch):
    await operator.init(**with_token(operator, gitlab))
    forge = re.search(r"Found no agent.* run `mergewright init --forge (\w+)", operator.said)[1]
    operator.installs("codex")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    await operator.init(forge=forge)

    assert {"agents", "forges"} <= tomllib.loads(operator.file.read_text()).keys()


async def test_the_installed_agent_is_written_once(operator, monkeypatch, public_url):
    await operator.init(forge="none")
    assert "Found no agent" in operator.said and "--config" not in operator.said
    program = operator.installs("codex")
    await operator.init(forge="none")
    assert "Set OPENAI_API_KEY" in operator.said

    monkeypatch.setenv("OPENAI_API_KEY", "first-dummy")
    monkeypatch.setenv("OPENAI_BASE_URL", public_url)
    await operator.init(forge="none", model="small")
    monkeypatch.setenv("OPENAI_API_KEY", "second-dummy")
    await operator.init(forge="none")

    agent = {"driver": "codex", "command": [str(program)], "model": "small", "base_url": public_url}
    assert tomllib.loads(operator.file.read_text()) == {
        "agents": {"default": {**agent, "api_key": "first-dummy"}}
    }


class Typist:
    def __init__(self, command):
        self._ours, theirs = os.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self.process = subprocess.Popen([*command, "init"], start_new_session=True, **streams)
        os.close(theirs)
        self.screen = ""

    async def answers(self, question, answer=None):
        start = len(self.screen)
        while not re.search(f"{question}.*: ", self.screen[start:], re.DOTALL):
            self.screen += (await asyncio.to_thread(os.read, self._ours, 4096)).decode()
        if answer is not None:
            os.write(self._ours, f"{answer}\n".encode())

    async def exit(self):
        code = await asyncio.to_thread(self.process.wait, 60)
        os.close(self._ours)
        return code


async def test_a_person_is_asked_for_the_rest_and_no_secret_is_shown(operator, gitlab, command):
    operator.installs("claude")
    typist = Typist(command)
    await typist.answers("Forge", "GitLab")
    await typist.answers("empty to poll", "")
    await typist.answers("Found claude", "dummy-model-key")
    await typist.answers("address", gitlab.settings["url"])
    await typist.answers("The token", gitlab.settings["token"])
    await typist.answers("Repositories to work in", "")

    assert await typist.exit() == 0
    assert operator.settings.forges["gitlab"].repositories == (gitlab.repository,)
    assert operator.settings.agents["default"].api_key.get_secret_value() == "dummy-model-key"
    assert gitlab.settings["token"] not in typist.screen and "dummy-model-key" not in typist.screen


async def test_one_interrupt_ends_a_prompt(operator, command):
    typist = Typist(command)
    await typist.answers("Forge")
    # Python misses a signal that comes between its prompt and its read, which no person is quick enough for.
    status = Path(f"/proc/{typist.process.pid}/status")
    await until(lambda: "State:\tS" in status.read_text())
    typist.process.send_signal(signal.SIGINT)

    assert await typist.exit() == 1 and not operator.file.exists()


@pytest.mark.parametrize(
    ("host", "private"),
    [
        ("localhost", True),
        ("10.1.2.3", True),
        ("[::1]", True),
        ("box.local", True),
        ("bot.example.com", False),
    ],
)
def test_addresses_that_a_hosted_forge_cannot_reach_are_known(host, private):
    assert is_private(f"https://{host}:8080/webhooks/x") is private
