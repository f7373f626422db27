import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from policy.config.keys import GateCommand, Policy
from policy.config.policy_file import effective_policy, files_to_read
from policy.config.toml_file import BadConfig
from policy.gates.commands import commands_for, proof_commands
from policy.gates.environment_faults import base_fault, setup_fault
from policy.model.diff import Blob, FileChange
from policy.model.evidence import CommandRun
from tests.support.host_commands import run_on_host

COPILOT = ".github/workflows/copilot-setup-steps.yml"
BUILT = "[build-system]\n"
UNITTEST = "import calc, unittest\nclass A(unittest.TestCase):\n    def test_a(self): assert calc.ONE\n"


def package(test="jest", **keys):
    return json.dumps({"scripts": {"test": test} if test else {}, **keys})


def inferred(tree, **operator):
    files = {path: tree[path].encode() for path in files_to_read(list(tree)) if path in tree}
    return effective_policy(Policy(**operator), files, list(tree))


def run_in(folder, tree, script, path=os.defpath):
    for name, text in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    env = {"PATH": f"{Path(sys.executable).parent}:{path}", "HOME": str(folder)}
    return run_on_host(script, folder, env)


PROJECTS = [
    ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, "pip install -q uv", "-m pytest"),
    ({"pyproject.toml": "[tool.pytest]", "poetry.lock": ""}, "pip install -q poetry", "-m pytest"),
    ({"pyproject.toml": '[dependency-groups]\ndev = ["pytest"]'}, "--group dev", "-m pytest"),
    (
        {"pyproject.toml": f'{BUILT}[project.optional-dependencies]\ndev = ["x"]\ntesting = ["pytest"]'},
        "-e '.[testing]'",
        "-m pytest",
    ),
    (
        {"pyproject.toml": '[project]\ndependencies = ["a>1"]', "tests/test_a.py": ""},
        "pytest 'a>1'",
        "-m pytest",
    ),
    ({"requirements.txt": "attrs", "tests/conftest.py": ""}, "-r requirements.txt", "-m pytest"),
    ({"tests/test_a.py": "def test_a(): ..."}, "pip install -q pytest", "-m pytest"),
    ({"pyproject.toml": "[project]\ndependencies = []", "tests/test_a.py": ""}, None, "discover -s tests"),
    (
        {
            "setup.py": "",
            "tox.ini": "[testenv]\ndeps =\n  pytest\n  -r{toxinidir}/ci.txt\n  py27: mock\n"
            "commands = pytest {posargs:tests}",
            "tests/test_a.py": "",
        },
        "pytest -r ./ci.txt\n.venv/bin/pip install -q -e .\0",
        "-m pytest -o testpaths=tests",
    ),
    ({"tox.ini": "[testenv]\ncommands = {envpython} runtests.py {posargs}"}, None, "python3 runtests.py"),
    (
        {
            "setup.py": "",
            "tox.ini": "[testenv]\ndeps = mock\n[testenv:py311-bench]\ncommands = pytest speed_tests\n"
            "[testenv:py{311,312}]\ncommands = pytest {posargs:tests/}",
            "tests/test_a.py": "",
            "speed_tests/test_a.py": "",
        },
        "pytest mock",
        "-m pytest -o testpaths=tests/",
    ),
    (
        {
            "setup.cfg": "",
            "tox.toml": "[env.lint]\ncommands = [['ruff']]\n[env.test]\ncommands = [['python', 'runtests.py']]",
        },
        None,
        "python3 runtests.py",
    ),
    (
        {
            "tox.ini": "[testenv]\ncommands = python runtests.py\n[testenv:py27]\ncommands = python old_tests.py"
        },
        None,
        "python3 runtests.py",
    ),
    ({"package.json": package(), "package-lock.json": ""}, "npm ci", "npm test"),
    ({"package.json": package("node --test"), "test/a.js": ""}, None, "npm test"),
    ({"package.json": package(scripts={"test": "jest", "prepare": "make"})}, "npm install", "npm test"),
    ({"package.json": package(), "pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8", "pnpm test"),
    ({"package.json": package(packageManager="pnpm@9.1.0+sha.1")}, "pnpm@9.1.0 ", "pnpm test"),
    ({"package.json": package(packageManager="yarn@4.1.0")}, "@yarnpkg/cli-dist@4.1.0", "yarn test"),
    (
        {"package.json": package(), "pnpm-lock.yaml": "lockfileVersion: '9.0'"}
        | {".github/workflows/ci.yml": "- uses: pnpm/action-setup@v4\n  with:\n    version: 11\n"},
        "pnpm@11 ",
        "pnpm test",
    ),
    ({"requirements.txt": "attrs", "tests.py": ""}, "pytest", "-o python_files='test*.py *_test.py'"),
    (
        {"package.json": json.dumps({"scripts": {"test": "a", "build": "b"}})}
        | {
            ".github/workflows/ci.yml": "- run: npm run build\n- run: npx playwright install webkit\n- run: npm test"
        },
        "playwright install webkit",
        "npm run build && CI=true npm test",
    ),
    (
        {"composer.json": '{"scripts": {"test": "./tools/a/vendor/bin/phpunit"}}'}
        | {"phpunit.xml": "", "tools/a/composer.json": ""},
        "--working-dir=tools/a",
        "composer run-script --no-interaction test",
    ),
    ({"go.mod": "", "go.sum": ""}, "go mod download", "go test ./..."),
    ({"go.mod": "go 1.12", "go.sum": "", "vendor/modules.txt": ""}, None, "go test -mod=vendor ./..."),
    ({"go.mod": "go 1.21", "go.sum": "", "vendor/modules.txt": ""}, None, "go test ./..."),
    ({"Cargo.toml": "", "tests/a.rs": "", "tests/helper.py": ""}, "cargo fetch", "--no-fail-fast"),
    ({"pom.xml": ""}, "mvn", "test"),
    ({"gradlew": "", "build.gradle.kts": ""}, "./gradlew", "--continue test"),
    ({"Gemfile": "", "spec/a_spec.rb": ""}, "bundle install", "bundle exec rspec"),
    (
        {"Gemfile": "gem 'rake'", "Rakefile": "Rake::TestTask.new do", "test/test_a.rb": ""},
        "bundle",
        "rake test",
    ),
    ({"composer.json": "{}", "phpunit.xml.dist": "", "tests/ATest.php": ""}, "composer install", "phpunit"),
    (
        {
            "CMakeLists.txt": 'option(A_BUILD_TESTS "" OFF)\noption(NO_TESTS "")\ninclude(CTest)',
            "Makefile": "test:",
        },
        "-B build -DA_BUILD_TESTS=ON\n",
        "ctest --test-dir build --output-on-failure",
    ),
    ({"A.sln": "", "tests/A.Tests/A.Tests.csproj": "xunit"}, "dotnet restore", "dotnet test ./A.sln"),
    ({"Makefile": "test:\n\t./check"}, None, "make test"),
    ({"mise.toml": '[tasks.test]\nrun = "./check all"'}, None, "./check all"),
    ({"mise.toml": '[tools]\ngo = "1"', "go.mod": ""}, "mise install", "go test ./..."),
]


