"""A change from its label to its revert and deletion, as the insights, the metrics and the audit log show it."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from controller.engine.reverts import find_reverts
from demo.site import COLLEAGUE, MAINTAINER
from policy.model.holds import Reason
from tests.state.stores import PLENTY, SPEND
from tests.web.callers import stored


@pytest.mark.world(policy={"acceptance": False})
async def test_a_merge_and_its_revert_are_counted_alike_for_everyone_until_the_deletion(world, callers):
    admin, colleague = callers.admin, await callers.person(COLLEAGUE)
    await world.labels_issue()
    await world.runtime.store.ledger.reserve((await world.workflow()).id, 1, SPEND, PLENTY, PLENTY)
    await world.ci("passed")
    merged = await world.after(world.site.merge_pull((await world.pull()).number, by=COLLEAGUE))
    await find_reverts(world.runtime)
    assert (await admin.get("insights"))["total"]["reverted"] == 0

    await world.site.push("main", {"durations.py": ""}, message=f"Undo\n\nThis reverts commit {merged}.")
    await find_reverts(world.runtime)

    insights, (listed,) = await admin.get("insights"), (await admin.get("workflows"))["workflows"]
    total = insights["total"]
    assert insights == await colleague.get("insights")
    assert (total["merged"], total["merged_unchanged"], total["reverted"]) == (1, 1, 1)
    assert total["usd_per_merged"] == listed["cost_usd"] == 1
    names = [insights[key][0]["name"] for key in ("repositories", "people", "pipelines", "models")]
    assert names[:3] == ["forge:acme/app", MAINTAINER, "issue"]
    families = text_string_to_metric_families((await admin.send("GET", "/metrics")).text)
    (sample,) = next(each.samples for each in families if each.name == "mergewright_recent_reverted")
    assert sample.value == 1
    assert [sample.labels[key] for key in ("repository", "person", "pipeline", "model")] == names
    assert "By repository" in (await colleague.send("GET", "/insights")).text

    assert (await colleague.send("DELETE", f"workflows/{listed['id']}")).status_code == 204

    insights = await admin.get("insights")
    assert insights == await colleague.get("insights")
    assert (insights["repositories"], insights["days"][-1]["cost_usd"]) == ([], 0)
    assert insights["deleted_cost_usd"] == 1
    assert [(each["actor"], each["action"]) for each in (await admin.get("audit"))["entries"]] == [
        (MAINTAINER, "start"),
        (COLLEAGUE, "merged"),
        (COLLEAGUE, "delete"),
    ]
    assert (await colleague.send("GET", "audit")).status_code == 403


async def test_insights_ask_only_about_repositories_with_figures_and_see_a_lost_permission(world, callers):
    id = await stored(world, reason=Reason.PLAN_APPROVAL)
    colleague, calls = await callers.person(COLLEAGUE), world.github.calls
    await colleague.get("insights")
    before = len(calls)
    await colleague.get("insights")
    assert not [call for call in calls[before:] if call.path.endswith("/permission")]

    await world.runtime.store.ledger.reserve(id, 1, SPEND, PLENTY, PLENTY)
    assert (await colleague.get("insights"))["total"]["cost_usd"] == 1

    del world.site.repo.roles[COLLEAGUE]
    insights = await colleague.get("insights")
    assert (insights["repositories"], insights["days"][-1]["cost_usd"]) == ([], 0)


async def test_only_the_admin_token_can_say_who_holds_it(world, callers):
    colleague = await callers.person(COLLEAGUE)
    token = (await colleague.post("tokens", name="script"))["token"]
    for caller in (callers.admin, callers.holding(token)):
        id = await stored(world)
        await caller.send("DELETE", f"workflows/{id}", headers={"Mergewright-Actor": "J%C3%BCrgen%0A"})

    entries = (await callers.admin.get("audit"))["entries"]

    assert [(each["actor"], each["by_operator"]) for each in entries if each["action"] == "delete"] == [
        ("Jürgen", True),
        (COLLEAGUE, False),
    ]
