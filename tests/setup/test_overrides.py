"""`[[overrides]]`: which repositories an entry reaches, how entries fold, and what `policy check` says of them."""

import pytest

from controller.cli import policy_check
from controller.settings.by_repository import RepositoryName
from controller.user_input import UsageError
from policy.config.policy_file import effective_policy
from policy.config.toml_file import BadConfig
from tests.support.repos import make_repo

SETTINGS = """\
[forges.git]
kind = "gitea"
url = "https://git.example.com/code"
token = "t"
repositories = ["acme/*"]
[agents.default]
[agents.strong]
model = "big"
[policy]
budget_usd = 5
egress = ["a.example.com"]
review_rounds = 2
[sandbox]
env = { A = "all", B = "all" }

[[overrides]]
repositories = ["acme/web-*", "apps/*"]
daily_usd = 40
policy = { budget_usd = 20, mode = "draft", forbidden_paths = ["infra/"] }
lines = { main = "strong" }
sandbox = { memory_mb = 8192, env = { B = "web" } }

[[overrides]]
repositories = ["git:ACME/web-shop"]
daily_usd = 7
[overrides.policy]
budget_usd = 30
egress = ["b.example.com"]
setup = "install --token s3cret-of-the-shop"
"""


@pytest.fixture
def settings(operator):
    operator.writes(SETTINGS)
    return operator.settings


@pytest.mark.parametrize(
    ("repository", "numbers"),
    [
        (RepositoryName("git", "acme/api"), []),
        (RepositoryName("git", "Acme/Web-Blog"), [1]),
        (RepositoryName("git", "acme/web-shop"), [1, 2]),
        (RepositoryName("other", "acme/web-shop"), [1]),
        (RepositoryName("git", "acme/store", ["acme/web-shop"]), [2]),
        (RepositoryName("git", "else/store", ["acme/web-shop"]), []),
        (RepositoryName("local", "/acme/web-shop"), []),
    ],
)
def test_which_entries_reach_a_repository(settings, repository, numbers):
    assert list(settings.overrides_of(repository)) == numbers
    assert settings.daily_budget_of(repository) == max(numbers, default=None)


def test_a_local_path_is_relative_to_the_file_and_may_lead_through_a_link(operator, settings, tmp_path):
    (operator.file.parent / "apps").symlink_to(tmp_path)

    assert list(settings.overrides_of(RepositoryName("local", str(tmp_path / "one")))) == [1]


def test_later_entries_win_key_by_key(settings):
    shop, api = (
        settings.for_repository(RepositoryName("git", f"acme/{name}")) for name in ("web-shop", "api")
    )

    assert (shop.policy.budget_usd, shop.policy.review_rounds) == (30, 2)
    assert (shop.policy.egress, api.policy.egress) == (("b.example.com",), ("a.example.com",))
    assert (shop.sandbox.memory_mb, shop.sandbox.env) == (8192, {"A": "all", "B": "web"})
    assert [shop.choices()[line].model for line in ("main", "review")] == ["big", None]
    assert (api.policy, api.sandbox, api.lines) == (settings.policy, settings.sandbox, settings.lines)
    assert "s3cret-of-the-shop" in settings.secrets()


def test_an_override_bounds_the_repositorys_own_file(settings):
    files = {".mergewright.toml": b'mode = "merge"\nbudget_usd = 15'}
    blog, api = (
        effective_policy(settings.for_repository(RepositoryName("git", name)).policy, files, [])
        for name in ("acme/web-blog", "acme/api")
    )

    assert [(each.mode, each.budget_usd) for each in (blog, api)] == [("draft", 15), ("merge", 5)]


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ("daily_usd = 1", r"overrides\[3\].repositories is missing"),
        ("repositories = []", "too few"),
        ('repositories = "acme/*"', "must be a list"),
        ('repositories = ["https://git.example.com/acme/a"]', "must be a name such as"),
        ('repositories = ["*"]\ndaily_usd = -1', "daily_usd should be greater"),
        ('repositories = ["*"]\nlines = { review = "none" }', r"overrides\[3\].lines.review uses the agent"),
        ('repositories = ["*"]\npolicy = { budget = 1 }', "did you mean budget_usd"),
        ('repositories = ["*"]\npolicy = { egress = ["a b"] }', r"overrides\[3\].policy"),
        ('repositories = ["*"]\nsandbox = { user = "root" }', "sandbox.user is not a known key"),
    ],
)
def test_a_faulty_entry_is_named(operator, entry, says):
    operator.writes(f"{SETTINGS}[[overrides]]\n{entry}\n")

    with pytest.raises(BadConfig, match=says):
        _ = operator.settings


async def sources_shown(operator, folder, **options):
    operator.said = ""
    assert await policy_check.check.__wrapped__(folder, **options) == 0
    heading, *rows, _ = operator.hears().partition("Where the values for ")[2].splitlines()
    return heading.split()[0], {row.split()[0]: " ".join(row.split()[1:]) for row in rows}


@pytest.mark.parametrize(
    "origin",
    [
        "https://git.example.com/code/acme/web-shop.git",
        "git@git.example.com:acme/web-shop.git",
        "ssh://git@git.example.com:2222/acme/web-shop",
    ],
)
async def test_policy_check_shows_where_each_value_came_from(operator, settings, tmp_path, origin):
    file = 'review_rounds = 1\nmode = "merge"\nforbidden_paths = ["keys/"]'
    repo = make_repo(tmp_path / "app", {".mergewright.toml": file})
    with (repo.path / ".git/config").open("a") as config:
        config.write(f'[remote "origin"]\nurl = {origin}\n')

    name, shown = await sources_shown(operator, repo.path)

    web, shop = "overrides[1] (acme/web-*, apps/*)", "overrides[2] (git:ACME/web-shop)"
    assert name == "acme/web-shop"
    assert shown == {
        "mode": f"draft {web}",
        "setup": f"install --token s3cret-of-the-shop {shop}",
        "egress": f"b.example.com {shop}",
        "forbidden_paths": f"/.mergewright.toml, infra/, keys/ {web} and .mergewright.toml",
        "budget_usd": f"30 {shop}",
        "review_rounds": "1 .mergewright.toml",
        "lines.main": f"strong {web}",
        "sandbox.env.A": "… [sandbox]",
        "sandbox.env.B": f"… {web}",
        "sandbox.memory_mb": f"8192 {web}",
        "daily_usd": f"7 {shop}",
    }


async def test_policy_check_takes_a_repositorys_name_in_place_of_a_checkout(operator, settings, tmp_path):
    (empty := tmp_path / "empty").mkdir()

    assert (await sources_shown(operator, empty))[1]["budget_usd"] == "5 [policy]"
    assert (await sources_shown(operator, None, repository="acme/web-shop"))[1]["budget_usd"][:2] == "30"
    with pytest.raises(UsageError, match="git:owner/name"):
        await sources_shown(operator, empty, repository="web-shop")