@pytest.mark.parametrize(("tree", "setup", "test"), PROJECTS)
def test_the_usual_commands_are_inferred_and_marked(tree, setup, test):
    policy = inferred(tree)
    [command] = policy.commands
    assert (command.name, command.proof) == ("tests", True)
    assert command.run.endswith(test)
    assert setup in f"{policy.setup}\0" if setup else policy.setup is None
    assert subprocess.run(["bash", "-n", "-c", f"{policy.setup}\n{command.run}"]).returncode == 0
    assert inferred({path: "\ufeff" + text.replace("\n", "\r\n") for path, text in tree.items()}) == policy


@pytest.mark.parametrize(
    "tree",
    [
        {"package.json": package('echo "Error: no test specified" && exit 1')},
        {"tests/run.sh": "", "tests/data.txt": ""},
        {"Gemfile": "", "test/notes.md": ""},
        {"CMakeLists.txt": "add_executable(demo demo.c)", "Makefile": "test:\n\t./demo"},
        {"examples/a/package.json": package(), "examples/a/a.test.js": ""},
        {"package.json": "[" * 100_000, "pyproject.toml": "= =", COPILOT: "a: [", "tox.ini": "x"},
        {
            "package.json": '{"scripts": 1}',
            COPILOT: "jobs: [1]",
            ".devcontainer.json": '{"postCreateCommand": 1}',
        },
    ],
)
def test_nothing_is_guessed(tree):
    assert inferred(tree).inferred == ()


