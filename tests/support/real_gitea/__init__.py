"""A real Gitea server as a `Site`."""

from tests.support.real_gitea.site import site

__all__ = ["site"]
