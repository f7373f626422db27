import pytest

from tests.support import fake_gitlab


@pytest.fixture
async def site(tmp_path, files, clock):
    async with fake_gitlab.site(tmp_path / "site", files, clock=clock) as site:
        yield site


@pytest.fixture
def project(site):
    return site.project


@pytest.fixture
def merge(host):
    async def merge_one(pull, method="squash", queue=False):
        return await host.merge(
            pull.number, head=pull.head, method=method, title="Fix", message="", queue=queue
        )

    return merge_one
