"""What `watchbill plan` reads from the upstream operators, and the order of its steps."""

import json
import shlex

import pytest
import yaml

from manager.plan.deployed import parse_flags
from manager.sandbox import wait_for
from manager.sandbox.relay import Reply
from tests.chart.helm import command, render
from tests.controllers.managedcluster import original as registration
from tests.controllers.workreplicaset import original as work
from tests.support.objects import config_map
from tests.support.originals import (
    add_deployment,
    add_lease,
    add_tenant,
    add_webhook,
    create,
    install_original_crds,
    release,
)
from tests.support.shell import Shell

HUB = registration.HUB
OPERATOR_GROUP = "operator.open-cluster-management.io"
OWN_NAMESPACE = {"valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}
PIN = "intel/intel-gpu-plugin@sha256:" + "1" * 64


@pytest.fixture(scope="module")
def installed(sandbox):
    install_original_crds(sandbox, "deviceplugin", "hostpath", "managedcluster", "placement", "workreplicaset")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": OPERATOR_GROUP,
        "scope": "Cluster",
        "names": {"kind": "ClusterManager", "plural": "clustermanagers"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    sandbox.admin.apply(head | {"metadata": {"name": f"clustermanagers.{OPERATOR_GROUP}"}, "spec": spec})


@pytest.fixture
def kube(sandbox, installed):
    yield (kube := sandbox.admin)
    kinds = ("ClusterManager", "Deployment", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "Lease")
    for obj in (obj for kind in kinds for obj in kube.list(kind) if obj["metadata"].get("namespace") != "kube-system"):
        kube.delete(obj)


def deploy(kube, namespace, name, *args, env_from=(), **env):
    variables = [{"name": key, **(each if isinstance(each, dict) else {"value": each})} for key, each in env.items()]
    container = {"name": "manager", "image": "go", "args": args, "env": variables, "envFrom": env_from}
    pod = {"containers": [{"name": "kube-rbac-proxy", "image": "proxy", "args": ["--v=0"]}, container]}
    kube.patch(add_deployment(kube, namespace, name), {"spec": {"template": {"spec": pod}}})


def gates(**modes):
    return {"featureGates": [{"feature": name, "mode": mode} for name, mode in modes.items()]}


def plan(sandbox, *flags, env=None):
    done = sandbox.watchbill("plan", "-o", "json", *flags, env=env)
    return json.loads(done.stdout) | {"status": done.returncode}


def lacking(made):
    return shlex.split("".join(line.partition("effect, add: ")[2] for line in made["unseen"]))


def test_flags_are_read_as_go_programs_read_them():
    words = ["/manager", "-devices", "gpu", "--leader-elect", "--devices=sgx", "--labels=a=b", "--last"]
    assert list(parse_flags(words)) == [
        ("--devices", "gpu"),
        ("--leader-elect", "true"),
        ("--devices", "sgx"),
        ("--labels", "a=b"),
        ("--last", "true"),
    ]


def test_a_tenant_cannot_choose_the_values_by_naming_things_as_upstream_does(sandbox, kube):
    add_tenant(kube, "ads")
    deploy(kube, "ads", "cluster-manager-registration-controller", "--auto-approved-csr-users=ann")
    add_lease(kube, "ads", "registration-controller-lock")
    deploy(kube, HUB, "cluster-manager-registration-controller")
    made = plan(sandbox, "--controllers=managedcluster")
    certificates = {"enabled": True, "namespace": HUB}
    assert made["values"] == {"controllers": {"managedcluster": {"enabled": True}, "hubcertificates": certificates}}
    assert not [blocker for blocker in made["blockers"] if "is running" in blocker["what"]]


def test_the_values_match_all_four_projects_and_the_chart_takes_them(sandbox, kube):
    drivers = [{"authType": "csr", "csr": {"autoApprovedIdentities": ["ann", "system:serviceaccount:a:b"]}}]
    asked = gates(ManagedClusterAutoApproval="Enable", ClusterImporter="Disable", NetworkPolicies="Enable")
    spec = {
        "registrationConfiguration": asked | {"autoApproveUsers": ["superseded"], "registrationDrivers": drivers},
        "workConfiguration": gates(ManifestWorkReplicaSet="Enable", CleanUpCompletedManifestWork="Enable"),
    }
    create(kube, "ClusterManager", "", "main", spec=spec)
    deploy(kube, HUB, "main-registration-controller", "--feature-gates=ResourceCleanup=false", "--labels", "team=1e3")
    deploy(kube, HUB, "main-work-webhook", "--feature-gates=NilExecutorValidating=true")
    deploy(kube, "shop", "ads-placement-controller", "--feature-gates=Unrelated=true")
    add_lease(kube, HUB, "placement-lock")
    kube.ensure_namespace("storage")
    kube.create(config_map("images", "storage", REGISTRY="mirror.example.test", LIVENESS_PROBE_IMAGE="probe:1"))
    deploy(
        kube,
        "storage",
        "hostpath-provisioner-operator",
        env_from=[{"configMapRef": {"name": "images"}}],
        CSI_PROVISIONER_IMAGE="$(REGISTRY)/driver:1",
        OPERATOR_IMAGE="hostpath-provisioner-operator",
        VERBOSITY="5",
        INSTALLER_PART_OF_LABEL="",
        CSI_SNAPSHOT_IMAGE={"valueFrom": {"secretKeyRef": {"name": "private", "key": "image"}}},
    )
    pools = {"storagePools": [{"name": "a", "path": "/a"}]}
    create(kube, "HostPathProvisioner", "", "hpp", spec=pools, status={"observedVersion": "v0.24.0"})
    deploy(kube, "fence", "self-node-remediation-controller-manager", DEPLOYMENT_NAMESPACE=OWN_NAMESPACE)
    intel = ["-devices", "gpu", "--devices=qat"]
    deploy(kube, "intel", "inteldeviceplugins-controller-manager", *intel, INTEL_GPU_PLUGIN_SHA=PIN)

    made = plan(sandbox, "--controllers=*")
    on = {"enabled": True}
    assert made["values"] == {
        "controllers": {
            "deviceplugin": on | {"namespace": "kube-system", "devices": ["gpu", "qat"]},
            "hostpath": on
            | {
                "namespace": "storage",
                "version": "v0.24.0",
                "csiProvisionerImage": "mirror.example.test/driver:1",
                "livenessProbeImage": "probe:1",
                "verbosity": 5,
            },
            "hubcertificates": on | {"namespace": HUB},
            "managedcluster": on
            | {
                "featureGates": {"ManagedClusterAutoApproval": True, "ResourceCleanup": False},
                "autoApprovedCsrUsers": ["ann", "system:serviceaccount:a:b"],
                "labels": {"team": "1e3"},
            },
            "placement": on,
            "remediation": on | {"namespace": "fence"},
            "workreplicaset": on
            | {"featureGates": {"CleanUpCompletedManifestWork": True, "NilExecutorValidating": True}},
        },
        "extraEnv": [{"name": "INTEL_GPU_PLUGIN_SHA", "value": PIN}],
        "leaderElection": {"extraLeases": [f"{HUB}/placement-lock"]},
    }
    assert [line for line in made["unseen"] if "CSI_SNAPSHOT_IMAGE" in line and "Secret private" in line]
    assert [each for each in made["blockers"] if "not replaced" in each["what"]] == []

    args, env = command(render(made["values"]))
    assert (env["VERBOSITY"], env["INTEL_GPU_PLUGIN_SHA"], "--devices=gpu,qat" in args) == ("5", PIN, True)
    flags = [word for word in lacking(made) if word.startswith("-")]
    variables = dict(word.split("=", 1) for word in lacking(made) if word not in flags)
    assert (variables["HOSTPATH_NAMESPACE"], "--labels=team=1e3" in flags) == ("storage", True)
    text = sandbox.watchbill("plan", "--controllers=*", *flags, env=variables).stdout
    assert "effect, add" not in text
    assert (
        yaml.safe_load(text.partition("Chart values that match upstream:\n")[2].partition("\n\n")[0]) == made["values"]
    )


def test_what_is_not_replaced_is_a_blocker_by_name_and_fails_a_pipeline_that_asks(sandbox, kube):
    flags = ["--controllers=managedcluster,placement,workreplicaset"]
    assert plan(sandbox, *flags, "--fail-on-blockers")["status"] in (0, 2)
    drivers = [{"authType": name} for name in ("csr", "grpc", "awsirsa")]
    spec = {
        "registrationConfiguration": gates(ClusterImporter="Enable") | {"registrationDrivers": drivers},
        "placementConfiguration": gates(SIGPlacementDecision="Enable"),
        "workConfiguration": gates(CloudEventsDrivers="Enable") | {"workDriver": "mqtt"},
    }
    create(kube, "ClusterManager", "", "cluster-manager", spec=spec)
    deploy(kube, HUB, "cluster-manager-registration-controller", "--feature-gates=Future=true", "--labels=a b")
    made = plan(sandbox, *flags, "--fail-on-blockers")
    named = ("importer", "Future", "gRPC", "AWS", "--labels", "SIGPlacementDecision", "CloudEvents", "mqtt")
    assert [name in each["what"] for name, each in zip(named, made["blockers"], strict=True)] == [True] * len(named)
    assert made["values"]["controllers"]["hubcertificates"] == {"enabled": True, "namespace": HUB}
    assert made["blockers"][0]["command"] == f"kubectl edit clustermanagers.{OPERATOR_GROUP} cluster-manager"
    assert (made["status"], plan(sandbox, *flags)["status"] in (0, 2)) == (3, True)


@pytest.mark.parametrize(("mode", "blocked"), [("Default", False), ("Hosted", True)])
def test_a_hosted_hub_blocks_each_of_its_controllers(sandbox, kube, mode, blocked):
    create(kube, "ClusterManager", "", "east", spec={"deployOption": {"mode": mode}})
    made = plan(sandbox, "--controllers=managedcluster,placement,workreplicaset", "--fail-on-blockers")
    named = ["the hosted mode, in which east serves another cluster" in each["what"] for each in made["blockers"]]
    assert (named, made["status"] == 3) == ([True] * 3 * blocked, blocked)
    assert {each["command"] for each in made["blockers"]} <= {f"kubectl edit clustermanagers.{OPERATOR_GROUP} east"}


def test_a_pipeline_fails_if_the_blockers_could_not_be_looked_for(sandbox, kube, relay):
    relay.intercept = lambda request: Reply(403) if "/deployments" in request.path else None
    made = plan(
        sandbox, "--controllers=placement", "--fail-on-blockers", f"--kubeconfig={sandbox.kubeconfig(port=relay.port)}"
    )
    assert (made["status"], made["blockers"], len(made["unchecked"])) == (1, [], 1)


@pytest.mark.parametrize(("device", "overlay"), [("sgx", "overlays/default-with-certmanager"), ("fpga", "default")])
def test_intels_pod_webhook_is_a_blocker_until_the_stand_alone_one_is_installed(sandbox, kube, device, overlay):
    def commands():
        blockers = plan(sandbox, "--controllers=deviceplugin")["blockers"]
        return [each["command"] for each in blockers if f"{device.upper()} Pods" in each["what"]]

    hook = f"{device}.mutator.webhooks.intel.com"
    operators = add_webhook(kube, "Mutating", "inteldeviceplugins-mutating-webhook-configuration", hook)
    [pods] = operators["webhooks"]
    kube.patch(operators, {"webhooks": [pods, pods | {"name": f"m{device}deviceplugin.kb.io"}]})
    assert commands() == []  # No such device is in use yet.
    create(kube, f"{device.title()}DevicePlugin", "", device, spec={})
    assert commands() == [f"kubectl apply -k deployments/{device}_admissionwebhook/{overlay}"]
    add_webhook(kube, "Mutating", f"intel-{device}-webhook", hook)
    assert commands() == []


@pytest.mark.parametrize("own_lease", ["watchbill-ops,", ""], ids=["under another name", "with no Lease of its own"])
def test_our_leader_is_not_taken_for_upstream_although_it_holds_upstreams_lease(sandbox, kube, own_lease):
    def sees_upstream():
        blockers = plan(sandbox, "--controllers=placement")["blockers"]
        status = sandbox.watchbill("status", "--controllers=placement").stdout
        return any("is running" in each["what"] for each in blockers), "Waiting for upstream" in status

    release(kube, lease := add_lease(kube, HUB, "placement-lock"))
    leases = f"--leader-election-id={own_lease}{HUB}/placement-lock"
    with sandbox.start_manager("placement", "--leader-elect", leases):
        wait_for(lambda: kube.refresh(lease)["spec"]["holderIdentity"])
        assert sees_upstream() == (False, False)
    kube.patch(lease, {"spec": {"holderIdentity": "go_2", "leaseDurationSeconds": 600}})
    assert sees_upstream() == (True, True)


def test_the_hubs_webhooks_go_last_and_only_once_the_policies_guard_it(sandbox, kube, tmp_path):
    for upstream in (registration, work):
        upstream.add_running_original(kube)
    add_webhook(kube, "Validating", "hostpathprovisioner.kubevirt.io", "validate-hostpath-provisioner.kubevirt.io")
    add_lease(kube, "storage", "hostpath-provisioner-operator-lock")
    flags = ["--controllers=hostpath,managedcluster,workreplicaset", "--service-account=new"]
    blockers = plan(sandbox, *flags, env={"HOSTPATH_VERSION": "v1.0.0"})["blockers"]
    steps = [*["is running"] * 3, "refuses them", "may not", *["guards"] * 4]
    assert [step in each["what"] for step, each in zip(steps, blockers, strict=True)] == [True] * len(steps)

    shell, before = Shell(sandbox, tmp_path), kube.list("ValidatingWebhookConfiguration")
    shell.run(blockers[-1]["command"], exits=1)
    assert kube.list("ValidatingWebhookConfiguration") == before
    sandbox.install("workreplicaset")
    shell.run(blockers[-1]["command"])
    assert len(kube.list("ValidatingWebhookConfiguration")) == len(before) - 1


def test_a_bare_plan_has_the_charts_controllers(sandbox, kube):
    def plans_remediation(*flags):
        return "remediation" in json.dumps(plan(sandbox, *flags))

    assert (plans_remediation(), plans_remediation("--controllers=remediation")) == (False, True)
