"""The mounter on real disks. The tests share one HostPathProvisioner, which the last one deletes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from controllers.hostpath.names import DRIVER
from manager.sandbox import Refused
from tests.e2e.build import STAND_IN
from tests.e2e.cluster import eventually, is_ready

_DIRECTORY = "/srv/directory"
_MOUNTED = ("blank", "used", "directory")
_DRIVER_PODS = "prometheus.hostpathprovisioner.kubevirt.io=true"
_HOLD = "/usr/local/sbin/blkid"  # First on the mounter's PATH, and on nobody else's.


@pytest.fixture(scope="module")
def disks(beta):
    beta.wait_until_ready()
    blank, used, partitioned = beta.devices
    beta.run(f"mkdir -p {_DIRECTORY} /root/files; echo directory >{_DIRECTORY}/kept; echo used >/root/files/kept")
    beta.run(f"mkfs.ext4 -q -d /root/files {used}; echo ,, | sfdisk -q {partitioned}")
    return {"blank": blank, "used": used, "partitioned": partitioned}


@pytest.fixture(scope="module")
def provisioner(cluster, beta, disks):
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [beta.name]}]}
    pools = []
    for name, path in (disks | {"directory": _DIRECTORY}).items():
        volume = {
            "storageClassName": name,
            "accessModes": ["ReadWriteOnce"],
            "volumeMode": "Block" if name in disks else "Filesystem",
        }
        local = {"capacity": {"storage": "400Mi"}, "local": {"path": path}}
        spec = volume | local | {"nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
        cluster.admin.create({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
        template = volume | {"resources": {"requests": {"storage": "400Mi"}}}
        pools.append({"name": name, "path": f"/mnt/{name}", "pvcTemplate": template})
    spec = {"storagePools": pools, "workload": {"nodeSelector": {"kubernetes.io/hostname": beta.name}}}
    made = cluster.admin.create({"kind": "HostPathProvisioner", "metadata": {"name": "hostpath"}, "spec": spec})
    eventually(lambda: {phases(cluster, made)[pool] for pool in _MOUNTED} == {"Ready"}, "the pools to be Ready")
    return made


def phases(cluster, provisioner):
    return {pool["name"]: pool["phase"] for pool in cluster.admin.refresh(provisioner)["status"]["storagePoolStatuses"]}


def mounters(cluster, pool):
    return [pod for pod in cluster.pods("") if pod["metadata"]["name"].startswith(f"hpp-pool-{pool}-")]


def settled_mounters(cluster):
    """One ready Pod for each pool, or nothing yet. A device's mounter rolls once, to lose the right to format."""
    pods = [pod for pool in _MOUNTED for pod in mounters(cluster, pool)]
    final = all(is_ready(pod) and "--format" not in pod["spec"]["containers"][0]["command"] for pod in pods)
    return final and len(pods) == len(_MOUNTED) and pods


def process(node, pattern):
    """The ID of the oldest process whose command line matches, or nothing."""
    return node.run(f"pgrep --oldest --full -- '{pattern}' || true")


def mounts(node):
    """By pool, the number, type and source of each mount at its path on the host."""
    found = {}
    for line in node.run("findmnt --list --noheadings --output=TARGET,ID,FSTYPE,SOURCE").splitlines():
        if (words := line.split())[0].startswith("/mnt/"):
            found.setdefault(words[0].removeprefix("/mnt/").removesuffix("/csi"), []).append(tuple(words[1:]))
    return found


def test_a_blank_disk_is_formatted_and_mounted(beta, disks, provisioner):
    [(_, kind, source)] = mounts(beta)["blank"]
    assert (kind, source) == ("xfs", disks["blank"])


def test_a_disk_with_data_is_mounted_and_keeps_it(beta, disks, provisioner):
    [(_, kind, source)] = mounts(beta)["used"]
    assert (kind, source) == ("ext4", disks["used"])
    assert beta.run("cat /mnt/used/csi/kept") == "used"


def test_a_directory_is_bind_mounted(beta, provisioner):
    [(_, _, source)] = mounts(beta)["directory"]
    assert source.endswith(f"[{_DIRECTORY}]")
    assert beta.run("cat /mnt/directory/csi/kept") == "directory"


def test_a_disk_with_partitions_is_left_alone(cluster, beta, disks, provisioner):
    [pod] = mounters(cluster, "partitioned")
    eventually(lambda: beta.logs(pod, "is not blank, so it is left alone"), "the mounter to refuse")
    assert beta.run(f"blkid -p -o value -s TYPE -s PTTYPE {disks['partitioned']}") == "dos"
    assert "partitioned" not in mounts(beta)
    assert phases(cluster, provisioner)["partitioned"] == "Mounting"
    assert not process(beta, "--drivername=")

    cluster.admin.patch(
        provisioner, [{"op": "remove", "path": f"/spec/storagePools/{list(disks).index('partitioned')}"}]
    )
    eventually(lambda: not mounters(cluster, "partitioned"), "its mounter to go")


def test_the_drivers_pod_sees_the_pools_and_can_write_only_inside_them(beta, provisioner):
    driver = eventually(lambda: process(beta, "--drivername="), "the driver to run", interval=3)
    for pool in ("used", "directory"):
        root = f"/proc/{driver}/root/{pool}-data-dir"
        assert beta.run(f"cat {root}/csi/kept") == pool
        beta.run(f"mkdir {root}/csi/volume")
        assert "Read-only" in beta.run(f"mkdir {root}/volume 2>&1 || true")


