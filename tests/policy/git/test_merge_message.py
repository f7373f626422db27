"""The message of the commit that lands."""

from dataclasses import replace

import pytest

from policy.git.commits import merge_message
from tests.support.scenario.events import played, pull_becomes, reach

US, ANN = "Mergewright <bot@example.com>", "Ann <ann@example.com>"


def message(title="Better title", authors=(), squash_body="commits", numbers_merges=True, **facts):
    workflow = played(reach("ci_running"), pull_becomes(title=title), **facts)
    repository = replace(workflow.base.repository, squash_body=squash_body, numbers_merges=numbers_merges)
    workflow = replace(workflow, base=replace(workflow.base, repository=repository))
    return merge_message(workflow, US, authors, "The report. Closes #1")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "Better title (#2)\n"),
        ({"title": "Better title (#2)"}, "Better title (#2)\n"),
        ({"numbers_merges": False}, "Better title\n"),
        ({"title": "Fixes #1"}, "Fixes ticket #1 (#2)\n"),
        ({"squash_body": "description"}, "Better title (#2)\n\nThe report. Closes ticket #1\n"),
        (
            {"authors": (US, ANN, "closes #1 <x@example.com>", "no address")},
            f"Better title (#2)\n\nCo-authored-by: {ANN}\n",
        ),
        (
            {"authors": (ANN,), "sign_off": True},
            f"Better title (#2)\n\nSigned-off-by: {US}\nCo-authored-by: {ANN}\n",
        ),
    ],
)
def test_it_follows_the_pull_request_and_the_settings(given, expected):
    assert message(**{"squash_body": "blank", **given}) == expected


def test_by_default_the_body_is_that_of_our_first_commit():
    assert message().endswith("\n\nRefs #1\n")


def test_a_title_that_the_rules_refuse_gives_way_to_ours():
    assert message(commit_patterns=("^fix: ",)).startswith("fix: ")
