import pytest


@pytest.fixture(scope="module")
def manager(sandbox, network, request):
    """The controller behind the relay, with a namespace for each of the test module's `CLUSTERS`."""
    sandbox.install("workreplicaset,placement")
    for name in request.module.CLUSTERS:
        sandbox.admin.ensure_namespace(name)
    with sandbox.start_manager("workreplicaset", port=network.port) as replica:
        yield replica
        assert replica.metric("controller_runtime_reconcile_panics_total") == 0
