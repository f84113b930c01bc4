"""Install, upgrade and uninstall, with the real helm on the real API server."""

import base64
import shlex
import shutil
import ssl
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection

import pytest

from charts.generator.files import CHART
from manager.sandbox import Refused, wait_for
from tests.chart.helm import CONTROLLERS, HelmError, helm, of_kind, only, render, run_as_deployed

CRD = "CustomResourceDefinition"
GROUP = "self-node-remediation.medik8s.io"
REMEDIATIONS = f"selfnoderemediations.{GROUP}"
AGENTS = "self-node-remediation-controller-manager"
TAKE_OVER = {3: ["--take-ownership"], 4: ["--take-ownership", "--force-conflicts"]}


def originals_crd():
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": CRD,
        "metadata": {"name": REMEDIATIONS},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": "SelfNodeRemediation", "plural": "selfnoderemediations"},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def is_ours(sandbox):
    [version] = sandbox.admin.get(CRD, REMEDIATIONS)["spec"]["versions"]
    return "properties" in version["schema"]["openAPIV3Schema"]


def store_a_remediation(sandbox):
    metadata = {"name": "node-1", "namespace": "default"}
    obj = {"apiVersion": f"{GROUP}/v1alpha1", "kind": "SelfNodeRemediation", "metadata": metadata, "spec": {}}
    return wait_for(lambda: sandbox.admin.create(obj))


