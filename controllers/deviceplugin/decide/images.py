"""Which images a resource runs: its own, a default, one pinned by a variable, or the oldest supported version."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import structlog
from semver import Version

from api.deviceplugin import DevicePluginSpec
from api.pluginimages import ImageField, image_fields

log = structlog.get_logger()


class Reference(NamedTuple):
    """`[path/]name[:tag][@digest]`. The path keeps its last slash."""

    path: str
    name: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> Reference:
        path, slash, rest = text.rpartition("/")  # First, because a registry's port has a colon too.
        tagged, _, digest = rest.partition("@")
        name, _, tag = tagged.partition(":")
        return cls(path + slash, name, tag, digest)

    @property
    def pin_variable(self) -> str:
        return f"{self.name.upper().replace('-', '_')}_SHA"

    def is_below(self, floor: str) -> bool:
        """Whether the tag is older than `floor`. With a digest it never is, since the digest decides what runs."""
        version = self.tag.removeprefix("v")
        return not self.digest and Version.is_valid(version) and Version.parse(version) < floor


class Images:
    """Resolves the image fields of one kind."""

    def __init__(self, spec: type[DevicePluginSpec], environ: Mapping[str, str]) -> None:
        self._fields, self._environ = image_fields(spec), environ
        self._bad_pins: set[str] = set()

    def resolve(self, spec: DevicePluginSpec) -> dict[str, str]:
        """The image to run for each field of the spec. A field that is unset and has no default is left out."""
        given = ((name, field, getattr(spec, name) or field.fallback) for name, field in self._fields.items())
        return {name: self._resolve(field, text) for name, field, text in given if text}

    def _resolve(self, field: ImageField, text: str) -> str:
        reference = Reference.parse(text)
        if pin := self._pin(field, reference.pin_variable):
            return pin
        return f"{reference.path}{reference.name}:{field.floor}" if reference.is_below(field.floor) else text

    def _pin(self, field: ImageField, variable: str) -> str:
        pin = self._environ.get(variable, "").strip()
        if not pin or (field.admits(pin) and not Reference.parse(pin).is_below(field.floor)):
            return pin
        if variable not in self._bad_pins:
            self._bad_pins.add(variable)
            needs = f"the name {' or '.join(field.names)}, and a sha256 digest or a version from {field.floor}"
            log.warning("ignoring a pinned image", variable=variable, value=pin, needs=needs)
        return ""


def replacements(spec: DevicePluginSpec, resolved: Mapping[str, str]) -> dict[str, str]:
    """For each image that the spec names and that does not run, the image that runs in its place."""
    return {given: image for name, image in resolved.items() if (given := getattr(spec, name)) not in ("", image)}
