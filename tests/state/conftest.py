import pytest

from tests.state.stores import open_database, store_on


@pytest.fixture(params=["sqlite", "postgresql"])
async def database(request, tmp_path):
    async with open_database(request.param, tmp_path) as opened:
        yield opened


@pytest.fixture
async def store(database):
    return await store_on(database)
