"""Writes our report and the filled-in template into the body of a pull request, around what people wrote."""

import hashlib
import re

from controller.context.step import StepContext
from controller.messages.forge import MARKER_ROOM, render, render_plain, without_settings
from policy.model.pipeline_names import SETUP
from policy.text import outbound

REPORT_BEGINS, REPORT_ENDS = "<!-- mergewright:report -->", "<!-- /mergewright:report -->"
_DESCRIPTION = re.compile(
    r"<!-- mergewright:description (\w+) -->(.*?)<!-- /mergewright:description -->", re.S
)


async def pull_body(context: StepContext, existing: str | None) -> tuple[str, str]:
    """The report, and the body with it. Whatever stands outside our markers belongs to people, and is kept."""
    before, _, rest = (existing or "").partition(REPORT_BEGINS)
    after = _with_description(context, rest.partition(REPORT_ENDS)[2], is_new=existing is None)
    room = context.forge.max_body - len(before) - len(after) - MARKER_ROOM
    report = outbound.fit(
        await render(context, "setup_pull" if context.request.pipeline == SETUP else "pull"), max(room, 0)
    )
    parts = (before.strip(), REPORT_BEGINS, report, REPORT_ENDS, after.strip())
    return report, "\n\n".join(filter(None, parts))


def _with_description(context: StepContext, rest: str, *, is_new: bool) -> str:
    """Put the filled-in template into the text after the report. Once a person has edited it, it is theirs."""
    found = _DESCRIPTION.search(rest)
    is_ours = found is not None and found[1] == _digest(found[2])
    if not context.revision.description.strip() or not (is_new or is_ours):
        return rest
    text = without_settings(context, render_plain("pull_template", text=context.revision.description))
    part = f"<!-- mergewright:description {_digest(text)} -->\n\n{text}\n\n<!-- /mergewright:description -->"
    return rest.replace(found[0], part) if found else part


def _digest(text: str) -> str:
    """Hash a text without its white space, which a forge's editor changes."""
    return hashlib.sha256("".join(text.split()).encode()).hexdigest()[:12]
