"""Field validation: what happens to fields that the API server does not know, and the warnings that it sends.

In a built-in kind such a field is a mistake, so the write is refused. A CRD may simply be older than the controller,
so there the field is pruned, the rest is written, and the server's warning is logged.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import structlog

from informers.client.scope import Target

log = structlog.get_logger()

# Not every group under k8s.io is built in: those of the Gateway API and of volume snapshots come from CRDs.
_BUILT_IN = {"", "apps", "autoscaling", "batch", "policy"} | {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization"),
        *("certificates", "coordination", "discovery", "events", "flowcontrol.apiserver", "internal.apiserver"),
        *("networking", "node", "rbac.authorization", "resource", "scheduling", "storage", "storagemigration"),
    )
}
_UNDECLARED = re.compile(r"(?:^|\s)\.(\S+): field not declared in schema")
_REMEMBERED = 1000
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')  # A proxy may join several into one header.


def is_built_in(path: str) -> bool:
    return (target := Target.of(path)) is not None and target.group in _BUILT_IN


def undeclared_fields(message: str) -> list[str]:
    """The fields for which a server-side apply was refused. Unlike other writes, an apply is never pruned."""
    return _UNDECLARED.findall(re.sub(r"\[[^\[\]]*\]", "[*]", message))


def drop_field(value: Any, steps: Sequence[str]) -> bool:
    """Removes a field, from every entry of the lists on the way to it. Returns False if there was none."""
    if isinstance(value, list):
        return sum(drop_field(entry, steps) for entry in value) > 0
    if not isinstance(value, dict):
        return False
    for length in range(1, len(steps) + 1):  # The key of a map may have dots in it.
        if (key := ".".join(steps[:length]).replace("[*]", "")) in value:
            if length == len(steps):
                del value[key]
                return True
            if drop_field(value[key], steps[length:]):
                return True
    return False


class ServerWarnings:
    """Logs each warning once per resource, like client-go's `WarningHandler`. Iterating gives the latest ones."""

    def __init__(self) -> None:
        self._lines: dict[str, None] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def add_headers(self, path: str, headers: Iterable[str]) -> None:
        for header in headers:
            for quoted in _WARNING.findall(header):
                self.add(path, re.sub(r"\\(.)", r"\1", quoted))

    def add(self, path: str, text: str) -> None:
        resource = target.resource if (target := Target.of(path)) else path.partition("?")[0]
        if text.startswith("unknown field "):  # The same field in each entry of a list is one warning.
            text = re.sub(r"\[\d+\]", "[*]", text) + " is not stored: the CRD is older, or the name is misspelt"
        if (line := f"{resource}: {text}") not in self._lines:
            log.warning("the API server warns", resource=resource, warning=text)
            self._lines[line] = None
            if len(self._lines) > _REMEMBERED:
                del self._lines[next(iter(self._lines))]
