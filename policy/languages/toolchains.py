"""How projects usually install their dependencies and run their tests.

Every sandbox has its own home, so whatever `setup` downloads goes into the checkout.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from policy.gates.paths import matches


@dataclass(frozen=True)
class Sign:
    """One of these files is there and, where `text` is given, holds it."""

    files: tuple[str, ...]
    text: str = ""


@dataclass(frozen=True)
class Recipe:
    signs: tuple[Sign, ...]
    command: str


@dataclass(frozen=True)
class Toolchain:
    """Of each list, the first recipe whose signs are all there applies."""

    signs: tuple[Sign, ...]
    setups: tuple[Recipe, ...]
    tests: tuple[Recipe, ...]


def _has(*files: str) -> Sign:
    return Sign(files)


def _when(*signs: Sign, run: str) -> Recipe:
    return Recipe(signs, run)


def _ignored(folder: str) -> str:
    return f"mkdir -p {folder} && echo '*' > {folder}/.gitignore"


_DEPS = _ignored(".deps")
_IN_VENV = 'PATH="$PWD/.venv/bin:$PATH"'
_PIP = f"python3 -m venv .venv && {_ignored('.venv')} && .venv/bin/pip install -q"
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt")
_EACH_REQUIREMENT = f"$(ls {' '.join(_REQUIREMENTS)} 2>/dev/null | sed 's/^/-r /')"
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_PYTEST_FILES = ("pytest.ini", "conftest.py", "tests/conftest.py")

_NAMES_PYTEST = Sign((*_MANIFESTS, *_REQUIREMENTS, "tox.ini", "Makefile"), r"\bpytest\b")
_HAS_REQUIREMENTS = Sign(_REQUIREMENTS, r"(?m)^[ \t]*+[^#\s]")
_HAS_DEPENDENCIES = Sign(
    _MANIFESTS,
    r"(?m)\b(?:dependencies|install_requires) *+= *+(?!\[\s*+\])"
    r"|^\[(?:project\.optional-|tool\.poetry\.)dependencies\]",
)
_PACKAGE = f"{_PIP} pytest -e '.[test,tests,dev]' {_EACH_REQUIREMENT}"


def _group(name: str) -> Recipe:
    return _when(
        Sign(("pyproject.toml",), rf"(?m)^\[dependency-groups\].*+(?:\n(?!\[).*+){{0,200}}?\n{name} *="),
        run=f"{_PIP} 'pip>=25.1' && .venv/bin/pip install -q pytest -e . --group {name}",
    )


_UV = f'{_DEPS} && UV_PYTHON_INSTALL_DIR="$PWD/.deps/python" uv sync --frozen'
_POETRY = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"
_PYTEST = f"{_IN_VENV} python3 -m pytest"
_UNITTEST = f'{_IN_VENV} PYTHONPATH="$PWD/src" python3 -m unittest discover'

PYTHON = Toolchain(
    signs=(_has(*_MANIFESTS, *_REQUIREMENTS, *_PYTEST_FILES, "tests/__init__.py"),),
    setups=(
        _when(_has("uv.lock"), _NAMES_PYTEST, run=_UV),
        _when(_has("poetry.lock"), _NAMES_PYTEST, run=_POETRY),
        _group("test"),
        _group("dev"),
        _when(_HAS_DEPENDENCIES, run=_PACKAGE),
        _when(_NAMES_PYTEST, _has("src"), _has(*_MANIFESTS), run=_PACKAGE),
        _when(_HAS_REQUIREMENTS, run=f"{_PIP} pytest {_EACH_REQUIREMENT}"),
        _when(_NAMES_PYTEST, run=f"{_PIP} pytest"),
        _when(_has(*_PYTEST_FILES), run=f"{_PIP} pytest"),
    ),
    tests=(
        _when(_NAMES_PYTEST, run=_PYTEST),
        _when(_has(*_PYTEST_FILES), run=_PYTEST),
        _when(Sign(("manage.py",), "django"), run=f"{_IN_VENV} python3 manage.py test"),
        _when(_HAS_DEPENDENCIES, _has("tests", "test"), run=_PYTEST),
        _when(_HAS_REQUIREMENTS, _has("tests", "test"), run=_PYTEST),
        _when(_has("tests/__init__.py", "test/__init__.py"), run=_UNITTEST),
        _when(_has("/test_*.py", "tests.py"), run=_UNITTEST),
        _when(_has("tests"), run=f"{_UNITTEST} -s tests"),
        _when(_has("test"), run=f"{_UNITTEST} -s test"),
    ),
)

NODE = Toolchain(
    signs=(Sign(("package.json",), r'"test"\s*+:\s*+"(?!echo \\"Error: no test)'),),
    setups=(
        _when(_has("pnpm-lock.yaml"), run="pnpm install --frozen-lockfile"),
        _when(_has("yarn.lock"), run="YARN_ENABLE_GLOBAL_CACHE=false yarn install --frozen-lockfile"),
        _when(_has("bun.lock", "bun.lockb"), run="bun install --frozen-lockfile"),
        _when(_has("package-lock.json", "npm-shrinkwrap.json"), run="npm ci --no-audit --no-fund"),
        _when(
            Sign(("package.json",), r'(?i)dependencies"\s*+:\s*+\{\s*+"|"workspaces"'),
            run="npm install --no-package-lock --no-audit --no-fund",
        ),
    ),
    tests=(
        _when(_has("pnpm-lock.yaml"), run="CI=true pnpm test"),
        _when(_has("yarn.lock"), run="CI=true YARN_ENABLE_GLOBAL_CACHE=false yarn test"),
        _when(_has("bun.lock", "bun.lockb"), run="CI=true bun run test"),
        _when(run="CI=true npm test"),
    ),
)

_GO = 'GOMODCACHE="$PWD/.deps/go" go'
GO = Toolchain(
    signs=(_has("go.mod"),),
    setups=(_when(_has("go.sum"), run=f"{_DEPS} && {_GO} mod download -modcacherw"),),
    tests=(_when(run=f"{_GO} test -modcacherw ./..."),),
)

_CARGO = 'CARGO_HOME="$PWD/.deps/cargo" CARGO_TARGET_DIR="$PWD/.deps/target" cargo'
RUST = Toolchain(
    signs=(_has("Cargo.toml"),),
    setups=(_when(run=f"{_DEPS} && {_CARGO} fetch"),),
    tests=(_when(run=f"{_CARGO} test --workspace --no-fail-fast"),),
)

_MAVEN = '-B -ntp -Dmaven.repo.local="$PWD/.deps/maven"'
_GRADLE = 'GRADLE_USER_HOME="$PWD/.deps/gradle"'
_JAVA_TOOLS = (
    (_has("mvnw"), f"./mvnw {_MAVEN}", "--fail-never dependency:go-offline", "--fail-at-end test"),
    (_has("pom.xml"), f"mvn {_MAVEN}", "--fail-never dependency:go-offline", "--fail-at-end test"),
    (_has("gradlew"), f"{_GRADLE} ./gradlew --no-daemon", "dependencies", "--continue test"),
    (_has("build.gradle*"), f"{_GRADLE} gradle --no-daemon", "dependencies", "--continue test"),
)
JAVA = Toolchain(
    signs=(_has("pom.xml", "build.gradle*", "gradlew"),),
    setups=tuple(_when(sign, run=f"{_DEPS} && {tool} {fetch}") for sign, tool, fetch, _ in _JAVA_TOOLS),
    tests=tuple(_when(sign, run=f"{tool} {test}") for sign, tool, _, test in _JAVA_TOOLS),
)

TOOLCHAINS = (PYTHON, NODE, GO, RUST, JAVA)

# Tried in order where no toolchain shows itself at the top level.
FALLBACKS = (
    Toolchain((Sign(("Makefile",), r"(?m)^test *:"),), (), (_when(run="make test"),)),
    # A Python project needs no manifest. If the guess is wrong, no test runs and the report says so.
    Toolchain((), (), PYTHON.tests),
)

_PRE_COMMIT = f'{_IN_VENV} PRE_COMMIT_HOME="$PWD/.deps/pre-commit" pre-commit'
PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
PRE_COMMIT_RUN = f"{_PRE_COMMIT} run --files"
# Only the base's setup may reach the hosts that hooks come from. Missing hooks must not stop the work.
PRE_COMMIT_SETUP = f"{_DEPS} && {{ {_PRE_COMMIT} install-hooks || true; }}"

MANIFESTS = (
    *_MANIFESTS,
    *_REQUIREMENTS,
    *("tox.ini", "manage.py", "Makefile", "package.json"),
    *("tests/conftest.py", "tests/__init__.py", "test/__init__.py"),
)


def usual_commands(files: Mapping[str, bytes], top_level: Sequence[str]) -> tuple[list[str], list[str]]:
    """The setup commands and the test commands of each toolchain that has tests to run."""
    names = {name.rstrip("/") for name in (*top_level, *files)}

    def shows(sign: Sign) -> bool:
        if sign.text:
            texts = (files.get(name, b"").decode("utf-8-sig", "replace") for name in sign.files)
            return any(re.search(sign.text, text) for text in texts)
        return any(matches(sign.files, name) for name in names if "/" not in name or name in sign.files)

    def first(recipes: Sequence[Recipe]) -> list[str]:
        return [recipe.command for recipe in recipes if all(map(shows, recipe.signs))][:1]

    def usable(toolchains: Sequence[Toolchain]) -> list[Toolchain]:
        return [each for each in toolchains if all(map(shows, each.signs)) and first(each.tests)]

    found = usable(TOOLCHAINS) or usable(FALLBACKS)[:1]
    return (
        [command for each in found for command in first(each.setups)],
        [command for each in found for command in first(each.tests)],
    )
