"""Each guide of docs/migrating.md, there and back, with the commands that the page gives."""

import re
from contextlib import contextmanager
from datetime import timedelta
from textwrap import dedent

import pytest

from charts.generator.files import CHART, ROOT
from controllers.deviceplugin.demo.tour import finish_rollout
from controllers.hostpath.names import CSI
from controllers.hubcertificates.names import BUNDLE, BUNDLE_KEY, SIGNER
from controllers.remediation.names import DAEMONSET_NAME
from manager.sandbox import Refused, Sandbox, wait_for
from tests.chart.helm import folder_of_helm, run_as_deployed
from tests.controllers.deviceplugin import original as intel
from tests.controllers.hostpath import upstream as hostpath
from tests.controllers.hostpath.support import plain
from tests.controllers.hubcertificates import hub as certificates
from tests.controllers.managedcluster import original as registration
from tests.controllers.placement import original as placement
from tests.controllers.remediation import upstream as medik8s
from tests.controllers.workreplicaset import original as work
from tests.support.objects import condition
from tests.support.originals import add_lease, create, install_original_crds, release
from tests.support.shell import Shell

PAGE = (ROOT / "docs/migrating.md").read_text()
REPOSITORY = re.search(r"REPOSITORY=(\S+)", PAGE)[1]
CRD = "CustomResourceDefinition"
WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def commands(*headings):
    """The first block of commands under these nested headings."""
    text = PAGE
    for level, heading in enumerate(headings, 2):
        text = re.search(rf"^#{{{level}}} {re.escape(heading)}\n(.*?)(?=^#{{2,{level}}} |\Z)", text, re.M | re.S)[1]
    return dedent(re.search(r"```sh\n(.*?)```", text, re.S)[1])


class Migration:
    """An administrator with one guide. The test plays the kubelet, and the upstream operator's end."""

    def __init__(self, sandbox, folder, project):
        (folder / "charts").symlink_to(CHART.parent)
        self._sandbox, self._kube, self._project = sandbox, sandbox.admin, project
        self._shell = Shell(sandbox, folder, folder_of_helm())
        self._shell.run(f"set -a\nREPOSITORY={REPOSITORY}\n{commands(project, 'Settings')}export -p > variables")

    def run(self, *headings, exits=0):
        script = f"set -a\n. ./variables\ntrap 'export -p > variables' EXIT\n{commands(*headings)}"
        return self._shell.run(script, exits)

    def variable(self, name):
        return self._shell.run(f'. ./variables\nprintf %s "${name}"')

    def own(self, heading):
        return self.run(self._project, heading)

    def plan(self):
        return self.run("The steps", "2. Look at the plan", exits=2)

    @contextmanager
    def taken_over(self, *leases):
        """Steps 3 to 6 on the way in, and step 7 and the way back on the way out. Gives the manager, idle."""
        self._before = self._installed()
        self.run("The steps", "3. Save what will be replaced")
        self.own("Stop")
        self.run("The steps", "5. Install")
        assert self._installed()[CRD] != self._before[CRD]
        with run_as_deployed(self._sandbox, "watchbill-system") as manager:
            manager.wait_until_ready()
            for lease in leases:
                release(self._kube, lease)
            wait_for(lambda: all(self._holder(lease) for lease in leases), "the manager to hold the upstream Leases")
            wait_for(lambda: manager.metric("controller_runtime_reconcile_total"))
            manager.wait_until_idle()
            assert "Lease: 1 Held" in self.run("The steps", "6. Wait for a leader")
            yield manager
            manager.wait_until_idle()
            checked = self.run("The steps", "7. Finish")
            assert checked.endswith("No changes. Nothing was written.\n"), checked
            assert [line for line in manager.logs() if "forbidden" in str(line)] == []
            manager.process.stop()
        assert not any(self._holder(lease) for lease in leases)
        self.run("The way back")
        self.own("Starting upstream")

    def differences(self):
        """Between the cluster now and before the migration, by kind."""
        now = self._installed()
        return {kind: names for kind in now if (names := _differing(self._before[kind], now[kind]))}

    def _holder(self, lease):
        return self._kube.refresh(lease)["spec"].get("holderIdentity")

    def _installed(self):
        parts = {
            CRD: lambda obj: (obj["metadata"]["uid"], obj["spec"]),
            **dict.fromkeys(WEBHOOKS, lambda obj: obj["webhooks"]),
            "Deployment": lambda obj: obj["spec"]["replicas"],
            "ValidatingAdmissionPolicyBinding": lambda obj: obj["spec"],
        }
        return {
            kind: {obj["metadata"]["name"]: part(obj) for obj in self._kube.list(kind)} for kind, part in parts.items()
        }