def exists(sandbox, obj):
    return sandbox.admin.find(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace", "")) is not None


@pytest.fixture
def on_cluster(sandbox):
    """helm. Afterwards the release is gone, and so is what it keeps of `remediation`."""
    bound = partial(helm, "--namespace=home", kubeconfig=sandbox.kubeconfig())
    sandbox.admin.ensure_namespace("home")
    yield bound
    bound("uninstall", "watchbill", "--ignore-not-found")
    leftovers = [obj for obj in render(only("remediation")) if exists(sandbox, obj)]
    for obj in leftovers:
        sandbox.admin.delete(obj)
    wait_for(lambda: not any(exists(sandbox, obj) for obj in leftovers))


@pytest.mark.parametrize("major", [3, 4])
def test_the_originals_objects_are_left_alone_until_they_are_taken_over(sandbox, on_cluster, major):
    sandbox.admin.apply(originals_crd())
    account = sandbox.admin.create({"kind": "ServiceAccount", "metadata": {"name": AGENTS, "namespace": "home"}})
    stored = store_a_remediation(sandbox)

    notes = on_cluster("install", "watchbill", CHART, values=only("remediation"), major=major)
    assert REMEDIATIONS in notes
    assert AGENTS in notes
    assert not is_ours(sandbox)

    values = only("remediation") | {"takeOver": True}
    on_cluster("upgrade", "watchbill", CHART, *TAKE_OVER[major], values=values, major=major)
    assert is_ours(sandbox)

    on_cluster("uninstall", "watchbill", major=major)
    assert sandbox.admin.refresh(stored)["metadata"]["uid"] == stored["metadata"]["uid"]
    # A new account of the same name would void the running agents' tokens.
    assert sandbox.admin.refresh(account)["metadata"]["uid"] == account["metadata"]["uid"]


@pytest.mark.parametrize("major", [3, 4])
def test_the_first_install_can_take_over(sandbox, on_cluster, major):
    sandbox.admin.apply(originals_crd())
    values = only("remediation") | {"takeOver": True}
    on_cluster("install", "watchbill", CHART, *TAKE_OVER[major], values=values, major=major)
    assert is_ours(sandbox)


def test_no_upgrade_deletes_a_crd_that_has_lost_its_annotations(sandbox, on_cluster):
    on_cluster("install", "watchbill", CHART, values=only("remediation"), major=3)
    stored = store_a_remediation(sandbox)
    strip = partial(sandbox.admin.patch, originals_crd(), {"metadata": {"annotations": None, "labels": None}})

    strip()
    with pytest.raises(HelmError, match=f"would delete the {CRD} {REMEDIATIONS}"):
        on_cluster("upgrade", "watchbill", CHART, values=only("deviceplugin"), major=3)
    on_cluster("upgrade", "watchbill", CHART, values=only("remediation"), major=3)
    assert "deletionTimestamp" not in sandbox.admin.get(CRD, REMEDIATIONS)["metadata"]
    assert exists(sandbox, stored)


def test_the_replicas_go_to_different_nodes_where_there_are_no_zones(sandbox):
    kube = sandbox.admin
    for name, size in {"roomy": 64, "small": 1}.items():
        room = {"cpu": str(size), "memory": f"{size}Gi", "pods": "10"}
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        kube.create({"kind": "Node", "metadata": metadata, "status": {"capacity": room, "allocatable": room}})
    [deployment] = of_kind(render(), "Deployment")
    template = deployment["spec"]["template"]
    labels = template["metadata"]["labels"] | {"pod-template-hash": "1"}
    scheduler = sandbox.start_scheduler()

    def node_of(name):
        pod = kube.create(
            {**template, "kind": "Pod", "metadata": {"name": name, "namespace": "default", "labels": labels}}
        )
        return wait_for(lambda: kube.refresh(pod)["spec"]["nodeName"])

    assert {node_of("first"), node_of("second")} == {"roomy", "small"}
    scheduler.stop()


def test_the_notes_give_a_command_that_finds_the_leader_of_this_release(sandbox, on_cluster):
    notes = on_cluster("install", "ops", CHART, "--dry-run=server", values=only("placement"))
    [asked] = (shlex.split(line) for line in notes.partition("NOTES:")[2].splitlines() if "watchbill status" in line)
    sandbox.admin.create({"kind": "Lease", "metadata": {"name": "watchbill-ops", "namespace": "home"}})
    shown = sandbox.watchbill(*asked[1:]).stdout
    assert ("home/watchbill-ops  Released" in shown, "hostpath" in shown) == (True, False)


@pytest.mark.parametrize(("controller", "labelled"), [("hubcertificates", []), ("hostpath", ["home"])])
def test_the_notes_lift_pod_security_only_where_privileged_pods_run(on_cluster, controller, labelled):
    notes = on_cluster("install", "ops", CHART, "--dry-run=server", values=only(controller)).partition("NOTES:")[2]
    assert [name for line in notes.splitlines() if "kubectl label" in line for name in line.split()[4:-1]] == labelled


def test_a_release_runs_upgrades_its_crds_and_leaves_what_the_nodes_need(sandbox, on_cluster, tmp_path):
    admin = sandbox.admin
    admin.ensure_namespace("open-cluster-management-hub")
    values = only(*CONTROLLERS) | {"networkPolicy": {"enabled": True}, "dashboard": {"enabled": True}}
    on_cluster("install", "watchbill", CHART, values=values)
    objects = render(values)
    [release] = admin.list("Secret", "home", labels="owner=helm")
    assert len(base64.b64decode(release["data"]["release"])) < 2**20 / 2

    admin.create(
        {
            "kind": "Namespace",
            "metadata": {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
        }
    )
    spec = admin.get("Deployment", "watchbill", "home")["spec"]["template"]["spec"]
    pod = {"kind": "Pod", "metadata": {"name": "manager", "namespace": "strict"}, "spec": spec}
    admin.create(pod, dry_run=True)
    with pytest.raises(Refused, match="PodSecurity"):
        admin.create({**pod, "spec": {**spec, "securityContext": {}}}, dry_run=True)

    with run_as_deployed(sandbox, "home") as manager:
        wait_for(lambda: manager.wait_until_ready().leading)
        agents = wait_for(lambda: admin.get("DaemonSet", "self-node-remediation-ds", "home"))
        assert agents["spec"]["template"]["spec"]["containers"][0]["image"] == spec["containers"][0]["image"]
        manager.wait_until_idle()
        assert [line for line in manager.logs() if "forbidden" in str(line)] == []
    stored = store_a_remediation(sandbox)

    newer = shutil.copytree(CHART, tmp_path / "watchbill")
    crd = newer / f"generated/crds/{REMEDIATIONS}.yaml"
    crd.write_text(crd.read_text().replace("- snr\n", "- snr\n    - newer\n"))
    values["controllers"]["managedcluster"]["enabled"] = False
    on_cluster("upgrade", "watchbill", newer, values=values)
    assert "newer" in admin.get(CRD, REMEDIATIONS)["spec"]["names"]["shortNames"]
    assert not admin.find("ClusterRole", "watchbill-managedcluster")

    on_cluster("uninstall", "watchbill")
    left = [obj for obj in objects if exists(sandbox, obj)]
    assert exists(sandbox, stored)
    assert of_kind(left, CRD) == of_kind(objects, CRD)
    assert {obj["metadata"]["name"] for obj in left if obj["kind"] != CRD} == {
        AGENTS,
        "watchbill-ext-remediation",
        "watchbill-deviceplugin-scc",
    }
    assert sandbox.client(sandbox.token_for(AGENTS, "home")).list("SelfNodeRemediation")

    assert "left as they are" not in on_cluster("install", "watchbill", CHART, values=only("remediation"))
    assert "newer" not in admin.get(CRD, REMEDIATIONS)["spec"]["names"]["shortNames"]


def test_only_the_managers_leases_are_renewed_at_the_priority_of_leader_election(sandbox, on_cluster):
    values = only("placement") | {"leaderElection": {"extraLeases": ["default/original"]}}
    on_cluster("install", "watchbill", CHART, values=values)
    level = sandbox.admin.get("PriorityLevelConfiguration", "leader-election")["metadata"]["uid"]
    headers = {"Authorization": f"Bearer {sandbox.token_for('watchbill', 'home')}"}
    tls = ssl.create_default_context(cafile=sandbox.certificate_authority)

    def favoured(method, path):
        with closing(HTTPSConnection("127.0.0.1", sandbox.port, context=tls)) as connection:
            connection.request(method, path, headers=headers)
            return connection.getresponse().headers["X-Kubernetes-PF-PriorityLevel-UID"] == level

    leases = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}".format
    wait_for(lambda: favoured("PUT", leases("home", "watchbill")))
    assert favoured("GET", leases("default", "original"))
    assert not favoured("GET", leases("cluster-1", "managed-cluster-lease"))
    assert not favoured("POST", "/api/v1/namespaces/home/events")
