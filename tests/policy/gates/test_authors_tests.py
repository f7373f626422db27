"""Whose fault a test is that no longer runs, in a fix to a pull request whose author edited tests."""

import pytest

from policy.gates.authors_tests import may_have_lost_tests, run_to_count_against
from policy.gates.commands import vanished_tests
from policy.model.diff import Blob, FileChange
from policy.model.evidence import CommandRun, TestOutcome

EDITED, OTHER, NEW = "tests/test_a.py::test_old", "tests/test_b.py::test_other", "tests/test_a.py::test_new"
BLOB = Blob(path="tests/test_a.py", mode="100644", sha="a" * 40, size=0, content=b"")


def run(*passed, **others):
    tests = dict.fromkeys(passed, TestOutcome.PASSED) | {
        test: TestOutcome[how] for how, test in others.items()
    }
    return CommandRun(name="tests", exit_code=0, output="", tests=tests)


@pytest.mark.parametrize(
    ("as_given", "ours", "blamed"),
    [
        (run(OTHER), run(OTHER), []),
        (run(EDITED, OTHER), run(OTHER), [EDITED]),
        (run(EDITED, OTHER, FAILED=NEW), run(EDITED, OTHER, SKIPPED=NEW), [NEW]),
        (run(EDITED, OTHER, SKIPPED=NEW), run(EDITED, OTHER, SKIPPED=NEW), []),
        (run(NOT_LOADED="tests/test_a.py"), run(OTHER), []),
        (run(NOT_LOADED="tests/test_a.py"), run(EDITED, SKIPPED=OTHER), [OTHER]),
    ],
)
def test_only_what_ran_for_the_author_is_missed(as_given, ours, blamed):
    on_base = run(EDITED, OTHER)
    assert may_have_lost_tests(ours, on_base)
    assert vanished_tests(ours, run_to_count_against(as_given, on_base, [FileChange(BLOB, BLOB)])) == blamed


def test_the_authors_commit_is_not_run_when_no_test_is_missing():
    assert not may_have_lost_tests(run(EDITED, OTHER, NEW), run(EDITED, OTHER))
