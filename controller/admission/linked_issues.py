"""Reads the issues that an issue refers to, which a contributor would open before starting."""

import asyncio
from collections.abc import Iterable

from adapters.forges.protocol import ForgeError, Tracker
from controller.context.trust import trusted_among
from controller.process.runtime import Runtime
from policy.model.forge import Issue
from policy.model.request import LinkedIssue
from policy.people.admission import visible_title
from policy.text.inbound import issue_references, visible_text
from policy.text.outbound import clip

MAX_ISSUES = 5
MAX_TEXT = 8000


async def linked_issues(
    runtime: Runtime, forge: str, tracker: Tracker, issue: Issue, texts: Iterable[str]
) -> tuple[LinkedIssue, ...]:
    """A link vouches for nothing, since its target can be edited. So only a trusted author's text is taken."""
    numbers = dict.fromkeys(number for text in texts for number in issue_references(text, issue.url))
    numbers.pop(issue.number, None)
    read = await asyncio.gather(*(_read(tracker, number, issue) for number in list(numbers)[:MAX_ISSUES]))
    found = [each for each in read if each]
    trusted = await trusted_among({each.author for each in found}, runtime, forge, tracker)

    def text_of(each: Issue) -> str:
        return clip(runtime.redact(f"{visible_title(each)}\n\n{visible_text(each.body)}"), MAX_TEXT)

    return tuple(
        LinkedIssue(
            number=each.number, is_open=each.open, text=text_of(each) if each.author in trusted else None
        )
        for each in found
    )


async def _read(tracker: Tracker, number: int, source: Issue) -> Issue | None:
    """None for what is no issue, and for one that fewer people may read or that has moved to another repository."""
    try:
        found = await tracker.issue(number)
    except ForgeError:
        return None
    is_beside = found.url.rsplit("/", 2)[0] == source.url.rsplit("/", 2)[0]
    return found if is_beside and not found.confidential else None
