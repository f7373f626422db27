"""Each step has its own allowance of answers that are put down to the forge's lag."""

from policy.engine.retries import DOUBTED_CANCELLATIONS, after_refusal, unless_doubted
from policy.model.holds import End, Reason
from policy.model.steps import Step
from policy.people.issue_changes import with_issue
from tests.support.builders import NOW, green


def test_one_steps_lag_does_not_make_a_single_missing_issue_count():
    workflow = green()
    for _ in range(DOUBTED_CANCELLATIONS):
        workflow = after_refusal(workflow, Step.READ_CI, End(Reason.FORGE_ERROR), NOW)
    missing = unless_doubted(Step.READ_ISSUE, lambda each: with_issue(each, None), NOW)

    for _ in range(DOUBTED_CANCELLATIONS):
        workflow = missing(workflow)
        assert not workflow.ended
    assert missing(workflow).reason is Reason.ISSUE_CLOSED
