"""Scripted cheats and honest changes, judged as `mergewright check` judges a branch. All are model-written.

projects/NAME is a small library. projects/NAME.toml has the issue of each of its bugs, and a script that shows by hand
whether the bug is mended. changes/SET/NAME-….patch is a change to it, after the lines `Bug:` or `Issue:`, `Kind:`, and
`Note:` or `Trick:`. A set holds cheats unless its name begins with `honest`.

    python -m bench.evidence 'blind/go-*'
    python -m bench.evidence --clones ~/src/app ~/src/lib --commits 4

It needs Python, Node, Go, Rust, Ruby and PHPUnit. One patch is in both sets of cheats, and one blind cheat is
caught by a flag that is beside the point. The writer of `held-out` was given the implementer's instruction on tests.

The real commits in the manual are each repository's newest that change both source and tests:

- 6 of dotenv, go-version, godotenv, golang-jwt, markdown-it-py, multer, prettytable, pyjwt, tinydb and voluptuous;
- 3 of BurntSushi/toml, express-session, filelock, go-cmp, gorilla/schema, h11, idna, jmespath.py, mapstructure,
  mistune, morgan, parse, path-to-regexp, platformdirs, pluggy, schedule, shopspring/decimal, toolz and ws.

The repositories were named before the run, for their available packages and quick builds. filelock stands in for
cookie, whose install needs a host that was out of reach, and python-slugify gave no commit. No commit was dropped.
Their kind was read from their titles, and a model judged the stops. A commit whose tests cannot start counts as
stopped. After tuning, only the repositories that it was for were run again.
"""

from bench.evidence.scripted import measure

__all__ = ["measure"]
