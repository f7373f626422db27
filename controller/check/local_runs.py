"""What `check` and the rehearsal share: a runtime of their own, and a workflow that is never stored."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from controller.admission import starting
from controller.context.sandbox import SandboxContext
from controller.process.runtime import Runtime, open_runtime
from controller.settings import Settings
from policy.config.keys import Mode
from policy.model.request import LOCAL
from policy.model.workflow import Workflow

ACTOR = "check"


class LocalContext(SandboxContext):
    """Runs commands for a workflow that is never stored. `on_command` hears of each as it starts."""

    def __init__(
        self, runtime: Runtime, workflow: Workflow, on_command: Callable[[str], None] = lambda _: None
    ) -> None:
        super().__init__(runtime, workflow)
        self._on_command = on_command

    def log_activity(self, kind: str, text: str) -> None:
        if kind == "tool":
            self._on_command(text)


@asynccontextmanager
async def local_context(
    runtime: Runtime, workflow: Workflow, on_command: Callable[[str], None]
) -> AsyncIterator[LocalContext]:
    """A context whose workspaces are removed afterwards."""
    try:
        with runtime.workspaces.keep_helpers_alive(workflow.id):
            yield LocalContext(runtime, workflow, on_command)
    finally:
        await runtime.workspaces.remove(workflow.id)


def local_workflow(runtime: Runtime, repository: Path, text: str) -> Workflow:
    options = starting.StartOptions(forge=LOCAL, repository=str(repository), actor=ACTOR, mode=Mode.NO_PUSH)
    return starting.from_text(runtime, options, text)


def runtime_in(
    settings: Settings, folder: Path, only: str | None = None
) -> AbstractAsyncContextManager[Runtime]:
    """A runtime with no forge, and with `folder` for all its data, so that it can run beside a server."""
    return open_runtime(
        settings.model_copy(update={"data_dir": folder, "database_url": None, "forges": {}}), only=only
    )
