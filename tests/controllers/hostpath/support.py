import msgspec

from api import ObjectMeta
from api.hostpath import HostPathProvisioner, HostPathProvisionerSpec
from api.model import owned_by
from controllers.hostpath.install import Install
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
