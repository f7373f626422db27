"""One Gitea server for each test process, on loopback. It starts on first use and ends with the process."""

import asyncio
import atexit
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import httpx
import pytest

from demo.site import COLLEAGUE, MAINTAINER, OTHER_BOT, STRANGER, US
from tests.support.shared import TOOLS

ADMIN = "site-admin"
ORGANISATION = "acme"
PASSWORD = "only-for-tests-1"

_NOBODY = 65534
_AT_WORK = re.compile(r"gitea/services/(?:pull|repository|webhook|actions|automerge)\.(?!Init)")
_SETTINGS = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
INTERNAL_TOKEN = {token}
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[queue.push_update]
TYPE = immediate
[queue.pr_patch_checker]
; Run at once, it would wait for a lock that its caller holds.
BATCH_LENGTH = 1
[queue.webhook_sender]
TYPE = immediate
[queue.actions_ready_job]
TYPE = immediate
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


class Server:
    def __init__(self):
        # Gitea refuses to run as root, and another account may not be able to enter the checkout.
        self.home = Path(tempfile.mkdtemp(prefix="gitea-"))
        self._process = None
        atexit.register(self._stop)
        self._program = shutil.copy(TOOLS / "gitea/bin/gitea", self.home)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._how = {"cwd": self.home, "env": self._environment()}
        self._internal_token = secrets.token_hex()
        settings = _SETTINGS.format(port=port, home=self.home, token=self._internal_token)
        (self.home / "custom/conf").mkdir(parents=True)
        (self.home / "custom/conf/app.ini").write_text(settings)
        if os.geteuid() == 0:
            self._how |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (self.home, *self.home.rglob("*")):
                os.chown(path, _NOBODY, _NOBODY)
        self._start()
        self.tokens = self._make_accounts()

    async def settle(self, client):
        """Webhooks are sent at once, but a push starts work in the background.

        This reads what `gitea manager processes --stacktraces` prints, until none of it is such work.
        """
        url = f"{self.url}/api/internal/manager/processes?stacktraces=true&flat=true"
        headers = {"X-Gitea-Internal-Auth": f"Bearer {self._internal_token}"}
        quiet_looks = 0
        async with asyncio.timeout(60):
            while quiet_looks < 2:  # One look may fall between a queue and its worker.
                is_busy = _AT_WORK.search((await client.get(url, headers=headers)).raise_for_status().text)
                quiet_looks = 0 if is_busy else quiet_looks + 1
                await asyncio.sleep(0.025 if is_busy else 0)

    def _environment(self):
        """Go's settings save CPU time, in the server and in the hooks that it starts at each push."""
        places = {"HOME": str(self.home), "GITEA_WORK_DIR": str(self.home), "PATH": os.environ["PATH"]}
        return places | {"USER": "gitea", "GOGC": "400", "GOMAXPROCS": "1"}

    def _run(self, *args):
        done = subprocess.run([self._program, *args], capture_output=True, text=True, **self._how)
        assert done.returncode == 0, done.stdout + done.stderr

    def _start(self):
        log = self.home / "log.txt"
        with log.open("w") as output:
            # Should the tests be killed, the pipe closes and the shell ends the server.
            script = '"$0" web & read -r _; kill -9 $!; wait'
            self._process = subprocess.Popen(
                ["sh", "-c", script, self._program],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                **self._how,
            )
        deadline = time.monotonic() + 120
        while not self._is_up():
            assert time.monotonic() < deadline and "[F]" not in log.read_text(), log.read_text()
            time.sleep(0.05)

    def _is_up(self):
        try:
            with socket.create_connection(("127.0.0.1", httpx.URL(self.url).port)):
                return True
        except OSError:
            return False

    def _make_accounts(self):
        self._run(
            *("admin", "user", "create", "--admin", "--must-change-password=false", "--username", ADMIN),
            *("--password", PASSWORD, "--email", f"{ADMIN}@example.com"),
        )
        with httpx.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False) as client:

            def post(path, by, **body):
                return client.post(path, json=body, auth=(by, PASSWORD)).raise_for_status().json()

            people = (MAINTAINER, COLLEAGUE, STRANGER, OTHER_BOT, US)
            for name in people:
                account = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
                post("/admin/users", ADMIN, must_change_password=False, **account)
            post("/orgs", MAINTAINER, username=ORGANISATION)
            scopes = {US: ["write:repository", "write:issue", "read:user", "read:organization"]}
            return {
                name: post(f"/users/{name}/tokens", name, name="tests", scopes=scopes.get(name, ["all"]))[
                    "sha1"
                ]
                for name in (ADMIN, *people)
            }

    def _stop(self):
        if self._process:
            self._process.communicate()
        shutil.rmtree(self.home, ignore_errors=True)


@cache
def server():
    if not (TOOLS / "gitea/bin/gitea").exists():
        pytest.skip("Gitea is not installed: run scripts/tools/gitea.sh")
    return Server()