def _differing(old, new):
    return sorted(name for name in old | new if old.get(name) != new.get(name))


@pytest.fixture
def guide(sandbox, tmp_path):
    return lambda project: Migration(sandbox, tmp_path, project)


def disruptions(plan):
    return [line.strip() for line in plan.partition("Disruptions:\n")[2].partition("\n\n")[0].splitlines()]


def unchanged(kube, *objects):
    return [kube.refresh(obj) for obj in objects] == list(objects)


def test_open_cluster_management(sandbox, guide):
    kube = sandbox.admin
    install_original_crds(sandbox, "managedcluster", "placement", "workreplicaset")
    east = registration.add_settled_cluster(kube)
    bound = {"conditions": [condition("Bound", True, "ClusterSetBound")]}
    create(kube, "ManagedClusterSetBinding", "shop", "default", spec={"clusterSet": "default"}, status=bound)
    _, decision = placement.add_scheduled_placement(kube, "p", ["east"])
    app = work.roll_out_as_the_original(kube, "shop", {"east": "appx7k2q"})
    kept = east, decision, *kube.list("ManifestWork")
    registration.add_operator(kube)
    leases = [each.add_running_original(kube) for each in (registration, placement, work)]
    leases.append(add_lease(kube, "open-cluster-management", "clustermanager-lock"))
    signer = certificates.authority(timedelta(days=365))
    kube.create(certificates.secret(SIGNER, signer))
    create(kube, "ConfigMap", certificates.HUB, BUNDLE, data={BUNDLE_KEY: signer.certificate_pem.decode()})

    migration = guide("Open Cluster Management")
    plan = migration.plan()
    assert disruptions(plan) == []
    assert "1 to create, 2 to change, 0 to delete. In the way: 8." in plan
    assert "lacks settings" not in plan
    with migration.taken_over(*leases):
        assert kube.list("ValidatingAdmissionPolicyBinding")
        migration.own("Afterwards")
        wait_for(lambda: kube.refresh(app)["status"]["summary"]["updated"] == 1)
        assert migration.run("Open Cluster Management", "Before going back", exits=1) == ""
        refs = kube.refresh(app)["spec"]["placementRefs"]
        kube.patch(app, {"spec": {"placementRefs": [{"name": "typo"}]}})
        wait_for(lambda: "typo" in str(kube.refresh(app)["status"]["conditions"]))
        assert migration.own("Before going back").startswith(f"shop/{app['metadata']['name']}: ")
        kube.patch(app, {"spec": {"placementRefs": refs}})
        wait_for(lambda: "typo" not in str(kube.refresh(app)["status"]))
    stopped = [f"cluster-manager-{name}-controller" for name in ("placement", "registration", "work")]
    assert migration.differences() == {"Deployment": stopped}  # The operator starts those.
    assert unchanged(kube, *kept)


