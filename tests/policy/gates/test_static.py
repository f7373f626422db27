from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.secret_scan import SecretScanner
from policy.config.keys import RESERVED_NAMES
from policy.gates.static import conflict_gate, judge_changes
from policy.model.diff import SUBMODULE, SYMLINK, Blob, FileChange, LeftOut
from policy.model.evidence import GateState
from tests.policy.gates.builders import added, blob, edited, policy_from, unloaded

POLICY = policy_from('forbidden_paths = ["deploy/**", "café/"]\nmax_changed_files = 3\nmax_total_bytes = 500')


def gates(*changes, policy=POLICY, **facts):
    facts = {"left_out": (), "symlinks": {}, "find_secrets": lambda _: (), "from_stranger": False} | facts
    return {gate.name: gate for gate in judge_changes(policy, changes, **facts)}


def held(*changes, **facts):
    return [name for name, gate in gates(*changes, **facts).items() if not gate.passed]


def test_no_command_can_take_a_gates_name():
    assert set(gates()) < RESERVED_NAMES


def test_an_empty_change_says_what_was_left_out():
    result = gates(left_out=[LeftOut("local.py", "ignored")])["non-empty"]
    assert (result.state, result.findings[0].path) == (GateState.FAILED, "local.py")


@pytest.mark.parametrize(
    "path",
    ["deploy/a", "DEPLOY/a", "deploy/a\nb/c", "x\ny/cafe\u0301/a", ".MergeWright.toml", "deploy/\udcff"],
)
def test_a_forbidden_path_is_known_however_it_is_spelled(path):
    assert held(added(path)) == ["forbidden-paths"]


def test_a_link_cannot_stand_in_for_a_forbidden_folder():
    assert held(added("deploy", "docs", SYMLINK)) == ["forbidden-paths"]


def test_the_policy_file_is_forbidden_even_against_the_operators_exception():
    policy = policy_from(forbidden_paths=["!.mergewright.toml"])
    assert held(added(".mergewright.toml"), policy=policy) == ["forbidden-paths"]


def test_an_attribute_that_could_hide_a_files_content_needs_approval():
    old = "*.png filter=lfs\n"
    assert held(edited(".gitattributes", old, f"{old}*.bat eol=crlf\n# a filter=x\n")) == []
    for line in ("*.py filter=lfs", "a\tworking-tree-encoding=UTF-7"):
        assert held(edited("src/.gitattributes", old, old + line)) == ["approval"]


def test_size_allows_exactly_the_limits():
    assert held(added("a"), added("b"), added("c", "x" * 496)) == []
    assert held(added("a"), added("b"), added("c", "x" * 497)) == ["size"]
    assert held(*map(added, "abcd")) == ["size"]


def test_moving_or_deleting_a_large_file_adds_nothing():
    assert held(FileChange(unloaded("a.bin"), unloaded("b.bin")), FileChange(unloaded("c.bin"), None)) == []


def test_content_too_large_to_load_never_passes_unseen():
    roomy = policy_from(max_file_bytes=10 << 20)
    assert held(FileChange(None, unloaded("a.bin")), policy=roomy) == ["secrets"]
    for path, state in (("tests/test_a.py", GateState.NEEDS_APPROVAL), ("package.json", GateState.FLAGGED)):
        results = gates(FileChange(unloaded(path), unloaded(path, "b")), policy=roomy)
        assert (results["secrets"].state, results["test-integrity"].state) == (GateState.FAILED, state)


def test_a_sweep_over_existing_files_asks_and_too_many_new_files_fail():
    sweep = [edited(name, "a\n", "b\n") for name in "abcd"]
    assert gates(*sweep)["size"].state == GateState.NEEDS_APPROVAL
    assert gates(*sweep, added("e", "x" * 501))["size"].state == GateState.FAILED
    assert gates(*map(added, "abcd"))["size"].state == GateState.FAILED


def test_a_table_that_is_generated_again_asks():
    assert gates(edited("a", "x\n", "y\n" * 501), added("b"))["size"].state == GateState.NEEDS_APPROVAL


OURS = "the-services-own-secret-value"
KEYS = [f"gh{'p'}_{sha256(bytes([n])).hexdigest()[:36]}" for n in range(30)]


@pytest.mark.parametrize(
    ("files", "state"),
    [
        ({"tests/key.txt": KEYS[0]}, GateState.NEEDS_APPROVAL),
        ({"tests/key.txt": KEYS[0], "app.py": KEYS[1]}, GateState.FAILED),
        ({"tests/key.txt": OURS}, GateState.FAILED),
        ({"tests/key.txt": f"{KEYS[0]} {OURS}"}, GateState.FAILED),
        ({"tests/key.txt": "\n".join([*KEYS, OURS])}, GateState.FAILED),
    ],
)
def test_a_key_under_a_test_path_asks_unless_it_is_the_services_own(files, state):
    changes = [added(*each) for each in files.items()]
    assert gates(*changes, find_secrets=SecretScanner(lambda: [OURS]).find)["secrets"].state == state


