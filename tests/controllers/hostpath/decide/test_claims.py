"""The pure decisions about claims, users and the pools that are served."""

import msgspec
import pytest

from api import replace, with_metadata
from api.hostpath import HostPathProvisionerStatus, PoolStatus
from api.storage import ClaimStatus, PersistentVolume, StorageClass
from controllers.hostpath.decide.claims import BACKS, Storage, recorded, retained
from controllers.hostpath.decide.observed import (
    MounterPod,
    Observed,
    UserPod,
    claims_served,
    find_users,
    needed_by_workloads,
)
from controllers.hostpath.decide.served import lost_sites, served_pools
from controllers.hostpath.desired.driver import daemon_sets, served_by
from controllers.hostpath.desired.pools import MOUNTED, History, Site
from controllers.hostpath.names import DRIVER
from tests.controllers.hostpath.support import CLAIM, backed, claim_of, install, mounter_of, plain
from tests.controllers.hostpath.upstream import upstream_mounter

BLOCK, SHARED = CLAIM | {"volumeMode": "Block"}, CLAIM | {"accessModes": ["ReadWriteMany"]}
A, DISK = install(backed("a")), install(backed("a", pvcTemplate=BLOCK))
NEW = claim_of(DISK)
HERE = Site("a", "n")


def volume(annotations=None, **spec):
    return msgspec.convert(
        {"metadata": {"name": "pv", "annotations": annotations or {}}, "spec": spec}, PersistentVolume
    )


def bound(claim):
    return replace(claim, spec=replace(claim.spec, volume_name="pv"), status=ClaimStatus(phase="Bound"))


def may_format(claim, *volumes):
    return Storage([claim], volumes).history(claim, None).may_format


def test_only_a_claim_that_is_known_never_to_have_been_mounted_may_be_formatted():
    older = with_metadata(bound(NEW), annotations={})
    clone = claim_of(install(backed("a", pvcTemplate=BLOCK | {"dataSource": {"kind": "Seed", "name": "s"}})))
    shared = claim_of(install(backed("a", pvcTemplate=BLOCK | SHARED)))
    assert (may_format(NEW), may_format(bound(NEW), volume())) == (True, True)
    assert not any(map(may_format, (recorded(NEW, "a", ready=True), recorded(older, "a", ready=False), clone, shared)))


def test_an_older_claim_that_never_had_a_volume_counts_as_new_and_a_restored_one_does_not():
    pending = replace(with_metadata(NEW, annotations={}), status=ClaimStatus(phase="Pending"))
    restored = with_metadata(pending, annotations={MOUNTED: "true"})
    assert [may_format(recorded(each, "a", ready=False)) for each in (pending, restored)] == [True, False]


def test_a_volume_that_was_mounted_is_not_formatted_under_a_new_claim_even_before_they_are_bound():
    used = retained(volume(), recorded(NEW, "a", ready=True))
    assert used.spec.persistent_volume_reclaim_policy == "Retain"
    assert (may_format(NEW, used), may_format(bound(NEW), used)) == (False, False)


def test_what_an_older_mounter_may_have_mounted_is_mounted_again_from_then_on():
    claim = recorded(NEW, "a", ready=True)
    theirs = msgspec.convert(
        upstream_mounter({"apiVersion": "", "kind": "", "name": "", "uid": ""}), type(mounter_of(A))
    )
    history = Storage([claim]).history
    assert history(claim, theirs) == history(claim, mounter_of(DISK, mounted_before=True)) == History(True, False)
    assert history(claim, mounter_of(DISK)) == history(claim, None) == History(False, False)
    assert history(with_metadata(claim, annotations={}), None).mounted_before


def test_a_volume_that_is_bound_to_someone_else_is_not_the_claims():
    theirs = volume(claimRef={"namespace": "shop", "name": "db"})
    assert Storage([bound(NEW)], [theirs]).volume_of(bound(NEW)) is None


def obstacle(desired, *claims, volumes=(), node="n"):
    return Storage(claims, volumes).obstacle(desired.spec.storage_pools[0], node)


def test_no_pool_inherits_the_claim_of_another():
    assert "belongs to pool a-b" in obstacle(A, claim_of(install(backed("a-b")), "c"), node="b-c")


def test_a_stored_shared_block_pool_is_reported_and_the_driver_does_not_wait_for_it():
    desired = install(backed("a", pvcTemplate=BLOCK | SHARED), backed("b"))
    assert "Block" in obstacle(desired)
    assert (desired.spec.problem(), serve(desired).awaited) == ("", {"b"})


def test_no_empty_claim_takes_the_place_of_a_deleted_one_until_its_volume_is_freed_or_gone():
    released = volume({BACKS: NEW.name}, claimRef={"namespace": "hpp", "name": NEW.name, "uid": "old"})
    freed = volume({BACKS: NEW.name}, claimRef={"namespace": "hpp", "name": NEW.name})
    assert "PersistentVolume pv" in obstacle(A, volumes=[released])
    assert obstacle(A, volumes=[freed]) == obstacle(A) == ""


def serve(desired, *, running=None, claims=(), classes=(), nodes=("n",), used=(), mounters=(), deleting=False):
    observed = Observed(
        hostnames={node: node for node in nodes},
        mounters=mounters,
        storage=Storage(claims, (), classes),
        users={site: [UserPod()] for site in used},
    )
    pools = served_by(daemon_sets(running, "")[0]) if running else []
    return served_pools(desired.spec, pools, observed, deleting=deleting)


