"""One worker's way to the forge: slow, and failing before or after the forge has acted."""

from adapters.forges.protocol import Forbidden, NotFound, TransientForgeError
from adapters.git.errors import GitError, TransientGitError
from adapters.git.remote import Identity
from policy.ci.definition import WORKFLOW_FOLDERS
from tests.resilience.simulation.forge import ARCHIVED
from tests.support.world import FAILURE_LOG

WRITES = ("add_", "edit_", "delete_", "remove_", "close_", "open_pull", "merge", "rerun", "report_check")


class Client:
    """With a `repository`, it is the tracker, code host and remote of whatever has that name."""

    max_body = 65_000
    ci_files, ci_folders = (), WORKFLOW_FOLDERS

    def __init__(self, worker, repository=None):
        self._worker, self._story, self._repository = worker, worker.story, repository
        self._by_name = {}

    def __getattr__(self, name):
        method = getattr(self._story.forge, name)

        def act(forge, given, named):
            if forge.is_archived and name.startswith(WRITES):
                raise Forbidden(ARCHIVED)
            return method(*given, **named)

        def unless_lagging(forge, given, named):
            self._story.lag(name)
            return act(forge, given, named)

        return lambda *given, **named: self._call(
            lambda forge: unless_lagging(forge, given, named), TransientForgeError, NotFound
        )

    async def git(self, act):
        return await self._call(act, TransientGitError, GitError)

    async def _call(self, act, hiccup, missing):
        story = self._story
        await self._worker.takes(0.3)
        if story.forge.is_down or story.by_chance("5xx"):
            raise hiccup("502")
        if story.by_chance("rate limit"):
            raise TransientForgeError("Slow down.", retry_after=30)
        if self._repository not in (None, story.forge.name):
            raise missing(f"There is no {self._repository}.")
        result = act(story.forge)
        await self._worker.takes(0.1)
        if story.by_chance("lost reply"):
            raise hiccup("The connection broke.")
        return result

    def tracker(self, repository):
        if repository not in self._by_name:
            self._by_name[repository] = Client(self._worker, repository)
        return self._by_name[repository]

    code_host = tracker

    async def remote(self, renew=False):
        return self

    async def fork_remote(self, fork):
        return self

    async def identity(self):
        return Identity("Mergewright", "mergewright@example.com")

    async def log(self, check):
        yield FAILURE_LOG.encode()

    def pull_reference(self, number):
        return f"#{number}"

    def secrets(self):
        return []
