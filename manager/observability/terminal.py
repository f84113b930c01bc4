"""Text from the cluster, made safe to show."""

from __future__ import annotations


def printable(text: str, keep: str = "") -> str:
    """Control codes, line breaks and direction overrides become their escapes, unless they are in `keep`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else repr(char)[1:-1] for char in text)
