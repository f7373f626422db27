"""Reports from the real runners, in the real sandbox. A runner that is not installed is skipped."""

import os
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from adapters.reports.collection import add_report, reporting_launch
from policy.config.keys import GateCommand
from policy.gates.commands import judge_command
from policy.languages.runner_commands import select_tests
from policy.model.evidence import CommandRun, GateState, TestOutcome
from sandbox.launch import Mount
from sandbox.toolchain import find_tools
from tests.reports.projects import NODE_TEST, PHP, PROJECTS, PYTHON, javascript
from tests.support.sandboxes import open_sandbox, output_of
from tests.support.shared import TOOLS

MODULES = (TOOLS / "runners" / "node_modules").resolve()
PATH = f"{Path(sys.executable).parent}:{TOOLS}/runners/go/bin:{os.environ['PATH']}:{MODULES}/.bin"
JUNIT = '<testsuite><testcase name="a"/></testsuite>'


@pytest.fixture
async def run(tmp_path):
    """Commit files and run a command in them. Later calls go on in the same folder."""
    tools = [*find_tools(PATH), *filter(Path.exists, [MODULES])]
    async with open_sandbox(tmp_path / "sandbox", tools=tools) as sandbox:
        await sandbox.make_folders(folder := sandbox.area / "project")
        env = {
            "CI": "true",
            "PYTHONDONTWRITEBYTECODE": "1",
            "RUNNERS": str(MODULES),
            "GOCACHE": "/project/.cache",
            "CGO_ENABLED": "0",
            # Go compiles its standard library first, and these spare a third of that time.
            "GOFLAGS": "'-gcflags=all=-N -l -dwarf=false'",
            "GOGC": "400",
        }
        place = {"mounts": [Mount(folder, "/project", writable=True)], "cwd": "/project", "env": env}

        async def run(script, files, *, bug="1", before=":", **keys):
            content = {
                name: text.replace("BUG", bug).encode() for name, text in {"README": "", **files}.items()
            }
            commit = "git -c user.name=a -c user.email=a@example.com commit -qm. --allow-empty"
            prepare = (
                f"git init -q; cp -r /run/task/. .; (cd /run/task; find . -type f) | xargs git add; {commit}"
            )
            await output_of(sandbox, f"{prepare}; {before}", files=content, **place)
            result = await sandbox.run(
                replace(reporting_launch(GateCommand(name="tests", run=script, **keys)), **place)
            )
            output = (result.stdout + result.stderr).decode()
            done = CommandRun(name="tests", exit_code=result.exit_code, output=output)
            return add_report(done, result, "/project", str)

        yield run


def require(program):
    if not shutil.which(program, path=PATH):
        pytest.skip(f"{program} is not installed; scripts/tools/runners.sh installs some runners")


@pytest.mark.parametrize("project", PROJECTS.values(), ids=PROJECTS)
async def test_a_runner_reports_each_test_and_a_fix_shows_beside_an_old_failure(project, run):
    require(project.needs)
    before = await run(project.command, project.files)
    words = ("good", "old", "fixed", "later", "absent")
    found = [
        (word, outcome)
        for test, outcome in (before.tests or {}).items()
        for word in words
        if word in test.lower()
    ]
    expected = [("good", "passed"), ("old", "failed"), ("fixed", "failed"), ("later", "skipped")]
    assert sorted(found) == sorted(expected + [("absent", "not_loaded")] * project.has_absent), before.output
    assert len(before.tests) == len(found)
    assert project.fixed in before.messages or project.needs in ("cargo", "ava", "ctest")
    assert "fixed" in before.output.lower()
    assert not any(noise in before.output for noise in ('"Action"', "chatter", "<testcase", "--logfile")), (
        before.output
    )
    assert project.needs != "go" or re.search(r"--- FAIL: TestOld .*\n +calc_test.go:4", before.output)
    assert judge_command(before, before).state == GateState.NOTED

    scripts = {name: text.encode() for name, text in project.files.items()}
    selected = select_tests(project.command, [project.fixed], scripts)
    assert bool(selected) == project.is_selectable
    after = await run(selected or project.command, project.files, bug="0")
    assert before.failures & after.tests_that(TestOutcome.PASSED) == {project.fixed}, after.output
    if project.needs in ("python3", "go", "cargo", "ctest"):
        assert (after.passed, list(after.tests)) == (True, [project.fixed])


OWN_PHP = '<phpunit><logging><junit outputFile="own.xml"/></logging></phpunit>'
OWN_NODE = "node --test --test-reporter=junit"


@pytest.mark.parametrize(
    ("needs", "script", "files"),
    [
        (
            "python3",
            "PYTHONPATH=src python3 -m pytest",
            PYTHON | {"pytest.ini": "[pytest]\naddopts=--junitxml=own.xml"},
        ),
        ("phpunit", "phpunit tests", PHP | {"phpunit.xml": OWN_PHP}),
        ("phpunit", "phpunit --log-junit own.xml tests", PHP),
        ("node", f"{OWN_NODE} >own.xml", javascript("", NODE_TEST)),
        ("node", f"{OWN_NODE} --test-reporter-destination=own.xml", javascript("", NODE_TEST)),
        ("node", "NODE_OPTIONS=--test-reporter=junit node --test >own.xml", javascript("", NODE_TEST)),
    ],
)
async def test_a_repository_keeps_its_own_report(needs, script, files, run):
    require(needs)
    done = await run(f"{script} || grep -q '<testcase' own.xml", files)
    assert (done.passed, len(done.tests)) == (True, 5), done.output


