"""The Python toolchain, which installs with uv, Poetry or pip and runs pytest, Django, unittest or tox's command."""

import re
import shlex
from collections.abc import Iterable

from policy.config.inference.folder import Folder, at, strings, table
from policy.config.inference.toolchain import IN_VENV, Recipe, Toolchain, make_ignored_dir, python_tool
from policy.config.inference.tox import ToxEnv, read_tox

TESTS = r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$|^test\.py$|^tests?/(?:.*/)?test[^/]*\.py$"

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_PYTEST_SETTINGS = (*_MANIFESTS, "pytest.ini", "tox.ini")
_OTHER_RUNNERS = ("tox.toml", "noxfile.py", "Makefile")
_REQUIREMENTS = r"^(?:(?:[\w-]+[-_])?requirements(?:[-_.][\w-]+)?|(?:requirements|tests?)/[\w-]+)\.txt$"
_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPERS = ("dev", "develop", "development")
_VENV = f"[ -x .venv/bin/pip ] || python3 -m venv .venv; {make_ignored_dir('.venv')}"
_PIP = ".venv/bin/pip install -q"
_SAMPLES = 5


def _further_files(folder: Folder) -> list[str]:
    """Requirements, and a few test files, which show the runner that they were written for."""
    return [*_OTHER_RUNNERS, *_requirement_files(folder), *folder.find(TESTS)[:_SAMPLES]]


def _recipe(folder: Folder) -> Recipe | None:
    tox = read_tox(folder)
    if _only_holds_packages(folder) or not (runner := _runner(folder, tox)):
        return None
    needed = ["pytest"] if "-m pytest" in runner else []
    variables = "".join(f" {name}={shlex.quote(value)}" for name, value in tox.env.items() if name != "PATH")
    if workspace := _uv_workspace(folder):
        test = f'PATH="$PWD/{folder.relative_path_to(workspace)}.venv/bin:$PATH"{variables} {runner}'
        install = _uv(workspace, read_tox(workspace), needed)
        return Recipe(test=test, tools=(python_tool("uv"),), install=install, workspace=workspace)
    test = f"{IN_VENV}{variables} {runner}"
    if folder.has("uv.lock"):
        return Recipe(test=test, tools=(python_tool("uv"),), install=_uv(folder, tox, needed))
    if folder.has("poetry.lock") or _poetry_groups(folder):
        return Recipe(
            test=test, tools=(python_tool("poetry"),), prepare=(_VENV,), install=_poetry(folder, tox, needed)
        )
    if needed or _has_dependencies(folder, tox):
        return Recipe(test=test, prepare=(_VENV,), install=_pip(folder, tox, needed))
    return Recipe(test=test)


def _only_holds_packages(folder: Folder) -> bool:
    """Whether every test belongs to a nested project, and pytest is not set up to run them from here."""
    packages = tuple(
        path.rpartition("/")[0] + "/" for path in folder.find(r"/(?:pyproject\.toml|setup\.py)$")
    )
    tests = folder.find(TESTS)
    runs_them = folder.contains(r"^testpaths *=", *_PYTEST_SETTINGS)
    return bool(tests) and all(path.startswith(packages) for path in tests) and not runs_them


def _runner(folder: Folder, tox: ToxEnv) -> str | None:
    settings = (*_MANIFESTS, *_requirement_files(folder), "tox.ini", *_OTHER_RUNNERS)
    tests = folder.find(TESTS)
    declared = [each for each in tox.commands if re.search(r"(?:\b|run|unit)tests?\b", each)]
    source = 'PYTHONPATH="$PWD/src" ' if folder.has("src") else ""
    if (
        folder.contains(r"\bpytest\b", *settings)
        or folder.find(r"^(?:pytest\.(?:ini|toml)|(?:tests?/)?conftest\.py)$")
    ) and (tests or folder.has(*_MANIFESTS, "pytest.ini", "conftest.py", "tests")):
        return _pytest(folder, tox)
    if declared and (script := re.match(r"(?:python3?|coverage run) (.*)", declared[0])):
        return f"{source}python3 {script[1]}" if not script[1].startswith("--") else declared[0]
    if folder.contains("django", "manage.py"):
        return "python3 manage.py test"
    if not tests and not folder.find(r"^tests?/__init__\.py$"):
        return None
    if _has_dependencies(folder, tox) or folder.contains(
        r"^(?:import|from) pytest|^def test", *tests[:_SAMPLES]
    ):
        return _pytest(folder, tox)
    # Discovery enters only packages.
    start = [] if folder.find(r"^tests?/__init__\.py$|^test[^/]*\.py$") else folder.glob("tests", "test")
    return " ".join([f"{source}python3 -m unittest discover", *_options("-s", start[:1])])


