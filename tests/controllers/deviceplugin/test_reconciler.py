"""One manager, with only its declared rights, on a server that enforces owner-reference permissions.

It serves the eight kinds and a ninth from another package. At first DLB has no CRD, and SGX's prunes conditions.
"""

import shutil
from pathlib import Path

import pytest

from api import manifest
from api.machinery.crd import crd
from controllers.deviceplugin.demo.tour import finish_rollout, pod_of
from controllers.deviceplugin.kinds import ADAPTERS
from manager.sandbox import wait_for
from tests.controllers.deviceplugin.specs import created
from tests.support.live import unique

NAMESPACE = "plugins"
STRANGER = {"apiVersion": "example.test/v1", "kind": "Other", "name": "a", "uid": "other", "controller": True}


@pytest.fixture(scope="module")
def manager(sandbox, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    shutil.copy(Path(__file__).with_name("acme_tpu.py"), site)
    (info := site / "acme_tpu-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-tpu\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[watchbill.controllers]\ntpu = acme_tpu:plugin\n")
    env = {"PYTHONPATH": str(site), "DEVICEPLUGIN_NAMESPACE": NAMESPACE}
    crds = {device: crd(adapter.kind) for device, adapter in ADAPTERS.items() if device != "dlb"}
    root = crds["sgx"]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del root["properties"]["status"]["properties"]["conditions"]
    sandbox.admin.apply(*crds.values())
    sandbox.install("tpu", env=env)
    with sandbox.start_manager("deviceplugin,tpu", env=env) as replica:
        yield replica
        assert replica.metric("controller_runtime_reconcile_panics_total") == 0


@pytest.fixture
def kube(sandbox, manager):
    return sandbox.admin


def create(kube, device, spec=None, name=None):
    metadata = {"name": name or unique(device)}
    return kube.create({"kind": f"{device.title()}DevicePlugin", "metadata": metadata, "spec": spec or {}})


def daemon_set_of(kube, plugin):
    reference = wait_for(lambda: kube.refresh(plugin)["status"]["controlledDaemonSet"])
    return kube.get("DaemonSet", reference["name"], reference["namespace"])


def pod_spec(kube, daemon_set):
    return kube.refresh(daemon_set)["spec"]["template"]["spec"]


def reason(kube, plugin):
    return kube.refresh(plugin)["status"]["conditions"][0]["reason"]


def events(kube, plugin, reason):
    return [(event["message"], event["count"]) for event in kube.events(plugin) if event["reason"] == reason]


def gpu_daemon_set(name, namespace=NAMESPACE, **metadata):
    return {**manifest(created("gpu")), "metadata": {"name": name, "namespace": namespace, **metadata}}


def owner(plugin):
    identity = {"name": plugin["metadata"]["name"], "uid": plugin["metadata"]["uid"]}
    return {"apiVersion": plugin["apiVersion"], "kind": plugin["kind"], **identity, "controller": True}


def test_at_rest_nothing_is_written_even_after_a_restart_under_a_crd_that_prunes_conditions(sandbox, kube, manager):
    sgx = create(kube, "sgx", {"initImage": "intel/intel-sgx-initcontainer:0.36.0"})
    finish_rollout(kube, daemon_set_of(kube, sgx), 1)
    daemon_set_of(kube, create(kube, "gpu"))
    wait_for(lambda: kube.refresh(sgx)["status"]["numberReady"])
    manager.wait_until_idle()
    writes = len(sandbox.writes(manager))
    manager.restart().wait_until_idle()
    assert len(sandbox.writes(manager)) == writes
    assert "conditions" not in kube.refresh(sgx)["status"]

    kube.apply(crd(ADAPTERS["sgx"].kind))
    wait_for(lambda: reason(kube, sgx) == "PodsReady")


def test_a_missing_crd_holds_up_no_other_kind_and_fails_readiness_only_if_it_was_asked_for(sandbox, kube, manager):
    for plugin in [create(kube, device) for device in ADAPTERS if device != "dlb"]:
        assert daemon_set_of(kube, plugin)["metadata"]["ownerReferences"][0]["blockOwnerDeletion"]
    assert manager.probe()[0] == 200
    with sandbox.start_manager("deviceplugin", "--devices=dlb", wait=False) as insistent:
        wait_for(lambda: "dlbdeviceplugins.deviceplugin.intel.com is not served" in insistent.probe()[1])

    kube.apply(crd(ADAPTERS["dlb"].kind))
    dlb = create(kube, "dlb")
    # Not its DaemonSet: for up to 30 s, the server's check of owner references does not know a new kind.
    wait_for(lambda: kube.refresh(dlb)["status"])
    kube.delete(dlb)


def test_an_old_image_is_raised_in_the_daemon_set_and_reported_while_the_spec_stays_as_written(kube):
    old, new = (f"localhost:5000/intel-npu-plugin:{tag}" for tag in ("0.30.0", "0.36.0"))
    npu = create(kube, "npu", {"image": old})
    daemon_set = daemon_set_of(kube, npu)
    assert pod_spec(kube, daemon_set)["containers"][0]["image"] == new
    message = f"{new} runs in place of {old}."
    assert wait_for(lambda: events(kube, npu, "ImageUpgraded")) == [(message, 1)]
    stored = kube.refresh(npu)
    assert (stored["spec"], stored["metadata"]["generation"]) == ({"image": old}, 1)
    assert (stored["status"]["conditions"][1]["type"], stored["status"]["conditions"][1]["message"]) == (
        "ImageUpgraded",
        message,
    )

    kube.patch(npu, {"spec": {"image": new}})
    wait_for(lambda: [each["type"] for each in kube.refresh(npu)["status"]["conditions"]] == ["Ready"])
    assert kube.refresh(daemon_set)["metadata"]["generation"] == 1


def test_a_daemon_set_under_any_name_is_updated_in_place_and_a_second_one_goes(kube, manager):
    blocker = kube.create(gpu_daemon_set("intel-gpu-plugin-legacy", ownerReferences=[STRANGER]))
    manager.wait_until_idle()
    gpu = create(kube, "gpu", {"logLevel": 3}, "legacy")
    legacy = kube.create(gpu_daemon_set("intel-gpu-plugin", "default", ownerReferences=[owner(gpu)]))
    assert daemon_set_of(kube, gpu)["metadata"]["uid"] == legacy["metadata"]["uid"]
    assert pod_spec(kube, legacy)["containers"][0]["args"][:2] == ["-v", "3"]

    kube.delete(blocker)
    manager.wait_until_idle()
    assert kube.find("DaemonSet", "intel-gpu-plugin-legacy", NAMESPACE) is None
    kube.create(gpu_daemon_set("intel-gpu-plugin-legacy", ownerReferences=[owner(gpu)]))
    wait_for(lambda: not kube.find("DaemonSet", "intel-gpu-plugin", "default"))


@pytest.mark.parametrize("obstacle", ["controller", "selector"])
def test_someone_elses_daemon_set_is_untouched_and_reported_once_until_the_name_is_free(kube, manager, obstacle):
    theirs = gpu_daemon_set(f"intel-gpu-plugin-{obstacle}")
    if obstacle == "controller":
        theirs["metadata"]["ownerReferences"] = [STRANGER]
    else:
        theirs["spec"]["selector"]["matchLabels"] = theirs["spec"]["template"]["metadata"]["labels"] = {"app": "other"}
    theirs, gpu = kube.create(theirs), create(kube, "gpu", name=obstacle)
    wait_for(lambda: reason(kube, gpu) == "DaemonSetConflict")
    kube.patch(gpu, {"spec": {"logLevel": 1}})
    manager.wait_until_idle()
    assert kube.refresh(theirs) == theirs
    assert [count for _, count in wait_for(lambda: events(kube, gpu, "DaemonSetConflict"))] == [1]

    kube.delete(theirs)
    assert daemon_set_of(kube, gpu)["metadata"]["uid"] != theirs["metadata"]["uid"]


def test_a_spec_that_makes_an_invalid_daemon_set_is_reported_with_the_servers_words(kube):
    qat = create(kube, "qat", {"nodeSelector": {"not a label": "a"}})
    wait_for(lambda: reason(kube, qat) == "DaemonSetRefused")
    assert "not a label" in wait_for(lambda: events(kube, qat, "DaemonSetRefused"))[0][0]
    kube.patch(qat, {"spec": {"nodeSelector": None}})
    wait_for(lambda: reason(kube, qat) == "RollingOut")


def test_the_daemon_set_of_a_terminating_resource_stays_deleted(kube, manager):
    iaa = create(kube, "iaa")
    daemon_set = daemon_set_of(kube, iaa)
    kube.delete(iaa, propagationPolicy="Foreground")
    kube.delete(daemon_set)  # As the garbage collector would.
    manager.wait_until_idle()
    assert kube.find("DaemonSet", daemon_set["metadata"]["name"], NAMESPACE) is None


def test_an_orphaned_daemon_set_is_adopted_by_the_next_resource_and_not_by_the_last(kube, manager):
    dsa = create(kube, "dsa", name="again")
    daemon_set = daemon_set_of(kube, dsa)
    kube.delete(dsa, propagationPolicy="Orphan")
    kube.patch(daemon_set, {"metadata": {"ownerReferences": None}})  # As the garbage collector would.
    kube.patch(dsa, {"metadata": {"finalizers": None}})
    manager.wait_until_idle()
    assert "ownerReferences" not in kube.refresh(daemon_set)["metadata"]

    adopted = daemon_set_of(kube, create(kube, "dsa", name="again"))["metadata"]
    assert (adopted["uid"], adopted["generation"]) == (daemon_set["metadata"]["uid"], 1)


def test_node_names_follow_the_pods_and_both_sides_of_an_overlap_hear_of_it_once(kube, manager):
    east, west = create(kube, "fpga", name="east"), create(kube, "fpga", name="west")
    for node in ("n2", "n1"):
        kube.create(pod_of(daemon_set_of(kube, east), node))
    wait_for(lambda: kube.refresh(east)["status"]["nodeNames"] == ["n1", "n2"])
    intruder = kube.create(pod_of(daemon_set_of(kube, west), "n2"))
    for plugin, other in ((east, "west"), (west, "east")):
        wait_for(lambda plugin=plugin: events(kube, plugin, "NodeOverlap"))
        kube.patch(plugin, {"spec": {"logLevel": 1}})
        manager.wait_until_idle()
        ((message, count),) = events(kube, plugin, "NodeOverlap")
        assert (f"{other} also runs on n2," in message, count) == (True, 1)

    kube.delete(intruder)
    wait_for(lambda: "nodeNames" not in kube.refresh(west)["status"])


def test_other_pods_are_not_cached(kube, manager):
    def cached():
        return manager.metric("watchbill_informer_objects", kind="Pod")

    daemon_set = daemon_set_of(kube, npu := create(kube, "npu"))
    other = pod_of(daemon_set, "other")
    other["metadata"] |= {"labels": {"app": "web"}, "ownerReferences": []}
    before = cached()
    kube.create(other)
    kube.create(pod_of(daemon_set, "ours"))
    wait_for(lambda: kube.refresh(npu)["status"]["nodeNames"] == ["ours"])
    assert cached() == before + 1


def test_a_ninth_kind_shares_an_account_for_as_long_as_a_resource_needs_it(sandbox, kube, manager):
    def shared():
        return [kube.find("ServiceAccount", "tpu", NAMESPACE), kube.find("ClusterRoleBinding", "tpu")]

    plain = daemon_set_of(kube, create(kube, "tpu", name="plain"))
    assert plain["metadata"]["name"] == "acme-tpu-plugin-plain"
    assert pod_spec(kube, plain)["containers"][0]["image"] == "example.test/acme-tpu-plugin:1.2.0"
    assert shared() == [None, None]

    first, second = (create(kube, "tpu", {"labelNodes": True}) for _ in range(2))
    daemon_set = daemon_set_of(kube, first)
    assert pod_spec(kube, daemon_set)["serviceAccountName"] == "tpu"
    account, binding = shared()
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": "tpu", "namespace": NAMESPACE}]
    for each in (account, binding):
        assert int(each["metadata"]["resourceVersion"]) < int(daemon_set["metadata"]["resourceVersion"])
        assert "ownerReferences" not in each["metadata"]
        kube.delete(each)
    wait_for(lambda: all(shared()))
    wait_for(lambda: manager.metric("watchbill_deviceplugin_resources", kind="TpuDevicePlugin") == 3)

    kube.patch(first, {"spec": {"labelNodes": False}})
    wait_for(lambda: "serviceAccountName" not in pod_spec(kube, daemon_set))
    manager.wait_until_idle()
    assert all(shared())
    kube.delete(second)
    wait_for(lambda: shared() == [None, None])
