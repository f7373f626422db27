import pytest

from policy.text.commands import parse_commands

HELP = [("help", "")]


@pytest.mark.parametrize(
    ("comment", "commands"),
    [
        ("/ai stop", [("stop", "")]),
        ("\ufeff  /AI \xa0 Stop. \r\n", [("stop", "")]),
        ("Looks good.\n/ai merge, please!\nThanks", [("merge", "")]),
        ("- a point\n/ai approve", [("approve", "")]),
        ("> /ai stop\n\n/ai approve\n/ai merge", [("approve", ""), ("merge", "")]),
        ("/ai start", [("start", "")]),
        ("/ai start Plan-Only", [("start", "plan-only")]),
        ("/ai start merge\r\nKeep the API.", [("start", "merge"), ("feedback", "Keep the API.")]),
        ("/ai retry\n\nUse `x`.<!-- no -->", [("retry", ""), ("feedback", "Use `x`.")]),
        ("/ai budget $25.50", [("budget", "25.50")]),
        ("/ai budget 7,5 USD", [("budget", "7.5")]),
        ("/ai Override Checked by hand", [("override", "Checked by hand")]),
        ("/ai override\nIt works", [("override", "It works")]),
        ("/ai stop using the old API", [("feedback", "stop using the old API")]),
        ("/ai start with the parser", [("feedback", "start with the parser")]),
        ("/ai use this:\n```\n/ai stop\n```", [("feedback", "use this:\n\n```\n/ai stop\n```")]),
        ("/ai\nRename it", [("feedback", "Rename it")]),
        ("/ai 请修复", [("feedback", "请修复")]),
        ("/ai", HELP),
        ("/ai stpo", HELP),
        ("/ai merge?", HELP),
        ("/ai start drfat", HELP),
        ("/ai override", HELP),
        ("/ai budget", HELP),
        ("/ai budget -5", HELP),
        ("/ai budget nan", HELP),
    ],
)
def test_commands_are_read_as_people_type_them(comment, commands):
    assert [(command.name, command.argument) for command in parse_commands(comment)] == commands


@pytest.mark.parametrize(
    "comment",
    [
        "say /ai merge",
        "/aim merge",
        "\\/ai merge",
        "> /ai merge",
        "> they said\n/ai merge",
        "- /ai merge",
        "`/ai merge`",
        "`a\n/ai merge\n`",
        "```\n/ai merge",
        "    /ai merge",
        "<!--\n/ai merge\n-->",
        "<blockquote>\n\n/ai merge\n\n</blockquote>",
        "<pre>\n/ai merge\n</pre>",
        "<code>\n/ai merge\n</code>",
        "<div hidden>\n\n/ai merge",
        "```\n\0/ai merge\n```",
    ],
)
def test_nothing_in_quotes_code_or_hidden_text_counts(comment):
    assert parse_commands(comment) == []