def test_restarted_mounters_disturb_nothing(cluster, beta, provisioner):
    before, old = mounts(beta), eventually(lambda: settled_mounters(cluster), "the mounters to settle")
    for pod in old:
        cluster.admin.delete(pod)

    def replaced():
        pods = [pod for pool in _MOUNTED for pod in mounters(cluster, pool)]
        fresh = not {pod["metadata"]["uid"] for pod in pods} & {pod["metadata"]["uid"] for pod in old}
        return fresh and len(pods) == len(_MOUNTED) and all(map(is_ready, pods)) and pods

    for pod in eventually(replaced, "new mounters"):
        assert beta.logs(pod) == []  # It logs each command that changes something.
    assert mounts(beta) == before


def test_a_pool_in_use_is_kept_through_an_upgrade(cluster, beta, provisioner):
    # The stand-in publishes no volume. So the Pod declares one, which the kubelet skips as no container mounts it,
    # and reaches the pool through a hostPath, which is a bind mount just as the driver's would be.
    volumes = [
        {"name": "declared", "csi": {"driver": DRIVER, "volumeAttributes": {"storagePool": "blank"}}},
        {"name": "data", "hostPath": {"path": "/mnt/blank/csi/database", "type": "DirectoryOrCreate"}},
    ]
    writer = {
        "name": "main",
        "image": STAND_IN,
        "command": ["/bin/busybox", "sh", "-ec", "while :; do echo row >>/data/log; /bin/busybox sleep 2; done"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    spec = {"nodeName": beta.name, "containers": [writer], "volumes": volumes, "terminationGracePeriodSeconds": 1}
    admin = cluster.admin
    user = admin.create({"kind": "Pod", "metadata": {"name": "database", "namespace": "default"}, "spec": spec})
    eventually(lambda: is_ready(admin.refresh(user)), "the Pod to run")
    eventually(lambda: admin.list("PodDisruptionBudget", cluster.namespace, labels="k8s-app"), "the mounter's budget")
    eventually(lambda: settled_mounters(cluster), "the mounters to settle")
    before, gaps = mounts(beta), []

    def upgraded():
        kept = [pod for pod in mounters(cluster, "blank") if "deletionTimestamp" not in pod["metadata"]]
        if not any(pod["status"]["phase"] == "Running" for pod in kept):
            gaps.append(kept)
        pods = settled_mounters(cluster)
        everything = [*(pods or ()), *cluster.pods(_DRIVER_PODS)]
        new = all(is_ready(pod) and pod["metadata"]["labels"].get("app.kubernetes.io/version") for pod in everything)
        return new and len(everything) == len(_MOUNTED) + 1

    with ThreadPoolExecutor(1) as thread:  # The label is in every pod template, so the driver and the mounters roll.
        release = thread.submit(cluster.release, controllers={"hostpath": {"installerVersionLabel": "upgraded"}})
        eventually(upgraded, "the driver and the mounters to be replaced", timeout=720)
        release.result()
    assert (gaps, mounts(beta)) == ([], before)

    [mounter] = mounters(cluster, "blank")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": mounter["metadata"]["name"]}}
    with pytest.raises(Refused, match="disruption budget"):
        admin.request("POST", f"{admin.path(mounter)}/eviction", eviction)
    rows = int(beta.run("wc -l </mnt/blank/csi/database/log"))
    eventually(lambda: int(beta.run("wc -l </mnt/blank/csi/database/log")) > rows, "the Pod to write on", interval=3)
    assert admin.refresh(user)["status"]["containerStatuses"][0]["restartCount"] == 0

    admin.delete(user)
    eventually(lambda: not admin.list("PodDisruptionBudget", cluster.namespace, labels="k8s-app"), "the budget to go")


def test_after_a_reset_the_driver_waits_until_the_pools_are_back_with_their_data(cluster, beta, provisioner):
    # The mounters of the two devices stall in blkid for as long as this script exists.
    script = f'#!/bin/sh\\nwhile [ -e {_HOLD} ]; do sleep 3; done\\nexec /sbin/blkid "$@"\\n'
    beta.run(f"mkdir -p /usr/local/sbin; printf '{script}' >{_HOLD}; chmod +x {_HOLD}")
    beta.run("echo blank >/mnt/blank/csi/kept; sync")
    beta.monitor("system_reset")
    beta.wait_until_ready()

    [pod] = cluster.pods(_DRIVER_PODS)
    eventually(lambda: set(mounts(beta)) == {"directory"}, "the directory alone to be mounted again", interval=3)
    eventually(lambda: process(beta, "hostpath wait"), "the driver's init container to run", interval=3)
    eventually(lambda: "/used-data-dir/csi" in str(beta.logs(pod, "waiting for a pool")), "it to wait", interval=3)
    assert not process(beta, "--drivername=")

    beta.run(f"rm {_HOLD}")
    driver = eventually(lambda: process(beta, "--drivername="), "the driver to run", interval=3)
    assert [beta.run(f"cat /proc/{driver}/root/{pool}-data-dir/csi/kept") for pool in _MOUNTED] == list(_MOUNTED)
    assert set(mounts(beta)) == set(_MOUNTED)


def test_the_clean_up_jobs_unmount_and_the_data_stays(cluster, beta, disks, provisioner):
    beta.run("echo written >/mnt/blank/csi/last")
    cluster.admin.delete(provisioner)
    eventually(lambda: not cluster.admin.find("HostPathProvisioner", "hostpath"), "the resource to go")
    assert mounts(beta) == {}
    assert len(cluster.admin.list("PersistentVolumeClaim", cluster.namespace)) == len(disks) + 1
    assert beta.run(f"cat {_DIRECTORY}/kept") == "directory"
    for pool, name, text in (("used", "kept", "used"), ("blank", "last", "written")):
        assert beta.run(f"mount -r {disks[pool]} /media; cat /media/{name}; umount /media") == text
