import dataclasses

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from api import ObjectMeta, manifest, replace
from api.core import ServiceAccount
from api.machinery.diff import json_patch
from api.machinery.selectors import is_dns_subdomain
from api.openshift import APIServer
from api.scheduling import Taint
from api.workloads import DaemonSet
from controllers.hostpath.desired import pools
from controllers.hostpath.desired.driver import daemon_sets, served_by, tls_version
from controllers.hostpath.desired.monitoring import monitoring
from controllers.hostpath.names import short
from controllers.hostpath.settings import Settings
from controllers.hostpath.writes.driver import is_from_early_release
from informers.client.errors import ConfigError
from manager import overwrite
from manager.plugin.settings import read_settings
from tests.controllers.hostpath.support import CLAIM, OWNER, backed, claim_of, install, mounter_of, plain


def csi_pod(desired):
    return daemon_sets(desired, "VersionTLS13")[0].spec.template.spec


def mounter_pod(desired):
    return mounter_of(desired).spec.template.spec


def names(items):
    return " ".join(item.name for item in items)


@pytest.mark.parametrize(
    ("suffix", "name"),
    [
        ("x" * 54, "hpp-pool-" + "x" * 54),
        ("local-worker-0123456789.0123456789.0123456789.0123456789.example", "hpp-pool-4f8e4edc"),
    ],
)
def test_names_are_upstreams(suffix, name):
    assert short("hpp-pool", suffix) == name


def test_a_jobs_name_gives_up_its_beginning_before_its_pool_and_node():
    base, hashed, suffix = short("cleanup-pool", "x" * 51).split("-")
    assert (base, len(hashed), suffix) == ("cl", 8, "x" * 51)


@given(st.integers(1, 50), st.integers(1, 253))
def test_long_pool_and_node_names_give_valid_names(pool, node):
    site = pools.Site("p" * pool, "n" * node)
    assert all(len(name) <= 63 and is_dns_subdomain(name) for name in (site.name, site.job_name))


def test_no_name_begins_with_a_dash():
    assert short("cleanup-pool", "x" * 53).startswith("cleanup-pool-")


def test_the_drivers_lists_are_in_upstreams_order():
    pod = csi_pod(install(plain("z"), plain("a"), featureGates=["Snapshotting"]))
    driver, registrar, _, provisioner, _ = pod.containers
    assert names(pod.containers) == (
        "hostpath-provisioner node-driver-registrar liveness-probe csi-provisioner csi-snapshotter"
    )
    assert names(pod.volumes) == "socket-dir mountpoint-dir registration-dir plugins-dir z-data-dir a-data-dir"
    assert names(driver.env) == "CSI_ENDPOINT NODE_NAME PV_DIR VERSION POD_IP POD_NAMESPACE SERVICE_NAME"
    assert names(driver.ports) == "healthz metrics"
    assert names(driver.volume_mounts) == "plugins-dir mountpoint-dir socket-dir z-data-dir a-data-dir"
    assert names(registrar.volume_mounts) == "socket-dir registration-dir z-data-dir a-data-dir"
    assert names(provisioner.env) == "NAMESPACE POD_NAME NODE_NAME"


@pytest.mark.parametrize(
    ("field", "value"), [("schedulingGates", [{"name": "a"}]), ("hostUsers", False), ("enableServiceLinks", False)]
)
def test_what_someone_else_adds_to_the_pod_is_removed(field, value):
    desired = daemon_sets(install(plain("a")), "")[0]
    edited = msgspec.to_builtins(desired)
    edited["spec"]["template"]["spec"][field] = value
    live = msgspec.convert(edited, DaemonSet)
    undo = {"op": "remove", "path": f"/spec/template/spec/{field}"}
    assert json_patch(live, overwrite(live, desired)) == [undo]


def test_another_kubelet_directory_reaches_every_path_and_the_mounter():
    desired = install(backed("a"), settings={"kubelet_root": "/var/lib/k0s/kubelet"})
    text = msgspec.json.encode(csi_pod(desired)).decode()
    assert ("/var/lib/kubelet" in text, text.count("/var/lib/k0s/kubelet/")) == (False, 7)
    assert [(each.name, each.value) for each in mounter_pod(desired).containers[0].env] == [
        ("KUBELET_ROOT_DIR", "/var/lib/k0s/kubelet")
    ]


