import pytest

from tests.stories.conftest import world  # noqa: F401
from tests.web.callers import callers_of


@pytest.fixture
async def callers(world):  # noqa: F811
    async with callers_of(world) as opened:
        yield opened


@pytest.fixture
def admin(callers):
    return callers.admin
