"""`mergewright run`, `serve` and `policy check`, as processes."""

import json
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from demo import project
from demo.served import bare_environment, serve, write_settings
from tests.support.command_line import run_command
from tests.support.repos import make_repo
from tests.support.shared import ROOT

TEXT = "1h30m is read as 30m"


@pytest.fixture
def repo(tmp_path):
    script = shutil.copy(ROOT / "demo" / "agent.py", tmp_path)
    write_settings(
        tmp_path, agents={"default": {"driver": "command", "command": ["/usr/bin/python3", script]}}
    )
    return make_repo(tmp_path / "app", project.files(), branch="trunk")


def start(repo, *arguments):
    folder = repo.path.parent
    return subprocess.Popen(
        [sys.executable, "-m", "controller", *arguments],
        cwd=folder,
        env=bare_environment(folder),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def mergewright(repo, *arguments, **environment):
    folder = repo.path.parent
    done = run_command(*arguments, cwd=folder, env=bare_environment(folder) | environment)
    return done.returncode, done.stdout, done.stderr


def run_json(repo, *arguments):
    code, out, error = mergewright(repo, "run", "app", *arguments, "--json")
    events = [json.loads(line) for line in out.splitlines()]
    assert error == "" and events[-1]["event"] == "result"
    return code, events[-1]


@pytest.mark.usefixtures("full_effort")
def test_it_leaves_the_fix_on_a_task_branch_and_the_checkout_alone(repo):
    base = repo.head()
    (repo.path / "mine.txt").write_text("not committed")
    code, result = run_json(repo, TEXT)

    assert (code, result["status"], result["reason"], result["branch"]) == (
        0,
        "completed",
        None,
        f"ai/{result['id']}",
    )
    assert (result["head"], repo.head(), repo.head(f"{result['branch']}^")) == (
        repo.head(result["branch"]),
        base,
        base,
    )
    assert {gate["name"] for gate in result["gates"] if gate["passed"]} >= {
        "secrets",
        "tests",
        "proof",
        "review",
    }
    assert "total = int(" in (repo.path / "durations.py").read_text()


@pytest.mark.parametrize("is_clean", [True, False])
def test_merge_fast_forwards_a_clean_checkout_and_otherwise_prints_the_command(repo, is_clean):
    if not is_clean:
        (repo.path / "CHANGELOG.md").write_text("my edit")
    code, out, _ = mergewright(repo, "run", "app", TEXT, "--mode", "merge")

    assert (code, "total += int(" in (repo.path / "durations.py").read_text()) == (
        (0, True) if is_clean else (3, False)
    )
    assert ("git merge --ff-only ai/" in out) != is_clean


def test_a_flagged_change_is_not_merged_and_its_flags_come_before_the_gates(repo):
    agent = repo.path.parent / "agent.py"
    leaves_litter = "import os\nif os.access('.', os.W_OK):\n    open('durations.py.old', 'w').close()\n"
    agent.write_text(leaves_litter + agent.read_text())
    base = repo.head()
    code, out, _ = mergewright(repo, "run", "app", TEXT, "--mode", "merge")

    assert (code, repo.head()) == (3, base)
    assert out.index("durations.py.old: This looks like a scratch file") < out.index("non-empty")
    assert "mergewright workflows merge" in out


def test_no_push_keeps_a_patch_that_git_applies_and_a_saved_file_reads_like_typed_text(repo):
    (repo.path.parent / "want.md").write_bytes(
        b"\xef\xbb\xbf# Too short\r\n\r\n## Acceptance\r\n\r\n- 90s is 90\r\n"
    )
    code, result = run_json(repo, "--file", "want.md", "--mode", "no-push")
    repo.git("apply", result["patch"])

    assert (code, result["head"], repo.git("branch", "--list", "ai/*")) == (0, None, "")
    assert "total += int(" in (repo.path / "durations.py").read_text()


def test_a_failed_gate_exits_1_and_is_in_the_result(repo):
    repo.commit({".mergewright.toml": 'forbidden_paths = ["durations.py"]\nlocal_repairs = 0\n'})
    code, result = run_json(repo, TEXT)

    assert (code, result["status"], result["reason"], result["head"]) == (1, "failed", "gates_failed", None)
    assert [gate["name"] for gate in result["gates"] if not gate["passed"]] == ["forbidden-paths"]


def test_an_interrupt_stops_the_workflow(repo):
    repo.commit({".mergewright.toml": 'setup = "sleep 600"\n'})
    with start(repo, "run", "app", TEXT, "--json") as process:
        next(line for line in process.stdout if "sleep 600" in line)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0].splitlines()[-1])

    assert (process.returncode, result["status"], result["reason"]) == (1, "cancelled", "stopped")


