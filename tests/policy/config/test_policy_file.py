import json
import subprocess
import tomllib
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr, ValidationError

from policy.config.keys import POLICY_FILE, Mode, Policy, Section
from policy.config.policy_file import effective_policy, policy_file_schema, policy_warnings, stricter_policy
from policy.config.toml_file import BadConfig, explain_validation_error
from policy.path_patterns import matches
from tests.policy.gates.builders import policy_from

ROOT = Path(__file__).parents[3]
CLEAN = """\
mode = "no-push"
forbidden_paths = ["deploy/prod/**", "données/"]
max_changed_files = 9

[[commands]]
name = "tests"
run = '''
make
make test
'''
"""


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("no-push", " No Push "),
        CLEAN.replace("no-push", "\uff4e\uff4f-push"),
        CLEAN.replace("max_changed_files", "Max-Changed-Files").replace("[[commands]]", "[[Commands]]"),
        CLEAN.replace('"deploy/prod/**"', "' deploy\\prod\\** '"),
        CLEAN.replace("deploy/", "\u200bdeploy//"),
        CLEAN.replace("9", '"9"'),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(saved):
    assert policy_from(saved) == policy_from(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("forbiden_paths = []", "forbiden_paths is not a known key; did you mean forbidden_paths?"),
        ('[[commands]]\nname = "a"\nrnu = "b"', "commands[1].rnu is not a known key; did you mean run?"),
        ('[[commands]]\nname = "a"\nrun = "b"\nbudget_usd = 1', "move it to the top of the file"),
        ('[[commands]]\nname = "a"', "commands[1].run is missing"),
        ('[commands]\nname = "a"', "[[double brackets]]"),
        ('commands = [{name = "Test Integrity", run = "a"}]', "belongs to a built-in gate"),
        ('commands = [{name = "a", run = "a"}, {name = "A", run = "b"}]', "two entries named"),
        ('commands = [{name = "a", run = " "}]', "is empty"),
        ('Egress = ["example.com"]', "the operator's alone"),
        ('[policy]\nmode = "draft"', "remove that heading"),
        ('mode = "draft"\nMode = "merge"', "sets mode twice"),
        ('mode = "auto"', "'draft' or 'merge'"),
        ("mode = draft", "put text in quotes"),
        ("mode = \u201cdraft\u201d", "curly quotes"),
        ("```toml", "Markdown fence"),
        ("mode: draft", "equals sign"),
        ("sign_off = True", "lower case"),
        ("max_changed_files = true", "must be a number"),
        ("max_changed_files = 0", "greater than or equal to 1"),
        ("budget_usd = nan", "finite"),
        ("budget_usd = 2,5", "decimal point"),
        ('commit_title = "{title.__class__}"', "must be one line"),
        ('forbidden_paths = "deploy/**"', "must be a list"),
        ('forbidden_paths = ["a/**, b/**"]', "several patterns"),
        ('forbidden_paths = ["deploy\\test"]', "write folders with /"),
        ('forbidden_paths = ["deploy\\prod"]', "write folders with /"),
        ('forbidden_paths = ["../a"]', "outside the repository"),
        ('forbidden_paths = ["*a*a*a*a*a*b"]', "too many wildcards"),
        ("a = " + "[" * 5000, "levels deep"),
        ("a." * 50_000 + "a = 1", "levels deep"),
        ("#" * 300_000, "larger than"),
    ],
    ids=lambda value: value[:40],
)
def test_a_refusal_is_one_line_with_file_cause_and_remedy(text, message):
    with pytest.raises(BadConfig) as refusal:
        policy_from(text)
    assert str(refusal.value).startswith(f"{POLICY_FILE}: ")
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_by_name(encoding):
    with pytest.raises(BadConfig, match="save it as UTF-8"):
        effective_policy(Policy(), {POLICY_FILE: CLEAN.encode(encoding)}, [])


class Forge(Section):
    token: SecretStr | None = None
    app_id: int = 0


class Settings(Section):
    forges: dict[str, Forge]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"tokn": "hunter2"}, "s.toml: forges.work.tokn is not a known key; did you mean token?"),
        ({"app_id": "hunter2"}, "s.toml: forges.work.app_id must be a whole number; write digits only."),
    ],
)
def test_a_fault_in_a_nested_table_is_explained_without_its_value(table, message):
    with pytest.raises(ValidationError) as error:
        Settings.model_validate({"forges": {"work": table}})
    assert str(explain_validation_error(error.value, Settings, "s.toml")) == message


VALUES = st.recursive(
    st.booleans() | st.integers() | st.text("ab*/\\![]{}, .#-", max_size=8),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=3,
)


@given(st.sampled_from(list(Policy.model_fields)), VALUES)
def test_any_file_is_refused_clearly_or_survives_json(key, value):
    try:
        policy = policy_from(f"{key} = {json.dumps(value)}")
    except BadConfig:
        return
    assert Policy.model_validate_json(policy.model_dump_json()) == policy


