"""The `CodeHost` for GitLab: branches, their protection, and CI."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from pydantic import BaseModel

from adapters.forges.by_token.repository import Branch
from adapters.forges.gitlab.merge_requests import GitLabMergeRequests
from adapters.forges.gitlab.pipelines import GitLabPipelines
from adapters.forges.gitlab.project import MAINTAINER, Member, ProjectReply
from adapters.forges.http import PER_PAGE
from adapters.forges.models import WithName
from adapters.forges.patterns import from_re2
from adapters.forges.protocol import Forbidden, ForgeError
from adapters.git.remote import UnsignedCommit
from policy.config.keys import MergeMethod
from policy.model.forge import BranchRules, Person, Repository


class _ApprovalRule(BaseModel):
    approvals_required: int
    rule_type: str = "regular"
    protected_branches: list[WithName] = []

    def applies_to(self, branch: str) -> bool:
        """A rule that a scan's report triggers may never apply."""
        named = not self.protected_branches or any(
            fnmatchcase(branch, one.name) for one in self.protected_branches
        )
        return named and self.rule_type != "report_approver"


class _Grant(BaseModel):
    """Access for a role and those above it, unless it names someone. The role 0 is no one."""

    access_level: int | None = None
    user_id: int | None = None
    group_id: int | None = None
    deploy_key_id: int | None = None


class _Protection(BaseModel):
    name: str
    merge_access_levels: list[_Grant] = []
    push_access_levels: list[_Grant] = []


class _PushRule(BaseModel):
    branch_name_regex: str | None = None
    commit_message_regex: str | None = None
    commit_message_negative_regex: str | None = None
    reject_unsigned_commits: bool | None = None
    reject_non_dco_commits: bool | None = None

    def commit_patterns(self) -> tuple[str, ...]:
        """Both are in multiline mode, unless they turn that off."""
        return tuple(
            pattern
            for text, negate in (
                (self.commit_message_regex, False),
                (self.commit_message_negative_regex, True),
            )
            if text
            for pattern in from_re2(f"(?m){text}".removeprefix("(?m)(?-m)"), negate=negate)
        )


class GitLabCodeHost(GitLabMergeRequests, GitLabPipelines):
    """The `CodeHost` for one GitLab project."""

    async def describe(self) -> Repository:
        found = await self.api.get(self.path, ProjectReply)
        if found.default_branch is None:
            raise ForgeError(f"{self.name} has no branch that this account can read.")
        whole: MergeMethod = "rebase" if found.merge_method == "ff" else "merge"
        methods: dict[str, tuple[MergeMethod, ...]] = {"always": ("squash",), "never": (whole,)}
        return Repository(
            default_branch=found.default_branch,
            url=found.web_url,
            private=found.visibility != "public",
            merge_methods=methods.get(found.squash_option, ("squash", whole)),
            numbers_merges=False,
        )

    async def mark_ready(self, number: int) -> None:
        """GitLab starts no pipeline when a draft becomes ready, so one that has had none gets it here."""
        await super().mark_ready(number)
        if not any(check.run for check in await self.checks((await self.pull(number)).head, number)):
            # Refused where no job would run.
            path = f"{self.path}/merge_requests/{number}/pipelines"
            await self.api.request("POST", path, accept=(400, 403, 404, 405))

    async def rules(self, branch: str) -> BranchRules:
        project = await self.api.get(self.path, ProjectReply)
        approvals = await self.api.get_optional(
            f"{self.path}/approval_rules?per_page=100", list[_ApprovalRule]
        )
        push = await self._push_rule()
        return BranchRules(
            requires_pipeline=bool(project.only_allow_merge_if_pipeline_succeeds),
            required_reviews=max(
                (rule.approvals_required for rule in approvals or () if rule.applies_to(branch)), default=0
            ),
            up_to_date=project.merge_method != "merge",
            merge_queue=bool(project.merge_trains_enabled),
            signed_commits=bool(push.reject_unsigned_commits),
            sign_off=bool(push.reject_non_dco_commits),
            commit_patterns=push.commit_patterns(),
        )

    async def _push_rule(self) -> _PushRule:
        return await self.api.get_optional(f"{self.path}/push_rule", _PushRule | None) or _PushRule()  # type: ignore[arg-type]

    async def why_cannot_publish(self) -> str | None:
        found = await self.api.get(self.path, ProjectReply)
        if found.archived:
            return "The project is archived. Unarchive it."
        if found.merge_requests_access_level == "disabled":
            return "Merge requests are turned off. Turn them on in the project's settings."
        if await self.writer(Person(self.us.login or "")) is None:
            return f"The account {self.us.login} may not push. Give it the role Developer or higher."
        return None

    async def why_cannot_push(self, branch: str) -> str | None:
        pattern = (await self._push_rule()).branch_name_regex
        if pattern and not all(re.search(each, branch) for each in from_re2(pattern)):
            return f"a push rule requires the name pattern {pattern}"
        may_push = await self.can_push(Person(self.us.login or ""), branch)
        return f"a protected branch's rule does not let {self.us.login} push" if may_push is False else None

    async def can_merge(self, person: Person, branch: str) -> bool | None:
        """Whoever may push may merge."""
        return await self._is_granted(
            person, branch, lambda rule: rule.merge_access_levels + rule.push_access_levels
        )

    async def can_push(self, person: Person, branch: str) -> bool | None:
        return await self._is_granted(person, branch, lambda rule: rule.push_access_levels)

    async def _is_granted(
        self, person: Person, branch: str, grants_of: Callable[[_Protection], list[_Grant]]
    ) -> bool | None:
        """Whether the branch's protection rules let this person in.

        The most permissive of the matching rules counts. A Maintainer administers them.
        """
        member = await self.writer(person)
        if member is None:
            return False
        if_unknown = member.access_level >= MAINTAINER or None
        try:
            rules = await self.api.get_all(f"{self.path}/protected_branches", _Protection, PER_PAGE)
        except Forbidden:
            found = await self.api.get_optional(self.branch_path(branch), Branch)
            return (found is not None and not found.protected) or if_unknown
        rules = [rule for rule in rules if fnmatchcase(branch, rule.name)]
        if not rules:
            # Older versions leave a group's rules out of the list.
            found = await self.api.get_optional(self.branch_path(branch), Branch)
            return found is None or not found.protected or if_unknown
        answers = [await self._grant_covers(grant, member) for rule in rules for grant in grants_of(rule)]
        return any(answers) or (if_unknown if None in answers else False)

    async def _grant_covers(self, grant: _Grant, member: Member) -> bool | None:
        """None for a group that we cannot see."""
        if grant.user_id or grant.deploy_key_id:
            return grant.user_id == member.id
        if not grant.group_id:
            return 0 < (grant.access_level or 0) <= member.access_level
        group = f"/groups/{grant.group_id}"
        if found := await self.api.get_optional(f"{group}/members/{member.id}", Member):
            return found.may_push
        return False if await self.api.get_optional(group, WithName) else None

    async def sign(self, commit: UnsignedCommit) -> str:
        raise ForgeError(
            f"A push rule of {self.name} rejects unsigned commits, and GitLab cannot sign one for Mergewright. "
            "Turn the rule off, or apply the patch yourself."
        )
