"""The `Idempotency-Key` header: a repeated request gets the workflows that the first one created.

The key determines the first workflow's id, so the database refuses a duplicate. A key lasts as long as its workflow.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256

from controller.admission import starting
from controller.web.api.schemas import MAX_IN_BATCH, Input
from controller.web.context import RequestContext
from controller.web.errors import RequestError
from policy.model.workflow import Workflow
from state.errors import DuplicateWorkflow, Missing
from state.workflow.listing import WorkflowFilter

HEADER = "Idempotency-Key"
MAX_KEY_LENGTH = 255


async def create_once(
    context: RequestContext, body: Input, create: Callable[[str, str | None], Awaitable[list[Workflow]]]
) -> list[Workflow]:
    """Call `create`, unless an earlier request with the same key has done so.

    `create` stores the workflows, the first with the given id and request digest, or raises DuplicateWorkflow.
    """
    if (key := context.request.headers.get(HEADER)) is None:
        return await create(starting.new_id(), None)
    # The header's draft standard puts it in quotes, and most clients do not.
    if not 0 < len(key := key.strip().strip('"')) <= MAX_KEY_LENGTH:
        raise RequestError(
            422, f"An {HEADER} has 1 to {MAX_KEY_LENGTH} characters; send a random one, such as a UUID."
        )
    id = _digest(context.viewer.key, key)[: starting.ID_LENGTH]
    fields = body.model_dump(mode="json", exclude_defaults=True)
    digest = _digest(context.viewer.key, context.request.url.path, fields)
    with suppress(Missing):
        return await _created_by(context, id, digest)
    with suppress(DuplicateWorkflow):
        return await create(id, digest)
    return await _created_by(context, id, digest)


async def _created_by(context: RequestContext, id: str, digest: str) -> list[Workflow]:
    stored = context.runtime.store.workflows
    first = await stored.get(id)
    if first.request.digest != digest:
        raise RequestError(
            422,
            f"An earlier request with this {HEADER} said something else, and started the workflow {first.id}. "
            "To start this one too, send it again with a new key, as the page now will.",
        )
    if first.batch is None:
        return [first]
    rows = (await context.listing.page(WorkflowFilter(batch=first.batch), MAX_IN_BATCH)).rows
    return [await stored.get(row.id) for row in rows]


def _digest(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
