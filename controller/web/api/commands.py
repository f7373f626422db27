"""The API endpoints that change something."""

from dataclasses import asdict, replace
from functools import partial

import structlog

from controller.presentation import presenters
from controller.presentation.schemas import WorkflowView
from controller.web.api import creation, idempotency, schemas
from controller.web.api.endpoints import API_PREFIX, Endpoint, Endpoints
from controller.web.context import RequestContext
from controller.web.errors import BadField, RequestError
from policy.days import DAY
from policy.errors import BadArgument, Refused
from policy.model.forge import repo_key_of
from policy.model.request import LOCAL
from policy.model.workflow import Workflow
from policy.people import controls
from policy.people.controls import Control, ControlSpec
from state.errors import Missing
from state.workflow.listing import WorkflowFilter

log = structlog.get_logger()

MAX_TOKENS = 50
ENDPOINTS = Endpoints(API_PREFIX)


@ENDPOINTS.add("POST", "/workflows", 201)
async def create(context: RequestContext, body: schemas.Create) -> schemas.Created:
    """Start a workflow, or a batch of them."""
    runtime, viewer = context.runtime, context.viewer
    forge, repository = creation.resolve_repository(runtime, body)
    if not await context.access.can_write(viewer, repo_key_of(forge, repository), is_stored=False):
        raise RequestError(403, f"You cannot write to {repository}, or Mergewright does not work there.")
    if forge == LOCAL:
        repository = creation.local_repository(runtime, repository)
    if not viewer.is_admin:
        creation.require_agents_model(runtime.settings_for(forge, repository), body)

    async def store(id: str, digest: str | None) -> list[Workflow]:
        first, *rest = await creation.build_workflows(
            runtime, body, forge, repository, viewer.person, id, by_operator=viewer.is_admin
        )
        new = [replace(first, request=replace(first.request, digest=digest)), *rest]
        await runtime.store.workflows.create(new, cap=runtime.settings.scheduler.open_per_user)
        for workflow in new:
            log.info("created", workflow=workflow.id, by=viewer.login)
        return new

    new = await idempotency.create_once(context, body, store)
    return schemas.Created(workflows=[await presenters.workflow_view(runtime, workflow) for workflow in new])


def _control(context: RequestContext, name: str, argument: str) -> Control:
    viewer = context.viewer
    return Control(name, viewer.login, context.runtime.redact(argument), viewer.is_admin, by_id=viewer.id)


async def _apply_control(name: str, context: RequestContext, body: schemas.Input) -> WorkflowView:
    """Apply a person's control to the workflow.

    Apart from a consent's `tree` and `plan`, the body has at most one field: the control's argument.
    """
    values = dict(body)
    shown = tuple(filter(None, (values.pop(each, None) for each in schemas.Consent.model_fields)))
    field, value = next(iter(values.items()), ("", None))
    argument = f"{value:f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value or "")
    control = replace(_control(context, name, argument), shown=shown)
    try:
        changed = await context.runtime.store.workflows.change(
            context.workflow.id, lambda workflow: controls.apply(workflow, control)
        )
    except BadArgument as error:
        raise BadField(field, str(error)) from None
    log.info("control", control=name, by=control.by)
    return await presenters.workflow_view(context.runtime, changed)


def _control_endpoint(spec: ControlSpec) -> Endpoint:
    path = f"{API_PREFIX}/workflows/{{id}}/{schemas.control_route(spec.name)}"
    handler = partial(_apply_control, spec.name)
    return Endpoint("POST", path, handler, spec.name, spec.summary, schemas.control_body(spec), WorkflowView)


ENDPOINTS.extend(map(_control_endpoint, controls.CONTROLS.values()))


@ENDPOINTS.add("POST", "/workflows/{id}/milestones/{mid}/cancel")
async def cancel(context: RequestContext, body: schemas.CancelRound) -> schemas.RoundCancelled:
    """Drop what came after this milestone."""
    runtime, id, milestone = context.runtime, context.workflow.id, await context.milestone()
    control = _control(context, "feedback", body.feedback)
    count = await runtime.store.workflows.cancel_round(id, milestone.id, control)
    log.info("control", control="cancel", by=context.viewer.login)
    view = await presenters.workflow_view(runtime, await runtime.store.workflows.get(id))
    return schemas.RoundCancelled(**dict(view), cancelled=count)


@ENDPOINTS.add("POST", "/workflows/{id}/milestones/{mid}/fork", 201)
async def fork(context: RequestContext, body: schemas.Fork) -> WorkflowView:
    """Start a new workflow from the work as it stood at this milestone."""
    runtime, viewer, milestone = context.runtime, context.viewer, await context.milestone()

    async def store(id: str, digest: str | None) -> list[Workflow]:
        new = await creation.build_fork(
            runtime, context.workflow, body, id, viewer.person, by_operator=viewer.is_admin
        )
        forked = await runtime.store.workflows.fork(
            replace(new, request=replace(new.request, digest=digest)),
            milestone.id,
            feedback=runtime.redact(body.feedback),
            cap=runtime.settings.scheduler.open_per_user,
        )
        log.info("control", control="fork", by=viewer.login, fork=id)
        return [forked]

    (forked,) = await idempotency.create_once(context, body, store)
    return await presenters.workflow_view(runtime, forked)


@ENDPOINTS.add("DELETE", "/workflows/{id}", 204)
async def delete(context: RequestContext) -> None:
    """Erase an ended workflow, with its children, transcripts and unpushed work."""
    await _erase(context, [context.workflow.id])


@ENDPOINTS.add("DELETE", "/batches/{batch}", 204)
async def delete_batch(context: RequestContext) -> None:
    """Erase every workflow of a batch that has ended."""
    batch = context.request.path_params["batch"]
    rows = (await context.listing.page(WorkflowFilter(batch=batch), schemas.MAX_IN_BATCH)).rows
    if not rows or not await context.access.can_write(context.viewer, rows[0].repo_key):
        raise Missing(batch)
    await _erase(context, [row.id for row in rows])


async def _erase(context: RequestContext, ids: list[str]) -> None:
    for id in await context.runtime.store.workflows.delete(
        ids, context.viewer.login, by_operator=context.viewer.is_admin
    ):
        presenters.patch_file(context.runtime, id).unlink(missing_ok=True)
        log.info("deleted", workflow=id, by=context.viewer.login)


@ENDPOINTS.add("POST", "/tokens", 201)
async def create_token(context: RequestContext, body: schemas.NewToken) -> schemas.IssuedToken:
    """Make a personal token, which can do what its holder can."""
    viewer, tokens = context.viewer, context.access.tokens
    if viewer.token and viewer.token.kind == "personal":
        # Otherwise a stolen token could outlive its revocation.
        raise RequestError(403, "A personal token cannot make another; log in to the page for that.")
    if len(await tokens.personal(viewer.key)) >= MAX_TOKENS:
        raise Refused(f"You have {MAX_TOKENS} tokens, which is the most; revoke one first.")
    token, secret = await tokens.issue("personal", viewer.key, viewer.login, body.name, body.days * DAY)
    return schemas.IssuedToken.model_validate({**asdict(token), "token": secret})


@ENDPOINTS.add("DELETE", "/tokens/{token}", 204)
async def revoke_token(context: RequestContext) -> None:
    """Revoke one of the caller's personal tokens."""
    await context.access.tokens.revoke(context.viewer.key, context.request.path_params["token"])