@pytest.mark.parametrize(
    ("name", "run", "is_test"),
    [
        ("lint", "ruff check src tests", False),
        ("lint", "npx eslint@latest test", False),
        ("types", "mypy tests", False),
        ("lint-tests", "flake8 tests/", False),
        ("clean", 'test -z "$(gofmt -l .)"', False),
        ("lints", "cargo clippy --tests", False),
        ("unit tests", "./ci.sh", True),
        ("a", "uv run pytest -q", True),
        ("a", "npm run test:unit", True),
        ("a", "cd api && go test ./...", True),
        ("a", "./scripts/run_tests.sh", True),
    ],
)
def test_named_commands_join_the_inferred_ones_unless_one_is_a_test_command(name, run, is_test):
    named = GateCommand(name=name, run=run)
    policy = inferred({"Cargo.toml": ""}, commands=[named])
    assert named.is_test == is_test
    assert [each.name for each in policy.commands] == ([name] if is_test else [name, "tests"])
    assert (policy.setup is None) == is_test
    assert proof_commands(policy, changed("src/a.rs")) == policy.commands[-1:]
    assert not policy.is_inferred(named)


def test_a_linter_alone_is_no_proof():
    assert proof_commands(inferred({}, commands=[{"name": "a", "run": "ruff check"}]), changed("a.py")) == ()


def changed(*paths):
    return [FileChange(None, Blob(path=path, mode="100644", size=0, sha="")) for path in paths]


MONOREPO = {
    "package.json": package(None, workspaces=["packages/*"]),
    "package-lock.json": "",
    "packages/core/package.json": package(name="@acme/heart"),
    "packages/core/a.test.js": "",
    "packages/ui/package.json": package(dependencies={"@acme/heart": "*"}),
    "packages/ui/a.test.js": "",
    "packages/untested/package.json": package(),
    "my api/go.mod": "",
    "my api/a_test.go": "",
}


@pytest.mark.parametrize(
    ("paths", "gates", "proofs"),
    [
        (["packages/core/a.js", "packages/core/a.test.js"], "packages-core packages-ui", "packages-core"),
        (["packages/core/a.js", "packages/ui/a.test.js"], "packages-core packages-ui", "packages-ui"),
        (["packages/ui/a.js"], "packages-ui", "packages-ui"),
        (["package-lock.json", "my api/a_test.go"], "my api packages-core packages-ui", "my api"),
    ],
)
def test_each_package_has_its_own_tests_and_proof(paths, gates, proofs):
    policy = inferred(MONOREPO)
    found = (commands_for(policy, (), paths), proof_commands(policy, changed(*paths)))
    assert [" ".join(each.name.removeprefix("tests-") for each in commands) for commands in found] == [
        gates,
        proofs,
    ]
    assert policy.setup.count("npm ci") == 1


def test_each_language_of_a_folder_proves_its_own_tests():
    policy = inferred({"go.mod": "", "package.json": package()})
    assert [each.name for each in proof_commands(policy, changed("web/a.test.ts"))] == ["tests-node"]


@pytest.mark.parametrize(
    ("tree", "runs"),
    [
        ({"package.json": package(), "a/package.json": package(), "a/a.test.js": ""}, ["CI=true npm test"]),
        (
            {"package.json": package(), "a/package.json": package(), "a/yarn.lock": "", "a/a.test.js": ""},
            ["CI=true npm test", "cd a && CI=true yarn test"],
        ),
        (
            {"pyproject.toml": "[tool.uv.workspace] # pytest", "uv.lock": ""}
            | {"libs/a/pyproject.toml": "# pytest", "libs/a/tests/test_a.py": ""},
            ['cd libs/a && PATH="$PWD/../../.venv/bin:$PATH" python3 -m pytest'],
        ),
    ],
)
def test_a_package_gets_a_command_only_where_none_above_runs_it(tree, runs):
    assert [each.run for each in inferred(tree).commands] == runs


def test_too_many_packages_are_refused_with_the_remedy():
    with pytest.raises(BadConfig, match=r"51 packages.*name a test command"):
        inferred({f"p{number}/{name}": "" for number in range(51) for name in ("go.mod", "a_test.go")})


STEPS = """
env: {WORD: made, TOKEN: "${{ secrets.TOKEN }}"}
jobs:
  copilot-setup-steps:
    steps:
      - uses: actions/checkout@v4
      - run: echo ${{ secrets.TOKEN }} > out
      - run: "false"
      - working-directory: a b
        run: |
          sudo apt-get install \\
            thing
          echo "A=b" >> "$GITHUB_ENV"
          echo "$WORD$TOKEN" >> ../out
"""


