"""The controller's part of `watchbill demo`."""

from controllers.managedcluster.demo.tours import failover, outage, preview
from manager.sandbox import Tour

TOURS = [
    Tour("Taints follow a cluster's health, through a change of leader", failover, position=1),
    Tour("A plan says beforehand what the manager will do", preview, position=2),
    Tour("A hub that is cut off from its whole fleet deletes no work", outage, position=3),
]
