"""`mergewright check`, as a process."""

import json

import pytest

from demo.served import bare_environment
from policy.git.commits import kind_of_titles
from tests.support.command_line import run_command
from tests.support.repos import make_repo

pytestmark = pytest.mark.usefixtures("full_effort")

POLICY = '[[commands]]\nname = "tests"\nrun = "node --test"\n'
TEST = """\
const {{ test }} = require("node:test"), assert = require("node:assert"), half = require("./half");
test("{0}", () => {{ assert.equal(half({1}), {2}); }});
"""
BASE = {
    ".mergewright.toml": POLICY,
    "half.js": "module.exports = (n) => Math.abs(n) / 2;\n",
    "positive.test.js": TEST.format("positive", 4, 2),
}
FIX = {"half.js": "module.exports = (n) => n / 2;\n"}
NEW_TEST = {"negative.test.js": TEST.format("negative", -4, -2)}


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "app", BASE)
    repo.git("switch", "-q", "-c", "work")
    return repo


def check(repo, *arguments, **environment):
    done = run_command(
        "check", *arguments, cwd=repo.path, env=bare_environment(repo.path.parent) | environment
    )
    return done.returncode, done.stdout, done.stderr


def states(out):
    result = json.loads(out.splitlines()[-1])
    return result["status"], {gate["name"]: gate["state"] for gate in result["gates"] if not gate["passed"]}


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_proven_fix_is_clean_with_no_settings_and_nothing_is_written_to_the_checkout(repo):
    head = repo.commit(FIX | NEW_TEST, "Fix negative numbers")
    repo.git("switch", "-q", "--detach")
    (repo.path / "half.js").write_text("not committed")
    before = files_of(repo.path)
    code, out, _ = check(repo)

    assert (code, files_of(repo.path)) == (0, before)
    assert f"Checking {head[:7]} against {repo.head('main')[:7]}, as a fix" in out
    assert "not committed" in out and "negative" in out and "Clean" in out


def test_a_fix_with_no_test_fails_unless_it_is_called_a_chore(repo):
    repo.commit(FIX, "Fix negative numbers")
    code, out, _ = check(repo, "--json")

    assert (code, states(out)) == (1, ("failed", {"proof": "failed"}))
    assert check(repo, "--kind", "chore")[0] == 0


def test_a_change_cannot_bring_its_own_policy_or_settings(repo):
    repo.commit({".mergewright.toml": POLICY.replace("node --test", "true")})
    repo.commit({"mergewright.toml": "[policy]\nmax_changed_files = 1\n"})
    code, out, _ = check(repo, "--json")

    assert (code, states(out)) == (1, ("failed", {"forbidden-paths": "failed"}))


def test_a_diff_that_fails_a_gate_waits_for_no_setup(tmp_path):
    repo = make_repo(tmp_path / "app", BASE | {".mergewright.toml": 'setup = "false"\n' + POLICY})
    repo.commit({".mergewright.toml": POLICY})
    code, out, _ = check(repo, "--base", "HEAD~1", "--json")

    assert (code, states(out)) == (1, ("failed", {"forbidden-paths": "failed"}))


def test_a_branch_from_an_old_commit_is_under_the_newest_policy(repo):
    repo.commit({"notes.md": "Halves.\n"}, "docs: add notes")
    repo.git("switch", "-q", "main")
    repo.commit({".mergewright.toml": 'approval_paths = ["notes.md"]\n' + POLICY})
    code, out, _ = check(repo, "--head", "work", "--json")

    assert (code, states(out)) == (3, ("needs_approval", {"approval": "needs_approval"}))


def test_a_suite_that_runs_on_neither_tree_is_not_clean(tmp_path):
    repo = make_repo(tmp_path / "app", BASE | {".mergewright.toml": POLICY.replace("node --test", "false")})
    repo.commit(FIX)
    code, out, _ = check(repo, "--base", "HEAD~1", "--kind", "chore")

    assert code == 3 and "! tests" in out, out


def test_history_counts_with_no_sandbox_and_a_branch_needs_one(repo):
    repo.commit(FIX | NEW_TEST, "Fix negative numbers")
    deleting = repo.commit({"positive.test.js": None}, "Tidy")
    no_sandbox = {"MERGEWRIGHT_SANDBOX__USER": "no-such-account"}
    code, out, _ = check(repo, "--history", "9", "--json", **no_sandbox)
    newest, _, result = map(json.loads, out.splitlines())

    assert (code, result["commits"], result["clean"], result["edit_tests"]) == (0, 2, 1, 1)
    assert (newest["commit"], newest["status"]) == (deleting, "needs_approval")
    assert {gate["name"]: gate["needs_approval"] for gate in result["gates"]}["test-integrity"] == 1
    assert check(repo, **no_sandbox)[0] == 68


def test_history_takes_each_commit_s_own_policy_and_copies_no_objects(repo, tmp_path):
    repo.commit({"notes.txt": "1"})
    repo.commit({".mergewright.toml": 'forbidden_paths = ["notes.txt"]\n' + POLICY})
    repo.commit({"notes.txt": "2"})
    repo.commit({".mergewright.toml": POLICY})
    repo.commit({"notes.txt": "3"})
    _, out, _ = check(repo, "--history", "5", "--json", MERGEWRIGHT_DATA_DIR=str(tmp_path / "own-data"))

    assert [json.loads(line)["status"] for line in out.splitlines()[:5:2]] == ["clean", "failed", "clean"]
    assert (tmp_path / "own-data").exists() and not list((tmp_path / "own-data").rglob("*.pack"))


def test_what_cannot_be_judged_exits_2_with_a_remedy(repo, tmp_path):
    repo.commit(FIX)
    repo.git("clone", "-q", "--depth=1", "--no-single-branch", f"file://{repo.path}", tmp_path / "shallow")
    bare = make_repo(tmp_path / "bare", {"a.txt": "a"})
    bare.commit({"a.txt": "b"})
    broken = make_repo(tmp_path / "broken", {".mergewright.toml": 'setup = "echo oh no; false"\n' + POLICY})
    broken.commit(FIX)
    for arguments, words in [
        ([tmp_path], "is not a git repository"),
        (["--base=--all"], "has no commit '--all'"),
        (["--head", "main"], "--base main~1"),
        ([tmp_path / "shallow", "--base", "origin/main"], "git fetch --unshallow"),
        ([bare.path, "--base", "HEAD~1"], "No test command"),
        ([broken.path, "--base", "HEAD~1"], "    oh no"),
    ]:
        code, _, error = check(repo, *arguments)
        assert code == 2 and words in error, error


@pytest.mark.parametrize(
    ("titles", "kind"),
    [
        (["fix(parser): keep the sign"], "fix"),
        (["Keep the sign, fixes #12", "Update the changelog"], "fix"),
        (["Add a parser", "Fix the parser"], "feature"),
        (["Use a prefix tree\n\nFixes nothing."], "feature"),
        (["Fix a typo", "ci: fix the cache", "Fix flaky tests", "Fix clippy errors"], "chore"),
        (["Apply the fixes of pre-commit hooks", "Autofixes"], "chore"),
        (["Use named constants and fix tests"], "feature"),
    ],
)
def test_the_kind_is_read_from_the_titles(titles, kind):
    assert kind_of_titles(titles) == kind
