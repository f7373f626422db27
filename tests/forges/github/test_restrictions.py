import pytest
from starlette.responses import JSONResponse

from adapters.forges.permissions import rule_matches
from demo.site import COLLEAGUE, MAINTAINER, STRANGER
from policy.model.forge import Person


async def who_can_push(host, branch):
    return [await host.can_push(Person(login), branch) for login in (MAINTAINER, COLLEAGUE, STRANGER)]


async def test_a_ruleset_on_creation_leaves_a_new_branch_to_administrators(site, host):
    async def rules(call):
        return JSONResponse([{"type": "creation"}])

    site.github.before("GET .*/rules/branches/release/9", rules, times=None)

    assert await who_can_push(host, "release/9") == [True, None, False]
    assert await who_can_push(host, "topic") == [True, True, False]


@pytest.mark.parametrize(("sees_rules", "right"), [(False, None), (True, True)])
async def test_classic_rules_may_reserve_any_name_unless_the_app_can_read_them(site, host, sees_rules, right):
    await site.protect(pushers=())
    site.github.permissions |= {"administration": "read"} if sees_rules else {}

    assert await who_can_push(host, "topic") == [True, right, False]


@pytest.mark.parametrize(
    ("pushers", "sees_rules", "owner", "right"),
    [
        ((), False, "Organization", None),
        (None, False, "Organization", None),
        (None, False, "User", True),
        (None, True, "Organization", True),
        ((), True, "Organization", None),
        ((COLLEAGUE,), True, "Organization", True),
    ],
)
async def test_a_writer_may_merge_only_where_no_push_restriction_can_be_in_the_way(
    site, host, pushers, sees_rules, owner, right
):
    await site.protect(pushers=pushers)
    site.repo.owner_type = owner
    site.github.permissions |= {"administration": "read"} if sees_rules else {}

    assert await host.can_merge(Person(COLLEAGUE, id=site.github.account_id(COLLEAGUE)), "main") is right


@pytest.mark.parametrize(
    ("pattern", "covered", "free"),
    [
        ("release/*", "release/9", "release/9/fix"),
        ("qa/**/*", "qa/one", "qa"),
        ("**", "a/b/c", None),
        ("v[0-9].?", "v1.2", "v1x2"),
        ("[!a]*", "beta", "alpha"),
        ("{hot,cold}fix/*", "coldfix/1", "warmfix/1"),
        ("Main", "main", "main2"),
        ("{broken", "anything", None),
    ],
)
def test_a_rules_pattern_covers_a_branch(pattern, covered, free):
    assert rule_matches(pattern, covered)
    assert free is None or not rule_matches(pattern, free)
