"""`mergewright audit` after a run in the foreground, which also sends its own notifications."""

import asyncio
import json

from demo.served import serve
from tests.cli.test_run import TEXT, mergewright, repo  # noqa: F401
from tests.support.receivers import open_receivers


async def test_the_log_names_the_person_behind_sudo_with_and_without_a_server(repo, tmp_path):  # noqa: F811
    async def command(*arguments, **environment):
        return await asyncio.to_thread(mergewright, repo, *arguments, **environment)

    settings = tmp_path / "mergewright.toml"
    async with open_receivers(tmp_path) as receivers:
        notify = f'[[notify]]\nurl = "{receivers.urls["webhook"]}"\nevents = ["completed"]\n'
        settings.write_text(settings.read_text() + notify)
        _, out, _ = await command("run", "app", TEXT, "--mode", "plan-only", "--json", SUDO_USER="ada")
    assert [each["title"] for each in receivers.taken["webhook"]] == ["app is completed"]
    id = json.loads(out.splitlines()[-1])["id"]
    async with serve(settings):
        assert (await command("workflows", "delete", id, SUDO_USER="bob"))[0] == 0

    _, out, _ = await command("audit", "--since", "2020-01-01")

    lines = [json.loads(line) for line in out.splitlines()]
    assert [(each["actor"], each["action"], each["workflow"]) for each in lines] == [
        ("ada", "start", id),
        ("bob", "delete", id),
    ]
    assert lines[0]["time"].endswith("Z") and all(each["by_operator"] for each in lines)
