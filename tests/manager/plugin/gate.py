"""A plug-in that uses only what the first release's guide shows. Do not bring it up to date: it must run as it is."""

from datetime import timedelta
from typing import Annotated

from api import ConditionStatus, Int32, LabelSelector, Model, Resource, Rule, Schema, child_of
from api.core import ConfigMap
from api.pods import Container, EnvSource, EnvVar, PodSpec, PodTemplate, TemplateMeta, Volume, default_pull_policy
from api.workloads import Deployment, DeploymentSpec, selects_other_pods
from manager import Controller, Plugin, only_status_changed, restore_workload

OURS, FINALIZER = {"app": "gate"}, "example.test/gate"


class Port(Model):
    name: str
    number: Annotated[Int32, Schema(minimum=1), "The port to listen on."] = 80


class GateSpec(Model):
    ports: Annotated[tuple[Port, ...], Schema(list_map_keys=("name",), max_items=8)] = ()


class Gate(Resource, api_version="example.test/v1", plural="gates", short_names=("gt",)):
    spec: Annotated[GateSpec, Schema(rules=[Rule("has(self.ports)", "a gate needs ports")])]
    status: ConditionStatus = ConditionStatus()


def deployment_for(gate):
    token = EnvVar(name="TOKEN", value_from=EnvSource(secret_key_ref={"name": "tls", "key": "token"}))
    container = Container(name="gate", image="gate:1", image_pull_policy=default_pull_policy("gate:1"), env=(token,))
    pod = PodSpec(containers=(container,), volumes=(Volume(name="tls", secret={"secretName": "tls"}),))
    template = PodTemplate(metadata=TemplateMeta(labels=OURS), spec=pod)
    spec = DeploymentSpec(selector=LabelSelector(match_labels=OURS), template=template)
    return Deployment(metadata=child_of(gate, gate.name), spec=spec)


class Gates:
    def __init__(self, setup):
        self.client, self.events = setup.client, setup.events
        self.gates = setup.reconciles(Gate)
        self.maps = setup.owns(ConfigMap, labels=OURS)
        self.deployments = setup.owns(Deployment, delay=timedelta(seconds=0.1), can_wait=only_status_changed)

    async def reconcile(self, key):
        if (gate := self.gates.get(key)) is None:
            return
        if gate.deleting:
            await self.maps.ensure_absent(key)
            await self.client.remove_finalizer(gate, FINALIZER)
            return
        gate = await self.client.add_finalizer(gate, FINALIZER)
        ports = {port.name: str(port.number) for port in gate.spec.ports}
        await self.maps.ensure(ConfigMap(metadata=child_of(gate, gate.name, labels=OURS), data=ports))
        await self.deployments.ensure(deployment_for(gate), update=restore_workload, replace_if=selects_other_pods)
        await self.client.set_condition(gate, "Open", True, reason="Opened")


plugin = Plugin(controllers=[Controller("gate", Gates)], crds=[Gate])
