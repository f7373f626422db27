"""Asks the forge, each time, who may tell us what to do."""

from collections.abc import Iterable

from adapters.forges.protocol import Tracker
from adapters.forges.settings import ForgeSettings
from policy.admission import trust_by_name
from policy.forge import Person


async def trusted_among(people: Iterable[Person], tracker: Tracker, settings: ForgeSettings) -> set[Person]:
    trusted = set()
    for person in set(people):
        by_name = trust_by_name(person, is_listed=settings.trusts(person.login))
        if by_name or (by_name is None and await tracker.can_write(person.login)):
            trusted.add(person)
    return trusted
