"""What `init` and `doctor` both ask of a forge: its repositories, their labels and the webhook's address."""

from collections.abc import Sequence

from adapters.forges.labels import LabelSpec
from adapters.forges.onboarding import Onboarding
from adapters.forges.protocol import ForgeError
from adapters.forges.registry import onboarding_of
from controller.settings import Settings
from controller.web.webhooks import PREFIX


def webhook_url(public_url: str | None, name: str) -> str | None:
    return f"{public_url}{PREFIX}{name}" if public_url else None


def configured_webhook_url(settings: Settings, name: str) -> str | None:
    return webhook_url(settings.server.public_url, name) if settings.forges[name].webhook_secret else None


def open_onboarding(settings: Settings, name: str) -> Onboarding:
    """The caller closes its `forge`."""
    forge = settings.forges[name]
    return onboarding_of(forge.kind)(name, forge, settings.network.resolved())


async def allowed_repositories(onboarding: Onboarding, settings: Settings) -> list[str]:
    name, visible = onboarding.forge.name, await onboarding.forge.repositories()
    if allowed := list(filter(settings.forges[name].allows, visible)):
        return allowed
    raise ForgeError(
        f"forges.{name}.repositories matches none of the {len(visible)} repositories that Mergewright has "
        f"been let into{f', such as {visible[0]}' if visible else ''}. Change the patterns, or give it access."
    )


async def missing_labels(
    onboarding: Onboarding, repository: str, wanted: Sequence[LabelSpec]
) -> list[LabelSpec]:
    present = {name.casefold() for name in await onboarding.labels(repository)}
    return [label for label in wanted if label.name not in present]
