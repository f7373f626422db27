"""What would stop a push or a new pull request, as far as Gitea tells it beforehand."""

from pydantic import BaseModel

from adapters.forges.gitea.repository import InRepository


class _Permissions(BaseModel):
    push: bool = False


class _Repository(BaseModel):
    archived: bool = False
    mirror: bool = False
    has_pull_requests: bool = True
    permissions: _Permissions = _Permissions()


async def to_delivery(repository: InRepository) -> str | None:
    found = await repository.api.get(repository.path, _Repository)
    if found.archived:
        return "The repository is archived. Unarchive it."
    if found.mirror:
        return "The repository is a mirror, which takes no push. Work in the one that it mirrors."
    if not found.permissions.push:
        return f"The account {repository.us.login} may not push. Give it write access to the repository."
    return (
        None
        if found.has_pull_requests
        else "Pull requests are turned off. Turn them on in the repository's settings."
    )
