"""Tells tests and programs from other files, by their paths."""

import re

from policy.config.keys import Policy
from policy.model.diff import SUBMODULE, Blob
from policy.path_patterns import matches

_HELPERS = (
    "tests.rs",
    "/{support,testing}/",
    "test{,_,-}{util,utils,helpers,support}/",
    "{jest,vitest}.setup.*",
)
_FIXTURES = (
    "{fixtures,__fixtures__,test-fixtures,snapshots,golden,goldens,expected,test_data,test-data}/",
    "*.{snap,golden,ambr,expected}",
    "*.{approved,verified,expected}.*",
)
_PROGRAM = re.compile(
    r"(?<!\.d)\.(?:py|pyx|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|rb|php|cs|fs|swift|dart|exs?|lua|pl|pm|r"
    r"|c|cc|cpp|cxx|h|hpp|m|zig|hs|ml|clj|erl|jl|sh|bash)$"
)


def is_test_file(policy: Policy, blob: Blob) -> bool:
    elsewhere = _HELPERS if is_program(blob.path) else (*_HELPERS, *_FIXTURES)
    return blob.mode != SUBMODULE and (matches(policy.test_paths, blob.path) or matches(elsewhere, blob.path))


def is_program(path: str) -> bool:
    """Whether a file is code that tests can run, unlike settings, data and declarations of types."""
    return bool(_PROGRAM.search(path))
