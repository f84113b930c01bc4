"""The controller's settings."""

from __future__ import annotations

from datetime import timedelta
from typing import Annotated

from api import Model, parse_duration
from manager import Setting, namespace_name

USUAL_NAMESPACE = "open-cluster-management-hub"
SHORTEST_LIFETIME, LONGEST_LIFETIME = timedelta(seconds=5), timedelta(days=365)


def _lifetime(text: str) -> timedelta:
    if not SHORTEST_LIFETIME <= (lifetime := parse_duration(text)) <= LONGEST_LIFETIME:
        raise ValueError(f"{text!r} is not between 5s and 8760h")
    return lifetime


class Settings(Model):
    """The settings of the `hubcertificates` controller."""

    namespace: Annotated[
        str,
        Setting(
            help="The namespace of the hub's webhooks. Without it, the controller does nothing.",
            env="HUBCERTIFICATES_NAMESPACE",
            parse=namespace_name,
        ),
    ] = ""
    lifetime: Annotated[
        timedelta,
        Setting(
            help="How long a new serving certificate lasts. It is renewed when a third is left.",
            env="HUBCERTIFICATES_LIFETIME",
            parse=_lifetime,
        ),
    ] = timedelta(days=30)
