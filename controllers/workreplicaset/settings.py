"""The controller's settings."""

from __future__ import annotations

from typing import Annotated

from api import Model, parse_percentage
from manager import Setting

DEFAULT_MAX_REMOVAL = 50


def _normalized(text: str) -> str:
    return f"{parse_percentage(text)}%"


class Settings(Model):
    """The flags of the `workreplicaset` controller."""

    max_removal: Annotated[
        str,
        Setting(
            help="The share of its works that a ManifestWorkReplicaSet may lose in ten minutes before"
            " removals are held. A set's annotation watchbill.io/max-removal overrides it.",
            flags=("--max-removal",),
            parse=_normalized,
        ),
    ] = f"{DEFAULT_MAX_REMOVAL}%"
