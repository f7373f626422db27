import sys
from collections import Counter

from tests.resilience.simulation.story import simulate

first, count = map(int, sys.argv[1:])
totals, failed = Counter(), []
for seed in range(first, first + count):
    story = simulate(seed)
    totals += story.tally
    if story.violations:
        failed.append(seed)
        print(f"seed {seed}:", *story.violations, sep="\n  ", flush=True)
for name, number in sorted(totals.items()):
    print(f"{number:8} {name}")
print(f"{count} seeds, {len(failed)} with a violation")
sys.exit(bool(failed))
