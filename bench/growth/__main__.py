"""`python -m bench.growth [PATTERN] [--scale N]` prints each figure. The pattern is searched in group and name."""

import argparse
import re

import uvloop

from bench.growth import SCALE, all_probes, milliseconds, summary, timings
from bench.table import show


async def main(pattern: str, scale: int) -> None:
    chosen, found = [each for each in all_probes() if re.search(pattern, f"{each.group} {each}")], []
    print(f"| what | job grows with | usual | {scale} times | growth | met |\n|---|---|---|---|---|---|")
    async for each in timings(chosen, scale):
        found.append(each)
        times = f"{milliseconds(each.usual)} | {milliseconds(each.large)} | {each.growth:.1f}x"
        met = "yes" if each.is_met else "no"
        print(f"| {each.probe} | {each.probe.grows_with or 'nothing'} | {times} | {met} |", flush=True)
    print()
    show(summary(found))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pattern", nargs="?", default="")
parser.add_argument("--scale", type=int, default=SCALE)
uvloop.run(main(**vars(parser.parse_args())))