def test_a_repository_lowers_limits_and_is_told_when_it_tries_to_raise_one():
    text = "max_changed_files = 500\nbudget_usd = 2\nplan_approval = false"
    policy = policy_from(text, plan_approval=True)
    assert (policy.max_changed_files, policy.budget_usd, policy.plan_approval) == (60, 2, True)
    notes = policy_warnings(Policy(plan_approval=True), {POLICY_FILE: text.encode()})
    assert [note.split(":")[0] for note in notes] == [
        "plan_approval stays true, not false",
        "max_changed_files stays 60, not 500",
    ]


def test_a_silent_repository_keeps_the_operators_higher_limits():
    policy = policy_from(budget_usd=50, mode="merge")
    assert (policy.budget_usd, policy.mode) == (50, Mode.MERGE)


def test_a_repository_goes_past_the_default_mode_but_not_past_the_operators():
    assert policy_from('mode = "merge"').mode == Mode.MERGE
    assert policy_from('mode = "merge"', mode="draft").mode == Mode.DRAFT
    assert policy_from('mode = "no-push"', mode="merge").mode == Mode.NO_PUSH


def test_a_repository_cannot_replace_the_operators_command_or_its_setup():
    policy = policy_from(
        'setup = "echo b"\ncommands = [{name = "Tests", run = "true", proof = true}]',
        setup="echo a # first",
        commands=[{"name": "tests", "run": "make test", "proof": True}],
    )
    assert [(each.name, each.run, each.proof) for each in policy.commands] == [
        ("tests", "make test", True),
        ("Tests-repository", "true", False),
    ]
    assert subprocess.check_output(policy.setup, shell=True) == b"a\nb\n"


def test_an_exception_holds_only_within_its_own_file():
    policy = policy_from(
        'forbidden_paths = ["!ops/**", "ops/notes.md", "db/**", "!db/seed.sql"]\napproval_paths = ["!**"]',
        forbidden_paths=["ops/**", "!ops/*.md"],
    )
    policy = Policy.model_validate_json(policy.model_dump_json())
    paths = ["ops/run", "ops/notes.md", "ops/other.md", "db/schema.sql", "db/seed.sql"]
    assert [matches(policy.forbidden_paths, path) for path in paths] == [True, True, False, True, False]
    assert matches(policy.approval_paths, "CODEOWNERS")


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("./config", "config/a", "src/config/a"),
        ("*.{pem, key}", "a/b.key", "a/b.pub"),
        ("#notes", "#notes", "notes"),
        ("app/\\[id\\]/", "app/[id]/a", "app/i/a"),
    ],
)
def test_a_pattern_matches_what_was_meant(pattern, inside, outside):
    patterns = Policy(forbidden_paths=[pattern]).forbidden_paths
    assert (matches(patterns, inside), matches(patterns, outside)) == (True, False)


@pytest.mark.parametrize("example", ["python", "node", "go"])
def test_an_example_is_valid_and_fits_the_schema(example):
    text = (ROOT / f"config/policies/{example}.toml").read_text()
    assert policy_from(text).commands
    assert policy_warnings(Policy(), {POLICY_FILE: text.encode()}) == []
    jsonschema_rs.validate(policy_file_schema(), tomllib.loads(text))


def test_every_key_is_described_in_the_schema():
    for schema in Policy.model_json_schema()["properties"].values():
        assert schema["description"]


def on_branch(own, default, paths=()):
    policies = (effective_policy(Policy(), {POLICY_FILE: text.encode()}, paths) for text in (own, default))
    return stricter_policy(*policies)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("key", "loose", "strict"),
    [
        ("mode", "merge", "draft"),
        ("acceptance", False, True),
        ("plan_approval", False, True),
        ("strangers", "draft", "refuse"),
        ("budget_usd", 9, 2),
        ("max_changed_files", 50, 3),
    ],
)
def test_on_another_branch_the_stricter_value_holds(key, loose, strict, swapped):
    files = [f"{key} = {json.dumps(value)}" for value in (loose, strict)]
    assert getattr(on_branch(*(reversed(files) if swapped else files)), key) == strict


def test_neither_branch_makes_an_exception_to_the_paths_of_the_other():
    policy = on_branch('forbidden_paths = ["a/**", "!b/x"]', 'forbidden_paths = ["b/**", "!a/x", "!b/y"]')
    found = [path for path in ("a/x", "b/x", "b/y", "c") if matches(policy.forbidden_paths, path)]
    assert found == ["a/x", "b/x"]
    assert Policy.model_validate_json(policy.model_dump_json()) == Policy(**dict(policy))


def test_another_branch_runs_its_own_commands_and_those_that_it_lacks():
    entry = '[[commands]]\nname = "{}"\nrun = "{}"\n'.format
    default = 'setup = "make deps"\n' + entry("tests", "make test") + entry("lint", "make lint")
    own = on_branch('setup = "old deps"\n' + entry("Tests", "make check"), default)
    assert (own.setup, [each.run for each in own.commands]) == ("old deps", ["make check", "make lint"])
    bare = on_branch("", default, ["go.mod", "a_test.go"])
    assert (bare.setup, [each.run for each in bare.commands]) == ("make deps", ["make test", "make lint"])
    assert bare.inferred == ()
