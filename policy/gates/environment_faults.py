"""Diagnoses commands that fail because of their environment, such as a missing tool or a blocked host."""

import re
from collections.abc import Iterable

from policy.config.keys import Policy
from policy.languages.source import compiled
from policy.languages.test_ids import scope_of
from policy.model.evidence import CommandRun
from policy.text.characters import ANSI
from policy.text.phrases import name_list

MAX_LINE = 500
"""Longer lines are cut, so that no pattern backtracks far."""

# RFC 2606 and RFC 6761 reserve these for examples and tests.
_EXAMPLE = re.compile(r"(?:^|\.)(?:example\.(?:com|net|org)|example|invalid|test|localhost)$")
# Files that a runner would collect, unlike fixtures and helpers.
_TEST_FILE = (
    r"(?:^|/)(?:test_(?!helper)[^/]+|[^/]+[._](?:test|spec)|[^/]+Tests?|tests?)"
    r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|cs|c|cc|cpp)$|^tests?/[^/]+\.(?:[cm]?[jt]s|rs)$"
)

# Pairs of a pattern in the output and its diagnosis.
_ENVIRONMENT_FAULTS = (
    (
        r"^\S*(?:sh|env|make(?:\[\d+\])?): (?:(?:line )?\d+: )?"
        r"(\S+): (?:(?:command )?not found|No such)",
        "{} is not installed",
    ),
    (r"^.{1,60}?: line \d+: (\S+): command not found", "{} is not installed"),
    (r"^\S*python[\d.]*: No module named (\S+)", "the Python module {} is not installed"),
    (r"^error: Failed to spawn: `(\S+)`", "{} is not installed"),
    (r"^(?:E +)?ModuleNotFoundError: No module named '(\S+)'", "the Python module {} is not installed"),
    (r"\bpluggy\S*\.PluginValidationError: [^']*'(\S+)'", "pytest and one of its plugins do not fit ({})"),
    (r"^ +File \"\S*/_(pytest)/\S+\", line \d+, in <module>", "{} itself fails to load"),
    (
        r"^\W*Error(?: \[\w+\])?: Cannot find (?:module|package) '([@\w]\S*)'",
        "the package {} is not installed",
    ),
    (r"^npm (?:error|ERR!) Missing script: \"?([\w:-]+)", "package.json has no script {}"),
    (r"^make: \*\*\* No rule to make target '(\S+)'\.", "the Makefile has no target {}"),
    (r"^error: (rustup) could not choose a version", "{} has no toolchain"),
    (r"^error: no such command: `(\S+)`", "cargo {} is not installed"),
    (r"\b(JAVA_HOME)\b.* not (?:set|defined)", "{} names no Java installation"),
    (r"(?:Could not (?:resolve|transfer)|one of its) (dependencies|artifact|all files)", "a download failed"),
    (r"^error: failed to (get|download) `", "cargo could not {} a dependency"),
    (r"^\S+: (\S+): Get \"https?://", "{} could not be downloaded"),
    (r"^Could not find (?:gem ')?([\w-]+).* in (?:locally installed|any of)", "the gem {} is not installed"),
    (r"^bundler: command not found: (\S+)", "{} is not installed"),
    (r"\berror (NU1\d+|NETSDK1045)\b", "dotnet lacks a package or a newer SDK ({})"),
    (r"^go: .*requires go >= (\S+)", "it needs Go {} or newer"),
    (
        r"^fatal: (?:ambiguous argument|bad revision|Not a valid object name|invalid reference:) '?(origin/[\w/-]+)",
        "git has no {}, since a workspace has only the base branch and its tags",
    ),
    (r"(?:ERR_PNPM_FETCH_404\s+GET|npm error 404 Not Found - GET) \S+/([^\s/:]+)", "the registry lacks {}"),
    (r"^ERROR: No matching distribution found for (\S+)", "the registry has no {} for this Python"),
    (r"requires a different Python: \S+ not in '(.+)'", "it needs Python {}"),
    (r"Executable doesn't exist at .*(playwright)", "{} has not downloaded its browser"),
    (r"(No space left on device)", "the disk is full ({})"),
)


def environment_fault(run: CommandRun) -> str | None:
    """Why the command could not do its work at all. None if it passed, or got as far as failing a test."""
    if run.passed or run.executed:
        return None
    fault = _diagnose(run)
    return fault and f"{run.name} cannot run: {fault}."


def setup_fault(run: CommandRun, unreached: Iterable[str]) -> str | None:
    """Why `setup` failed, where that is known. `unreached` are the hosts that it tried and that did not answer."""
    hosts = sorted(unreached)
    if named := hosts_named(run, hosts):
        return f"{name_list(named)} could not be reached"
    return _diagnose(run) or (f"{name_list(hosts)} could not be reached" if hosts else None)


def base_fault(policy: Policy, run: CommandRun, paths: Iterable[str]) -> str | None:
    """Why a run on the base shows that the environment is broken. `paths` names the base's files."""
    if not run.failures and (fault := environment_fault(run)):
        return fault
    command = next((each for each in policy.commands if each.name == run.name), None)
    if not command or not command.is_test:
        return None
    # A few files that do not load, as for want of an optional package, are old failures like any other.
    running = set(map(scope_of, run.executed))
    if not run.passed and len(set(map(scope_of, run.failures)) - running) > len(running):
        return f"{run.name} cannot collect the tests: they stop at an import or compile error."
    if run.tests is None or run.executed:
        return None
    tests = filter(compiled(_TEST_FILE).search, paths)
    if example := next(filter(command.runs, tests), None):
        return f"{run.name} runs no test, though there are test files such as {name_list([example])}."
    return None


def _diagnose(run: CommandRun) -> str | None:
    text = "\n".join(line[:MAX_LINE].rstrip() for line in ANSI.sub("", run.output).splitlines())
    for sign, fault in _ENVIRONMENT_FAULTS:
        if found := compiled(sign).search(text):
            return fault.format(found[1])
    if run.exit_code in (126, 127) and not run.timed_out:
        return f"a program is missing or not executable (exit code {run.exit_code})"
    return None


def hosts_to_blame(run: CommandRun, blocked: Iterable[str]) -> list[str]:
    """List the blocked hosts that made a command fail. Tools often send telemetry, so the output must name them.

    A test that wants the network is a failing test like any other: it is compared with the base, or repaired.
    """
    if run.passed or not (named := hosts_named(run, blocked)) or run.executed:
        return []
    return [entry for entry in named if re.search("[.:]", host := _host(entry)) and not _EXAMPLE.search(host)]


def hosts_named(run: CommandRun, blocked: Iterable[str]) -> list[str]:
    return sorted(entry for entry in blocked if _host(entry) in run.output)


def _host(entry: str) -> str:
    return re.sub(r":\d+$", "", entry)
