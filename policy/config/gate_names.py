"""The names of the built-in gates. Any other gate is one of the repository's commands."""

from enum import StrEnum


class GateName(StrEnum):
    """A built-in gate, as users see it and as workflows store it."""

    NON_EMPTY = "non-empty"
    FORBIDDEN_PATHS = "forbidden-paths"
    SIZE = "size"
    ESCAPE = "escape"
    SECRETS = "secrets"
    APPROVAL = "approval"
    TEST_INTEGRITY = "test-integrity"
    DIFF_FLAGS = "diff-flags"
    CONFLICTS = "conflicts"
    KEPT = "kept"
    SETUP = "setup"
    PROOF = "proof"
    BASE_TESTS = "base-tests"
    FLAKY_TESTS = "flaky-tests"
    HUNKS = "hunks"
    REVIEW = "review"
    CI = "ci"
