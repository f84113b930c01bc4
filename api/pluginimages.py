"""The image fields of a device plugin's spec: which references they take, and the CEL that enforces it.

The patterns mean the same to Python and to the API server, so the controller can tell what admission would refuse.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import get_type_hints

from api.machinery.model import Model
from api.machinery.schema import Rule, Schema

FLOOR = "0.36.0"
"""The oldest release of Intel's plugins that takes the arguments which we pass."""

_LONGEST_REFERENCE = 1024
_NUMBER = "(0|[1-9][0-9]*)"
_PRE_RELEASE = f"({_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = (
    rf"v?{_NUMBER}\.{_NUMBER}\.{_NUMBER}(-{_PRE_RELEASE}(\.{_PRE_RELEASE})*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?"
)
_DIGEST = r"(:\w[\w.+-]*)?@sha256:[0-9a-f]{64}"


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageField(Schema):
    """The schema of an image field, with the names and versions that it allows. Build one with `image_field`."""

    names: tuple[str, ...]
    floor: str
    fallback: str
    """The image to use if the field is unset. If this is empty too, the container is left out."""

    def admits(self, reference: str) -> bool:
        """Whether the CRD accepts this in the field."""
        return not self.names or (
            len(reference) <= _LONGEST_REFERENCE
            and re.fullmatch(_well_formed(self.names), reference, re.ASCII) is not None
        )


def image_field(*names: str, default_from: str = "", floor: str = FLOOR) -> ImageField:
    """A schema for a field's `Annotated[...]`. The image must have one of the `names`, if any are given.

    With `default_from`, an unset field means the first name, under that path, at the `floor`, which is `X.Y.Z`.
    """
    rule = Rule(
        f"self == '' || self.matches(r'{_well_formed(names)}')",
        f"must be an image named {' or '.join(names)}, with a version such as {floor} as its tag or a sha256 digest",
    )
    return ImageField(
        names=names,
        floor=floor,
        fallback=f"{default_from}/{names[0]}:{floor}" if default_from else "",
        max_length=_LONGEST_REFERENCE,
        rules=[rule] if names else [],
    )


def image_fields(spec: type[Model]) -> dict[str, ImageField]:
    """The image fields of a spec, by attribute name."""
    return {
        name: note
        for name, hint in get_type_hints(spec, include_extras=True).items()
        for note in getattr(hint, "__metadata__", ())
        if isinstance(note, ImageField)
    }


def _well_formed(names: tuple[str, ...]) -> str:
    return rf"^([^\s@]+/)?({'|'.join(map(re.escape, names))})(:{_VERSION}|{_DIGEST})$"
