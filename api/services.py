"""Services, without the addresses that the server allocates, so that restoring one leaves those alone."""

from __future__ import annotations

from api.machinery.model import Model, Resource


class ServicePort(Model):
    name: str = ""
    protocol: str = "TCP"
    port: int
    target_port: int | str = 0


class ServiceSpec(Model):
    selector: dict[str, str] = {}
    ports: tuple[ServicePort, ...] = ()


class Service(Resource, api_version="v1", plural="services"):
    spec: ServiceSpec = ServiceSpec()
