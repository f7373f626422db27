"""Runs the probes on a scratch repository, prints each result, and cleans up.

The probes work on branches `ai/doctor-<id>-…`, which share no history with the repository's and hold no CI
definition. Their label is `doctor-<id>`, so a running server starts nothing.
"""

import asyncio
import re
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TextIO

from adapters.forges.http import observe_responses
from adapters.forges.protocol import Forge, NotFound
from adapters.forges.recording import Recording
from adapters.forges.registry import open_forge, open_scratch
from adapters.forges.scratch import SCRATCH_TOPIC, Scratch
from adapters.git.errors import GitError
from adapters.git.scratch import ScratchClone
from controller.settings import Settings
from controller.setup.live.probes import PROBES, Probe
from controller.setup.live.trial import FORGE_ERRORS, Differs, LagMeter, Skipped, Trial
from controller.user_input import UsageError
from policy.text.characters import printable
from policy.text.redaction import Redactor
from sandbox.network import Network

_TARGET = re.compile(r"([^:]+):([\w.+-]+(?:/[\w.+-]+)+)", re.ASCII)
_MAX_TEXT = 600
_OTHER_INTERRUPTS = (signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True, slots=True)
class ProbeResult:
    """One line of the report."""

    probe: str
    result: Literal["ok", "differs", "skipped"]
    text: str
    seconds: float = 0.0
    lag: float = 0.0


class _Report:
    """Prints results, redacted, and notes them in the recording."""

    def __init__(self, redact: Callable[[str], str], recording: Recording) -> None:
        self.results: dict[str, ProbeResult] = {}
        self._redact, self._recording = redact, recording

    def add(self, found: ProbeResult) -> None:
        self.results[found.probe] = found
        self._recording.note(**asdict(found))
        text = printable(" ".join(self._redact(found.text).split()))
        lag = f" Lag: {found.lag:.1f} s." if found.lag else ""
        shown = text if found.probe == "clean-up" else text[:_MAX_TEXT]
        print(f"{found.result:<8}{found.probe:<19}{found.seconds:>5.1f} s  {shown}{lag}", flush=True)

    def finish(self) -> bool:
        counts = Counter(one.result for one in self.results.values())
        slowest = max(self.results.values(), key=lambda one: one.lag)
        lag = (
            f"The longest lag was {slowest.lag:.1f} s, in {slowest.probe}."
            if slowest.lag
            else "No lag was seen."
        )
        seconds = sum(one.seconds for one in self.results.values())
        print(
            f"\n{counts['ok']} ok, {counts['differs']} differ, {counts['skipped']} skipped, in {seconds:.0f} s. {lag}"
        )
        return not counts["differs"]


async def probe_forge(settings: Settings, target: str, record: Path | None) -> bool:
    """Print each probe's result, and return whether none differs. `target` is `<forge name>:<path>`."""
    named = _TARGET.fullmatch(target)
    if not named or named[1] not in settings.forges:
        forges = ", ".join(settings.forges) or "none, and `mergewright init` adds one"
        raise UsageError(
            f"--live takes <forge name>:<path>, such as github:acme/scratch. Your forges: {forges}."
        )
    name, path = named.groups()
    network, recording, lag = settings.network.resolved(), Recording(), LagMeter()
    async with AsyncExitStack() as stack:
        stack.enter_context(observe_responses(lag.observe))
        if record:
            stack.enter_context(observe_responses(recording.add_exchange))
        forge = await stack.enter_async_context(
            aclosing(open_forge(name, settings.forges[name], network, time.time))
        )
        redact = Redactor(lambda: [*settings.secrets(), *forge.secrets()])
        if record:
            stack.callback(recording.write, stack.enter_context(_create(record)), redact)
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="mergewright-doctor-")))
        scratch = open_scratch(settings.forges[name].kind, forge, path)
        trial = await _begin(forge, path, scratch, network, folder, lag)
        return await _run(trial, _Report(redact, recording))


def _create(record: Path) -> TextIO:
    try:
        record.touch(0o600)
        return record.open("w", encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"Cannot write {record}: {error.strerror}. Name another file for --record."
        ) from None


async def _begin(
    forge: Forge, path: str, scratch: Scratch, network: Network, folder: Path, lag: LagMeter
) -> Trial:
    """Open the scratch repository, or refuse one that the probes must not write to. It only reads."""
    try:
        topics = await scratch.topics()
    except NotFound as error:
        raise UsageError(
            f"{path} is out of reach. Check its name, and let Mergewright into it. {error}"
        ) from None
    if SCRATCH_TOPIC not in map(str.casefold, topics):
        raise UsageError(
            f"{path} lacks the topic {SCRATCH_TOPIC}, so nothing was written. The probes leave a closed issue and "
            "closed pull requests behind: make a repository for them, and give it that topic."
        )
    host = forge.code_host(path)
    trial = Trial(
        forge, path, await host.describe(), scratch, ScratchClone(folder, network, host.remote), lag
    )
    await trial.clone.create()
    try:
        heads = await trial.until(
            "git to take the token", lambda: trial.clone.heads(trial.repository.default_branch)
        )
    except Differs as error:
        raise GitError(str(error)) from None
    if not heads:  # The first branch that is pushed would become the default.
        raise UsageError(
            f"{path} is empty, so nothing was written. Give it a first commit, such as a README."
        )
    return trial


async def _run(trial: Trial, report: _Report) -> bool:
    loop, probing = asyncio.get_running_loop(), asyncio.create_task(_run_probes(trial, report))
    for number in _OTHER_INTERRUPTS:
        loop.add_signal_handler(number, probing.cancel)
    try:
        await probing
    except asyncio.CancelledError:
        print(f"Interrupted. Removing what is named {trial.name}; a second Ctrl-C leaves it.", flush=True)
    finally:
        cleaning = asyncio.create_task(_result(Probe("clean-up", None, _clean_up), trial))
        with suppress(asyncio.CancelledError):  # The first Ctrl-C may come only now.
            await asyncio.shield(cleaning)
        report.add(await cleaning)
        for number in _OTHER_INTERRUPTS:
            loop.remove_signal_handler(number)
    return not probing.cancelled() and report.finish()


async def _run_probes(trial: Trial, report: _Report) -> None:
    for probe in PROBES:
        if probe.needs and report.results[probe.needs].result != "ok":
            report.add(ProbeResult(probe.name, "skipped", f"It needs the probe '{probe.needs}'."))
        else:
            report.add(await _result(probe, trial))


async def _clean_up(trial: Trial) -> str:
    if left := await trial.clean_up():
        raise Differs(f"Remove by hand: {'; '.join(left)}.")
    return "No branch, label or rule is left, and the issue and pull requests are closed."


async def _result(probe: Probe, trial: Trial) -> ProbeResult:
    started = time.monotonic()
    result: Literal["ok", "differs", "skipped"]
    try:
        result, text = "ok", await probe.run(trial)
    except Skipped as reason:
        result, text = "skipped", str(reason)
    except (Differs, *FORGE_ERRORS) as error:
        result, text = "differs", str(error)
    lag = trial.lag.take()
    return ProbeResult(probe.name, result, text, round(time.monotonic() - started, 2), round(lag, 2))