def _pytest(folder: Folder, tox: ToxEnv) -> str:
    """Build the pytest command. tox's folders become `testpaths`, so that files on the command line replace them."""
    calls = (each.partition("pytest ")[2].split() for each in tox.commands)
    named = [
        word
        for words in calls
        for before, word in zip(["", *words], words, strict=False)
        if re.fullmatch(r"(?:\w+/)*\w*test\w*/?", word) and not before.startswith("--")
    ]
    places = " ".join(dict.fromkeys(word for word in named if folder.find(f"^{word.rstrip('/')}/")))
    options = [f"testpaths={shlex.quote(places)}"] if places else []
    # unittest and Django find a file named tests.py, which pytest does not.
    has_usual_names = folder.find(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")
    if folder.find(TESTS) and not has_usual_names and not folder.contains("python_files", *_PYTEST_SETTINGS):
        options.append("python_files='test*.py *_test.py'")
    return " -o ".join(["python3 -m pytest", *options])


def _for_tests(names: Iterable[str], declared: Iterable[str] = ()) -> list[str]:
    """Select the names that tox asks for or that are meant for tests; failing that, those for development."""
    names = list(names)
    wanted = [name for name in names if name in (*declared, *_FOR_TESTS)]
    return wanted or [name for name in names if name in _FOR_DEVELOPERS]


def _extras_and_groups(folder: Folder, tox: ToxEnv) -> tuple[list[str], list[str]]:
    project = folder.toml("pyproject.toml")
    extras = [
        *table(project, "project", "optional-dependencies"),
        *table(project, "tool", "poetry", "extras"),
    ]
    if folder.contains("extras_require", "setup.py", "setup.cfg"):
        names = "|".join((*_FOR_TESTS, *_FOR_DEVELOPERS))
        text = folder.text("setup.py", "setup.cfg").partition("extras_require")[2]
        extras += [*re.findall(rf"""\b({names})["']?\]? *[:=]""", text), *tox.extras]
    groups = list(table(project, "dependency-groups"))
    wanted = _for_tests([*extras, *groups], [*tox.extras, *tox.groups])
    return (
        [name for name in dict.fromkeys(extras) if name in wanted],
        [name for name in groups if name in wanted],
    )


def _requirement_files(folder: Folder) -> list[str]:
    found = [path for path in folder.find(_REQUIREMENTS) if "/" not in path or "requirements" in path]
    purposes = {path: re.sub(r"requirements|\.txt$|[-_./]", "", path) for path in found}
    wanted = ("", "base", *_for_tests(purposes.values()))
    return [path for path in found if purposes[path] in wanted]


def _requirements(folder: Folder, tox: ToxEnv) -> list[str]:
    """Arguments for pip, beside the project itself."""
    tool = table(folder.toml("pyproject.toml"), "tool")
    pdm, hatch = table(tool, "pdm", "dev-dependencies"), table(tool, "hatch", "envs")
    lines = [
        *(f"-r {path}" for path in _requirement_files(folder) if folder.contains(r"^[ \t]*+[^#\s]", path)),
        *tox.deps,
        *(line for name in _for_tests(pdm) for line in strings(pdm, name)),
        *strings(tool, "uv", "dev-dependencies"),
        *(
            line
            for name in _for_tests(hatch, ["hatch-test"]) or ["default"]
            for key in ("dependencies", "extra-dependencies")
            for line in strings(hatch, name, key)
        ),
    ]
    options = (re.fullmatch(r"(-[rce]) *(.+)|([^-].*)", line) for line in lines if "{" not in line)
    arguments = (shlex.join(filter(None, found.groups())) for found in options if found)
    return list(dict.fromkeys(arguments))


def _has_dependencies(folder: Folder, tox: ToxEnv) -> bool:
    declares = r"\b(?:dependencies|install_requires) *+= *+(?!\[\s*+\])|^\[tool\.poetry\.dependencies\]"
    return folder.contains(declares, *_MANIFESTS) or any(
        (*_extras_and_groups(folder, tox), _requirements(folder, tox))
    )


def _is_package(folder: Folder) -> bool:
    """Whether the folder is installable. A pyproject.toml may hold nothing but the settings of tools."""
    project = folder.toml("pyproject.toml")
    return folder.has("setup.py") or "build-system" in project or ("project" in project and folder.has("src"))


def _pip(folder: Folder, tox: ToxEnv, needed: list[str]) -> tuple[str, ...]:
    extras, groups = _extras_and_groups(folder, tox)
    if _is_package(folder):
        own = ["-e", f".[{','.join(extras)}]" if extras else "."]
    else:
        project = table(folder.toml("pyproject.toml"), "project")
        own = strings(project, "dependencies")
        own += [line for extra in extras for line in strings(project, "optional-dependencies", extra)]
    project_itself, beside = (
        [*map(shlex.quote, own), *_options("--group", groups)],
        _requirements(folder, tox),
    )
    # As in tox, which installs the project last: a tool among the `deps` may pin another version of it.
    is_staged = tox.deps and _is_package(folder)
    calls = [[*needed, *beside], project_itself] if is_staged else [[*needed, *project_itself, *beside]]
    install = [f"{_PIP} {' '.join(dict.fromkeys(arguments))}" for arguments in calls if arguments]
    return (f"{_PIP} 'pip>=25.1'", *install) if groups else tuple(install)


def _uv_workspace(folder: Folder) -> Folder | None:
    roots = (each for each in folder.ancestors() if each.has("uv.lock") and _is_uv_workspace(each))
    return None if folder.has("uv.lock") else next(roots, None)


def _is_uv_workspace(folder: Folder) -> bool:
    return at(folder.toml("pyproject.toml"), "tool", "uv", "workspace") is not None


def _uv(folder: Folder, tox: ToxEnv, needed: list[str]) -> tuple[str, ...]:
    extras, groups = _extras_and_groups(folder, tox)
    everything = ["--all-packages"] if _is_uv_workspace(folder) else []
    options = [*everything, *_options("--extra", extras), *_options("--group", groups)]
    return (" ".join(["uv sync --frozen --inexact", *options]), *_if_missing(needed, "uv pip install -q"))


def _poetry_groups(folder: Folder) -> list[str]:
    poetry = table(folder.toml("pyproject.toml"), "tool", "poetry")
    return [*table(poetry, "group"), *(["dev"] if "dev-dependencies" in poetry else [])]


def _poetry(folder: Folder, tox: ToxEnv, needed: list[str]) -> tuple[str, ...]:
    extras, groups = _extras_and_groups(folder, tox)
    options = [
        *_options("--extras", extras),
        *_options("--with", [*groups, *_for_tests(_poetry_groups(folder))]),
    ]
    install = " ".join(["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction", *options])
    return (install, *_if_missing(needed, _PIP))


def _options(option: str, values: Iterable[str]) -> list[str]:
    return [f"{option} {shlex.quote(value)}" for value in values]


def _if_missing(programs: Iterable[str], install: str) -> list[str]:
    return [f"[ -x .venv/bin/{name} ] || {install} {name}" for name in programs]


PYTHON = Toolchain(
    name="python",
    manifests=(*_MANIFESTS, "requirements.txt", "manage.py", "pytest.ini", "tox.ini"),
    reads=_further_files,
    sources="*.py",
    tests=TESTS,
    recipe=_recipe,
)
