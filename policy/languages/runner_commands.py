"""Recognises the command lines of test runners, and narrows them to given test files or tests."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from policy.languages.source import compiled
from policy.languages.syntax import NOTHING
from policy.languages.test_ids import file_of, name_of, scope_of

MAX_FILES, MAX_TESTS = 50, 200

_LAST_CALL = re.compile(r"(?s)(.*(?:&&|;|\n))?([^;&|<>`()#\n]+)")
_IN_A_FOLDER = re.compile(r"\s*cd\s+([\w@][\w@./-]*)\s*&&")
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd)\s")
_SCRIPT = re.compile(r"\b(npm|pnpm|yarn)\s+(?:run\s+)?(test[\w:-]*)\s*$")
_JAVASCRIPT = r"\.[cm]?[jt]sx?$"
_TEST_NAME = r"(?i)(?<![a-z])(?:(?:py|unit|doc|vi|c)?test(?:s|ing)?|r?specs?|jest|e2e)(?![a-z])"
# A linter's arguments may name the folder `tests`, so the word counts only as a program or as its task.
_TEST_CALL = (
    r"(?<![\w.-])(?:pytest|py\.test|unittest|tox|nox|jest|vitest|mocha|ava|rspec|phpunit|pest|ctest|nextest|bats)"
    r"(?![\w./-])|\bnode\b.* --test\b"
    r"|\b(?:npm|pnpm|yarn|bun|deno|go|cargo|mvnw?|gradlew?|dotnet|make|just|task|rake|rails|mix|swift|composer"
    r"|mise|hatch|pdm|poe|turbo|nx|bazel|manage\.py)(?: +(?!vet|fmt|lint)[^\s;&|]+){0,6}? +(?:test|spec)s?(?![\w/.])"
    r"|(?:^|[;&|] *|\b(?:sh|bash|python3?|node|ruby) +)[\w./-]*(?:\b|_|run)tests?(?:\b|_)[\w.-]*(?: |$)(?<!\btest )"
)
LINTER = r"(?i)lint|format|fmt|style|type|mypy|pyright|ruff|flake8|black|prettier|tsc|clippy|vet|rubocop|phpstan|docs"

Narrowing = Callable[[list[str], Sequence[str]], list[str] | None]


class _Runner(NamedTuple):
    """How a test runner is called, which files it runs, and how to name files or tests to it."""

    call: str
    test_file: str
    by_file: Narrowing
    by_id: Narrowing | None = None
    """Without it, a test is selected by its file."""


_Rewrite = Callable[[_Runner, list[str], str], list[str] | None]


def looks_like_tests(name: str, command: str) -> bool:
    """Whether a command calls a test runner, or is named for tests and not for a linter."""
    if compiled(_TEST_CALL).search(command[:10_000]):
        return True
    return bool(re.search(_TEST_NAME, name)) and not re.search(LINTER, name)


def package_json_path(command: str) -> str:
    """The package.json whose scripts the command would run."""
    return f"{_folder_of(command)}package.json"


def narrow_command(command: str, paths: Sequence[str], files: Mapping[str, bytes] = {}) -> str | None:
    """Rewrite a command to run only `paths`. None if the runner is unknown, or runs none of them."""

    def narrow(runner: _Runner, words: list[str], folder: str) -> list[str] | None:
        tests = [path for path in _inside(folder, paths) if re.search(runner.test_file, path)]
        return runner.by_file(words, tests) if 0 < len(tests) <= MAX_FILES else None

    return _rewrite(command, narrow, files)


def select_tests(command: str, tests: Collection[str], files: Mapping[str, bytes] = {}) -> str | None:
    """Rewrite a command to run the tests with these ids, and as few others as its runner allows.

    None if it cannot. Read the outcomes from the run's report: namesakes or whole files may run too.
    `files` holds the file at `package_json_path`.
    """

    def narrow(runner: _Runner, words: list[str], folder: str) -> list[str] | None:
        ids = sorted({test.removeprefix(folder) if file_of(test) else test for test in tests})
        if not 0 < len(ids) <= MAX_TESTS or any(test.startswith("-") for test in ids):
            return None
        return runner.by_id(words, ids) if runner.by_id else _by_their_files(runner.by_file, words, ids)

    return _rewrite(command, narrow, files)


def _by_their_files(by_file: Narrowing, words: list[str], ids: Sequence[str]) -> list[str] | None:
    paths = sorted({file_of(test) or "" for test in ids})
    return by_file(words, paths) if all(paths) else None


def _rewrite(command: str, narrow: _Rewrite, files: Mapping[str, bytes], folder: str = "") -> str | None:
    """Rewrite the last call of a command, if that is a known runner or a package script that ends in one."""
    own_folder, command = _folder_of(command), command.strip()
    parts = _LAST_CALL.fullmatch(command)
    if parts is None or len(_CHANGES_FOLDER.findall(command)) > bool(own_folder):
        return None
    before, call, folder = parts[1] or "", parts[2].strip(), folder + own_folder
    if script := _SCRIPT.search(call):
        body = _script(files.get(package_json_path(command)), script[2])
        return _append_to_script(command, script[1], body, _rewrite(body, narrow, {}, folder))
    for runner in _RUNNERS:
        # The words keep their quotes, so that the shell still reads them as it did.
        with suppress(ValueError):
            if re.search(runner.call, call) and (
                words := narrow(runner, shlex.split(call, posix=False), folder)
            ):
                return f"{before} {' '.join(words)}".strip()
    return None


def _inside(folder: str, paths: Sequence[str]) -> list[str]:
    inside = (path.removeprefix(folder) for path in paths if path.startswith(folder))
    return [path for path in inside if not path.startswith("-")]


def _folder_of(command: str) -> str:
    found = _IN_A_FOLDER.match(command)
    return f"{posixpath.normpath(found[1])}/" if found else ""


def _append_to_script(command: str, manager: str, script: str, selecting: str | None) -> str | None:
    """Narrow a package.json script, if appending arguments is enough: that is all a package manager can do."""
    if not selecting or selecting.split()[: len(script.split())] != script.split():
        return None
    added = selecting.split(maxsplit=len(script.split()))[-1]
    return f"{command}{' --' if manager == 'npm' else ''} {added}"


def _script(package_json: bytes | None, name: str) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(package_json or b"")["scripts"][name])
    return ""


def _append_files(words: list[str], files: Sequence[str]) -> list[str]:
    """Append the files, and drop the arguments that name their folders. An option's value stays."""

    def is_their_folder(word: str, previous: str) -> bool:
        folder = posixpath.normpath(word)
        is_value = (
            previous.startswith("-")
            and "=" not in previous
            and not re.fullmatch(r"-[qvxs]+|--|--test", previous)
        )
        return not is_value and any(folder == "." or file.startswith(f"{folder}/") for file in files)

    kept = [
        word
        for previous, word in zip(["-", *words], words, strict=False)
        if not is_their_folder(word, previous)
    ]
    return [*kept, *map(shlex.quote, files)]