def test_hostpath_provisioner(sandbox, guide):
    kube, resource = sandbox.admin, "hostpathprovisioners.hostpathprovisioner.kubevirt.io"
    install_original_crds(sandbox, "hostpath")
    definition = kube.get(CRD, resource)
    [current] = definition["spec"]["versions"]
    kube.patch(definition, {"spec": {"versions": [current, current | {"name": "v1alpha1", "storage": False}]}})
    kube.set_status(definition, {"storedVersions": ["v1alpha1", "v1beta1"]})
    hpp = hostpath.upstream_install(kube, plain("a"))
    kept = [kube.get("DaemonSet", CSI, hostpath.NS)]
    lease, _ = hostpath.add_running_upstream(kube)

    migration = guide("HostPathProvisioner")
    assert disruptions(migration.plan()) == []
    with migration.taken_over(lease):
        wait_for(lambda: kube.refresh(hpp)["status"]["storagePoolStatuses"][0]["phase"] == "Ready")
    assert migration.differences() == {}
    assert unchanged(kube, *kept)
    assert kube.refresh(hpp)["status"]["observedVersion"] == hostpath.VERSION


def test_self_node_remediation(sandbox, guide):
    kube = sandbox.admin
    install_original_crds(sandbox, "remediation")
    kept = *medik8s.add_waiting_remediation(kube), *medik8s.add_settings_and_agents(kube)
    _, lease = medik8s.add_running_manager(kube)
    agent = sandbox.client(sandbox.token_for(medik8s.OPERATOR, medik8s.NAMESPACE))

    def agent_has_a_managers_permissions():
        assert agent.list("SelfNodeRemediation")
        try:
            return bool(agent.list("DaemonSet"))
        except Refused:
            return False

    migration = guide("Self Node Remediation")
    assert "0 to create, 1 to change, 0 to delete" in migration.plan()
    with migration.taken_over(lease):
        agents = kube.get("DaemonSet", DAEMONSET_NAME, medik8s.NAMESPACE)
        assert agents["spec"]["template"]["spec"]["containers"][0]["image"] == f"{REPOSITORY}:0.2.0"
        finish_rollout(kube, agents, 0)
        migration.own("Afterwards")
        wait_for(lambda: not agent_has_a_managers_permissions())
    assert migration.differences() == {}
    assert unchanged(kube, *kept)
    wait_for(agent_has_a_managers_permissions)


def test_without_helm(tmp_path):
    with Sandbox() as sandbox:
        kube = sandbox.admin
        install_original_crds(sandbox, "deviceplugin")
        (npu, _), lease = intel.add_ready_plugin(kube), intel.add_running_operator(kube)
        before = {each["metadata"]["name"] for each in kube.list(CRD)}
        migration = Migration(sandbox, tmp_path, "Intel device plugins")
        migration.own("Stop")
        migration.run("Without Helm")
        assert {each["metadata"]["name"] for each in kube.list(CRD)} == before

        kubeconfig = sandbox.kubeconfig(sandbox.token_for("watchbill", "watchbill-system"))
        env = {"DEVICEPLUGIN_NAMESPACE": migration.variable("DEVICEPLUGIN_NAMESPACE")}
        with sandbox.run_manager(kubeconfig, *migration.variable("FLAGS").split(), env=env) as manager:
            manager.wait_until_ready()
            release(kube, lease)
            wait_for(lambda: kube.refresh(npu)["status"]["conditions"][0]["reason"] == "PodsReady")
        assert [line for line in manager.logs() if "forbidden" in str(line)] == []


def test_intel_device_plugins(sandbox, guide):
    kube = sandbox.admin
    install_original_crds(sandbox, "deviceplugin")
    (npu, daemon_set), lease = intel.add_ready_plugin(kube), intel.add_running_operator(kube)
    kube.set_status(npu, {"numberReady": 0})  # The operator is a step behind.

    migration = guide("Intel device plugins")
    assert disruptions(migration.plan()) == []
    with migration.taken_over(lease):
        wait_for(lambda: kube.refresh(npu)["status"]["conditions"][0]["reason"] == "PodsReady")
    assert migration.differences() == {}
    assert unchanged(kube, daemon_set)
    assert kube.refresh(npu)["spec"] == npu["spec"]
