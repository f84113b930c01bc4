"""What `watchbill status` and `watchbill plan` say."""

import re

from api.machinery.model import manifest
from controllers.remediation.cli import UPSTREAM, disruptions
from controllers.remediation.config.decide import agent_daemonset
from controllers.remediation.fencing.status import health
from manager import PlannedWrite
from tests.controllers.remediation.fencing.world import World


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


def test_a_plan_warns_of_new_agents_restarts_reboots_and_releases():
    def felt(before, after):
        before, after = (side and manifest(side) for side in (before, after))
        return " ".join(disruptions([PlannedWrite(controller="remediation", before=before, after=after)]))

    world = World().create(strategy="OutOfServiceTaint")
    old, new = (agent_daemonset(world.config, image=image, certificates_uid="1") for image in ("old", "new"))
    assert "arms the watchdog" in felt(None, new)
    assert "cannot reboot itself" in felt(old, new)
    assert not felt(new, new)
    assert "rebooted" in felt(world.remediations["a"], world.settle().remediations["a"])
    waiting, fenced = world.remediations["a"], world.node
    assert "past its deadline" in felt(waiting, world.wait(141).settle().remediations["a"])
    assert "evicts its Pods" in felt(fenced, world.node)
    assert not felt(world.node, fenced)


def test_only_upstreams_own_webhooks_are_offered_for_deletion():
    theirs = ["mselfnoderemediationtemplate.kb.io", "vselfnoderemediation.kb.io", "vselfnoderemediationconfig.kb.io"]
    others = ["vselfnoderemediation-policy.example.test", "vnodehealthcheck.kb.io"]
    assert [name for name in theirs + others if re.search(UPSTREAM.webhooks, name)] == theirs
