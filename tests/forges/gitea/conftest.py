import pytest

from tests.support import real_gitea


@pytest.fixture
async def site(tmp_path, files):
    async with real_gitea.site(tmp_path / "site", files) as site:
        yield site