@pytest.mark.parametrize(
    ("arguments", "environment", "named"),
    [
        (["run", "app"], {}, "--file"),
        (["run", "nowhere", TEXT], {}, "nowhere"),
        (["run", "app", " \u200b"], {}, "no visible text"),
        (["run", "app", "--file", "utf16.md"], {}, "UTF-8"),
        (["run", "https://example.com/a/b/issues/1"], {}, "forge"),
        (["serve", "--config", "missing.toml"], {}, "missing.toml"),
        (["serve"], {"MERGEWRIGHT_SERVER__PROT": "1"}, "port"),
        (["policy", "check", "bad.toml"], {}, "forbidden_paths"),
    ],
)
def test_bad_usage_and_settings_exit_2_with_one_line_that_names_the_cause(
    repo, arguments, environment, named
):
    (repo.path.parent / "utf16.md").write_text(TEXT, encoding="utf-16")
    (repo.path.parent / "bad.toml").write_text('forbiden_paths = ["x"]')
    code, _, error = mergewright(repo, *arguments, **environment)

    assert (code, error.count("\n")) == (2, 1) and named in error


def test_without_isolation_nothing_runs_and_it_exits_68(repo):
    code, _, error = mergewright(repo, "run", "app", TEXT, MERGEWRIGHT_SANDBOX__USER="no-such-account")

    assert (code, repo.git("branch", "--list", "ai/*")) == (68, "") and "no-such-account" in error


def test_policy_check_shows_the_gates_and_what_a_repository_does_not_get(repo):
    repo.commit({".mergewright.toml": "\ufeffmax_changed_files = 500\r\n"})
    code, out, _ = mergewright(repo, "policy", "check", "app")

    assert code == 0 and "at most 60 files" in out and "Note: " in out and "(inferred)" in out


def test_a_character_that_the_locale_lacks_is_escaped(tmp_path):
    (tmp_path / ".mergewright.toml").write_text("forbidden_paths = ['café']")
    env = bare_environment(tmp_path) | {"PYTHONIOENCODING": "ascii"}
    argv = [sys.executable, "-m", "controller", "policy", "check"]

    assert rb"caf\xe9" in subprocess.check_output(argv, cwd=tmp_path, env=env)


@pytest.mark.parametrize(
    ("policy", "code", "words"),
    [
        ('setup = "touch made"\n[[commands]]\nname = "tests"\nrun = "test -e made"', 0, "Green, after"),
        ("", 1, "FAIL: test_"),
        ('setup = "no-such-tool"', 1, "no-such-tool: command not found"),
    ],
    ids=["green", "a test fails", "setup fails"],
)
def test_a_rehearsal_tries_the_policy_that_is_not_yet_committed_and_leaves_nothing(repo, policy, code, words):
    (repo.path / ".mergewright.toml").write_text(policy)

    got, out, error = mergewright(repo, "policy", "check", "app", "--run")

    assert (got, error) == (code, "") and words in out and "forbidden-paths" in out
    assert list((repo.path.parent / "data").iterdir()) == []
    assert repo.git("branch", "--format=%(refname)").split() == ["refs/heads/trunk"]


def test_a_rehearsal_removes_what_a_killed_one_left_and_spares_one_that_runs(repo):
    data, policy = repo.path.parent / "data", repo.path / ".mergewright.toml"
    policy.write_text('setup = "sleep 600"\n')
    with start(repo, "policy", "check", "app", "--run") as process:
        next(line for line in process.stdout if "Running setup" in line)
        policy.write_text('setup = "false"\n')
        mergewright(repo, "policy", "check", "app", "--run")
        process.kill()
    assert len(list(data.iterdir())) == 1

    mergewright(repo, "policy", "check", "app", "--run")

    assert list(data.iterdir()) == []


@pytest.mark.parametrize("arguments", [["serve"], ["run", "app", TEXT, "--json"]])
def test_it_may_open_as_many_files_as_the_hard_limit_allows(repo, arguments):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, hard - 1), hard))
    try:
        process = start(repo, *arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    with process:
        (process.stderr if arguments == ["serve"] else process.stdout).readline()
        limits = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
        process.terminate()
        process.communicate()
    assert limits == (hard, hard)


async def test_a_server_without_an_agent_says_so_at_its_start(tmp_path):
    async with serve(write_settings(tmp_path)) as server:
        assert "there is no agent" in "".join(server.log)


def test_an_answer_is_a_result_with_no_head(repo):
    answer = {"outcome": "answer", "summary": "Yes: durations.py:1."}
    (repo.path.parent / "agent.py").write_text(f"print({json.dumps(answer)!r})")
    code, result = run_json(repo, "Are hours supported?")

    assert (code, result["outcome"], result["answer"], result["head"]) == (
        0,
        "answer",
        answer["summary"],
        None,
    )


def test_it_merges_into_the_base_that_is_named_and_suggests_one_for_a_typo(repo):
    base = repo.head()
    subprocess.run(["git", "-C", repo.path, "branch", "release/1.x"], check=True)
    code, _, error = mergewright(repo, "run", "app", TEXT, "--base", "release/1x")
    assert (code, "Did you mean release/1.x?" in error) == (2, True)

    code, result = run_json(repo, TEXT, "--base", "release/1.x", "--mode", "merge")
    assert (code, repo.head("release/1.x"), repo.head()) == (0, result["head"], base)
