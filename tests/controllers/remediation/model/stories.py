"""What befalls the node under remediation and its manager, and when the manager then forces a release."""

import math
from dataclasses import dataclass
from functools import cache

from api.machinery.model import with_metadata
from api.remediation import Phase
from controllers.remediation import names
from controllers.remediation.fencing.pods import ContainerSpec, EnvValue
from tests.controllers.remediation.fencing.world import CONTROL_PLANE, Manager, World, agent, pod
from tests.controllers.remediation.model.agents import ours
from tests.controllers.remediation.model.partitions import LATE

WATCHDOG = 20
NEVER, FAST = math.inf, 600
_PROGRAMS = {
    True: (ContainerSpec(env=(EnvValue(name=names.Variable.READINESS_PORT, value="8081"),)),),
    False: (ContainerSpec(args=("--is-manager=false",)),),
}


@dataclass(frozen=True, kw_only=True)
class Story:
    """Times are seconds from the reboot request."""

    silent_at: float = 0
    """The kubelet's last renewal."""
    cut_at: float = 0
    """The agent loses the API server."""
    dead: bool = False
    broken: str = ""
    """Just after the request, the agent turns unready: it is `crashing` before it arms anything, or is `refused`."""
    deaf: bool = False
    """The agent never acts, and nothing shows it, as when upstream's has its token refused."""
    rebooted_at: float = NEVER
    """It obeys the reboot request, and its kubelet is back at this time."""
    lease_skew: float = 0
    successor: str = ""
    """A `standby` or a `new` manager leads from 10 s after the reboot request. Its clock is ten minutes fast."""


STORIES = {
    "it is dead": Story(dead=True),
    "it is cut off at the reboot request": Story(),
    "it is cut off long before, and a standby with a fast clock takes over": Story(
        silent_at=-150, cut_at=-150, successor="standby"
    ),
    "it is cut off, and a new manager with a fast clock takes over": Story(successor="new"),
    "its kubelet alone has died": Story(cut_at=NEVER),
    "its agent crashes, and its kubelet goes on with a slow clock": Story(
        broken="crashing", silent_at=NEVER, cut_at=NEVER, lease_skew=-60
    ),
    "its agent is deaf, and its kubelet goes on with a slow clock": Story(
        deaf=True, silent_at=NEVER, cut_at=NEVER, lease_skew=-60
    ),
    "its agent crashes, and then it is cut off": Story(broken="crashing", silent_at=10, cut_at=10),
    "its token is refused, and then its kubelet dies": Story(broken="refused", silent_at=10),
    "it reboots, and is cut off again": Story(rebooted_at=80, silent_at=90, cut_at=90),
    "it reboots, and then its kubelet dies": Story(rebooted_at=80, silent_at=90, cut_at=NEVER),
}


def safe_time(seen):
    """Worked out by hand. Seven workers are three batches."""
    return 146 if len(seen[0]) == 6 else 140


def stops_at(story, rules, control_plane, heard, requested_again_at):
    """When the node's workloads stop for good."""
    if story.dead:
        return 0
    if story.deaf or story.broken == "crashing":
        return NEVER
    if story.cut_at < NEVER:
        return rules(control_plane, heard, story.cut_at, refused=story.broken == "refused") + WATCHDOG
    if story.rebooted_at < NEVER:  # An older agent never obeys one remediation twice.
        return requested_again_at + 40 + WATCHDOG if rules is ours else NEVER
    return 40 + WATCHDOG  # A dead watch hides the reboot request for that long at most.


@cache
def watchbill(story, is_ours, control_plane, seen):
    """The real manager step. Returns when it forces the release, and when it asks to end a later boot."""
    world, peers = _cluster(is_ours, control_plane, seen)
    requested_at, requested_again_at, due = (
        10 - min(story.silent_at, 0),
        NEVER,
        _moments_of_decision(story, safe_time(seen)),
    )
    if story.successor == "standby":
        world.managers.append(Manager(world, skew=FAST))
    for at in sorted({story.silent_at, story.rebooted_at, 0, 10, LATE, *due} - {NEVER}):
        world.wait(requested_at + at - world.seconds)
        if at == 0:
            world.create()
            _reconcile(world)
            assert world.status().phase == Phase.PRE_REBOOT_COMPLETED
            if story.broken:
                world.pods = (agent(containers=_PROGRAMS[is_ours], ready=False), pod("db"))
            if story.rebooted_at < NEVER:
                world.renewing.discard("node")
        if at == story.rebooted_at:
            world.kubelet_reports("two").renewing.add("node")
            world.pods = (agent(containers=_PROGRAMS[is_ours], ready=True, started=world.in_seconds(0)), pod("db"))
            _publish(world, peers, is_ours, control_plane)
        if at == story.silent_at:
            world.renewing.discard("node")
        for name, (shows, _) in peers.items():
            if (shows, at) in (("silent", min(story.silent_at, 0)), ("late", LATE)):
                world.renewing.discard(name)
            elif (shows, at) == ("unready", 10):
                world.set_agent(name, agent(node=name, ready=False))
        if at == 10 and story.successor:
            world.managers = world.managers[1:] or [Manager(world, skew=FAST)]
        if at in due:
            _reconcile(world)
            if names.LATER_BOOT_ID_ANNOTATION in world.remediations["a"].metadata.annotations:
                requested_again_at = min(requested_again_at, at)
            if "forced" in world.deletions:
                return at, requested_again_at
    return NEVER, requested_again_at


def last_release(story, is_ours, control_plane, seen):
    """Its manager released at the deadline, unless the node was Ready in the same boot with a fresh `renewTime`."""
    at, skew = (10, FAST) if story.successor else (safe_time(seen), 0)
    renew_time_age = max(0, at - story.silent_at) + skew - story.lease_skew
    return NEVER if story.rebooted_at > at and renew_time_age < 40 else at, NEVER


def _moments_of_decision(story, safe):
    """The first reconcile past the deadline, which is rounded up, and each time at which one of its waits can end."""
    first = 10 if story.successor else safe + 1
    starts = {0, 10, story.silent_at, *([first] if story.rebooted_at < NEVER else [])} - {NEVER}
    return {first, *(max(first, start + safe) for start in starts), safe + 1}


def _cluster(is_ours, control_plane, seen):
    world = World()
    peers = {f"{role}{number}": peer for role, kind in zip("wc", seen, strict=True) for number, peer in enumerate(kind)}
    for name in peers:
        world.add_peers(name, labels=CONTROL_PLANE if name[0] == "c" else None)
    world.node = with_metadata(world.node, labels=CONTROL_PLANE if control_plane else {})
    world.pods = (agent(containers=_PROGRAMS[is_ours], ready=True), pod("db"))
    world.kubelet_reports("one").renewing.add("node")
    _publish(world, peers, is_ours, control_plane)
    return world, peers


def _publish(world, peers, is_ours, control_plane):
    listed = [name for name, (_, is_listed) in peers.items() if is_listed]
    if is_ours:
        kin = [name for name in listed if name[0] == "c" and control_plane]
        world.list_peers([name for name in listed if name[0] == "w"], kin)


def _reconcile(world):
    """Until the manager asks to be woken later."""
    for _ in range(10):
        world.take("a", step := world.decide())
        if step.requeue or step.halted or step.delete:
            return
    raise AssertionError("the reconciles never come to rest")
