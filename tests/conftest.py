import os

import pytest
from hypothesis import HealthCheck, settings

from manager.sandbox.relay import Relay

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Nothing in a test may find a developer's real cluster.
os.environ["KUBECONFIG"] = os.devnull
os.environ.pop("KUBERNETES_SERVICE_HOST", None)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def relay(sandbox):
    with Relay(sandbox) as started:
        yield started


@pytest.fixture(scope="module")
def network(sandbox):
    """A relay that lasts as long as the manager that a module's tests share."""
    with Relay(sandbox) as started:
        yield started
