"""A stateful fake GitLab as a `Site`."""

from tests.support.fake_gitlab.site import site

__all__ = ["site"]
