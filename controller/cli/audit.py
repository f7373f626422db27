"""The command `mergewright audit`."""

from datetime import UTC, datetime

from controller.cli.client import connect
from controller.cli.command import Config, command
from controller.cli.exits import Exit
from controller.settings.loader import find_settings, load_settings
from controller.user_input import UsageError
from controller.web.api.reports import AuditPage


@command
async def audit(*, since: str | None = None, config: Config = None) -> Exit:
    """Print who did what, as JSON lines, oldest first.

    Args:
        since: A date such as 2027-01-31, or a time such as 2027-01-31T09:00+01:00. Without a zone it is UTC.
    """
    first, after = _parse_time(since).isoformat() if since is not None else None, 0
    async with connect(load_settings(find_settings(config))) as client:
        while lines := (await client.fetch(AuditPage, "GET", "/audit", since=first, after=after)).entries:
            print(*(line.model_dump_json(ensure_ascii=True) for line in lines), sep="\n")
            after = lines[-1].id
    return Exit.COMPLETED


def _parse_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError("Give --since as year-month-day, such as 2027-01-31 or 2027-01-31T09:00Z.") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