def _unittest(words: list[str], files: Sequence[str]) -> list[str] | None:
    """Use discovery, which takes only one pattern but imports modules under the same names as a full run."""
    names = {posixpath.basename(file) for file in files}
    after = words.index("unittest") + 1
    arguments = [word for word in words[after:] if word != "discover"]
    names_modules = "discover" not in words and any(not word.startswith("-") for word in arguments)
    if len(names) > 1 or names_modules or {"-p", "--pattern"} & set(arguments):
        return None
    return [*words[:after], "discover", *arguments, "-p", shlex.quote(names.pop())]


def _go(words: list[str], files: Sequence[str]) -> list[str]:
    place = words.index("./...")
    packages = sorted({shlex.quote(f"./{posixpath.dirname(file)}") for file in files})
    return [*words[:place], *packages, *words[place + 1 :]]


def _cargo(words: list[str], files: Sequence[str]) -> list[str]:
    place = words.index("test") + 1
    targets = [f"--test={shlex.quote(posixpath.basename(file).removesuffix('.rs'))}" for file in files]
    return [*words[:place], *targets, *words[place:]]


def _maven(words: list[str], files: Sequence[str]) -> list[str] | None:
    return _maven_ids(words, [posixpath.splitext(posixpath.basename(file))[0] for file in files])


def _gradle(words: list[str], files: Sequence[str]) -> list[str] | None:
    return _gradle_ids(words, [posixpath.splitext(posixpath.basename(file))[0] for file in files])


def _pytest_ids(words: list[str], ids: Sequence[str]) -> list[str] | None:
    """Name each test without its parameters, which an id may hold in a shortened form."""
    nodes = sorted({f"{file_of(test)}::{name_of(test)}".partition("[")[0].removesuffix("::") for test in ids})
    return _append_files(words, nodes) if all(map(file_of, ids)) else None


def _unittest_ids(words: list[str], ids: Sequence[str]) -> list[str] | None:
    if not all(map(name_of, ids)) or "-k" in words:
        return _by_their_files(_unittest, words, ids)
    # Without their file, it would import every test module.
    words = _by_their_files(_unittest, words, ids) or words
    return [*words, *(f"-k {shlex.quote('*' + name_of(test).replace('::', '.'))}" for test in ids)]