def test_a_changed_assertion_that_holds_a_secret_is_not_quoted():
    old = "def test_a():\n    assert key() == 'a'\n"
    change = edited("test_a.py", old, old.replace("'a'", repr(OURS)))
    result = gates(change, find_secrets=SecretScanner(lambda: [OURS]).find)["test-integrity"]
    assert result.flags and OURS not in str(result)


def test_findings_are_bounded():
    findings = gates(*(added(f"deploy/{number}") for number in range(500)))["forbidden-paths"].findings
    assert (len(findings), findings[-1].message) == (101, "And 400 more.")


@pytest.mark.parametrize(
    ("link", "others", "escapes"),
    [
        ("../b", {}, False),
        ("../..", {}, True),
        ("../../repo/b", {}, True),
        ("/etc", {}, True),
        ("C:\\Users", {}, True),
        ("../.git/config", {}, True),
        ("link", {}, True),
        ("../root/..", {"root": "."}, True),
        ("../deep/../..", {"deep": "x/y"}, False),
        ("../old/x", {"old": "/usr"}, True),
        ("../b", {"old": "/usr"}, False),
    ],
)
def test_links_are_followed_to_their_end(link, others, escapes):
    assert held(added("a/link", link, SYMLINK), symlinks={"a/link": link} | others) == ["escape"] * escapes


def test_deleting_a_link_can_make_another_escape():
    assert held(FileChange(blob("deep", "x/y", SYMLINK), None), symlinks={"other": "deep/../.."}) == [
        "escape"
    ]


def test_a_submodule_may_go_but_not_come():
    pointer = Blob(path="lib", mode=SUBMODULE, sha="a" * 40, size=0)
    assert held(FileChange(None, pointer)) == ["escape"]
    assert held(FileChange(pointer, None)) == []


@pytest.mark.parametrize(
    "path",
    [
        ".appveyor.yml",
        ".github/workflows/a.yml",
        ".gitlab-ci.yml",
        "docs/CODEOWNERS",
        "a/.cargo/config.toml",
        "a/agents.md",
    ],
)
def test_a_sensitive_path_asks_for_approval_on_its_line(path):
    result = gates(edited(path, "a\nb\n", "a\nc\n"))["approval"]
    assert result.state == GateState.NEEDS_APPROVAL
    assert [(each.path, each.line) for each in result.findings] == [(path, 2)]


def test_a_strangers_issue_always_asks_for_approval():
    assert gates(added("a"), from_stranger=True)["approval"].state == GateState.NEEDS_APPROVAL


PATHS = st.sampled_from(["tests/test_a.py", "a.test.js", "a_test.go", "a.rs", "ATest.java", "package.json"])
PIECES = st.sampled_from(
    [
        *"(){}[]\"'`#@\n\\:;",
        " ",
        "def test_a",
        "class A",
        "it(",
        "func TestA",
        "#[test]",
        "fn a",
        "@Test",
        "void a",
    ]
) | st.sampled_from(["assert", "return", "=>", "/*", "pytest.skip", "\n    "])
CODE = st.lists(PIECES, max_size=40).map("".join)


@given(PATHS, CODE, CODE)
def test_any_text_gets_a_verdict_and_an_unchanged_file_passes(path, old, new):
    assert len(gates(edited(path, old, new))) == 7
    assert gates(edited(path, old, old))["test-integrity"].passed


MARKED = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"


@pytest.mark.parametrize(
    ("changes", "faults"),
    [
        ([edited("a.py", MARKED, "ab\n")], []),
        ([FileChange(blob("a.py", MARKED), None)], []),
        ([], [("a.py", 1), ("a.py", 3), ("a.py", 5)]),
        ([edited("a.py", MARKED, "a\r\n=======\r\nb\r\n")], [("a.py", 2)]),
        ([edited("a.py", MARKED, "ab\n"), added("b.py")], [("b.py", None)]),
        ([edited("a.py", MARKED, "a\n"), added("b.py", "b\n")], []),
        ([edited("a.py", MARKED, "a\n"), added("b.py", "b\n=======\n")], [("b.py", 2)]),
        ([edited("a.py", MARKED, "ab\n"), FileChange(blob("2_b.sql"), blob("3_b.sql"))], []),
        ([edited("a.py", MARKED, "ab\n"), FileChange(blob("2.sql"), blob("3.sql", "y"))], [("3.sql", None)]),
        ([FileChange(blob("a.py", MARKED), unloaded("a.py"))], [("a.py", None)]),
    ],
)
def test_a_resolution_leaves_no_marker_and_touches_nothing_else(changes, faults):
    result = conflict_gate(changes, ["a.py"], {"a.py": MARKED.encode()})
    assert [(each.path, each.line) for each in result.findings] == faults
    assert result.passed == (not faults)


def test_an_underlined_heading_is_no_marker():
    assert conflict_gate([edited("a.rst", MARKED, "Install\n=======\n")], ["a.rst"], {}).passed


def test_a_conflict_without_markers_may_be_settled_by_keeping_the_file():
    assert conflict_gate([], ["logo.png"], untouched={"logo.png": b"\x89PNG"}).passed
    assert not conflict_gate([], ["a.py"], untouched={"a.py": MARKED.encode()}).passed
