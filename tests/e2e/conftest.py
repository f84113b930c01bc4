import pytest

from tests.chart.helm import only
from tests.e2e.build import STAND_IN, node_disk
from tests.e2e.cluster import Cluster


@pytest.fixture(scope="session")
def cluster():
    """One for all the tests, with the chart installed as it comes."""
    boot = node_disk()
    with Cluster() as started:
        started.start_nodes(boot)
        started.release()
        yield started


@pytest.fixture(scope="session")
def beta(cluster):
    """The node that may be reset, since the one manager that is left runs on the other."""
    images = ("csiProvisioner", "nodeDriverReg", "livenessProbe", "csiSigStorageProvisioner")
    controllers = only("managedcluster", "remediation", hostpath={f"{image}Image": STAND_IN for image in images})
    cluster.release(replicas=1, nodeSelector={"kubernetes.io/hostname": "alpha"}, **controllers)
    return cluster.beta


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (cluster := item.funcargs.get("cluster")):
        report.sections.append(("the cluster", cluster.report()))
    return report
