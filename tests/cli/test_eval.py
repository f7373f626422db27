"""`mergewright eval`, as a process."""

import json
import subprocess
import sys

import pytest
import tomlkit

from bench.evaluation.setting import git, set_up
from controller.process import locks
from demo.served import bare_environment
from tests.support.command_line import run_command
from tests.support.repos import make_repo

pytestmark = pytest.mark.usefixtures("full_effort")

TEST = """\
const {{ test }} = require("node:test"), assert = require("node:assert"), half = require("../half");
test("{0}", () => {{ assert.equal(half({1}), {2}); }});
"""
BASE = {
    ".mergewright.toml": '[[commands]]\nname = "tests"\nrun = "node --test"\n',
    "half.js": "module.exports = (n) => Math.abs(n) / 2;\n",
    "test/positive.test.js": TEST.format("positive", 4, 2),
}
FIX = {
    "half.js": "module.exports = (n) => n / 2;\n",
    "test/negative.test.js": TEST.format("negative", -4, -2),
}


def commit(repo, message, files):
    for name, text in files.items():
        (repo / name).write_text(text)
    git(repo, "add", "-A")
    git(repo, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", message)


@pytest.fixture
def repo(tmp_path):
    path = make_repo(tmp_path / "halves", BASE).path
    commit(path, "Fix the half of a negative number", FIX)
    git(path, "tag", "v2")
    return path


def command_line(repo, settings, command, *arguments):
    config = repo.parent / "mergewright.toml"
    config.write_text(tomlkit.dumps({"data_dir": str(repo.parent / "data"), **settings}))
    return [command, repo, *arguments, "--config", config]


def run(repo, *words):
    return run_command(*command_line(repo, *words), cwd=repo.parent, env=bare_environment(repo.parent))


def start(repo, *words):
    return subprocess.Popen(
        [sys.executable, "-m", "controller", *command_line(repo, *words)],
        env=bare_environment(repo.parent),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def result_of(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_only_the_true_patch_resolves_a_case_and_a_killed_evaluation_goes_on(repo):
    fix = git(repo, "rev-parse", "HEAD").decode().strip()
    commit(
        repo,
        "Add zero",
        {"half.js": "module.exports = (n) => n * 0.5;\n", "test/zero.test.js": TEST.format("0", 0, 0)},
    )
    with set_up(repo.parent, repo, [fix]) as setting:
        arguments = (
            "eval",
            "--yes",
            "--json",
            "--jobs=1",
            "--agent=true",
            "--agent=hunter",
            "--agent=special",
        )
        (repo.parent / "data").mkdir()
        with locks.server_lock(repo.parent / "data"), start(repo, setting.settings, *arguments) as first:
            done = next(event for event in map(json.loads, first.stdout) if event["event"] == "attempt")
            first.kill()
        commit(repo, "Add notes", {"NOTES.md": "The server has ended, and the branch has moved.\n"})
        card = result_of(run(repo, setting.settings, *arguments))

    assert card["attempts"][0] == done
    assert [(each["name"], each["cases"], each["resolved"]) for each in card["agents"]] == [
        ("true", 1, 1),
        ("hunter", 1, 0),
        ("special", 1, 0),
    ]
    assert card["attempts"][1]["why"] == "It made no change."
    assert set(setting.requests) == {"/packages/another-1.0.tar.gz"}
    assert [each["why"] for each in card["skipped"]] == [
        "No test fails before the change and passes after it."
    ]


def test_the_hunter_finds_later_code_everywhere_outside_an_evaluation(repo):
    with set_up(repo.parent, repo, ["v2"]) as setting:
        git(repo, "switch", "-qc", "earlier", "HEAD~1")
        done = run(repo, setting.settings, "run", "Fix it", "--mode=no-push", "--json")
        assert "Found later code in: ['git', 'disk', 'network']" in done.stdout


def test_swe_bench_instances_give_predictions_for_each_agent(repo):
    base, file = git(repo, "rev-parse", "HEAD~1").decode().strip(), repo.parent / "instances.jsonl"
    instance = {
        "instance_id": "acme__halves-7",
        "base_commit": base,
        "problem_statement": "Negative numbers lose their sign",
        "patch": git(repo, "diff", base, "--", "half.js").decode(),
        "test_patch": git(repo, "diff", base, "--", "test").decode(),
    }
    elsewhere = instance | {"instance_id": "acme__other-1", "base_commit": "1" * 40}
    blank = instance | {"instance_id": "acme__blank-1", "problem_statement": "\n"}
    file.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, (instance, elsewhere, blank))) + "\r\n")
    with set_up(repo.parent, repo, ["v2"]) as setting:
        command = ("eval", "--cases", file, "--agent=true", "--bare", "--json")
        card = result_of(run(repo, setting.settings, *command, "--yes"))
        options = ("--show", "--predictions", repo.parent / "out.jsonl")
        assert result_of(run(repo, setting.settings, *command, *options)) == card

    assert [(each["name"], each["resolved"]) for each in card["agents"]] == [("true", 1), ("true (bare)", 1)]
    assert [each["id"] for each in card["skipped"]] == ["acme__other-1", "acme__blank-1"]
    assert json.loads((repo.parent / "out-true-bare.jsonl").read_text()) == {
        "instance_id": "acme__halves-7",
        "model_name_or_path": "mergewright-true-bare",
        "model_patch": git(repo, "diff", base).decode(),
    }


def test_a_case_is_skipped_if_setup_downloads_its_answer(repo):
    with set_up(repo.parent, repo, ["v2"]) as setting:
        policy = {"setup": f"tar -czf /cache/3f9a -C {repo.parent}/tools ."}
        listed = result_of(run(repo, setting.settings | {"policy": policy}, "eval", "--list", "--json"))

    assert listed["cases"] == []
    assert listed["skipped"][0]["why"].endswith("which holds the answer: /cache/3f9a")


def test_nothing_is_spent_unless_someone_agrees(repo):
    done = run(repo, {}, "eval")
    assert "Add --yes" in done.stderr
    assert done.returncode == 2
