import pytest

from tests.controllers.remediation.agent.loops import GrpcLoop


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"loop_factory": GrpcLoop}
