"""Finds out who may give commands, by asking the forge each time. People are identified by account id."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from adapters.forges.protocol import Tracker
from controller.process.runtime import Runtime
from policy.model.forge import Comment, Conversation, Person
from policy.people.admission import trust_by_name
from policy.people.vouching import is_outsiders


async def trusted_among(
    people: Iterable[Person], runtime: Runtime, forge: str, tracker: Tracker
) -> set[Person]:
    trusted = set()
    for person in set(people):
        by_name = trust_by_name(person, is_listed=await is_listed(runtime, forge, person))
        if by_name or (by_name is None and await tracker.can_write(person)):
            trusted.add(person)
    return trusted


async def with_hidden_marked(
    comments: Sequence[Comment], trusted: Collection[Person], tracker: Tracker, conversation: Conversation
) -> list[Comment]:
    """Mark the comments that the forge shows folded, which nobody vouches for.

    It is asked only if an outsider wrote.
    """
    has_outsiders = any(is_outsiders(each, trusted) for each in comments)
    hidden = await tracker.hidden_comments(conversation) if has_outsiders else ()
    return [replace(each, is_hidden=each.id in hidden) for each in comments]


async def is_listed(runtime: Runtime, forge: str, person: Person) -> bool:
    """Whether `trusted` lists the person. A login there stays bound to the first account seen with it."""
    logins, accounts = runtime.settings.forges[forge].trusted_logins, runtime.store.trusted
    if not (logins and person.login):
        return False
    id = (person if person.id else await with_current_login(runtime, forge, person)).id
    bound, login = await accounts.ids(forge), person.login.casefold()
    if id and login in logins - bound.keys():
        await accounts.bind(forge, login, id)
        bound = await accounts.ids(forge)
    return any(bound[each] == id for each in logins & bound.keys())


async def with_current_login(runtime: Runtime, forge: str, person: Person) -> Person:
    """Refresh a stored person's login. If the forge hides the account, the stored login is kept."""
    return await runtime.forge(forge).person(person) or person


async def bind_logins(runtime: Runtime, forge: str) -> None:
    """Bind each login that is known only by name to its account id, before the login can change hands."""
    logins, accounts = runtime.settings.forges[forge].trusted_logins, runtime.store.trusted
    bound = (await accounts.ids(forge)).keys()
    if bound - logins:
        await accounts.forget(forge, bound - logins)
    for login in sorted(logins - bound):
        if (found := await runtime.forge(forge).person(Person(login))) and found.id:
            await accounts.bind(forge, login, found.id)
    for login in await runtime.store.tokens.logins_without_id(forge):
        await bind_tokens(runtime, forge, login)


async def bind_tokens(runtime: Runtime, forge: str, login: str) -> None:
    """Bind the tokens that an earlier version stored by login to its account, or revoke them if there is none."""
    found = await runtime.forge(forge).person(Person(login))
    await runtime.store.tokens.bind(forge, login, found.id if found else None)