def _mocha_ids(words: list[str], ids: Sequence[str]) -> list[str] | None:
    """Select by title, since Mocha adds named files to those of the script, and another file may hold root hooks.

    A test's neighbours in its `describe` run too, as they often share state.
    """
    titles = {name.rpartition(" > ")[0] or name for name in map(name_of, ids)}
    if not all(titles) or any(re.match(r"-[fgi]$|--(?:f?grep|invert)", word) for word in words):
        return _by_their_files(_append_files, words, ids)
    starts = sorted({r"\W+".join(re.findall(r"(?a)\w+", title)) for title in titles})
    return [*words, "--grep", shlex.quote(rf"^\W*({'|'.join(starts)})")]


def _go_ids(words: list[str], ids: Sequence[str]) -> list[str] | None:
    names = {name_of(test).partition("/")[0] for test in ids}
    if "./..." in words:
        place = words.index("./...")
        words = [*words[:place], *sorted({shlex.quote(scope_of(test)) for test in ids}), *words[place + 1 :]]
    return None if "-args" in words else [*words, "-run", _any_of(names)] if all(names) else words


def _cargo_ids(words: list[str], ids: Sequence[str]) -> list[str] | None:
    """Name the tests as filters. The name of a doctest has spaces, at which rustdoc would split it."""
    names = sorted({name_of(test) for test in ids})
    if not all(re.fullmatch(r"\w[\w:#]*", name) for name in names):
        return None
    return [*words, *([] if "--" in words else ["--"]), *([] if "--exact" in words else ["--exact"]), *names]


def _maven_ids(words: list[str], ids: Sequence[str]) -> list[str] | None:
    classes = ",".join(sorted({scope_of(test).partition("$")[0] for test in ids}))
    if not re.fullmatch(r"[\w.,]+", classes) or any(word.startswith("-Dtest=") for word in words):
        return None
    return [*words, f"-Dtest={classes}", "-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false"]


def _gradle_ids(words: list[str], ids: Sequence[str]) -> list[str] | None:
    classes = sorted({shlex.quote(scope_of(test)) for test in ids})
    return [*words, *(f"--tests {name}" for name in classes)] if words[-1].endswith("test") else None


def _phpunit(words: list[str], files: Sequence[str]) -> list[str]:
    """Filter by class, since PHPUnit before version 10 runs only the first file that it is given."""
    classes = "|".join(re.escape(posixpath.basename(file).removesuffix(".php")) for file in files)
    return (
        _append_files(words, files)
        if len(files) == 1
        else [*words, "--filter", shlex.quote(f"/({classes})::/")]
    )


def _ctest_ids(words: list[str], ids: Sequence[str]) -> list[str]:
    return [*words, "-R", _any_of({name_of(test) or scope_of(test) for test in ids})]


def _any_of(names: Collection[str]) -> str:
    escaped = (re.sub(r"[][\\.*+?^$|(){}]", r"\\\g<0>", name) for name in sorted(names))
    return shlex.quote(f"^({'|'.join(escaped)})$")


_JVM_TEST = r"(?:^|/)src/test/.*(?:/Test\w*|Tests?|TestCase)\.(?:java|kt)$"
_RUNNERS = (
    _Runner(r"(?:^|[\s/])pytest(?:\s|$)", r"(?:^|/)test_[^/]*\.py$|_test\.py$", _append_files, _pytest_ids),
    _Runner(r"-m\s+unittest(?:\s|$)", r"(?:^|/)test[^/]*\.py$", _unittest, _unittest_ids),
    _Runner(r"(?:^|[\s/])mocha(?:\s|$)", _JAVASCRIPT, _append_files, _mocha_ids),
    _Runner(
        r"(?:^|[\s/])(?:jest|vitest|ava|tap)(?:\s|$)|\bnode\s.*--test(?:\s|$)",
        _JAVASCRIPT,
        _append_files,
    ),
    _Runner(r"\bgo\s+test(?:\s|$)", r"_test\.go$", _go, _go_ids),
    _Runner(r"\bcargo\s+test(?:\s|$)", r"(?:^|/)tests/[^/]+\.rs$", _cargo, _cargo_ids),
    _Runner(r"(?:^|[\s/])rspec(?:\s|$)", r"_spec\.rb$", _append_files),
    _Runner(r"(?:^|[\s/])phpunit(?:\s|$)", r"Test\.php$", _phpunit),
    _Runner(r"(?:^|[\s/])pest(?:\s|$)", r"Test\.php$", _append_files),
    _Runner(r"(?:^|[\s/])mvnw?\s", _JVM_TEST, _maven, _maven_ids),
    _Runner(r"(?:^|[\s/])gradlew?\s", _JVM_TEST, _gradle, _gradle_ids),
    _Runner(r"(?:^|[\s/])ctest(?:\s|$)", NOTHING, _append_files, _ctest_ids),
)
