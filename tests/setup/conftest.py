import asyncio
import os
import socket
import sys
from html.parser import HTMLParser
from pathlib import Path

import httpx
import pytest
import tomlkit

from controller.cli import setup as commands
from controller.settings.loader import load_settings
from controller.setup.init import InitOptions
from demo import fake_github
from tests.support.fake_gitlab import onboarding
from tests.support.sandboxes import SUDO_USER, make_traversable

ROOT = Path(__file__).parents[2]
FILES = {"README.md": "An app\n"}


class Operator:
    """Has an empty home, no agent and no key, and runs the commands in this process."""

    def __init__(self, home, capsys):
        self.home, self._capsys = home, capsys
        self.file = home / ".config/mergewright/mergewright.toml"
        self.said = ""

    @property
    def settings(self):
        return load_settings(self.file)

    def writes(self, values):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_bytes((values if isinstance(values, str) else tomlkit.dumps(values)).encode())
        self.file.chmod(0o600)

    def installs(self, name, script="#!/bin/sh\n"):
        program = self.home / "bin" / name
        program.write_text(script)
        program.chmod(0o755)
        return program

    def keeps(self, token):
        (self.home / "token").write_text(token)
        return self.home / "token"

    def hears(self):
        self.said += self._capsys.readouterr().out
        return self.said

    async def init(self, config=None, **options):
        """The exit code. `__wrapped__` is the command without an event loop of its own."""
        self.said = ""
        try:
            return await commands.init.__wrapped__(InitOptions(**options), config=config)
        finally:
            self.hears()

    async def init_with_browser(self, **options):
        running = asyncio.create_task(self.init(forge="github", **options))
        self.said = ""
        await asyncio.sleep(0)
        while not (running.done() or (self.home / "opened").exists()):
            await asyncio.sleep(0.01)
        if not running.done():
            await self.browses((self.home / "opened").read_text())
            (self.home / "opened").unlink()
        return await running

    async def browses(self, address):
        async with httpx.AsyncClient(trust_env=False, follow_redirects=True, timeout=60) as browser:
            action, fields = self.form_in((await browser.get(address)).text)
            return (await browser.post(action, data=fields)).raise_for_status()

    @staticmethod
    def form_in(page):
        tags, parser = {}, HTMLParser()
        parser.handle_starttag = lambda tag, attributes: tags.update({tag: dict(attributes)})
        parser.feed(page)
        return tags["form"]["action"], {tags["input"]["name"]: tags["input"]["value"]}

    async def doctor(self):
        """The lines that fail. The exit code must agree with them."""
        self.hears()
        self.said = ""
        code = await commands.doctor.__wrapped__()
        failures = [line for line in self.hears().splitlines() if line.startswith("FAIL")]
        assert code == bool(failures)
        return failures


@pytest.fixture
def operator(tmp_path, monkeypatch, capsys):
    home = tmp_path / "home"
    (home / "bin").mkdir(parents=True)
    make_traversable(home / "data")
    for name in list(os.environ):
        monkeypatch.delenv(name)
    person = Operator(home, capsys)
    for program in ("git", "mv"):
        (home / "bin" / program).symlink_to(
            next(filter(Path.exists, (Path(at, program) for at in ("/usr/bin", "/bin"))))
        )
    browser = person.installs("browser", '#!/bin/sh\nprintf %s "$1" > ~/opening && mv ~/opening ~/opened\n')
    environment = {
        "HOME": str(home),
        "PATH": str(home / "bin"),
        "PYTHONPATH": str(ROOT),
        "BROWSER": str(browser),
        "MERGEWRIGHT_DATA_DIR": str(home / "data"),
        "MERGEWRIGHT_SERVER__PORT": "0",
        "MERGEWRIGHT_SANDBOX__USER": SUDO_USER or "",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(home)
    # The module remembers the browsers that it found first.
    monkeypatch.setattr("webbrowser._tryorder", None)
    return person


@pytest.fixture
def command():
    return [sys.executable, "-m", "controller"]


@pytest.fixture
async def github(tmp_path):
    async with fake_github.site(tmp_path / "github", FILES) as site:
        yield site


@pytest.fixture
async def gitlab(tmp_path):
    async with onboarding.site(tmp_path, FILES) as site:
        yield site


@pytest.fixture
async def gitea(tmp_path, real_gitea):
    async with real_gitea.site(tmp_path, FILES) as site:
        for hook in await site.api("GET", "hooks"):
            await site.api("DELETE", f"hooks/{hook['id']}")
        yield site


@pytest.fixture(scope="session")
def real_gitea():
    """Starts before the operator's environment is emptied."""
    from tests.support import real_gitea
    from tests.support.real_gitea.server import server

    server()
    return real_gitea


@pytest.fixture
def public_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
