"""Writes the files of predictions that SWE-bench's harness scores."""

import re
from pathlib import Path

from controller.context.step import StepContext
from controller.process.runtime import Runtime
from controller.user_input import UsageError
from policy.evaluation import sources
from policy.evaluation.scorecard import Scorecard


def check_path(file: Path) -> None:
    if file.suffix not in (".json", ".jsonl") or file.is_dir() or not file.parent.is_dir():
        raise UsageError("--predictions must name a .jsonl or .json file, in a folder that exists.")


async def write(runtime: Runtime, card: Scorecard, file: Path) -> list[Path]:
    """The harness takes one patch for each instance, so each agent has a file of its own."""
    written = []
    for agent in card.agents:
        name = "-".join(re.findall(r"[\w.]+", agent.name))
        scored = (each for each in card.attempts if each.agent == agent.name and each.outcome != "not_scored")
        patches = {each.case: await _patch_of(runtime, each.workflow) for each in scored}
        text = sources.predictions(f"mergewright-{name}", patches, as_lines=file.suffix == ".jsonl")
        path = file.with_stem(f"{file.stem}-{name}") if len(card.agents) > 1 else file
        try:
            path.write_text(text)
        except OSError as error:
            raise UsageError(
                f"Cannot write {path}: {error.strerror}. Name another file, and add --show to spend nothing."
            ) from None
        written.append(path)
    return written


async def _patch_of(runtime: Runtime, id: str) -> str:
    context = StepContext(runtime, await runtime.store.workflows.get(id))
    if (revision := context.workflow.revision) is None:
        return ""
    await context.ensure_objects()
    patch = await context.mirror.patch(context.base.commit, revision.tree, binary=True)
    return patch.decode(errors="replace")
