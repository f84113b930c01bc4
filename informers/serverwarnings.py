"""The API server's `Warning` headers: deprecations, the warnings of admission, and fields that a CRD has pruned."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import structlog

from informers.scope import Target

log = structlog.get_logger()

_REMEMBERED = 1000
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')  # A proxy may join several into one header.


class ServerWarnings:
    """Logs each warning once for each resource. Iterating gives the latest ones, as lines of text."""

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
