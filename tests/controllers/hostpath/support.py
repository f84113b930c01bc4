import msgspec

from api import ObjectMeta, owned_by, with_metadata
from api.hostpath import HostPathProvisioner, HostPathProvisionerSpec
from controllers.hostpath.desired import pools
from controllers.hostpath.desired.install import Install
from controllers.hostpath.settings import Settings

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
OWNER = owned_by(HostPathProvisioner(metadata=ObjectMeta(name="hpp", uid="1")))


def plain(name, **more):
    return {"name": name, "path": f"/mnt/{name}", **more}


def backed(name, **more):
    return plain(name, **{"pvcTemplate": CLAIM, **more})


def install(*pools, settings=None, **spec):
    return Install(
        owner=OWNER,
        spec=msgspec.convert({"storagePools": pools, **spec}, HostPathProvisionerSpec),
        settings=Settings(**{"namespace": "hpp", "mounter_image": "watchbill:1", **(settings or {})}),
        manager_namespace="managers",
    )


def claim_of(desired, node="n", uid="c1"):
    """Of the install's first pool, as it is made."""
    pool = desired.spec.storage_pools[0]
    return with_metadata(pools.claim(desired, pool, pools.claim_name(pool, node)), uid=uid)


def mounter_of(desired, node="n", hostname=None, claim=None, **history):
    pool, claim = desired.spec.storage_pools[0], claim or claim_of(desired, node)
    return pools.mounter(desired, pool, node, hostname or node, claim, pools.History(**history))
