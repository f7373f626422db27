"""Runs the checks of `mergewright doctor` concurrently, and prints their results in order."""

import asyncio
import shutil
import sys
import textwrap
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from adapters.forges.onboarding import Diagnostic
from adapters.forges.protocol import ForgeError, TransientForgeError
from adapters.git.errors import GitError
from controller.settings.loader import find_settings, load_settings
from controller.setup import forge_checks, host_checks, organisation_checks, package_mirrors, sandbox_checks
from policy.config.toml_file import BadConfig
from policy.text.characters import printable
from policy.text.redaction import Redactor
from state.errors import DatabaseUnavailable, NewerDatabase

Check = AsyncIterator[Diagnostic] | Diagnostic
"""A check that has still to run, or the result of one."""

CI_AND_SECRETS = Diagnostic(
    "note",
    "Task branches run CI with the repository's secrets, like any branch that a colleague pushes. "
    "Keep deployment secrets to protected branches or environments.",
)
REHEARSAL = Diagnostic(
    "note",
    "No repository's own commands were tried. In a checkout, `mergewright policy check --run` runs its setup "
    "and tests in the sandbox, with no model.",
)
_EXPECTED_ERRORS = (BadConfig, ForgeError, TransientForgeError, GitError, DatabaseUnavailable, NewerDatabase)


class DoctorReport:
    """Prints diagnostics, redacted, and counts the failures."""

    def __init__(self, secrets: Sequence[str] = ()) -> None:
        self.failures = 0
        self._redact = Redactor(lambda: secrets)

    async def run(self, checks: dict[str, Check]) -> None:
        async with asyncio.TaskGroup() as group:
            running = {topic: group.create_task(_collect(check)) for topic, check in checks.items()}
            for topic, task in running.items():
                for finding in await task:
                    self.show(topic, finding)

    def show(self, topic: str, finding: Diagnostic) -> None:
        self.failures += finding.level == "FAIL"
        head = f"{finding.level:<5} {printable(topic):<15} "
        text = printable(" ".join(self._redact(finding.text).split()))
        # A remedy is there to be copied, so only the other lines are wrapped.
        if sys.stdout.isatty() and finding.level != "FAIL" and "`" not in text:
            width = max(shutil.get_terminal_size().columns - len(head), 40)
            lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
            text = f"\n{' ' * len(head)}".join(lines)
        print(head + text, flush=True)

    def finish(self) -> bool:
        print(f"\n{self.failures} to mend." if self.failures else "\nAll is well.")
        return not self.failures


async def _collect(check: Check) -> list[Diagnostic]:
    if isinstance(check, Diagnostic):
        return [check]
    findings = []
    try:
        async for finding in check:
            findings.append(finding)
    except (*_EXPECTED_ERRORS, OSError) as error:
        findings.append(Diagnostic("FAIL", str(error)))
    return findings


async def run_checks(config: Path | None, *, notify: bool = False) -> bool:
    """Print every finding, and return whether none is a failure."""
    path = find_settings(config)
    try:
        settings = load_settings(path)
        is_serving = host_checks.probe_data_dir(settings)
    except BadConfig as error:
        report = DoctorReport()
        report.show("settings", Diagnostic("FAIL", f"{error} The other checks wait for that."))
        return report.finish()
    report = DoctorReport(
        [*settings.secrets(), *(one for forge in settings.forges.values() for one in forge.secrets())]
    )
    async with AsyncExitStack() as stack:
        checks: dict[str, Check] = {
            "settings": host_checks.check_settings_files(settings, path),
            "git": host_checks.check_git(),
            "database": host_checks.check_database(settings),
            **await sandbox_checks.checks(settings, stack, is_serving),
            "registries": package_mirrors.check(settings),
            "server": host_checks.check_server(settings, is_serving),
            **forge_checks.checks(settings, is_serving),
            **organisation_checks.checks(settings, sends=notify),
        }
        await report.run(checks)
    report.show("ci", CI_AND_SECRETS)
    report.show("commands", REHEARSAL)
    return report.finish()
