"""What counts as a comment in each language."""

import pytest

from policy.languages.comments import without_comments

SUFFIXES = {
    "#": "py pyi rb sh bash pl pm r ex exs jl cr nim php",
    "//": "js jsx mjs cjs ts tsx mts cts vue svelte go rs c h cc cpp cxx hpp m java kt scala groovy cs swift dart "
    "zig php",
    "--": "lua hs elm sql",
}


@pytest.mark.parametrize(
    ("suffix", "sign"), [(each, sign) for sign, suffixes in SUFFIXES.items() for each in suffixes.split()]
)
def test_a_comment_goes_and_a_string_stays(suffix, sign):
    code = f'x = "a {sign} b" '
    assert without_comments(f"{code}{sign} Why.\n", f"a.{suffix}") == f"{code}\n"


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.go", "x := `\\`"),
        ("a.rs", 'let x = r#"a"b // c"#;'),
        ("a.rs", "fn f(x: &'a str) {"),
        ("a.c", "int x = 1'000;"),
        ("a.js", "return /a\\//.test(x);"),
        ("a.js", "x = /['\"]/;"),
        ("A.java", 'x = a ?\n  """\n  // Text.\n  """ : b;'),
    ],
)
def test_a_comment_is_found_after_unusual_quotes(path, code):
    assert without_comments(f"{code}// Why.\n", path) == f"{code}\n"


def test_what_a_heredoc_interpolates_is_code():
    code = "x = <<~A\n  #{name}\nA\n"
    assert without_comments(code, "a.rb") == code
