"""One repository's branches and CI, on top of its pull requests."""

from collections.abc import AsyncIterator, Sequence

from adapters.forges.gitea import statuses
from adapters.forges.gitea.pulls import GiteaPulls
from adapters.forges.gitea.shapes import RepositoryReply
from adapters.forges.protocol import ForgeError
from adapters.git.remote import Identity, Remote, UnsignedCommit
from policy.forge import BranchRules, Check, CheckReport, MergeMethod, Repository, RequiredCheck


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
