"""`mergewright review` and `policy check --run --agent`, as processes."""

import json
import shutil
import tomllib

from demo import project
from demo.served import write_settings
from tests.cli.test_run import mergewright
from tests.support.repos import make_repo
from tests.support.shared import ROOT

PROPOSAL = {"summary": "", "setup": "touch .ready", "commands": [{"name": "tests", "run": "test -e .ready"}]}


def test_review_reproduces_a_blocker_with_the_repositorys_agent_and_writes_nothing(tmp_path):
    script = shutil.copy(ROOT / "demo" / "agent.py", tmp_path)
    agents = {
        "default": {"driver": "command", "command": ["/not/installed"]},
        "own": {"driver": "command", "command": ["/usr/bin/python3", script]},
    }
    lines = dict.fromkeys(("main", "review", "test", "verification"), "own")
    write_settings(tmp_path, agents=agents, overrides=[{"repositories": ["app"], "lines": lines}])
    repo = make_repo(tmp_path / "app", project.files())
    repo.git("switch", "-q", "-c", "days")
    repo.commit(project.days_change(with_test=False), project.DAYS_TITLE)

    code, out, error = mergewright(repo, "review", "app", "--json")

    result = json.loads(out.splitlines()[-1])
    (finding,) = result["findings"]
    assert (code, result["status"]) == (1, "failed"), error
    assert (finding["severity"], finding["line"]) == ("blocker", 5) and "AssertionError" in finding["output"]
    assert not repo.git("status", "--porcelain", "--ignored")


def test_an_agents_setup_is_rehearsed_and_printed(tmp_path):
    command = ["/bin/sh", "-c", f"cat >/dev/null; echo '{json.dumps(PROPOSAL)}'"]
    write_settings(tmp_path, agents={"default": {"driver": "command", "command": command}})
    repo = make_repo(tmp_path / "app", {"README.md": "An app\n"})

    code, out, error = mergewright(repo, "policy", "check", "app", "--run", "--agent")

    assert code == 0, out + error
    assert tomllib.loads(out.partition("as .mergewright.toml:")[2])["commands"] == PROPOSAL["commands"]
    assert not repo.git("status", "--porcelain", "--ignored")