async def test_a_runner_that_the_reporter_cannot_read_still_passes_and_gives_no_report(run):
    require("mocha")
    unreadable = "Object.defineProperty(this.test, 'file', { get() { throw Error() } })"
    tests = f"it('a', () => {{}}); it('b', function () {{ {unreadable} }}); it('c', () => {{}})"
    done = await run("mocha", {"test/a.js": tests})
    assert (done.passed, done.tests) == (True, None), done.output


async def test_parallel_workers_report_each_test_once_and_stop_at_no_failure(run):
    done = await run("PYTHONPATH=src python3 -m pytest -x -n 1", PYTHON)
    assert (len(done.tests), len(done.failures)) == (5, 3), done.output


async def test_a_file_that_does_not_load_hides_no_other_test(run):
    done = await run("PYTHONPATH=src python3 -m pytest", PYTHON | {"extra/test_a.py": "import absent"})
    assert (len(done.executed), done.tests["extra/test_a.py"]) == (3, "not_loaded"), done.output


async def test_mocha_runs_a_selected_test_with_its_root_hooks_whatever_its_script_names(run):
    require("mocha")
    files = {
        "package.json": '{"scripts": {"test": "mocha --exit test/"}}',
        "test/setup.js": "before(() => { global.ready = () => {} })",
        "test/a.js": "describe('#a  é > b()', () => it('c', () => ready())); it('d', () => {})",
    }
    [test] = (await run("npm test", files)).executed - {"test/a.js::d"}
    done = await run(
        select_tests("npm test", [test], {"package.json": files["package.json"].encode()}), files
    )
    assert done.tests == {test: "passed"}, done.output


async def test_our_reporter_is_not_in_the_projects_coverage(run):
    require("node")
    done = await run("node --test --experimental-test-coverage", javascript("", NODE_TEST))
    assert ("calc.cjs" in done.output, "node.cjs" in done.output, len(done.tests)) == (True, False, 5)


@pytest.mark.parametrize(
    ("reporters", "has_report"), [("'dot'", True), ("['dot',\n['junit', {outputFile: 'own.xml'}]]", False)]
)
async def test_vitest_is_left_alone_where_its_settings_write_a_report(reporters, has_report, run):
    require("vitest")
    settings = {"vitest.config.js": f"export default {{test: {{reporters: {reporters}}}}}"}
    done = await run("vitest run --globals || test -s own.xml", javascript("", "", esm=True, **settings))
    assert (bool(done.tests), done.passed) == (has_report, not has_report), done.output


async def test_another_sitecustomize_is_still_loaded(run):
    done = await run(
        "PYTHONPATH=lib python3 -c 'import sitecustomize as s; print(s.X)'", {"lib/sitecustomize.py": "X=7"}
    )
    assert (done.output, done.tests) == ("7\n", None)


@pytest.mark.parametrize(
    ("script", "files", "before", "counts"),
    [
        (f"echo '{JUNIT}' >out/a.xml", {"out/a.xml": "older"}, ":", True),
        (f"mkdir out; echo '{JUNIT}' >out/a.xml", {".gitignore": "out"}, ":", True),
        ("true", {"out/a.xml": JUNIT}, ":", False),
        ("touch out/a.xml", {"out/a.xml": JUNIT}, ":", False),
        ("true", {}, f"mkdir out; echo '{JUNIT}' >out/a.xml", False),
        (f"mkdir out; echo '{JUNIT}' >b; ln -s ../b out/a.xml", {}, ":", False),
    ],
)
async def test_a_named_report_counts_only_if_this_run_wrote_it(script, files, before, counts, run):
    done = await run(script, files, before=before, report="out/*.xml")
    assert done.tests == ({"a": "passed"} if counts else None)


@pytest.mark.parametrize(
    ("manifest", "folder"),
    [("pom.xml", "core/target/surefire-reports"), ("build.gradle", "build/test-results/test")],
)
async def test_a_build_tools_reports_are_found_and_its_old_ones_removed(manifest, folder, run):
    write = f"mkdir -p {folder}; echo '{JUNIT}' >{folder}/TEST-"
    done = await run(
        f"test ! -e {folder}/TEST-old.xml; {write}new.xml", {manifest: ""}, before=f"{write}old.xml"
    )
    assert done.tests == {"a": "passed"}


@pytest.mark.parametrize(
    ("source", "why"), [("9M /dev/urandom", "8 MB when compressed"), ("65M /dev/zero", "larger than 64 MB")]
)
async def test_an_oversized_report_is_refused(source, why, run):
    done = await run(f"head -c {source} >big.xml", {}, report="big.xml")
    assert (done.tests, why in done.output) == (None, True)


async def test_a_command_without_a_runner_keeps_its_exit_code_and_output(run):
    done = await run("echo out; echo err >&2; test ! -e /dev/fd/3; (exit 7) | cat; echo unreached", {})
    assert (done.exit_code, done.output, done.tests) == (7, "out\nerr\n", None)


async def test_tap_on_the_output_is_a_report(run):
    done = await run(r"printf 'banner\nTAP version 13\nok 1 a\nnot ok 2 b\n1..2\n'", {})
    assert done.tests == {"a": "passed", "b": "failed"}
