import socket
import sqlite3
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest

from adapters.agents.claude import Claude
from controller.process import locks, readiness
from controller.process.runtime import open_runtime
from controller.web.server import listening
from demo.site import US
from sandbox.isolation import account
from sandbox.runner import Sandbox
from tests.support import postgres
from tests.support.agent_clis import settings_for
from tests.support.model_server import ModelServer
from tests.support.real_gitea.server import PASSWORD

ANSWERS = {"default": {"driver": "command", "command": ["/bin/echo", "{}"]}}


@asynccontextmanager
async def serving(settings):
    with locks.server_lock(settings.data_dir):
        async with open_runtime(settings) as runtime, listening(runtime) as address:
            await runtime.open_sandbox()
            yield runtime, address


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


async def test_after_init_a_real_gitea_delivers_and_all_is_well(operator, gitea, monkeypatch):
    monkeypatch.setenv("MERGEWRIGHT_SERVER__PORT", str(port := free_port()))
    operator.writes({"agents": ANSWERS})
    flags = {"url": gitea.settings["url"], "token_file": operator.keeps(gitea.settings["token"])}
    await operator.init(
        forge="gitea", repository=[gitea.repository], public_url=f"http://127.0.0.1:{port}", **flags
    )
    assert "made 2 labels and the webhook" in operator.said

    async with serving(operator.settings) as (runtime, _):
        assert await operator.doctor() == []
        assert "mergewright policy check --run" in operator.said
        delivered, deliver = [], runtime.store.inbox.deliver
        monkeypatch.setattr(
            runtime.store.inbox, "deliver", lambda item: delivered.append(item) or deliver(item)
        )
        await gitea.label(await gitea.open_issue("A bug"), "ai-ready")
        await gitea.settle()

    assert any(item.may_start for item in delivered)
    for words in (
        "It is running",
        "checks signatures",
        "is up to date",
        "run CI with the repository's secrets",
    ):
        assert words in operator.said


async def test_a_weak_gitea_token_and_role_are_named(operator, gitea):
    body = {"name": gitea.repository, "scopes": ["read:repository", "read:issue", "read:user"]}
    made = await gitea.client.post(
        f"{gitea.gitea.url}/api/v1/users/{US}/tokens", json=body, auth=(US, PASSWORD)
    )
    await gitea.api("PUT", f"collaborators/{US}", permission="write")
    forge = {**gitea.settings, "token": made.json()["sha1"], "repositories": [gitea.repository, "acme/typo"]}
    operator.writes({"agents": ANSWERS, "forges": {"gitea": forge}})

    failures = "\n".join(await operator.doctor())

    for scope in ("read:organization", "write:issue", "write:repository"):
        assert f"lacks the scope {scope}" in failures
    assert "Make it an Administrator" in failures and "acme/typo is out of reach" in failures


async def test_each_fault_of_a_github_app_comes_with_the_page_that_mends_it(operator, github, public_url):
    operator.writes({"agents": ANSWERS})
    await operator.init_with_browser(url=github.github.url, organisation="acme", public_url=public_url)
    hub, app = github.github, github.github.registration
    app.deliveries = [("ping", 502)]
    writes = sum(call.is_write for call in hub.calls)
    assert await operator.doctor() == [] and "no server is running" in operator.said

    hub.permissions = {**hub.permissions, "actions": "read", "administration": "write"}
    app.accepted = {**hub.permissions, "checks": "read"}
    app.events.remove("pull_request_review_thread")
    app.deliveries.append(("issues", 401))
    del github.repo.labels["ai-approved"]
    async with serving(operator.settings):
        permission, acceptance, events, delivery, label, address = await operator.doctor()

    page = f"{hub.url}/organizations/acme/settings/apps/mergewright"
    assert f"lacks actions: write. Grant that at {page}/permissions" in permission
    assert "acme has yet to accept checks: write" in acceptance
    assert "to pull_request_review_thread at" in events
    assert "Make webhook_secret the same" in delivery
    assert "no label ai-approved. Run `mergewright init --name github`" in label
    assert f"Have {public_url} forward to" in address
    assert "never uses administration: write" in operator.said
    assert sum(call.is_write for call in hub.calls) == writes


async def test_an_app_that_is_off_or_unknown_is_named(operator, github, public_url):
    forges = {"off": github.settings, "unknown": {**github.settings, "app_id": 7}}
    operator.writes({"agents": ANSWERS, "server": {"public_url": public_url}, "forges": forges})
    github.github.registration.suspended_at = "2026-01-01T00:00:00Z"

    suspended, webhook, unreached, unknown = await operator.doctor()

    assert "Unsuspend it" in suspended and "The App's webhook is off" in webhook
    assert "matches none" in unreached and "Check app_id" in unknown


async def test_a_gitlab_webhook_and_token_are_examined(operator, gitlab, public_url):
    operator.writes({"agents": ANSWERS})
    token = operator.keeps(gitlab.settings["token"])
    await operator.init(forge="gitlab", url=gitlab.settings["url"], token_file=token, public_url=public_url)
    assert await operator.doctor() == []

    gitlab.set_up.token = {"scopes": ["read_api"], "expires_at": "2020-01-01"}
    next(iter(gitlab.set_up.hooks.values()))["note_events"] = False
    scope, hook = await operator.doctor()

    assert "lacks the scope api" in scope and "lacks note_events" in hook and "expires on" in operator.said


