"""A Pod's token is bound to its account's UID, so it dies when the account is made again."""

from __future__ import annotations

from collections.abc import Iterable

from api.workloads import DaemonSet, Deployment, selects_other_pods


def _is_running(workload: DaemonSet | Deployment) -> bool:
    if isinstance(workload, DaemonSet):
        return workload.status.number_available > 0
    return workload.status.available_replicas > 0


class DeadTokens:
    """The workloads to replace for that reason, remembered so that a failed pass does not lose them.

    It cannot be read off creation times: taking over an install whose account is younger than its
    DaemonSet must not restart the driver.
    """

    def __init__(self) -> None:
        self.uids: set[str] = set()

    def account_made(self, account: str, workloads: Iterable[DaemonSet | Deployment]) -> None:
        self.uids.update(
            each.metadata.uid
            for each in workloads
            if each.spec.template.spec.service_account_name == account and _is_running(each)
        )

    def must_replace(self, live: DaemonSet | Deployment, wanted: DaemonSet | Deployment) -> bool:
        return live.metadata.uid in self.uids or selects_other_pods(live, wanted)
