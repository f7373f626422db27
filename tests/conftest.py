import gc
import math
from functools import cache

import jwt.algorithms
import pytest
import structlog
from hypothesis import HealthCheck, settings

from controller.effects import experiments
from policy.gates.experiments.trials import Effort
from sandbox.gateway import session
from sandbox.runner import Sandbox

LEAST_EFFORT = Effort(
    alone_on_base=0,
    steady_on_base=0,
    alone_on_revision=0,
    reruns=0,
    needs_canary=False,
    spare_seconds=0,
    speculate_from_seconds=math.inf,
)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

gc.set_threshold(20_000)
# By default each logged exception is highlighted, with its local variables, which takes up to a second.
structlog.configure(
    processors=[
        *structlog.get_config()["processors"][:-1],
        structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback),
    ]
)
# Checking an RSA key takes 70 ms, and every fake GitHub has the same one.
jwt.algorithms.load_pem_private_key = cache(jwt.algorithms.load_pem_private_key)


def pytest_collection_finish():
    """Modules and tables live until the end, so the garbage collector need not look at them again and again."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _one_overlay_probe():
    """Whether this host has overlays takes three launches to find out, and does not change between tests."""
    probe, found = Sandbox._probe_overlays, {}

    async def remembered(sandbox):
        if (key := (sandbox.how, sandbox.area.stat().st_dev)) not in found:
            found[key] = await probe(sandbox)
        return found[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sandbox, "_probe_overlays", remembered)
        yield


@pytest.fixture(autouse=True)
def _least_effort(request, monkeypatch):
    """Repeating tests that are not flaky only costs time. Ask for `full_effort` to have the product's numbers."""
    if "full_effort" not in request.fixturenames:
        monkeypatch.setattr(experiments, "EFFORT", LEAST_EFFORT)


@pytest.fixture
def full_effort():
    """Turns `_least_effort` off."""


@pytest.fixture(autouse=True)
def _no_gateway_waits(request, monkeypatch):
    """A busy model ends a call at once, as a long outage would. Ask for `gateway_waits` to have it waited for."""
    if "gateway_waits" not in request.fixturenames:
        monkeypatch.setattr(session, "MAX_WAIT_SECONDS", 0)


@pytest.fixture
def gateway_waits():
    """Turns `_no_gateway_waits` off."""
