"""A rename moves a repository's rows, on both databases."""

import asyncio

import pytest
from sqlalchemy import select

from policy.errors import Refused
from policy.model.events import ForgeEvent, Topic
from policy.model.holds import End, Reason
from policy.model.workflow import stop_with
from state.sql.tables import labellings, polls, routes, workflows
from tests.state.stores import column, new_workflow


def event(repository, id):
    about = {"repository": repository, "repository_id": id, "topics": Topic.COMMENTS, "issue": 1}
    return ForgeEvent(forge="forge", delivery="d", action="comment", **about)


async def test_two_repositories_that_swap_names_keep_their_own_rows(store):
    for id, name in ((1, "acme/one"), (2, "acme/two")):
        await store.repositories.record_name("forge", id, name)
        await store.workflows.create(
            [new_workflow(f"w{id}", repository=name, issue=1)], request_key=f"forge:{name} 1 {id}"
        )
    await store.polls.change(added=["forge:acme/one"])

    await store.repositories.record_name("forge", 1, "acme/Two")
    await store.repositories.record_name("forge", 2, "acme/one")

    subjects = [(await store.workflows.get(id)).subject for id in ("w1", "w2")]
    assert [(each.repository, each.storage_key) for each in subjects] == [
        ("acme/Two", "forge:acme/one"),
        ("acme/one", "forge:acme/two"),
    ]
    assert sorted(await column(store, labellings.c.id)) == ["forge:acme/one 1 2", "forge:acme/two 1 1"]
    assert list(await column(store, polls.c.repo_key)) == ["forge:acme/two"]
    late, of_a_third = event("acme/one", 1), event("acme/one", 3)
    assert [await store.inbox.target_workflow(each) for each in (late, of_a_third)] == ["w1", None]


async def test_a_workflow_that_was_defined_before_a_rename_is_stored_under_the_new_name(store):
    def defined(id, issue):
        return [new_workflow(id, repository="acme/one", repository_id=1, issue=issue)]

    await store.repositories.record_name("forge", 1, "acme/one")
    await store.workflows.create(defined("first", 1), request_key="forge:acme/one 1 7")
    await store.repositories.record_name("forge", 1, "acme/Two")

    await store.workflows.create(defined("same label", 1), request_key="forge:acme/one 1 7")
    with pytest.raises(Refused):
        await store.workflows.create(defined("same issue", 1))
    await store.workflows.create(defined("other", 2), request_key="forge:acme/one 2 8")
    await store.inbox.consume_request("forge:acme/one 3 9", event("acme/one", 1))

    assert sorted(await column(store, workflows.c.id)) == ["first", "other"]
    assert (await store.workflows.get("other")).subject.repository == "acme/Two"
    assert sorted(await column(store, labellings.c.id)) == [
        f"forge:acme/two {each}" for each in ("1 7", "2 8", "3 9")
    ]


async def test_a_rename_that_two_workers_hear_at_once_moves_the_rows_once(store):
    await store.repositories.record_name("forge", 1, "acme/one")

    await asyncio.gather(*(store.repositories.record_name("forge", 1, "acme/two") for _ in range(2)))

    assert await store.repositories.names_of("forge", 1) == ["acme/two", "acme/one"]


async def test_a_rename_gives_no_issue_back_to_a_workflow_that_a_later_one_has_replaced(store):
    await store.repositories.record_name("forge", 1, "acme/one")
    for id, issue in (("earlier", 1), ("later", 1), ("alone", 2)):
        await store.workflows.create([new_workflow(id, repository="acme/one", issue=issue)])
        await store.workflows.change(id, stop_with(End(Reason.STOPPED)))

    await store.repositories.record_name("forge", 1, "acme/two")

    assert sorted(await store.transactions.rows(select(routes.c.workflow_id, routes.c.address))) == [
        ("alone", "forge:acme/two issue 2"),
        ("later", "forge:acme/two issue 1"),
    ]
