"""What `watchbill status` and `watchbill plan` say."""

from api.model import manifest
from controllers.remediation.daemonset import agent_daemonset
from controllers.remediation.health import disruptions, health
from manager import PlannedWrite
from tests.controllers.remediation.world import World, pod


def test_a_remediations_state_names_its_deadline_or_what_stops_it():
    world = World()

    def now():
        return health(world.remediations["a"], world.now)

    world.create().settle()
    assert (now().state, now().detail) == ("Rebooting", "workloads are released after 2030-01-01T00:02:21Z")
    world.wait(141).settle()
    assert now().state == "Fenced"
    world.time_out()
    world.settle()
    assert (now().state, now().detail) == ("Stopped", "The health checker has given up on it")


def test_a_plan_warns_of_new_agents_restarts_reboots_and_deleted_pods():
    def felt(before, after):
        before, after = (side and manifest(side) for side in (before, after))
        return " ".join(disruptions([PlannedWrite(controller="remediation", before=before, after=after)]))

    world = World().create()
    old, new = (agent_daemonset(world.config, image=image, certificates_uid="1") for image in ("old", "new"))
    assert "arms the watchdog" in felt(None, new)
    assert "restarts the agents" in felt(old, new)
    assert not felt(new, new)
    assert "rebooted" in felt(world.remediations["a"], world.settle().remediations["a"])
    assert felt(pod("db"), None) == "Pod default/db is force-deleted."
