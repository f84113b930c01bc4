import msgspec

from api.addon import ManagedClusterAddOn
from controllers.managedcluster.addons import LABEL_PREFIX, with_add_on_labels
from controllers.managedcluster.status import HELD, SILENT
from tests.support.objects import condition


def test_each_add_on_that_stays_has_a_label_and_other_labels_with_the_prefix_go():
    def add_on(name, *conditions, **metadata):
        obj = {"metadata": {"name": name, **metadata}, "status": {"conditions": conditions}}
        return msgspec.convert(obj, ManagedClusterAddOn)

    add_ons = [
        add_on("up", condition("Available", True)),
        add_on("down", condition("Available", False)),
        add_on("new"),
        add_on("restored"),
        add_on("held", condition("Available", "Unknown", HELD.reason, message=HELD.message)),
        add_on("lost", condition("Available", "Unknown", SILENT.reason, message=SILENT.message)),
        add_on("leaving", deletionTimestamp="2030-01-01T00:00:00Z"),
        add_on("n" * 60),
    ]
    labelled = ("leaving", "gone", "odd", "restored", "held", "lost")
    before = {"zone": "a", **{LABEL_PREFIX + name: "available" for name in labelled}}
    after = dict.fromkeys(("up", "odd", "restored", "held"), "available")
    after |= {"down": "unhealthy", "new": "unreachable", "lost": "unreachable"}
    assert with_add_on_labels(before, add_ons, ["odd"]) == {"zone": "a"} | {
        LABEL_PREFIX + name: value for name, value in after.items()
    }
