"""The controller's own metrics."""

from prometheus_client import CollectorRegistry, Gauge

READY_GAUGE = "kubevirt_hpp_cr_ready"
_WAITING_HELP = "1 while a pool is not ready, or a deletion or a change to a pool waits for Pods or Jobs."


class Metrics:
    """The gauges that the alerts read. Both follow the status of the active HostPathProvisioner."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.waiting = Gauge("watchbill_hostpath_waiting", _WAITING_HELP, registry=registry)
        self.ready = Gauge(
            READY_GAUGE, "1 if Available, 0 if not even Progressing, and -1 until known.", registry=registry
        )
        self.ready.set(-1)
