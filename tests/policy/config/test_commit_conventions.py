"""The form of commit messages, as it is inferred from a repository's history."""

from dataclasses import replace

import pytest

from policy.config.keys import Policy
from policy.config.policy_file import effective_policy
from policy.git.commits import build_message
from tests.support.scenario.driver import Scenario
from tests.support.scenario.events import reach

SIGNED = "Add it\n\nSigned-off-by: A <a@example.com>\n"


@pytest.mark.parametrize(
    ("history", "file", "title", "subject", "is_signed"),
    [
        (["feat(x): add it"] * 8 + ["Release"] * 2, "", "Add units", "fix: add units", False),
        (["feat: add it"] * 10, "", "HTTP is slow", "fix: HTTP is slow", False),
        (["feat: add it"] * 10, "", "docs(api): say so", "docs(api): say so", False),
        (["feat: Add it"] * 10, "", "Add units", "fix: Add units", False),
        (["feat: add it"] * 7 + ["net: add it"] * 3, "", "Add units", "Add units", False),
        (["feat: add it"] * 9, "", "Add units", "Add units", False),
        (["feat: add it"] * 10, 'commit_title = "{title}"', "Add units", "Add units", False),
        ([SIGNED] * 10, "", "Add units", "Add units", True),
        ([SIGNED] * 10, "sign_off = false", "Add units", "Add units", False),
    ],
)
def test_commits_follow_the_history_unless_the_policy_says_otherwise(
    history, file, title, subject, is_signed
):
    scenario = Scenario()
    scenario.play(reach("ci_running"))
    policy = effective_policy(Policy(), {".mergewright.toml": file.encode()}, [], history)
    workflow = replace(scenario.workflow, base=replace(scenario.workflow.base, policy=policy))

    message = build_message(workflow, title, "", "Us <us@example.com>")
    assert (message.splitlines()[0], "Signed-off-by: Us" in message) == (subject, is_signed)
