"""What would stop a push or a new pull request, as far as GitHub tells it beforehand."""

import re

from pydantic import BaseModel

from adapters.forges.github.installation import RepositoryApi
from adapters.forges.github.rules import commit_pattern, rule_urls
from adapters.forges.protocol import ForgeError

_PERMISSIONS = {"contents": "Contents", "pull_requests": "Pull requests"}
_STOPS_A_PUSH = {
    "creation": "restricts creations",
    "update": "restricts updates",
    "pull_request": "requires a pull request for each change",
    "merge_queue": "requires the merge queue",
    "required_deployments": "requires a deployment before each push",
    "required_status_checks": "requires checks before each push",
}


class _Repository(BaseModel):
    archived: bool = False
    has_pull_requests: bool = True


class _Parameters(BaseModel):
    operator: str = ""
    pattern: str = ""
    negate: bool = False


class _Rule(BaseModel):
    type: str
    ruleset_id: int | None = None
    parameters: _Parameters = _Parameters()


class _Ruleset(BaseModel):
    current_user_can_bypass: str = "never"


async def to_delivery(api: RepositoryApi) -> str | None:
    if await _lacking(api):
        api.discard_token()  # It keeps the permissions that it was minted with.
        if lacking := await _lacking(api):
            return f"The App lacks {' and '.join(lacking)}. Grant that in its settings, and accept it for this account."
    found = await api.get(api.path, _Repository)
    if found.archived:
        return "The repository is archived. Unarchive it."
    return (
        None
        if found.has_pull_requests
        else "Pull requests are turned off. Turn them on in the repository's settings."
    )


async def to_branch(api: RepositoryApi, branch: str) -> str | None:
    """Only rulesets can be read for a branch that does not exist yet."""
    try:
        rules = await api.get_all(rule_urls(api, branch)[1], _Rule)
    except ForgeError:
        return None
    for rule in rules:
        if (demand := _demand(rule, branch)) and not await _may_bypass(api, rule):
            return f"a ruleset {demand}"
    return None


async def _lacking(api: RepositoryApi) -> list[str]:
    granted = (await api.token()).permissions
    return [
        f"'{shown}: write'"
        for name, shown in _PERMISSIONS.items()
        if granted and granted.get(name) != "write"
    ]


def _demand(rule: _Rule, branch: str) -> str | None:
    if rule.type != "branch_name_pattern":
        return _STOPS_A_PUSH.get(rule.type)
    given = rule.parameters
    if all(
        re.search(each, branch) for each in commit_pattern(given.operator, given.pattern, negate=given.negate)
    ):
        return None
    return f"{'forbids' if given.negate else 'requires'} the name pattern {given.pattern} ({given.operator})"


async def _may_bypass(api: RepositoryApi, rule: _Rule) -> bool:
    try:
        ruleset = await api.get(f"{api.path}/rulesets/{rule.ruleset_id}", _Ruleset)
    except ForgeError:
        return False
    return ruleset.current_user_can_bypass in ("always", "exempt")