@pytest.mark.parametrize(
    ("override", "spec", "version"),
    [
        ("", None, "VersionTLS13"),
        ("", {}, "VersionTLS12"),
        ("", {"tlsSecurityProfile": {"type": "Old"}}, "VersionTLS10"),
        ("", {"tlsSecurityProfile": {"type": "Modern"}}, "VersionTLS13"),
        ("", {"tlsSecurityProfile": {"type": "Custom", "custom": {"minTLSVersion": "VersionTLS11"}}}, "VersionTLS11"),
        ("VersionTLS10", {}, "VersionTLS10"),
        ("1.2", {}, "VersionTLS13"),
    ],
)
def test_tls_follows_the_override_and_then_the_clusters_profile(override, spec, version):
    assert tls_version(override, None if spec is None else msgspec.convert({"spec": spec}, APIServer)) == version


def test_a_mounter_is_root_and_is_ready_only_while_its_own_command_finds_the_mount():
    (container,) = mounter_pod(install(backed("a", path="/mnt/a b/"))).containers
    assert (container.security_context.run_as_user, container.security_context.privileged) == (0, True)
    assert container.command[3:9] == (
        "--storagePoolPath",
        "/source",
        "--mountPath",
        "/mnt/a b/csi",
        "--hostPath",
        "/host",
    )
    assert container.readiness_probe.exec.command == (*container.command[:9], "--check")


def test_the_readiness_probe_fits_the_cpu_request_and_outlasts_a_busy_node():
    (container,) = mounter_pod(install(backed("a"))).containers
    probe, start_of_python = container.readiness_probe, 0.2
    cores = int(container.resources.requests["cpu"].removesuffix("m")) / 1000
    assert start_of_python / cores < min(probe.period_seconds, probe.timeout_seconds)


def test_a_block_claim_is_given_as_a_device():
    (container,) = mounter_pod(install(backed("a", pvcTemplate=CLAIM | {"volumeMode": "Block"}))).containers
    assert [(each.name, each.device_path) for each in container.volume_devices] == [("data", "/dev/data")]
    assert (names(container.volume_mounts), container.command[4]) == ("host-root", "/dev/data")


def test_the_kubelet_expands_nothing_in_a_path():
    desired = install(backed("a", path="/mnt/$(HOME)$$"))
    mounter = mounter_of(desired)
    assert "/mnt/$$(HOME)$$$$/csi" in mounter.spec.template.spec.containers[0].command
    assert pools.target_of(mounter) == "/mnt/$(HOME)$$/csi"


def test_no_taint_keeps_a_mounter_or_its_job_away_and_nothing_preempts_them():
    desired = install(backed("a"), workload={"tolerations": [{"key": "brief", "tolerationSeconds": 5}]})
    job = pools.cleanup_job(desired, mounter_of(desired), pools.Site("a", "n"), "/mnt/a/csi", "n")
    for pod in (mounter_pod(desired), job.spec.template.spec):
        first = next(each for each in pod.tolerations if each.tolerates(Taint(key="brief", effect="NoExecute")))
        assert (first.toleration_seconds, pod.priority_class_name) == (None, "system-node-critical")


@pytest.mark.parametrize(("before", "flags"), [(False, ("--unmount", "--claim", "c1")), (True, ("--unmount",))])
def test_a_job_is_told_the_claim_only_if_the_host_has_a_record_of_its_mounts(before, flags):
    desired = install(backed("a"))
    job = pools.cleanup_job(
        desired, mounter_of(desired, mounted_before=before), pools.Site("a", "n"), "/mnt/a/csi", "n"
    )
    assert job.spec.template.spec.containers[0].command[3:-4] == flags


@pytest.mark.parametrize(("mode", "expected"), [("ReadWriteOnce", (0, 1)), ("ReadWriteOncePod", (1, 0))])
def test_a_successor_starts_first_wherever_the_claim_takes_two_pods(mode, expected):
    rolling = mounter_of(install(backed("a", pvcTemplate=CLAIM | {"accessModes": [mode]}))).spec.strategy.rolling_update
    assert (rolling.max_unavailable, rolling.max_surge) == expected


def test_a_mounter_follows_its_claim_and_not_the_template():
    claim = claim_of(install(backed("a", pvcTemplate=CLAIM | {"volumeMode": "Block"})))
    assert mounter_of(install(backed("a")), claim=claim).spec.template.spec.containers[0].volume_devices


def test_the_default_images_are_kubevirts_of_the_configured_version():
    both = daemon_sets(install(pathConfig={"path": "/a"}, settings={"version": "v0.24.0"}), "")
    assert [each.spec.template.spec.containers[0].image for each in both] == [
        "quay.io/kubevirt/hostpath-csi-driver:v0.24.0",
        "quay.io/kubevirt/hostpath-provisioner:v0.24.0",
    ]


