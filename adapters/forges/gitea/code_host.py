"""The `CodeHost` for Gitea: branches, their protection, and CI."""

import re

from pydantic import BaseModel

from adapters.forges.gitea.pulls import GiteaPulls
from adapters.forges.gitea.repository import RepositoryReply
from adapters.forges.gitea.statuses import GiteaStatuses
from adapters.forges.permissions import rule_matches
from adapters.forges.protocol import Forbidden, ForgeError
from adapters.git.remote import UnsignedCommit
from policy.model.forge import ANY_WRITER, BranchRules, Person, Repository, RequiredCheck


class _Protection(BaseModel):
    rule_name: str
    require_signed_commits: bool = False
    block_on_outdated_branch: bool = False
    enable_push: bool
    enable_push_whitelist: bool
    push_whitelist_usernames: list[str] | None = None
    push_whitelist_teams: list[str] | None = None
    enable_merge_whitelist: bool
    merge_whitelist_usernames: list[str] | None = None
    merge_whitelist_teams: list[str] | None = None


class _Branch(BaseModel):
    """The part of a branch's protection that any reader may see."""

    protected: bool = False
    effective_branch_protection_name: str = ""
    required_approvals: int = 0
    enable_status_check: bool = False
    status_check_contexts: list[str] | None = None


class GiteaCodeHost(GiteaPulls, GiteaStatuses):
    """The `CodeHost` for one Gitea repository."""

    async def describe(self) -> Repository:
        return (await self.api.get(self.path, RepositoryReply)).read()

    async def rules(self, branch: str) -> BranchRules:
        """Reads the branch's protection.

        A rule that demands signatures is met by the merge commit, which Gitea signs or refuses.
        """
        found = await self.api.get(self.branch_path(branch), _Branch)
        contexts = found.status_check_contexts or () if found.enable_status_check else ()
        return BranchRules(
            required_checks=tuple(map(_required_check, contexts)),
            required_reviews=found.required_approvals,
            up_to_date=await self._blocks_outdated(branch) if found.protected else False,
        )

    async def _blocks_outdated(self, branch: str) -> bool | None:
        try:
            rule = await self._protection_of(branch)
        except Forbidden:
            return None  # Only an administrator may read the rules.
        return rule.block_on_outdated_branch if rule else None

    async def why_cannot_publish(self) -> str | None:
        found = await self.api.get(self.path, RepositoryReply)
        if found.archived:
            return "The repository is archived. Unarchive it."
        if found.mirror:
            return "The repository is a mirror, which takes no push. Work in the one that it mirrors."
        if not found.may_push:
            return f"The account {self.us.login} may not push. Give it write access to the repository."
        if not found.has_pull_requests:
            return "Pull requests are turned off. Turn them on in the repository's settings."
        return None

    async def why_cannot_push(self, branch: str) -> str | None:
        try:
            rule = await self._protection_of(branch)
        except Forbidden:
            return None  # Only an administrator may read the rules.
        if rule is None:
            return None
        if await self.can_push(Person(self.us.login or ""), branch) is False:
            return f"the protection rule {rule.rule_name} does not let {self.us.login} push"
        if rule.require_signed_commits:
            return f"the protection rule {rule.rule_name} requires signed commits"
        return None

    async def can_merge(self, person: Person, branch: str) -> bool | None:
        role, found = await self.role_of(person), await self.api.get(self.branch_path(branch), _Branch)
        if role is None or not found.protected:
            return role is not None
        name = found.effective_branch_protection_name
        rule = next((each for each in await self._protections() if each.rule_name == name), None)
        if rule is None:
            return role == "admin" or None
        return not rule.enable_merge_whitelist or await self._is_listed(
            person, role, rule.merge_whitelist_usernames, rule.merge_whitelist_teams
        )

    async def can_push(self, person: Person, branch: str) -> bool | None:
        role, rule = await self.role_of(person), await self._protection_of(branch)
        if role is None or rule is None:
            return role is not None
        if not (rule.enable_push and rule.enable_push_whitelist):
            return rule.enable_push
        return await self._is_listed(person, role, rule.push_whitelist_usernames, rule.push_whitelist_teams)

    async def _protections(self) -> list[_Protection]:
        return await self.api.get(f"{self.path}/branch_protections", list[_Protection])

    async def _protection_of(self, branch: str) -> _Protection | None:
        """Rules are listed by priority, and only the first that matches a branch applies to it."""
        return next(
            (each for each in await self._protections() if rule_matches(each.rule_name, branch)), None
        )

    async def _is_listed(
        self, person: Person, role: str, logins: list[str] | None, teams: list[str] | None
    ) -> bool | None:
        if person.login.casefold() in map(str.casefold, logins or ()):
            return True
        if person == ANY_WRITER or not teams:
            return False
        hidden = set(teams)
        for team in await self.teams():
            if team.name in teams and await self.can_see_members(team):
                hidden.discard(team.name)
                if await self.is_member(person, team):
                    return True
        return (role == "admin" or None) if hidden else False

    async def sign(self, commit: UnsignedCommit) -> str:
        raise ForgeError("Gitea cannot sign a commit that is on no branch. Let it sign the merge instead.")


def _required_check(context: str) -> RequiredCheck:
    """Turns a required context into a check's name or glob.

    Gitea's patterns also have `{a,b}`. Read as `*`, that can only require more.
    """
    name = re.sub(r"\{.*\}", "*", context)
    return RequiredCheck(name, is_glob=any(sign in name for sign in "*?["))