@pytest.mark.parametrize(
    "tree",
    [
        {COPILOT: STEPS, "a b/c": "", ".cursor/environment.json": '{"install": "echo second >> out"}'},
        {".cursor/environment.json": '{"install": "echo \'made\' > out"}'},
        {
            ".devcontainer/devcontainer.json": '{"postCreateCommand": {"a": ["sh", "-c", "echo made>out"],}, // a\n}'
        },
        {".devcontainer.json": '/* a */ {"onCreateCommand": "sudo apt-get update && echo made > .//out"}'},
    ],
)
def test_declared_steps_run_in_setup(tree, tmp_path):
    assert run_in(tmp_path, tree, inferred(tree).setup).passed
    assert (tmp_path / "out").read_text() == "made\n"


def test_pre_commit_is_installed_and_used_where_it_is_configured_unless_switched_off():
    policy = inferred({".pre-commit-config.yaml": ""})
    assert policy.pre_commit.endswith("pre-commit run --files")
    assert "pip install -q pre-commit" in policy.setup
    assert inferred({".pre-commit-config.yaml": ""}, pre_commit="").pre_commit is None


@pytest.mark.parametrize(
    "layout",
    [
        ["calc.py", "test_calc.py"],
        ["calc.py", "tests/test_calc.py"],
        ["src/calc.py", "tests/test_calc.py", "tests/__init__.py"],
    ],
)
def test_a_project_without_dependencies_is_tested_offline(layout, tmp_path):
    tree = dict(zip(layout, ["ONE = 1", UNITTEST, ""], strict=False))
    policy = inferred(tree)
    run = run_in(tmp_path, tree, policy.commands[0].run)
    assert (policy.setup, run.passed, base_fault(policy, run, tree)) == (None, True, None)
    assert "Ran 1 test" in run.output


@pytest.mark.parametrize("runner", ["pytest", "unittest discover -s tests"])
@pytest.mark.parametrize(
    ("tree", "fault"),
    [
        ({"tests/test_calc.py": UNITTEST}, "cannot collect the tests"),
        (
            {"tests/deep/calc.test.js": ""},
            "runs no test, though there are test files such as tests/deep/calc",
        ),
        ({"tests/test_calc.py": UNITTEST, "calc.py": "ONE = 0"}, None),
        ({"tests/test_calc.py": UNITTEST, "calc.py": "ONE = 0", "tests/test_a.py": "import absent"}, None),
        (
            {"tests/test_calc.py": UNITTEST, "calc.py": "ONE = 0"}
            | dict.fromkeys(["tests/test_a.py", "tests/test_b.py"], "import absent"),
            "cannot collect the tests",
        ),
        ({"tests/README.md": ""}, None),
    ],
)
def test_a_base_that_cannot_run_its_tests_is_a_broken_environment(runner, tree, fault, tmp_path):
    policy = inferred(tree, commands=[{"name": "tests", "run": f"python3 -m {runner}"}])
    found = base_fault(policy, run_in(tmp_path, tree, policy.commands[0].run), tree)
    assert fault in found if fault else found is None


@pytest.mark.parametrize(
    ("tree", "fault"),
    [
        ({"conftest.py": "def pytest_collect_file(absent): ..."}, "pytest and one of its plugins do not fit"),
        ({"conftest.py": "def pytest_absent(): ..."}, "do not fit (pytest_absent)"),
        ({"pluggy.py": "raise AttributeError"}, "pytest itself fails to load"),
    ],
)
def test_a_pytest_that_cannot_start_is_a_broken_environment(tree, fault, tmp_path):
    policy = inferred(tree, commands=[{"name": "tests", "run": "python3 -m pytest"}])
    assert fault in base_fault(policy, run_in(tmp_path, tree, policy.commands[0].run), tree)


@pytest.mark.parametrize(
    ("output", "unreached", "cause"),
    [
        ("cannot fetch https://b.example/x", ["a.example", "b.example"], "b.example could not be reached"),
        ("an unexpected error occurred", ["a.example"], "a.example could not be reached"),
        ("setup: line 2: composer: command not found", ["a.example"], "composer is not installed"),
        (
            " ERR_PNPM_FETCH_404  GET https://a.example/b/-/b-1.tgz: Not Found",
            [],
            "the registry lacks b-1.tgz",
        ),
        ("no luck", [], None),
    ],
)
def test_a_failed_setup_is_given_its_cause(output, unreached, cause):
    assert setup_fault(CommandRun(name="setup", exit_code=1, output=output), unreached) == cause