@pytest.mark.parametrize(
    ("version", "port", "shared"),
    [
        ("v0.22.0", 8080, False),
        ("v0.24.0-3-gabcdef", 8080, False),
        ("v0.25.0", 8080, True),
        ("0.25.1", 8443, True),
        ("v0.25.2", 8443, True),
        ("latest", 8443, True),
    ],
)
def test_flags_ports_and_scraping_follow_the_version(version, port, shared):
    desired, secure = install(plain("a"), settings={"version": version}), port == 8443
    driver = csi_pod(desired).containers[0]
    _, service, *_, monitor = monitoring(desired)
    assert (driver.ports[1].container_port, service.spec.ports[0].port) == (port, port)
    assert ("--metrics-tls-version" in driver.args[-1], "POD_IP" in names(driver.env)) == (secure, secure)
    assert monitor.spec.endpoints[0].scheme == ("https" if secure else "http")
    assert ("shared" in driver.env[2].value) == shared


def test_the_driver_waits_for_the_awaited_pools_and_cannot_write_under_any_claims_mount_point():
    pod = csi_pod(dataclasses.replace(install(plain("p"), backed("a"), backed("own")), awaited=frozenset("a")))
    (wait,) = pod.init_containers
    assert wait.command[3:] == ("--mountPath=/a-data-dir/csi", "--directory=/own-data-dir/csi")
    assert names(each for each in pod.containers[0].volume_mounts if each.read_only) == "a-data-dir own-data-dir"
    assert csi_pod(install(plain("p"))).init_containers == ()


def test_the_pools_can_be_read_back_from_the_daemon_set():
    shared = backed("nas", pvcTemplate={"accessModes": ["ReadWriteMany"]}, snapshotProvider="reflink")
    desired = install(plain("p"), shared)
    assert tuple(served_by(daemon_sets(desired, "")[0])) == desired.spec.storage_pools


def test_a_claim_has_every_field_of_its_template():
    template = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": 5}, "limits": {"storage": "1Ti"}},
        "storageClassName": "",
        "volumeMode": "Block",
        "volumeName": "disk",
        "volumeAttributesClassName": "",
        "selector": {"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "In", "values": ["d"]}]},
        "dataSource": {"apiGroup": "", "kind": "PersistentVolumeClaim", "name": "seed"},
        "dataSourceRef": {"apiGroup": "example.test", "kind": "Seed", "name": "seed", "namespace": "seeds"},
    }
    desired = install(backed("a", pvcTemplate=template))
    assert manifest(pools.claim(desired, desired.spec.storage_pools[0], "a"))["spec"] == template


def test_two_spellings_of_one_path_are_the_same_path():
    assert "same path" in install(backed("a"), backed("b", path="/mnt//a/")).spec.problem()


def test_the_rule_counts_the_managers_pods_in_their_own_namespace():
    recorded, _ = monitoring(install(plain("a")))[0].spec.groups
    assert all("up{namespace='managers', pod=~'watchbill-.*'}" in rule.expr for rule in recorded.rules)


@pytest.mark.parametrize(
    ("name", "app", "owner", "early"),
    [
        ("hpp-admin", "hpp", OWNER, True),
        ("hpp-admin", "hostpath-provisioner", replace(OWNER, uid="2", controller=False), True),
        ("hostpath-provisioner-admin", "hpp", OWNER, False),
        ("hpp-admin", "other", OWNER, False),
        ("hpp-admin", "hpp", replace(OWNER, name="other"), False),
        ("hpp-admin", "hpp", replace(OWNER, kind="Other"), False),
    ],
)
def test_a_leftover_needs_a_strange_name_our_label_and_our_owner(name, app, owner, early):
    metadata = ObjectMeta(name=name, labels={"k8s-app": app}, owner_references=(owner,))
    assert is_from_early_release(ServiceAccount(metadata=metadata), "hpp") == early


def test_our_own_daemon_sets_are_no_leftovers():
    ours = daemon_sets(install(pathConfig={"path": "/a"}), "VersionTLS13")
    assert [isinstance(each, DaemonSet) and is_from_early_release(each, "hpp") for each in ours] == [False, False]


@pytest.mark.parametrize(("text", "level"), [("", 3), (" 5 ", 5), ("loud", 0), ("1_0", 0)])
def test_verbosity_is_read_as_upstream_reads_it(text, level):
    assert read_settings(Settings, {}, {"VERBOSITY": text}).verbosity == level


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("RUNBOOK_URL_TEMPLATE", "https://example.test/"),
        ("RUNBOOK_URL_TEMPLATE", "https://example.test/%s/%s"),
        ("KUBELET_ROOT_DIR", "kubelet"),
        ("HOSTPATH_NAMESPACE", "a'} or b"),
        ("INSTALLER_VERSION_LABEL", "4.20+1"),
    ],
)
def test_a_bad_variable_is_refused_by_name(variable, text):
    with pytest.raises(ConfigError, match=variable):
        read_settings(Settings, {}, {variable: text})
