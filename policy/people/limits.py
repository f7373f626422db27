"""What a person may not do to the store as a whole: delete live work, or open too many workflows."""

from collections.abc import Sequence

from policy.errors import Refused
from policy.model.family import root_id
from policy.model.workflow import Workflow


def check_deletable(workflows: Sequence[Workflow]) -> None:
    ids = {each.id for each in workflows}
    if child := next((each for each in workflows if each.is_child and root_id(each.id) not in ids), None):
        raise Refused(f"It is a child of {root_id(child.id)}; delete that workflow, and its children go too.")
    if not all(each.ended for each in workflows):
        raise Refused("Only an ended workflow can be deleted; stop it first.")


def check_open_workflows(count: int, cap: int) -> None:
    if count >= cap:
        raise Refused(
            f"You have {cap} open workflows, the most that scheduler.open_per_user allows; end one first."
        )
