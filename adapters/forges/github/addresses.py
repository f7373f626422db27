"""Where github.com, GHE.com and GitHub Enterprise Server keep their APIs."""

from urllib.parse import urlsplit

from adapters.forges.settings import ForgeSettings

# The one version that github.com and every Enterprise Server share.
API_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def host(settings: ForgeSettings) -> str:
    return urlsplit(settings.url).hostname or ""


def rest_url(settings: ForgeSettings) -> str:
    if settings.api_url:
        return settings.api_url
    name = host(settings)
    return (
        f"https://api.{name}"
        if name == "github.com" or name.endswith(".ghe.com")
        else f"{settings.url}/api/v3"
    )


def graphql_url(settings: ForgeSettings) -> str:
    return rest_url(settings).removesuffix("/v3") + "/graphql"