@pytest.mark.parametrize(
    ("named", "awaited"), [({"storageClassName": "own"}, ""), ({}, ""), ({"storageClassName": ""}, "a")]
)
def test_the_driver_never_waits_for_a_claim_that_it_provisions_itself(named, awaited):
    metadata = {"name": "own", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    own = msgspec.convert({"metadata": metadata, "provisioner": DRIVER}, StorageClass)
    assert serve(install(plain("p"), backed("a", pvcTemplate=CLAIM | named)), classes=[own]).awaited == set(awaited)


def test_the_driver_never_waits_for_pools_whose_names_clash():
    assert serve(install(backed("a"), backed("a-b"), backed("z")), nodes=["b-c", "c"]).awaited == {"z"}


@pytest.mark.parametrize("running", [A, None], ids=["with the driver", "without"])
@pytest.mark.parametrize(
    ("now", "leaving"), [(plain("other"), "a"), (backed("a", path="/new"), ""), (plain("a"), "")], ids=str
)
def test_a_pool_in_use_stays_as_it_is_and_changes_once_it_is_free(now, leaving, running):
    state = {"running": running, "claims": [claim_of(A)], "mounters": [mounter_of(A)]}
    held = serve(install(now), used=[HERE], **state)
    assert (held.spec.storage_pools[-1], held.postponed, held.leaving) == (A.spec.storage_pools[0], {"a"}, set(leaving))
    assert held.awaited == {"a"} - held.leaving
    assert serve(install(now), **state).spec == install(now).spec


def test_no_other_pool_gets_the_path_of_one_in_use():
    held = serve(install(backed("b", path="/mnt/a")), running=A, used=[HERE], mounters=[mounter_of(A)])
    assert [pool.name for pool in held.spec.storage_pools] == ["a"]


def test_a_plain_pool_in_use_gets_no_claim_over_it_but_upstreams_pool_is_not_taken_for_a_plain_one():
    state = {"running": install(plain("a")), "used": [HERE]}
    assert serve(A, **state).spec == state["running"].spec
    assert serve(A, claims=[claim_of(A)], **state).spec == A.spec


def test_path_config_is_a_pool_too():
    old, new = install(pathConfig={"path": "/old"}), install(pathConfig={"path": "/new"})
    assert serve(new, running=old, used=[Site("legacy", "n")]).spec == old.spec
    assert serve(new, running=old).spec == new.spec


@pytest.mark.parametrize(("was", "now"), [(CLAIM, SHARED), (SHARED, CLAIM)])
def test_a_changed_access_mode_swaps_no_claim(was, now):
    before = install(backed("a", pvcTemplate=was))
    assert serve(install(backed("a", pvcTemplate=now)), claims=[claim_of(before)]).spec == before.spec


def test_a_deletion_finds_the_mounters_that_were_collected_while_no_manager_ran():
    claims = Storage([claim_of(A, "n1"), claim_of(A, "n2")])
    observed = Observed(hostnames={"n1": "n1", "n2": "n2", "n3": "n3"}, storage=claims, mounters=[mounter_of(A, "n1")])

    def lost(count):
        pools = (PoolStatus(name="a", phase="Ready", desired_ready=count),)
        return lost_sites(A.spec, HostPathProvisionerStatus(storage_pool_statuses=pools), observed)

    assert (lost(2), lost(1)) == ([Site("a", "n2")], [])


def pod(source, phase="Running", node="n", **metadata):
    spec = {"nodeName": node, "volumes": [{"name": "v", **source}]}
    metadata = {"name": "db", "namespace": "shop", **metadata}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": {"phase": phase}}, UserPod)


BY_CLAIM = {"persistentVolumeClaim": {"claimName": "db-v"}}


@pytest.mark.parametrize(
    ("user", "pools"),
    [
        (pod(BY_CLAIM), ["a"]),
        (pod(BY_CLAIM, "Pending", deletionTimestamp="2026-01-01T00:00:00Z"), ["a"]),
        (pod({"ephemeral": {"volumeClaimTemplate": {}}}), ["a"]),
        (pod({"csi": {"driver": DRIVER, "volumeAttributes": {"storagePool": "b"}}}), ["b"]),
        (pod({"csi": {"driver": DRIVER}}), ["first"]),
        (pod({"csi": {"driver": "other"}}), []),
        (pod(BY_CLAIM, "Succeeded"), []),
        (pod(BY_CLAIM, node=""), []),
        (pod(BY_CLAIM, namespace="other"), []),
    ],
)
def test_a_pod_uses_a_pool_through_any_kind_of_volume_until_it_has_finished(user, pools):
    source = {"driver": DRIVER, "volumeAttributes": {"storagePool": "a"}}
    ours = volume(claimRef={"namespace": "shop", "name": "db-v"}, csi=source)
    users = find_users([user], lambda claim: [ours] if claim in claims_served(ours) else [], "first")
    assert [site.pool for site in users] == pools


def test_a_mounter_on_top_of_another_pool_holds_up_a_drain_only_while_it_is_needed_itself():
    lower = {HERE: [pod(BY_CLAIM, namespace="hpp", labels={"hpp-pool": "upper-hpp"})]}
    assert needed_by_workloads(lower, "hpp") == set()
    assert needed_by_workloads(lower | {Site("upper", "n"): [pod(BY_CLAIM)]}, "hpp") == {HERE, Site("upper", "n")}


@pytest.mark.parametrize(("ready", "failure"), [(False, "it would hide files"), (True, "")])
def test_a_mounters_last_error_counts_until_it_is_ready(ready, failure):
    ended = {"terminated": {"exitCode": 1, "message": "mount a b\nError: it would hide files\n"}}
    status = {"containerStatuses": [{"ready": ready, "lastState": ended}]}
    assert msgspec.convert({"status": status}, MounterPod).failure == failure
