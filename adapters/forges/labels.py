"""How our labels look. `init` makes those that people set, and each of the others is made when it is first set."""

from dataclasses import dataclass

from policy.model.forge import APPROVED_LABEL, READY_LABEL


@dataclass(frozen=True, slots=True)
class LabelSpec:
    """A label's name and looks."""

    name: str
    colour: str
    """Six hexadecimal digits."""
    description: str

    def as_json(self, colour_prefix: str = "#") -> dict[str, str]:
        """The body of the request that creates the label. It is the same on every forge, but for the prefix."""
        return {"name": self.name, "color": colour_prefix + self.colour, "description": self.description}


TRIGGER_LABELS = (
    LabelSpec(READY_LABEL, "0e8a16", "Mergewright may start on this issue"),
    LabelSpec(APPROVED_LABEL, "5319e7", "Approves what Mergewright last asked about"),
)
LABELS = (
    *TRIGGER_LABELS,
    LabelSpec("ai:working", "1d76db", "Mergewright is working on this"),
    LabelSpec("ai:needs-human", "d93f0b", "Mergewright waits for a person"),
    LabelSpec("ai:in-review", "fbca04", "Mergewright's pull request awaits review"),
    LabelSpec("ai:done", "c2e0c6", "Mergewright has finished"),
    LabelSpec("ai:failed", "b60205", "Mergewright could not finish"),
)


def spec_of(name: str) -> LabelSpec:
    return next((label for label in LABELS if label.name == name), LabelSpec(name, "5319e7", ""))
