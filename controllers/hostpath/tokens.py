"""A Pod's token is bound to its account's UID, so it dies when the account is made again.

An account that we make under running Pods is marked as it is created, and from then on its workloads name its UID.
So the cluster shows which are yet to be replaced, whenever the manager stops. Age alone would not do: times have
whole seconds, and taking over an install whose account is younger than its DaemonSet must not restart the driver.
Mounters never talk to the API server, so they are left running.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from api import with_metadata
from api.core import ServiceAccount
from api.workloads import DaemonSet, selects_other_pods
from controllers.hostpath.names import DRIVER

REMADE = f"{DRIVER}/remade"
_ACCOUNT_UID = f"{DRIVER}/account-uid"


def _account_of(workload: DaemonSet) -> str:
    return workload.spec.template.spec.service_account_name


def _is_running(workload: DaemonSet) -> bool:
    return workload.status.number_available > 0


def new_account(wanted: ServiceAccount, workloads: Iterable[DaemonSet]) -> ServiceAccount:
    """What to create in place of a missing one."""
    in_use = any(_account_of(each) == wanted.name and _is_running(each) for each in workloads)
    return with_metadata(wanted, annotations=wanted.metadata.annotations | {REMADE: "true"}) if in_use else wanted


class _Remade(NamedTuple):
    uid: str
    created: str


@dataclass(frozen=True)
class DeadTokens:
    remade: dict[str, _Remade] = field(default_factory=dict)

    @classmethod
    def among(cls, accounts: Iterable[ServiceAccount]) -> DeadTokens:
        marked = (each.metadata for each in accounts if REMADE in each.metadata.annotations)
        return cls({each.name: _Remade(each.uid, each.creation_timestamp or "") for each in marked})

    def stamped(self, wanted: DaemonSet) -> DaemonSet:
        """On the object and not on its template, which would roll the Pods."""
        if account := self.remade.get(_account_of(wanted)):
            return with_metadata(wanted, annotations=wanted.metadata.annotations | {_ACCOUNT_UID: account.uid})
        return wanted

    def must_replace(self, live: DaemonSet, wanted: DaemonSet) -> bool:
        account = self.remade.get(_account_of(live))
        return selects_other_pods(live, wanted) or (
            account is not None
            and _is_running(live)
            and live.metadata.annotations.get(_ACCOUNT_UID) != account.uid
            and (live.metadata.creation_timestamp or "") <= account.created
        )
