"""The flags and variables of the `remediation` controller."""

from __future__ import annotations

from typing import Annotated

from api import Model
from manager import Setting, Setup, namespace_name


class RemediationSettings(Model):
    """The settings of the manager's side. The agents get theirs from the SelfNodeRemediationConfig."""

    namespace: Annotated[
        str,
        Setting(
            env="REMEDIATION_NAMESPACE",
            parse=namespace_name,
            help="Where the remediation config and agents live. By default the manager's namespace.",
        ),
    ] = ""
    agent_image: Annotated[
        str,
        Setting(
            flags=("--remediation-agent-image",), help="The remediation agents' image. By default Watchbill's own."
        ),
    ] = ""


def agent_namespace(setup: Setup) -> str:
    return setup.settings(RemediationSettings).namespace or setup.namespace
