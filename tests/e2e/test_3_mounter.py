"""The mounter on real disks. The tests share one HostPathProvisioner, which the last one deletes."""

import pytest

from tests.e2e.cluster import eventually, is_ready

_DIRECTORY = "/srv/directory"
_MOUNTED = ("blank", "used", "directory")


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


def test_the_drivers_pod_sees_the_pools(beta, provisioner):
    driver = eventually(lambda: beta.run("pgrep --oldest --full -- --drivername="), "the driver to run", interval=3)
    for pool in ("used", "directory"):
        assert beta.run(f"cat /proc/{driver}/root/{pool}-data-dir/csi/kept") == pool


def test_a_disk_with_partitions_is_left_alone(cluster, beta, disks, provisioner):
    [pod] = mounters(cluster, "partitioned")
    eventually(lambda: beta.logs(pod, "is not blank, so it is left alone"), "the mounter to refuse")
    assert beta.run(f"blkid -p -o value -s TYPE -s PTTYPE {disks['partitioned']}") == "dos"
    assert "partitioned" not in mounts(beta)
    assert phases(cluster, provisioner)["partitioned"] == "Mounting"

    cluster.admin.patch(
        provisioner, [{"op": "remove", "path": f"/spec/storagePools/{list(disks).index('partitioned')}"}]
    )
    eventually(lambda: not mounters(cluster, "partitioned"), "its mounter to go")


def test_restarted_mounters_disturb_nothing(cluster, beta, provisioner):
    before, old = mounts(beta), [pod for pool in _MOUNTED for pod in mounters(cluster, pool)]
    for pod in old:
        cluster.admin.delete(pod)

    def replaced():
        pods = [pod for pool in _MOUNTED for pod in mounters(cluster, pool)]
        fresh = not {pod["metadata"]["uid"] for pod in pods} & {pod["metadata"]["uid"] for pod in old}
        return fresh and len(pods) == len(_MOUNTED) and all(map(is_ready, pods)) and pods

    for pod in eventually(replaced, "new mounters"):
        assert beta.logs(pod) == []  # It logs each command that changes something.
    assert mounts(beta) == before


def test_after_a_reset_of_the_node_the_pools_are_back_with_their_data(beta, provisioner):
    beta.run("echo blank >/mnt/blank/csi/kept; sync")
    beta.monitor("system_reset")
    beta.wait_until_ready()
    eventually(lambda: set(mounts(beta)) == set(_MOUNTED), "the pools to be mounted again", interval=3)
    assert [beta.run(f"cat /mnt/{pool}/csi/kept") for pool in _MOUNTED] == list(_MOUNTED)


def test_the_clean_up_jobs_unmount_and_the_data_stays(cluster, beta, disks, provisioner):
    beta.run("echo written >/mnt/blank/csi/last")
    cluster.admin.delete(provisioner)
    eventually(lambda: not cluster.admin.find("HostPathProvisioner", "hostpath"), "the resource to go")
    assert mounts(beta) == {}
    assert len(cluster.admin.list("PersistentVolumeClaim", cluster.namespace)) == len(disks) + 1
    assert beta.run(f"cat {_DIRECTORY}/kept") == "directory"
    for pool, name, text in (("used", "kept", "used"), ("blank", "last", "written")):
        assert beta.run(f"mount -r {disks[pool]} /media; cat /media/{name}; umount /media") == text
