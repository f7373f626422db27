"""The agents' prompts. Each can be given whole, so that a session line can lose its transcript at any time."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined

from controller.prompts.guides import FOLDER, Guides
from policy.config.gate_names import GateName
from policy.config.keys import DEFAULT_APPROVAL_PATHS
from policy.gates import small_changes
from policy.gates.outcome import flags_of, gates_of
from policy.gates.reproductions import MAX_PER_JUDGE, SECONDS, mark_in_words
from policy.model.forge import APPROVED_LABEL, READY_LABEL
from policy.model.pipeline_names import BARE, REVIEW
from policy.model.results import AgentStep, SessionLine
from policy.model.workflow import Workflow
from policy.stages.plan import current_brief, plan_objections
from policy.text.characters import reveal_invisible
from sandbox.launch import TASK_FILES

DIFF_FILE = "change.diff"
SINCE_FILE = "since-last-round.diff"
PROMPT_FILE = "prompt.md"
MAX_DIFF = 60_000


def _as_data(text: str, language: str = "") -> str:
    """Put text in a fence that nothing inside can close. It is not escaped, since an agent may have to copy it."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{reveal_invisible(text).rstrip()}\n{fence}"


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


@dataclass
class Sections:
    """The named sections of one prompt. Those that the transcript already holds are left out."""

    known: Mapping[str, str] = field(default_factory=dict)
    """The digest of each section that the transcript holds, by name."""
    used: dict[str, str] = field(default_factory=dict)
    is_abridged: bool = False

    def once(
        self, name: str, value: object = None, *, repeat: bool = False, caller: Callable[[], str]
    ) -> str:
        """The body of a `{% call %}`. It counts as the same section while its text, or else `value`, is the same."""
        text = caller()
        self.used[name] = digest(value or text)
        if repeat or self.known.get(name) != self.used[name]:
            return text
        self.is_abridged = True
        return ""


_TEMPLATES = Environment(
    loader=PackageLoader(__name__),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {"data": _as_data, "one_line": lambda text: " ".join(str(text).split())}
_TEMPLATES.tests |= {
    "own_label": lambda label: label in (READY_LABEL, APPROVED_LABEL) or label.startswith("ai:")
}
_TEMPLATES.globals |= {
    "GateName": GateName,
    "DIFF_FILE": DIFF_FILE,
    "SINCE_FILE": SINCE_FILE,
    "PROMPT_FILE": PROMPT_FILE,
    "GUIDES": f"{TASK_FILES}/{FOLDER}",
    "MAX_DIFF": MAX_DIFF,
    "MAX_COMMANDS": MAX_PER_JUDGE,
    "COMMAND_SECONDS": SECONDS,
    "digest": digest,
    "flags_of": flags_of,
    "gates_of": gates_of,
    "mark_in_words": mark_in_words,
    "plan_objections": plan_objections,
    "small_changes": small_changes,
}


def render(name: str, workflow: Workflow, **more: object) -> str:
    values = {"workflow": workflow, "brief": current_brief(workflow), "plan": workflow.planning.plan}
    more["work_request"] = workflow.implementation.work_request
    return _TEMPLATES.get_template(f"{name}.md.j2").render(values, policy=workflow.policy, **more).strip()


def for_call(
    step: AgentStep,
    workflow: Workflow,
    line: SessionLine,
    sections: Sections,
    result_key: str | None,
    **more: object,
) -> str:
    if workflow.request.pipeline == BARE:
        return render("bare", workflow, result_key=result_key)
    name = "pull_review" if workflow.request.pipeline == REVIEW else step
    task = render(name, workflow, once=sections.once, **more)
    return render(
        "call", workflow, line=line, task=task, is_abridged=sections.is_abridged, result_key=result_key
    )


def again(prompt: str | None, complaint: str) -> str:
    return _TEMPLATES.get_template("again.md.j2").render(prompt=prompt, complaint=complaint).strip()


def instructions(workflow: Workflow, guides: Guides) -> str:
    """The system prompt."""
    if workflow.request.pipeline == BARE:
        return "Nobody can answer questions. Finish the task by yourself."
    patterns = (each for each in workflow.policy.approval_paths if not each.startswith("#"))
    sensitive = [each for each in patterns if each not in DEFAULT_APPROVAL_PATHS]
    return render("instructions", workflow, guides=guides, sensitive=sensitive)
