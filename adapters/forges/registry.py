"""Maps each kind of forge to its adapter, its onboarding and its requests for `doctor --live`."""

from collections.abc import Callable
from typing import NamedTuple

from adapters.forges.gitea.forge import Gitea
from adapters.forges.gitea.onboarding import GiteaOnboarding
from adapters.forges.gitea.scratch import GiteaScratch
from adapters.forges.github.forge import GitHub
from adapters.forges.github.onboarding import GitHubOnboarding
from adapters.forges.github.scratch import GitHubScratch
from adapters.forges.gitlab.forge import GitLab
from adapters.forges.gitlab.onboarding import GitLabOnboarding
from adapters.forges.gitlab.scratch import GitLabScratch
from adapters.forges.onboarding import Onboarding
from adapters.forges.protocol import Forge, ForgeError
from adapters.forges.scratch import Scratch
from adapters.forges.settings import ForgeSettings
from sandbox.network import Network


class _Adapter(NamedTuple):
    forge: Callable[..., Forge]
    onboarding: type[Onboarding]
    scratch: Callable[..., Scratch]


_KINDS = {
    "github": _Adapter(GitHub, GitHubOnboarding, GitHubScratch),
    "gitlab": _Adapter(GitLab, GitLabOnboarding, GitLabScratch),
    "gitea": _Adapter(Gitea, GiteaOnboarding, GiteaScratch),
}


def open_forge(name: str, settings: ForgeSettings, network: Network, clock: Callable[[], float]) -> Forge:
    """Makes no request. Raises ForgeError if the credential or the certificates cannot be used."""
    try:
        network.tls()
    except OSError as error:
        raise ForgeError(
            f"Cannot load {network.ca_bundle}: {error}. Name a file of PEM certificates."
        ) from None
    return _KINDS[settings.kind].forge(name, settings, network, clock)


def onboarding_of(kind: str) -> type[Onboarding]:
    return _KINDS[kind].onboarding


def open_scratch(kind: str, forge: Forge, repository: str) -> Scratch:
    return _KINDS[kind].scratch(forge, repository)
