"""Whether a work has its set's template. Both are reduced to a digest, so that no cache holds a work's manifests."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from typing import Any

import msgspec

from api import Json, Model
from api.work import PROGRESSING


class Digest(Model):
    """Equal for two specs if, and only if, an agent would treat them alike."""

    checksum: bytes = b""
    has_progressing_rule: bool = False

    @property
    def name(self) -> str:
        """A short text that stands for the template."""
        return self.checksum.hex()[:16]


@lru_cache(maxsize=32)  # The server spells all works of a set alike, so each template is parsed about once.
def digest_of(spec: bytes) -> Digest:
    """`spec` is the JSON of a ManifestWork's spec."""
    parsed: Json = msgspec.json.decode(spec)
    manifests = parsed.get("workload", {}).pop("manifests", [])
    for manifest in manifests:
        _drop(manifest, "metadata", "creationTimestamp")
        _drop(manifest, "spec", "template", "metadata", "creationTimestamp")
    # As text, since `1 == True` in Python.
    canonical = msgspec.json.encode([manifests, _without_blanks({"workload": {}} | parsed)], order="sorted")
    rules = (rule for config in parsed.get("manifestConfigs", ()) for rule in config.get("conditionRules", ()))
    return Digest(
        checksum=hashlib.sha256(canonical).digest(),
        has_progressing_rule=any(rule.get("condition") == PROGRESSING for rule in rules),
    )


def _drop(value: Any, key: str, *deeper: str) -> None:
    if not isinstance(value, dict):
        return
    if deeper:
        _drop(value.get(key), *deeper)
    else:
        value.pop(key, None)


def _without_blanks(value: Any) -> Any:
    """Go writes `group: ""` and `force: false` where a person writes nothing. A zero is not blank."""
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if isinstance(value, dict):
        kept = ((key, item) for key, item in value.items() if item is not False and item not in (None, "", []))
        return {key: _without_blanks(item) for key, item in kept}
    return value
