"""KubeVirt's HostPathProvisioner."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from typing import Annotated

from api.machinery.model import Model, Resource
from api.machinery.schema import AGE, Column, Rule, Schema, condition_column
from api.machinery.times import Timestamp
from api.scheduling import Affinity, Toleration
from api.storage import ClaimSpec, ClaimStatus

MOST_POOLS, LONGEST_POOL_NAME, LONGEST_POOL_PATH = 64, 50, 255
REFLINK = "reflink"
SHARED_BLOCK = "a Block claim cannot be ReadWriteMany, because XFS is destroyed when two nodes mount it"

_ONE_MODE = Rule(
    "has(self.pathConfig) != (has(self.storagePools) && size(self.storagePools) > 0)",
    "set either pathConfig or storagePools, and not both",
)
_DISTINCT_NAMES = Rule("self.all(a, self.exists_one(b, a.name == b.name))", "two storagePools have the same name")
_DISTINCT_PATHS = Rule("self.all(a, self.exists_one(b, a.path == b.path))", "two storagePools have the same path")


def _refused_unless_stored(is_bad: Callable[[str], str], message: str) -> tuple[Rule, Rule]:
    """Rules that refuse a bad pool unless it is stored as bad already: one for a new list, and one for an edit.

    The server's own ratcheting would refuse any edit of the list, because the list is atomic. A single rule would
    exceed the cost limit, because the server cannot estimate the size of an optional.
    """
    return (
        Rule(f"oldSelf.hasValue() || self.all(p, !{is_bad('p')})", message, optional_old_self=True),
        Rule(f"self.all(p, !{is_bad('p')} || oldSelf.exists(o, o.name == p.name && {is_bad('o')}))", message),
    )


def _unchanged(test: str, field: str) -> Rule:
    """A rule that makes a field immutable. `test` compares each pool `p` with the stored pool `o` of its name."""
    return Rule(
        f"self.all(p, !has(p.pvcTemplate) || oldSelf.all(o, o.name != p.name || !has(o.pvcTemplate) || {test}))",
        f"pvcTemplate.{field} cannot be changed, because the pool's data is in claims that cannot: add another pool",
    )


def _has_mode(pool: str, mode: str) -> str:
    return f"(has({pool}.pvcTemplate.accessModes) && {mode} in {pool}.pvcTemplate.accessModes)"


def _is_block(pool: str) -> str:
    return f"(has({pool}.pvcTemplate.volumeMode) && {pool}.pvcTemplate.volumeMode == 'Block')"


def _is_shared_block(pool: str) -> str:
    return f"""(has({pool}.pvcTemplate) && {_is_block(pool)} && {_has_mode(pool, "'ReadWriteMany'")})"""


def _has_bad_provider(pool: str) -> str:
    return f"(has({pool}.snapshotProvider) && {pool}.snapshotProvider != '{REFLINK}')"


_UNKNOWN_PROVIDER = f"snapshotProvider must be {REFLINK}, or be left out"
_ACCESS_MODES = "['ReadWriteOnce', 'ReadWriteOncePod', 'ReadWriteMany', 'ReadOnlyMany']"
_POOL_RULES = (
    _DISTINCT_NAMES,
    _DISTINCT_PATHS,
    *_refused_unless_stored(_has_bad_provider, _UNKNOWN_PROVIDER),
    *_refused_unless_stored(_is_shared_block, SHARED_BLOCK),
    _unchanged(f"{_ACCESS_MODES}.all(m, {_has_mode('p', 'm')} == {_has_mode('o', 'm')})", "accessModes"),
    _unchanged(f"{_is_block('p')} == {_is_block('o')}", "volumeMode"),
)


def clean_path(path: str) -> str:
    """The path without `.`, `..` and spare slashes."""
    return posixpath.normpath(path).replace("//", "/")  # normpath keeps two at the front.


class PathConfig(Model):
    """Deprecated: use storagePools. With it, the old provisioner runs beside the CSI driver."""

    path: Annotated[str, Schema(required=True, min_length=1), "The directory on each node that holds the volumes."] = ""
    use_naming_prefix: Annotated[bool, "Begin the name of each volume's directory with that of its claim."] = False


class StoragePool(Model):
    """A directory on each node, in which the driver makes volumes."""

    name: Annotated[str, Schema(min_length=1, max_length=LONGEST_POOL_NAME), "What a StorageClass calls the pool."]
    path: Annotated[str, Schema(min_length=1, max_length=LONGEST_POOL_PATH), "Where the pool is on each node."]
    pvc_template: Annotated[ClaimSpec | None, "Backs the pool with a claim, in place of the node's own disk."] = None
    snapshot_provider: Annotated[str | None, "How snapshots are taken: reflink."] = None
    overlay_class_name: Annotated[str, "The StorageClass to make for a shared pool. Unset means hpp-overlay."] = ""

    @property
    def shared(self) -> bool:
        """Whether all nodes mount one claim."""
        return self.pvc_template is not None and self.pvc_template.shared


class Workload(Model):
    """Which nodes the driver runs on."""

    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()


class HostPathProvisionerSpec(Model):
    image_pull_policy: Annotated[str, "For every container."] = ""
    path_config: PathConfig | None = None
    storage_pools: Annotated[
        tuple[StoragePool, ...], Schema(list_type="atomic", max_items=MOST_POOLS, rules=_POOL_RULES)
    ] = ()
    feature_gates: Annotated[tuple[str, ...], Schema(list_type="set"), "Only Snapshotting has an effect."] = ()
    workload: Workload = Workload()

    def problem(self) -> str:
        """The first rule of our schema that this breaks, or nothing. The upstream CRD lets them all through.

        A shared Block claim is not among them: it is reported for its pool, and the other pools go on.
        """
        pools = self.storage_pools
        if bool(pools) == (self.path_config is not None):
            return _ONE_MODE.message
        if self.path_config and not self.path_config.path:
            return "pathConfig.path must not be empty"
        if len(pools) > MOST_POOLS:
            return f"storagePools may have at most {MOST_POOLS} entries"
        for index, pool in enumerate(pools):
            if not 0 < len(pool.name) <= LONGEST_POOL_NAME:
                return f"storagePools[{index}].name must have 1 to {LONGEST_POOL_NAME} characters"
            if not 0 < len(pool.path) <= LONGEST_POOL_PATH:
                return f"storagePools[{index}].path must have 1 to {LONGEST_POOL_PATH} characters"
            if pool.snapshot_provider not in (None, REFLINK):
                return f"storagePools[{index}].{_UNKNOWN_PROVIDER}"
        if len({pool.name for pool in pools}) < len(pools):
            return _DISTINCT_NAMES.message
        # Stricter than the schema, which cannot tell that `/a` and `/a/` are one directory.
        if len({clean_path(pool.path) for pool in pools}) < len(pools):
            return _DISTINCT_PATHS.message
        return ""


class HeartbeatCondition(Model):
    """Available, Progressing or Degraded."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_heartbeat_time: Annotated[Timestamp | None, "When anything in the status last changed."] = None
    last_transition_time: Annotated[Timestamp | None, "When this condition's status last changed."] = None


