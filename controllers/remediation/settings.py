"""The flags and variables of the `remediation` controller."""

from __future__ import annotations

from typing import Annotated

from api import Model, is_dns_label
from manager import Setting, Setup


def _namespace(text: str) -> str:
    if not is_dns_label(text):
        raise ValueError(f"{text!r} cannot be the name of a namespace")
    return text


class RemediationSettings(Model):
    """The settings of the manager's side. The agents get theirs from the SelfNodeRemediationConfig."""

    namespace: Annotated[
        str,
        Setting(
            env="REMEDIATION_NAMESPACE",
            parse=_namespace,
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
