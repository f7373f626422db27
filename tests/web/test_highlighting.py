import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markupsafe import Markup, escape

from controller.web.page.highlighting import highlight_diff
from policy.text.patches import split_patch
from tests.support.repos import Executable, make_repo


def test_a_patch_is_read_into_files_with_their_line_numbers(tmp_path):
    kept = "".join(f"line {number}\n" for number in range(20))
    repo = make_repo(tmp_path, {"old name.txt": kept, "a b/q.sql": "-- a/one\r\nkept\r\n", "run": "x"})
    changes = {
        "old name.txt": None,
        "größe.txt": kept,
        "a b/q.sql": "kept\r\n++ b/two\u202e",
        "run": Executable("x"),
    }
    repo.commit({**changes, 'q"uote.png': b"\0"})

    files = highlight_diff(split_patch(repo.git("diff", "-M", "HEAD~")))

    assert [(file.path, file.notes) for file in files] == [
        ("a b/q.sql", []),
        ("größe.txt", ["rename from old name.txt"]),
        ('q"uote.png', ["new file", "binary"]),
        ("run", ["old mode 100644", "new mode 100755"]),
    ]
    assert [
        (line.kind, line.old, line.new, Markup(line.text).striptags()) for line in files[0].lines[1:4]
    ] == [
        ("removed", 1, None, "-- a/one"),
        ("same", 2, 1, "kept"),
        ("added", None, 2, "++ b/two\u27e8U+202E\u27e9"),
    ]


def test_a_change_of_line_endings_is_named_on_each_changed_line():
    (file,) = highlight_diff(split_patch("diff --git a/a b/a\n@@ -1,2 +1,2 @@\n-one\r\n+one\n same\r\n"))
    assert ([line.ending for line in file.lines[1:]], file.notes) == (
        ["CRLF", "LF", ""],
        ["line endings differ"],
    )


def added(name, lines):
    return f"diff --git a/{name} b/{name}\n@@ -0,0 +1 @@\n" + "".join(f"+{line}\n" for line in lines)


@pytest.mark.parametrize("code", [0x3164, 0xFE00, 0xE0100, 0x200B, 0x2028])
def test_a_character_that_can_hide_code_is_spelled_out(code):
    (file,) = highlight_diff(split_patch(added("a.txt", [f"const a{chr(code)} = 1"])))
    assert Markup(file.lines[1].text).striptags() == f"const a\u27e8U+{code:04X}\u27e9 = 1"


@given(
    st.lists(st.text("<>&\"'/*#` ab", max_size=12), min_size=1, max_size=6),
    st.sampled_from(["py", "html", "md"]),
)
def test_highlighting_changes_no_character(lines, suffix):
    (file,) = highlight_diff(split_patch(added(f"a.{suffix}", lines)))
    shown = [re.sub("</?span[^>]*>", "", str(escape(line.text))) for line in file.lines[1:]]
    assert not any("<" in line for line in shown) and [html.unescape(line) for line in shown] == lines
