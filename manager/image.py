"""Watchbill's own image, from which the node-side programs run."""

from collections.abc import Mapping
from importlib.metadata import version


def own_image(environ: Mapping[str, str]) -> str:
    """`WATCHBILL_IMAGE`, or else the tag that goes with this version. It has `watchbill` on its PATH."""
    return environ.get("WATCHBILL_IMAGE", "").strip() or f"watchbill:{version('watchbill')}"
