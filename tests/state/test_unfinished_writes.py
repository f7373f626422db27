"""A write to the forge that was begun and not finished may have landed, so what was shown before is forgotten."""

from dataclasses import replace

import pytest

from policy.engine.decide import advance
from policy.forge_state.reporting import status_key
from policy.model.forge_state import Reported
from policy.model.holds import End, Reason
from policy.model.status import state_label
from policy.model.steps import Step
from policy.model.workflow import unchanged
from state.workflow.writes import Claim
from tests.support.builders import NOW, green


@pytest.mark.parametrize("step", [Step.REPORT_LABEL, Step.REPORT_STATUS])
@pytest.mark.parametrize("mishap", ["crash", "error"])
async def test_it_is_written_again_even_if_the_workflow_is_back_where_it_was(store, step, mishap):
    paused = advance(green().with_controls(paused_by="maintainer"), NOW)
    shown = Reported(status_key=status_key(paused), label=state_label(paused))
    begun = replace(paused, reported=shown).with_engine(step=step)
    assert advance(begun, NOW).engine.step is None
    await store.workflows.create([begun])

    claim = await (
        store.workflows.claim_and_decide(begun.id)
        if mishap == "crash"
        else store.workflows.record_and_decide(Claim(begun, 0), unchanged)
    )

    read = claim.workflow.with_observed(stale=0)
    assert advance(read, NOW).engine.step is step


@pytest.mark.parametrize("before", [None, "passed"])
async def test_a_check_that_may_be_pending_is_settled_at_the_end(store, before):
    workflow = green()
    check = before and (workflow.publication.pushed, before)
    await store.workflows.create([workflow.with_reported(check=check).with_engine(step=Step.REPORT_CHECK)])

    claim = await store.workflows.claim_and_decide(workflow.id)

    stopped = claim.workflow.with_observed(stale=0).stopped_by(End(Reason.STOPPED))
    assert advance(stopped, NOW).engine.step is Step.REPORT_CHECK
