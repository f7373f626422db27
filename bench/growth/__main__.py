"""`python -m bench.growth [PATTERN] [--scale N]` prints each figure. The pattern is searched in group and name."""

import argparse
import re

import uvloop

from bench.growth import SCALE, all_probes, milliseconds, summary, timings
from bench.growth.probes import Timing
from bench.table import show


def line_of(timing: Timing) -> str:
    formats = (milliseconds, milliseconds, "{:.0f}".format, "{:.0f}".format)
    costs = (
        f"{shown(a)}, {shown(b)}" for shown, a, b in zip(formats, timing.usual, timing.large, strict=True)
    )
    verdict = f"{timing.growth:.1f}x | {'yes' if timing.is_met else 'no'}"
    return f"| {timing.probe} | {timing.probe.grows_with or 'nothing'} | {' | '.join(costs)} | {verdict} |"


async def main(pattern: str, scale: int) -> None:
    chosen, found = [each for each in all_probes() if re.search(pattern, f"{each.group} {each}")], []
    print(f"Each cell has the usual size, and then {scale} times that.\n")
    print("| what | job grows with | time | processor | statements | forge requests | growth | met |")
    print("|---" * 8 + "|")
    async for each in timings(chosen, scale):
        found.append(each)
        print(line_of(each), flush=True)
    print()
    show(summary(found))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pattern", nargs="?", default="")
parser.add_argument("--scale", type=int, default=SCALE)
uvloop.run(main(**vars(parser.parse_args())))
