"""Open Cluster Management's ClusterManager, which says what the hub's controllers are set to do. It is only read."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from api.machinery.model import Model, Resource

Component = Literal["registration", "placement", "work"]
Flags = Mapping[str, Sequence[str]]
"""The values of each flag, in the order in which they were given."""

HUB_NAMESPACE = "open-cluster-management-hub"
_GATES, _DRIVERS, _WORK_DRIVER = "--feature-gates", "--enabled-registration-drivers", "--work-driver"
_WITHOUT_EFFECT = ("ManifestWorkReplicaSet", "NetworkPolicies", "V1beta1CSRAPICompatibility")
_FEATURES = {
    "awsirsa": "registration through AWS IRSA",
    "grpc": "registration over gRPC",
    "CloudEventsDrivers": "CloudEvents",
    "ClusterImporter": "the Cluster API importer",
    "PlacementDebugServer": "the debug server",
    "SIGPlacementDecision": "SIG Multicluster's PlacementDecisions",
}


class FeatureGate(Model):
    feature: str
    mode: str = "Disable"


class CsrDriver(Model):
    auto_approved_identities: tuple[str, ...] = ()


class RegistrationDriver(Model):
    auth_type: str = "csr"
    csr: CsrDriver = CsrDriver()


class Configuration(Model):
    """The settings of one component. Each has only some of these fields."""

    feature_gates: tuple[FeatureGate, ...] = ()
    auto_approve_users: tuple[str, ...] = ()
    registration_drivers: tuple[RegistrationDriver, ...] = ()
    work_driver: str = ""

    def flags(self) -> Flags:
        """The flags through which the operator passes these settings on."""
        drivers = self.registration_drivers
        flags = {
            _GATES: [f"{gate.feature}={gate.mode == 'Enable'}" for gate in self.feature_gates],
            _DRIVERS: [driver.auth_type for driver in drivers],
            _WORK_DRIVER: [self.work_driver] if self.work_driver else [],
            "--cluster-auto-approval-users": list(self.auto_approve_users),
            "--auto-approved-csr-users": [user for driver in drivers for user in driver.csr.auto_approved_identities],
        }
        return {flag: values for flag, values in flags.items() if values}


class DeployOption(Model):
    mode: str = "Default"


class ClusterManagerSpec(Model):
    deploy_option: DeployOption = DeployOption()
    registration_configuration: Configuration = Configuration()
    placement_configuration: Configuration = Configuration()
    work_configuration: Configuration = Configuration()


class ClusterManager(
    Resource, api_version="operator.open-cluster-management.io/v1", plural="clustermanagers", namespaced=False
):
    spec: ClusterManagerSpec = ClusterManagerSpec()

    @property
    def hosted(self) -> bool:
        """Whether the controllers run here, for a hub whose API server is another cluster's."""
        return self.spec.deploy_option.mode.endswith("Hosted")

    @property
    def hub_namespace(self) -> str:
        return self.name if self.hosted else HUB_NAMESPACE


def deployments_of(suffix: str) -> str:
    """A pattern for NAMESPACE/NAME of the hub's Deployments, whose names start with that of their ClusterManager."""
    return rf"(^{HUB_NAMESPACE}/.+|/cluster-manager)-{suffix}$"


def stop_command(controller: str) -> str:
    """The commands for `Original.stop`. The operator must have ended first, or it would start the controller again."""
    operator = "kubectl --namespace open-cluster-management"
    return (
        f"{operator} scale deployment cluster-manager --replicas=0"
        f" && {operator} wait pods --selector app=cluster-manager --for=delete --timeout=5m"
        f" && kubectl --namespace {{namespace}} scale deployment cluster-manager-{controller}-controller --replicas=0"
    )


class CarriedOver(NamedTuple):
    """A component's flags with only the gates that Watchbill has, and the features in use that it does not have."""

    flags: Flags
    not_replaced: list[str]


def carry_over(
    component: Component, managers: Sequence[ClusterManager], deployed: Flags, served_gates: Collection[str] = ()
) -> CarriedOver:
    """Joins what the ClusterManager asks for with the flags that are `deployed`, which win."""
    asked: Flags = {}
    for manager in managers:
        asked = {**asked, **getattr(manager.spec, f"{component}_configuration").flags()}
    pairs = (item.partition("=") for flags in (asked, deployed) for item in _items(flags, _GATES))
    gates = {name.strip(): value.strip().lower() in ("1", "t", "true") for name, _, value in pairs}
    flags = {flag: values for flag, values in {**asked, **deployed}.items() if flag != _GATES}
    if served := [f"{name}={str(on).lower()}" for name, on in gates.items() if name in served_gates]:
        flags[_GATES] = served
    unserved = [name for name, on in gates.items() if on and name not in (*served_gates, *_WITHOUT_EFFECT)]
    not_replaced = [
        *(f"the hosted mode, in which {each.name} serves another cluster" for each in managers if each.hosted),
        *(_named(name, "feature gate") for name in unserved),
        *(_named(name, "driver") for name in _items(flags, _DRIVERS) if name != "csr"),
        *(f"CloudEvents (the work driver {name})" for name in _items(flags, _WORK_DRIVER) if name != "kube"),
    ]
    return CarriedOver(flags, not_replaced)


def _items(flags: Flags, flag: str) -> Iterator[str]:
    return (item.strip() for value in flags.get(flag, ()) for item in value.split(",") if item.strip())


def _named(name: str, kind: str) -> str:
    return f"{_FEATURES[name]} (the {kind} {name})" if name in _FEATURES else f"the {kind} {name}"
