"""Which buttons the page offers. Each is one that would be accepted now, and that would do something."""

from collections.abc import Callable
from dataclasses import dataclass

from controller.presentation.schemas import WorkflowView
from controller.web.page.rendering import controls_named_in
from policy.errors import Refused
from policy.forge_state.consent import consent_target
from policy.model.holds import Reason
from policy.model.pipeline_names import BACKPORT, BARE, CASE, EVAL, REVIEW, SETUP
from policy.model.workflow import Workflow
from policy.people import checkpoints
from policy.people.controls import CONTROLS, Control
from policy.people.limits import check_deletable

FIRST, LAST = ("start", "approve", "resume", "retry"), ("extend", "pause", "stop")
CONFIRMED = ("stop", "done", "trust")
LABELS = {"extend": "Extend planning", "budget": "Set budget", "trust": "Trust the issue"}


@dataclass(frozen=True, slots=True)
class Button:
    """The button for one control."""

    name: str
    label: str
    tone: str = ""

    @property
    def is_consent(self) -> bool:
        return CONTROLS[self.name].is_consent

    @property
    def asks(self) -> bool:
        return self.is_consent or CONTROLS[self.name].requires_argument or self.name in CONFIRMED


@dataclass(frozen=True, slots=True)
class Offers:
    """What can be done with a workflow as a whole."""

    buttons: list[Button]
    budget: Button | None
    consent: dict[str, str]
    """The `workflow` whose `plan` or `tree` a consent would be for. It is a child's while the parent asks for it."""
    can_cancel: bool
    can_delete: bool


def offers_for(workflow: Workflow, view: WorkflowView, asker: Workflow) -> Offers:
    advised = controls_named_in(view.next or "")
    names = [name for name in view.controls if _is_useful(name, workflow, view.controls, advised)]
    # The green button is the step that the advice names first.
    primary = next((name for name in advised[:1] if name in names and name != "stop"), None)
    order = list(dict.fromkeys((primary, *FIRST, *(name for name in CONTROLS if name not in LAST), *LAST)))
    labels = LABELS | ({"start": "Start without answers"} if asker.reason is Reason.QUESTIONS else {})
    buttons = {
        name: Button(
            name,
            labels.get(name, name.capitalize()),
            "danger" if name == "stop" else "primary" if name == primary else "",
        )
        for name in sorted(names, key=order.index)
    }
    budget, target = buttons.pop("budget", None), consent_target(asker)
    shown = {"plan" if target.noun == "plan" else "tree": target.ids[0]} if target.ids else {}
    return Offers(
        buttons=list(buttons.values()),
        budget=budget,
        consent={"workflow": asker.id, **shown},
        can_cancel=_can_cancel(workflow, workflow) and not workflow.subject.cutoff,
        can_delete=_is_accepted(lambda: check_deletable([workflow])),
    )


def _is_useful(name: str, workflow: Workflow, allowed: list[str], advised: list[str]) -> bool:
    pipeline, hold = workflow.request.pipeline, workflow.hold
    if pipeline in (EVAL, CASE, BARE):
        # Whatever else a person said or did would be counted for the agent.
        return name == "stop" or name == ("resume" if workflow.is_paused else "pause")
    match name:
        case "pause":
            return not (hold and hold.needs_person and hold.until is None and not hold.overdue)
        case "resume" | "retry" if "resume" in allowed and not workflow.is_paused:
            # Both do the same, and nothing at all while it is the children's pull requests that wait.
            chosen = next((each for each in advised if each in ("resume", "retry")), "resume")
            return name == chosen and workflow.reason is not Reason.CHILDREN_WAITING
        case "retry":
            return not workflow.is_paused
        case "approve":
            return "start" not in allowed
        case "extend":
            return workflow.task is not None or workflow.reason is Reason.PLANNING_TIMEOUT
        case "merge" | "feedback" if workflow.asking:
            return True
        case "merge":
            return pipeline not in (REVIEW, SETUP)
        case "feedback":
            return pipeline not in (REVIEW, BACKPORT)
    return True


def ways_back(workflow: Workflow, checkpoint: Workflow) -> list[str]:
    """Which of `fork` and `cancel` a milestone offers. The page hides `cancel` while the workflow takes none."""
    can_fork = _is_accepted(lambda: checkpoints.check_forkable(checkpoint))
    can_cancel = not _can_cancel(workflow, workflow) or _can_cancel(workflow, checkpoint)
    return [*(["fork"] if can_fork else []), *(["cancel"] if can_cancel else [])]


def _can_cancel(workflow: Workflow, checkpoint: Workflow) -> bool:
    return _is_accepted(lambda: checkpoints.cancel_round(workflow, checkpoint, Control("feedback", "")))


def _is_accepted(request: Callable[[], object]) -> bool:
    try:
        request()
    except Refused:
        return False
    return True