class PoolClaim(Model):
    name: str
    status: ClaimStatus


class PoolStatus(Model):
    name: str
    phase: Annotated[str, "Preparing until its claims are bound, Mounting until they are mounted, and then Ready."]
    desired_ready: Annotated[int, Schema(omit_zero=True), "How many mounters the pool has."] = 0
    current_ready: Annotated[int, Schema(omit_zero=True), "How many of them are ready."] = 0
    claim_statuses: Annotated[tuple[PoolClaim, ...], Schema(list_type="atomic")] = ()


class HostPathProvisionerStatus(Model):
    conditions: Annotated[tuple[HeartbeatCondition, ...], Schema(list_type="atomic")] = ()
    operator_version: Annotated[str, "The version that the controller is configured with."] = ""
    target_version: Annotated[str, "The version that is being installed."] = ""
    observed_version: Annotated[str, "The last version that became healthy."] = ""
    storage_pool_statuses: Annotated[tuple[PoolStatus, ...], Schema(list_type="atomic")] = ()


class HostPathProvisioner(
    Resource,
    api_version="hostpathprovisioner.kubevirt.io/v1beta1",
    plural="hostpathprovisioners",
    namespaced=False,
    status_subresource=False,  # With one, upstream could not write the status after a rollback.
    columns=(
        condition_column("Available", "Available"),
        condition_column("Degraded", "Degraded"),
        Column("Version", ".status.observedVersion"),
        AGE,
    ),
):
    """Runs a CSI driver that makes volumes as directories on the nodes. A cluster needs just one."""

    spec: Annotated[HostPathProvisionerSpec, Schema(required=True, rules=[_ONE_MODE])] = HostPathProvisionerSpec()
    status: HostPathProvisionerStatus = HostPathProvisionerStatus()
