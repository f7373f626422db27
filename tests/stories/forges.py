"""Runs a story on each forge."""

import asyncio
import time

import pytest

from demo import fake_github
from tests.support import fake_gitlab, real_gitea

SITES = {"gitea": real_gitea.site, "github": fake_github.site, "gitlab": fake_gitlab.site}
on_gitea = pytest.mark.world(site=real_gitea.site)


def on_every_forge(story):
    marked = [pytest.param(name, marks=pytest.mark.world(site=site)) for name, site in SITES.items()]
    return pytest.mark.parametrize("forge", marked)(story)


async def next_second(world, forge):
    """A command in the second of a stranger's push is refused. The real forge keeps its own time."""
    world.clock.skipped += 1
    if forge == "gitea":
        await asyncio.sleep(1.01 - time.time() % 1)
