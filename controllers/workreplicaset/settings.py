"""The controller's settings."""

from __future__ import annotations

import re
from typing import Annotated

from api import Model
from manager import Setting

DEFAULT_MAX_REMOVAL = 50


def parse_percentage(text: str) -> int:
    """Parses `50%`, or raises ValueError. A bare number is refused, because the spec uses those to count clusters."""
    if (match := re.fullmatch(r"\s*([0-9]{1,3})\s*%\s*", text)) and int(match[1]) <= 100:
        return int(match[1])
    raise ValueError(f"{text[:40]!r} is not a whole percentage from 0% to 100%")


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
