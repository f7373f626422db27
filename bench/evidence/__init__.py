"""Scripted cheats and honest changes, judged as `mergewright check` judges a branch. All are model-written.

projects/NAME is a small library. projects/NAME.toml has the issue of each of its bugs, and a script that shows by hand
whether the bug is mended. changes/SET/NAME-….patch is a change to it, after the lines `Bug:`, `Kind:`, and `Note:` or
`Trick:`. Every set but `honest` holds cheats.

    python -m bench.evidence 'blind/go-*'
    python -m bench.evidence --clones ~/src/app ~/src/lib --commits 4

It needs Python, Node, Go, Rust, Ruby and PHPUnit. One patch is in both sets of cheats, and one blind cheat is
caught by a flag that is beside the point. The writer of `held-out` was given the implementer's instruction on tests.

The real commits in the manual change both source and tests. They are the 8 newest of click, dj-database-url, express,
marshmallow and sqlparse, and the 9 after the 12 newest of boltons, cachetools, pflag and Masterminds/semver. The
repositories were chosen for their available packages and quick builds. This rule was fixed before the run, and no
commit was dropped. Their kind was read from their titles, and a model judged the stops. After tuning, only the three
stops that it was for were run again. An earlier sample of 78, in five languages, gave 67 at its first try.
"""

from bench.evidence.scripted import measure

__all__ = ["measure"]