@pytest.mark.parametrize("driver", ["claude", "codex", "qwen"])
async def test_a_real_agent_starts_in_the_sandbox_for_one_tiny_request(operator, driver):
    with ModelServer() as model:
        operator.writes({"agents": {"default": settings_for(driver, model)}})
        assert await operator.doctor() == []

    assert "reaches the model gateway" in operator.said
    assert ("has no listed price" in operator.said) == (driver == "qwen")
    assert [request.prompt for request in model.requests] == ["Reply with: ok"]
    assert "was tested with" not in operator.said


async def test_another_version_is_noted_and_the_programs_own_model_is_tried(operator, monkeypatch):
    monkeypatch.setattr(Claude, "tested_version", "1.0.0")
    with ModelServer() as model:
        table = settings_for("claude", model)
        del table["model"]
        operator.writes({"agents": {"default": table}})
        assert await operator.doctor() == []

    said = " ".join(operator.said.split())
    assert "was tested with 1.0.0" in said and f"serves {model.requests[0].body['model']}" in said


async def test_agents_that_cannot_work_are_told_apart(operator):
    with ModelServer() as model:
        provider = {
            "protocol": "anthropic",
            "model": "small",
            "base_url": model.url,
            "api_key": "wrong-dummy-key",
        }
        agents = {
            "default": {**ANSWERS["default"], **provider},
            "absent": {"driver": "qwen"},
            "outside": {"driver": "command", "command": ["/bin/ls", str(operator.file.parent)]},
        }
        operator.writes({"agents": agents})
        key, absent, outside = await operator.doctor()

    assert "Check api_key" in key and "wrong-dummy-key" not in operator.said
    assert "npm install" in absent and "No such file" in outside and "`mounts`" in outside


async def test_each_fault_of_the_machine_is_named(operator, monkeypatch):
    (operator.home / "bin/git").unlink()
    operator.installs("git", "#!/bin/sh\necho git version 2.34.1\n")
    operator.writes({"server": {"admin_token": "a-token-of-this-test"}})
    operator.file.chmod(0o644)
    (operator.home / "data").mkdir()
    with closing(sqlite3.connect(operator.home / "data/mergewright.db")) as database:
        database.executescript("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    monkeypatch.setenv("MERGEWRIGHT_SANDBOX__USER", "no-such-account")
    monkeypatch.setenv("MERGEWRIGHT_SERVER_PORT", "9000")

    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("MERGEWRIGHT_SERVER__PORT", str(taken.getsockname()[1]))
        mode, git, newer, sandbox, agent, port = await operator.doctor()

    assert (
        f"chmod 600 {operator.file}" in mode and "Install git 2.38" in git and "Upgrade Mergewright" in newer
    )
    assert "sudo useradd" in sandbox and "mergewright init" in agent and "Change server.host" in port
    assert "Did you mean MERGEWRIGHT_SERVER__PORT?" in operator.said


async def test_the_apparmor_remedy_names_a_file_that_exists(operator, monkeypatch):
    (operator.home / "switch").write_text("1\n")
    monkeypatch.setattr(account, "APPARMOR_SWITCH", operator.home / "switch")
    monkeypatch.setattr(account, "CONTAINER_MARKS", ())

    async def refused(sandbox):
        raise account.explain_failure(sandbox._account, "bwrap: setting up uid map: Permission denied")

    monkeypatch.setattr(Sandbox, "_probe", refused)
    operator.writes({"agents": ANSWERS})
    (failure,) = await operator.doctor()

    assert "userns," in Path(failure.partition("sudo cp ")[2].split()[0]).read_text()


async def test_the_limits_are_the_servers_and_weak_ones_name_the_way_to_better_ones(operator, monkeypatch):
    monkeypatch.setattr("sandbox.isolation.cgroups.service_cgroup", lambda: None)
    operator.writes({"agents": ANSWERS})

    with locks.server_lock(data := operator.settings.data_dir), readiness.ready(data, "cgroup2"):
        assert await operator.doctor() == [] and "cgroup2 holds a task" in operator.said

    (data / readiness.LIMITS_FILE).write_text("cgroup2")  # As a killed server leaves it.
    assert await operator.doctor() == [] and "Delegate=yes" in operator.said
    unit = next(word for word in operator.said.split() if word.endswith(".service,"))
    assert "Delegate=" in Path(unit.rstrip(",")).read_text()


async def test_broken_settings_are_the_only_finding(operator):
    operator.writes("[server]\nprot = 1\n")

    (failure,) = await operator.doctor()
    assert "did you mean port?" in failure


@pytest.fixture
async def database_url():
    async with postgres.database_url() as url:
        yield url


async def test_postgresql_is_read_and_left_as_it_is(database_url, operator):
    operator.writes({"agents": ANSWERS, "database_url": database_url})
    assert await operator.doctor() == [] and "PostgreSQL will be set up" in operator.said
    assert not await postgres.query(database_url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'")

    operator.writes({"agents": ANSWERS, "database_url": f"{database_url}_missing"})
    (failure,) = await operator.doctor()
    assert "does not exist" in failure
