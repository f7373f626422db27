"""One repository's branches and CI, on top of its pull requests."""

from collections.abc import AsyncIterator, Sequence

from pydantic import BaseModel

from adapters.forges.gitea import statuses
from adapters.forges.gitea.pulls import GiteaPulls
from adapters.forges.gitea.shapes import RepositoryReply
from adapters.forges.http import segment
from adapters.forges.protocol import ForgeError
from adapters.git.remote import Identity, Remote, UnsignedCommit
from policy.forge import BranchRules, Check, CheckReport, MergeMethod, Repository, RequiredCheck


class _Protection(BaseModel):
    rule_name: str
    enable_merge_whitelist: bool
    merge_whitelist_usernames: list[str] | None = None
    merge_whitelist_teams: list[str] | None = None


class _Team(BaseModel):
    id: int
    name: str


class _Member(BaseModel):
    id: int


class GiteaCodeHost(GiteaPulls):
    async def describe(self) -> Repository:
        found = await self.api.get(self.path, RepositoryReply)
        allowed: dict[MergeMethod, bool] = {
            "squash": found.allow_squash_merge,
            "merge": found.allow_merge_commits,
            "rebase": found.allow_rebase,
        }
        return Repository(
            default_branch=found.default_branch,
            url=found.html_url,
            private=found.private or found.internal,
            merge_methods=tuple(method for method in allowed if allowed[method]),
        )

    async def remote(self, *, renew: bool = False) -> Remote:
        return self.api.remote(self.name)

    async def identity(self) -> Identity:
        return await self.api.identity()

    async def rules(self, branch: str) -> BranchRules:
        """A rule that demands signatures is met by the merge commit, which Gitea signs or refuses."""
        found = await self.branch(branch)
        contexts = found.status_check_contexts or () if found.enable_status_check else ()
        return BranchRules(
            required_checks=tuple(
                RequiredCheck(name, is_glob=any(c in name for c in "*?[")) for name in contexts
            ),
            required_reviews=found.required_approvals,
        )

    async def is_protected(self, branch: str) -> bool:
        return (await self.branch(branch)).protected

    async def can_merge(self, login: str, branch: str) -> bool:
        found = await self.branch(branch)
        if not found.protected:
            return True
        rules = await self.api.get(f"{self.path}/branch_protections", list[_Protection])
        rule = next(
            (each for each in rules if each.rule_name == found.effective_branch_protection_name), None
        )
        if rule is None:
            return False
        if not rule.enable_merge_whitelist or login.casefold() in map(
            str.casefold, rule.merge_whitelist_usernames or ()
        ):
            return True
        return await self._is_in_team(login, rule.merge_whitelist_teams or [])

    async def _is_in_team(self, login: str, names: list[str]) -> bool:
        """Gitea shows a team's members only to its own and to the organisation's owners."""
        teams = await self.api.get_optional(f"{self.path}/teams", list[_Team]) if names else None
        for team in teams or ():
            if team.name in names:
                member = await self.api.get_optional(f"/teams/{team.id}/members/{segment(login)}", _Member)
                if member is not None:
                    return True
        return False

    async def sign(self, commit: UnsignedCommit) -> str:
        raise ForgeError("Gitea cannot sign a commit that is on no branch. Let it sign the merge instead.")

    async def checks(self, commit: str, pull: int | None = None) -> Sequence[Check]:
        return await statuses.read_checks(self, commit)

    async def queue_checks(self, number: int) -> Sequence[Check]:
        """Gitea has no merge queue."""
        return []

    def log(self, check: Check) -> AsyncIterator[bytes]:
        return statuses.stream_log(self, check)

    async def rerun(self, checks: Sequence[Check]) -> bool:
        """Only Gitea's page can run a job again."""
        return False

    async def show_check(self, commit: str, report: CheckReport) -> None:
        await statuses.show_check(self, commit, report)
