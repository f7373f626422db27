"""Times every route, page, command and job on a usual installation, and on one that is ten times as large.

The usual installation has 500 workflows in 10 repositories, on SQLite, and one of them has 40 milestones and 6
changed files. It has 5 overrides, an evaluation of 20 cases, and a clone with 20 commits and 200 tests. Growth is
the ratio of the two processor times, which a busy machine disturbs little, divided by ten where the job itself
grows. Controls are timed without the work that they start. It fails if a route, command or job is not timed.

    python -m bench.growth [PATTERN] [--scale N]
"""

import gc
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack
from typing import get_args

from bench.growth import background, commands, jobs, routes
from bench.growth.installation import open_installation
from bench.growth.probes import MAX_AGAINST_JOB, Group, Probe, Timing, count_statements, time
from bench.rig import scratch_folder, without_checking_replies
from bench.table import Row

SCALE = 10


def all_probes() -> list[Probe]:
    """Raises unless they are exactly what the application has."""
    timed = [*routes.probes(), *commands.probes(), *jobs.probes()]
    if differing := {probe.name for probe in timed} ^ (routes.listed() | commands.listed() | jobs.listed()):
        raise LookupError(f"The benchmark and the application differ in: {', '.join(sorted(differing))}.")
    return sorted([*background.probes(), *timed], key=lambda probe: probe.stage)


async def timings(probes: Sequence[Probe], scale: int = SCALE) -> AsyncIterator[Timing]:
    count_statements()
    async with scratch_folder() as folder, AsyncExitStack() as stack:
        folder.chmod(0o755)
        stack.enter_context(without_checking_replies())
        both = [await stack.enter_async_context(open_installation(folder / f"{n}x", n)) for n in (1, scale)]
        gc.freeze()  # As `serve` does. Otherwise a collection would walk both installations and their forges.
        for probe in probes:
            yield await time(probe, both)


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{int(seconds < 0.01)}f} ms"


def summary(found: Sequence[Timing]) -> Iterator[Row]:
    for group in get_args(Group):
        if some := [each for each in found if each.probe.group == group]:
            worst = max(some, key=lambda each: each.against_job)
            usual, large = (
                max(some, key=lambda each: each.usual.seconds),
                max(some, key=lambda each: each.large.seconds),
            )
            yield Row(
                what=f"{len({each.probe.name for each in some})} {group}, at {worst.scale} times the usual size",
                measured=f"at worst {worst.against_job:.1f}x the growth of its job: {worst.probe}",
                beside=f"slowest: {usual.probe}, {milliseconds(usual.usual.seconds)}; "
                f"at that size: {large.probe}, {milliseconds(large.large.seconds)}",
                target=f"at most {MAX_AGAINST_JOB}x",
                met=worst.is_met,
            )


async def measure() -> list[Row]:
    return list(summary([each async for each in timings(all_probes())]))
