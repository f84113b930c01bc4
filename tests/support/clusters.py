"""Gives the taint reconciler work, as a way to see whether a manager is working."""

from manager.sandbox import wait_for
from tests.support.live import unique
from tests.support.objects import cluster, taint_keys


def prove_work(sandbox, *, timeout=60, interval=0.005):
    """Creates a cluster, and returns it once it is tainted."""
    stored = sandbox.admin.create(cluster(unique("cluster")))
    wait_for(
        lambda: taint_keys(sandbox.admin.refresh(stored)), "a new cluster's taint", timeout=timeout, interval=interval
    )
    return stored
