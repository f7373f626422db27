"""The command `mergewright policy check`. It reads the working tree, so an uncommitted file can be tried."""

import os
import subprocess
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

from cyclopts import App

from controller.cli.command import Config, command
from controller.cli.exits import Exit, refuse_without_linux
from controller.cli.policy_sources import identify, sources
from controller.settings.loader import find_settings, load_settings
from controller.user_input import UsageError, read_start
from policy.config.gate_names import GateName
from policy.config.keys import POLICY_FILE, Policy
from policy.config.policy_file import effective_policy, files_to_read, policy_warnings
from policy.gates.commands import proof_candidates
from policy.text.characters import printable

if sys.platform == "linux":
    from controller.cli.rehearsal import propose_setup, rehearse

MAX_BYTES = 2 << 20
VALUE_WIDTH = 44
_WRAPPER = textwrap.TextWrapper(93, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)

app = App(name="policy")


@app.command
@command
async def check(
    repo: Path | None = None,
    /,
    *,
    run: bool = False,
    agent: bool = False,
    repository: str | None = None,
    config: Config = None,
) -> Exit:
    """Validate a policy file, and show the gates in force and where each value comes from.

    Args:
        repo: A checkout, or the policy file itself. Default: this folder.
        run: Also rehearse `setup` and the commands in the sandbox, on the last commit and with no model.
        agent: With --run, have an agent work them out first, and print the policy file that results.
        repository: The name that overrides match. Default: what `origin` names. Alone, it needs no checkout.
    """
    if agent and not run:
        raise UsageError("--agent rehearses what the agent proposes; add --run.")
    settings = load_settings(find_settings(config))
    if repository and not (repo or run):
        identity = identify(settings, Path(), repository)
        _print_sources(identity.name, list(sources(settings, identity, {}, [])))
        print(f"Name its checkout too, to see what its own {POLICY_FILE} changes.")
        return Exit.COMPLETED
    repo = repo or Path()
    folder, policy_file = (repo.parent, repo) if repo.is_file() else (repo, repo / POLICY_FILE)
    paths, files = _read_checkout(folder, policy_file)
    identity = identify(settings, folder, repository)
    own = settings.for_repository(identity)
    policy = effective_policy(own.policy, files, paths)
    _print_policy(policy, policy_warnings(own.policy, files), has_file=POLICY_FILE in files)
    _print_sources(identity.name, list(sources(settings, identity, files, paths)))
    if not run:
        return Exit.COMPLETED
    if sys.platform != "linux":
        return refuse_without_linux("policy check --run")
    return await (propose_setup(own, folder) if agent else rehearse(own, folder, policy))


def _read_checkout(folder: Path, policy_file: Path) -> tuple[list[str], dict[str, bytes]]:
    """Return the checkout's paths, and the content of the files that the policy is made from."""
    try:
        paths = _paths_in(folder)
        wanted = {**{name: folder / name for name in files_to_read(paths)}, POLICY_FILE: policy_file}
        files = {
            name: read_start(path.absolute(), MAX_BYTES) for name, path in wanted.items() if path.is_file()
        }
    except OSError as error:
        raise UsageError(
            f"Cannot read {error.filename}: {error.strerror}. Name a checkout or a policy file."
        ) from None
    return paths, files


def _print_policy(policy: Policy, warnings: Iterable[str], *, has_file: bool) -> None:
    print(f"{POLICY_FILE} is valid." if has_file else f"There is no {POLICY_FILE}, so the defaults hold.")
    for note in warnings:
        print(f"Note: {printable(note)}")
    print()
    for name, text in _describe_policy(policy):
        lines = [part for line in printable(text).splitlines() for part in _WRAPPER.wrap(line)]
        print(f"{name:<16} ", f"\n{'':17}".join(lines), sep="")
    print()


def _print_sources(repository: str, rows: list[tuple[str, str, str]]) -> None:
    print(f"Where the values for {printable(repository)} come from:")
    for key, value, source in rows:
        line = " ".join(printable(value).split())
        line = line if len(line) <= VALUE_WIDTH else line[: VALUE_WIDTH - 1] + "…"
        print(f"{key:<22} {line:<{VALUE_WIDTH}} {printable(source)}")
    print(f"{'Every other value' if rows else 'Every value'} is the default.")


def _paths_in(folder: Path) -> list[str]:
    """List the files that a commit of this folder would hold."""
    argv = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(argv, cwd=folder, capture_output=True, check=False)
    if listed.returncode == 0:
        return os.fsdecode(listed.stdout).split("\0")[:-1]
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def _describe_policy(policy: Policy) -> list[tuple[str, str]]:
    def inferred(key: str) -> str:
        return " (inferred)" if key in policy.inferred else ""

    proof = ", ".join(each.name for each in proof_candidates(policy))
    size = f"{policy.max_changed_files} files, {policy.max_file_bytes:,} bytes each, {policy.max_total_bytes:,} in all"
    commands = [
        (
            each.name,
            each.run
            + (" (inferred)" if policy.is_inferred(each) else "")
            + ("" if each.paths == ("**",) else f" (for {', '.join(each.paths)})"),
        )
        for each in policy.commands
    ]
    return [
        ("mode", policy.mode.value),
        ("budget", f"${policy.budget_usd:,.2f} for one workflow"),
        ("setup", policy.setup + inferred("setup") if policy.setup else "none"),
        *[("service", f"{service.name}: {service.run}") for service in policy.services],
        (GateName.NON_EMPTY, "something must change"),
        (GateName.FORBIDDEN_PATHS, ", ".join(policy.forbidden_paths)),
        (GateName.SIZE, f"at most {size}"),
        (GateName.ESCAPE, "no link out of the tree, nested repository or moved submodule"),
        (GateName.SECRETS, "no key or token in added content"),
        (GateName.APPROVAL, ", ".join(policy.approval_paths)),
        (GateName.TEST_INTEGRITY, ", ".join(policy.test_paths)),
        *(commands or [("commands", "none, so only CI can test a change")]),
        (
            GateName.PROOF,
            f"a fix needs a test that fails on the base, run by the command {proof}"
            if proof
            else "a fix needs a person's approval",
        ),
        (GateName.REVIEW, f"no blocker or unmet criterion, in at most {policy.review_rounds} rounds"),
        (GateName.CI, "green for exactly the pushed commit"),
    ]
