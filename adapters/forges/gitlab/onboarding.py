"""Onboarding for GitLab: labels, webhooks and the token's permissions."""

from collections.abc import AsyncIterator, Sequence
from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from adapters.forges.by_token.onboarding import TokenOnboarding, Webhook
from adapters.forges.gitlab.forge import GitLab
from adapters.forges.gitlab.project import MAINTAINER, Account, Member
from adapters.forges.http import PER_PAGE
from adapters.forges.models import WithName
from adapters.forges.onboarding import Diagnostic, is_private
from adapters.forges.protocol import ForgeError

EVENTS = (
    *("issues_events", "confidential_issues_events", "note_events", "confidential_note_events"),
    *("merge_requests_events", "push_events", "job_events", "pipeline_events"),
)
_SOON_DAYS = 30


class _Token(BaseModel):
    scopes: list[str]
    expires_at: date | None = None


class _Hook(Webhook, extra="allow"):
    is_active: Annotated[bool, BeforeValidator(lambda status: status == "executable")] = Field(
        True, validation_alias="alert_status"
    )

    @property
    def missing_events(self) -> Sequence[str]:
        # Leaving confidential issues to polling is a choice that an operator may make.
        return [one for one in EVENTS if "confidential" not in one and not getattr(self, one, False)]


class GitLabOnboarding(TokenOnboarding):
    """The `Onboarding` for GitLab."""

    forge_class = GitLab
    default_url = "https://gitlab.com"
    token_advice = (
        "Create a project or group access token with the scope api and the role Maintainer.\n"
        "GitLab.com's Free plan has neither. There, create a service account in the group's settings, or a second\n"
        "account, add it as a Maintainer, and create a personal access token for it with the scope api.\n"
        "Use no person's own token: whatever its account does is taken for Mergewright's own doing."
    )

    async def labels(self, repository: str) -> Sequence[str]:
        """Those of the groups above are listed too."""
        return [
            one.name
            for one in await self.api.get_all(f"{self.api.path_of(repository)}/labels", WithName, PER_PAGE)
        ]

    async def hooks(self, repository: str) -> Sequence[Webhook]:
        return await self.api.get_all(f"{self.api.path_of(repository)}/hooks", _Hook, PER_PAGE)

    def new_hook(self, url: str) -> dict[str, Any]:
        secret = self.webhook_secret
        if secret.startswith("whsec_"):
            raise ForgeError("webhook_secret is a signing token, which belongs to a webhook made by hand.")
        return {"url": url, "name": "Mergewright", "token": secret, **dict.fromkeys(EVENTS, True)}

    async def check_account(self, webhook_url: str | None) -> AsyncIterator[Diagnostic]:
        login = (await self.api.own_profile()).username
        token = await self.api.get("/personal_access_tokens/self", _Token)
        if "api" in token.scopes:
            yield Diagnostic("ok", f"The token is {login}'s, and has the scope api.")
        else:
            yield Diagnostic("FAIL", "The token lacks the scope api. Create one that has it, and set token.")
        if not (await self.api.get("/user", Account)).bot:
            yield Diagnostic(
                "note",
                f"{login} is an ordinary account. If a person uses it, their labels and commands start nothing.",
            )
        if token.expires_at and (token.expires_at - datetime.now(UTC).date()).days < _SOON_DAYS:
            yield Diagnostic("note", f"The token expires on {token.expires_at}. Rotate it, and set token.")
        if webhook_url and is_private(webhook_url):
            yield Diagnostic(
                "note",
                "GitLab sends webhooks to a private address only if an administrator allows that, "
                "under Settings > Network > Outbound requests.",
            )

    async def check_rights(self, repository: str) -> AsyncIterator[Diagnostic]:
        us = await self.api.own_profile()
        member = await self.api.get(f"{self.api.path_of(repository)}/members/all/{us.id}", Member)
        if member.access_level >= MAINTAINER:
            yield Diagnostic("ok", "The account is a Maintainer.")
        else:
            yield Diagnostic(
                "note", "The account is a Developer. To merge into a protected branch, make it a Maintainer."
            )
