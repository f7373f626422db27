"""The Jinja environment, and the filters that make untrusted text safe as HTML. All other text is escaped."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import nh3
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from controller.messages.advice import DETAIL_NAMES
from controller.presentation.schemas import UsageView
from controller.web.api.schemas import control_route
from policy.model.holds import Reason
from policy.model.status import Status
from policy.stages import split
from policy.text.characters import printable
from policy.text.phrases import counted
from state.workflow.ledger import UsageTotal
from state.workflow.timeline import Milestone, TimelineEvent

TAGS = {
    *("p", "br", "hr", "blockquote", "pre", "code", "em", "strong", "s", "a", "ul", "ol", "li", "sub"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td", "details", "summary"),
}
ATTRIBUTES = {"a": {"href"}, "ol": {"start"}}
MAX_MARKDOWN = 70_000
"""Text longer than a forge's longest comment is shown unparsed, since parsing blocks the event loop."""
MAX_ACTIVITY_TEXT = 400
_COMMAND = re.compile(r"`mergewright workflows (\w+) [^`]*`")


def render(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status)


@cache
def _parser(allow_html: bool) -> MarkdownIt:
    return MarkdownIt("js-default", {"html": allow_html, "breaks": True}).disable("image")


def markdown(text: str, *, is_ours: bool = False) -> Markup:
    """Render Markdown. Images become links, and HTML tags are escaped unless Mergewright wrote the text."""
    if len(text) > MAX_MARKDOWN:
        return Markup("<pre>{}</pre>").format(printable(text))
    html = _parser(is_ours).render(printable(text))
    schemes = {"http", "https", "mailto"}
    return Markup(nh3.clean(html, tags=TAGS, attributes=ATTRIBUTES, url_schemes=schemes, url_relative="deny"))


def inline_code(text: str) -> Markup:
    """Render one line of text, formatting only its code spans."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def advice_html(advice: str) -> Markup:
    """Render advice, replacing each CLI command in it with the name of its button."""
    parts = enumerate(_COMMAND.split(advice))
    return Markup().join(
        Markup("<b>{}</b>").format(each.capitalize()) if at % 2 else inline_code(each) for at, each in parts
    )


def controls_named_in(advice: str) -> list[str]:
    return _COMMAND.findall(advice)


def stop_text(milestone: Milestone) -> str:
    name = DETAIL_NAMES.get(Reason(milestone.title))
    return f"{name}: {milestone.content['text']}" if name else str(milestone.content["text"])


def timestamp(at: float, style: str = "relative") -> Markup:
    """Render a `<time>` element, which the page's script converts to the reader's time zone."""
    text = datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
    return Markup(f'<time datetime="{text}" data-style="{style}">{text[:10]} {text[11:16]} UTC</time>')


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def dollars(usd: float) -> str:
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"


def compact(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.1f}".removesuffix(".0") + suffix
    return f"{number:g}"


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def usage_text(usage: UsageTotal | UsageView) -> str:
    cost = dollars(usage.cost_usd) + (" (estimated)" if usage.estimates else "")
    return f"{compact(usage.tokens)} tokens · {counted(usage.requests, 'request')} · {cost}"


def activity_json(events: Sequence[TimelineEvent]) -> str:
    return json.dumps(
        [{"id": each.id, "kind": each.kind, "text": each.text[:MAX_ACTIVITY_TEXT]} for each in events]
    )


_TEMPLATES = Environment(
    loader=PackageLoader("controller.web.page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    **{each.__name__: each for each in (markdown, inline_code, advice_html, timestamp, activity_json)},
    **{each.__name__: each for each in (duration, dollars, compact, usage_text, capitalize_first)},
    "plural": counted,
    "printable": printable,
    "stop_text": stop_text,
    "control_route": control_route,
    "words": lambda name: name.replace("_", " ").replace("-", " ").capitalize(),
    "is_web": lambda url: bool(url) and url.startswith(("https://", "http://")),
}
_TEMPLATES.globals |= {"statuses": list(Status), "split": split}
