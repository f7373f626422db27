"""Renders our comments and reports. Any value that a template prints is escaped, unless a filter has done so."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from controller.context.step import StepContext
from controller.messages.advice import advice, child_state, detail
from controller.messages.diffs import diff_to_read
from policy.config.gate_names import GateName
from policy.engine.decide import seconds_until_overdue
from policy.gates import outcome
from policy.gates.commands import is_tested
from policy.gates.reproductions import mark_in_words
from policy.model.holds import AWAITS_APPROVAL, NO_CHANGE, End, Hold, Reason
from policy.model.status import status_of
from policy.stages import await_ci, split
from policy.stages.plan import current_brief, plan_objections
from policy.text import outbound
from policy.text.characters import reveal_invisible
from policy.text.error_text import without_paths, without_tracebacks
from policy.text.outbound import phrase
from policy.text.patches import join_patches
from policy.text.phrases import counted
from policy.text.redaction import Redactor

MARKER_ROOM = 200
MAX_DIFF = 30_000
QUOTES_THE_REPOSITORY = (Reason.BAD_POLICY, Reason.BROKEN_ENVIRONMENT)


class Markdown(str):
    """Text that is safe to print without escaping."""


def _safe(make: Callable[..., str]) -> Callable[..., Markdown]:
    return lambda *arguments: Markdown(make(*arguments))


def _printed(value: object) -> object:
    return value if isinstance(value, Markdown | int) else phrase(str(value))


_TEMPLATES = Environment(
    loader=PackageLoader("controller.messages"),
    undefined=StrictUndefined,
    finalize=_printed,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "ours": Markdown,
    "inline": _safe(phrase),
    "prose": _safe(lambda text, limit=4000: outbound.fit(outbound.inert(text), limit)),
    "code": _safe(outbound.code),
    "script": _safe(lambda text: outbound.code(" ↵ ".join(text.strip().splitlines()))),
    "fenced": _safe(outbound.fenced),
    "link": _safe(lambda url: f"<{quote(url, safe=':/%')}>"),
    "mention": _safe(lambda login: "@" + re.sub(r"[^\w./-]", "", login)),
    "sha": _safe(lambda sha: outbound.code(sha[:7])),
    "plural": _safe(counted),
}
_TEMPLATES.globals |= {
    "GateName": GateName,
    "Reason": Reason,
    "NO_CHANGE": NO_CHANGE,
    "split": split,
    "detail": detail,
    "child_state": child_state,
    "seconds_until_overdue": seconds_until_overdue,
    "unmet_gates": outcome.unmet_gates,
    "mark_in_words": mark_in_words,
    "plan_objections": plan_objections,
    "review_criteria": outcome.review_criteria,
}


def render_plain(name: str, **values: object) -> str:
    """Render a template that needs no workflow."""
    return _TEMPLATES.get_template(f"{name}.md.j2").render(values).strip()


async def render(context: StepContext, name: str, **more: object) -> str:
    forge, stop = context.forge, context.workflow.hold_or_end
    text = await _render(context, name, forge.pull_reference, stop and without_internals(context, stop), more)
    text = text.replace(f"{context.runtime.settings.data_dir.absolute()}/", "…/")
    return outbound.fit(without_settings(context, text), forge.max_body - MARKER_ROOM)


async def cause(context: StepContext, *, is_asked_by_parent: bool) -> str:
    """The cause and the evidence of a notice, for the page. It needs no forge, and keeps the server's paths."""
    more = {"is_asked_by_parent": is_asked_by_parent}
    text = await _render(context, "cause", "#{}".format, context.workflow.hold_or_end, more)
    return without_settings(context, text)


async def _render(
    context: StepContext,
    name: str,
    pull_reference: Callable[[int], str],
    stop: Hold | End | None,
    more: Mapping[str, object],
) -> str:
    runtime, workflow, pull = context.runtime, context.workflow, context.workflow.pull
    gates = outcome.gates_of(workflow)
    return render_plain(
        name,
        workflow=workflow,
        brief=current_brief(workflow),
        stop=stop,
        plan=workflow.planning.plan,
        revision=workflow.revision,
        status=status_of(workflow).value,
        advice=advice(await runtime.store.workflows.asker(workflow), in_comments=True),
        gates=gates,
        flags=outcome.answered_flags(workflow),
        is_tested=is_tested(gates),
        ci=await_ci.ci_verdict(workflow, context.now),
        pull=Markdown(pull_reference(pull.number)) if pull else None,
        pull_reference=_safe(pull_reference),
        usage=await runtime.store.ledger.total(workflow.id),
        timeline=timeline_url(context),
        **more,
    )


def without_internals(context: StepContext, stop: Hold | End) -> Hold | End:
    """Remove tracebacks and the server's paths. The page and the log keep them, for the operator."""
    if stop.reason in QUOTES_THE_REPOSITORY:
        return stop
    own_folders = (str(context.runtime.settings.data_dir.absolute()), sys.prefix, __file__)
    return replace(stop, detail=without_paths(without_tracebacks(stop.detail), own_folders))


def without_settings(context: StepContext, text: str) -> str:
    """Redact the operator's settings, which logs and agents may quote, both as they are and as escaped."""
    values = context.runtime.settings.private_values()
    return Redactor(lambda: [*values, *map(phrase, values)])(context.runtime.redact(text))


def timeline_url(context: StepContext) -> str | None:
    public_url = context.runtime.settings.server.public_url
    return f"{public_url}/workflows/{context.workflow.id}" if public_url else None


async def notice(context: StepContext) -> str:
    """Render the comment that asks for a person or announces the end.

    A parent posts the notice of a child that has no pull request of its own.
    """
    context = StepContext(context.runtime, await context.runtime.store.workflows.asker(context.workflow))
    diff, is_whole = "", True
    if context.workflow.reason in (*AWAITS_APPROVAL, Reason.PATCH_READY, Reason.PUSH_REFUSED):
        sides = context.revision.tree_ref.merge_base, context.revision.tree
        only = outcome.paths_to_approve(context.workflow)
        files = await diff_to_read(context, sides, MAX_DIFF, only=only, shown_as=reveal_invisible)
        is_whole = len(diff := join_patches(files)) <= MAX_DIFF and not any(file.left_out for file in files)
        diff = outbound.clip(diff, MAX_DIFF)
    return await render(context, "notice", diff=diff, is_whole_diff=is_whole)
