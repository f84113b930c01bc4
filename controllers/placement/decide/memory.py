"""The annotations in which a Placement remembers its selection. They outlive lost decisions and a lost status."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass

from api import unix_seconds
from api.placement import Placement
from controllers.placement.decide.fleet import Cluster
from controllers.placement.decide.scheduler import Selection

CHOSEN_ANNOTATION = "watchbill.io/chosen-clusters"
AWAITED_ANNOTATION = "watchbill.io/awaited-clusters"

# All annotations of an object may have 256 KiB together. A list of names that is too long is stored as digests.
_LONGEST_ANNOTATION = 108_000
_DIGESTS = "sha256:"
_MOST_DIGESTS = 12_000
_RESTORE_SECONDS = 600  # The wait is bounded, since a remembered cluster may be gone for good.


@dataclass(frozen=True)
class Memory:
    """The clusters that a Placement has selected, by name."""

    held: Set[str]
    """The current selection: what the decisions list, and what they would list if none had been lost."""
    awaited: Set[str]
    """The clusters whose agents have not reported since a restore. Without a status they cannot be judged."""


def recall(placement: Placement, listed: Set[str], clusters: Mapping[str, Cluster]) -> Memory:
    """Reads the annotations. `listed` is what the decisions list, and `clusters` is every cluster of the hub."""
    annotations, desired = placement.metadata.annotations, placement.spec.number_of_clusters
    chosen = _decode(annotations.get(CHOSEN_ANNOTATION, ""), clusters)
    lost = chosen - listed if desired is None or len(listed) < desired else set()
    awaited = chosen if _has_no_status(placement) else _decode(annotations.get(AWAITED_ANNOTATION, ""), clusters)
    return Memory(
        held=listed | lost if lost else listed,
        awaited={name for name in awaited if name in clusters and not clusters[name].has_reported},
    )


def awaits_restore_until(placement: Placement, candidates: Collection[str]) -> float:
    """Until when a restored Placement must not be scheduled, in Unix seconds. It is 0 if nothing is missing.

    A restore may reach a remembered cluster, its ManagedClusterSet or its binding after the Placement. Meanwhile
    another cluster would take the place, and the workload would move.
    """
    text = placement.metadata.annotations.get(CHOSEN_ANNOTATION, "")
    if _has_no_status(placement) and len(_decode(text, candidates).intersection(candidates)) < len(_entries(text)):
        return unix_seconds(placement.metadata.creation_timestamp, default=0.0) + _RESTORE_SECONDS
    return 0.0


def annotations_for(placement: Placement, memory: Memory, selection: Selection) -> dict[str, str]:
    """The Placement's annotations, with the new selection remembered. Store them before the decisions."""
    desired = placement.spec.number_of_clusters
    if desired is None and not placement.spec.spread_policy.spread_constraints:
        # Only cordoned clusters need remembering, since the scheduler would choose all the others again.
        chosen = [cluster.name for cluster in selection.clusters if cluster.taints and _is_cordoned(cluster)]
    else:
        chosen = [cluster.name for cluster in selection.clusters]
        # A cluster is remembered until its place is filled, so that correcting a typo brings the same clusters back.
        vacant = sorted(memory.held - set(chosen) - selection.evicted)
        chosen += vacant[: max((desired or 0) - len(chosen), 0)]
    ours = {CHOSEN_ANNOTATION: _encode(chosen), AWAITED_ANNOTATION: _encode(memory.awaited & set(chosen))}
    others = {key: value for key, value in placement.metadata.annotations.items() if key not in ours}
    return others | {key: value for key, value in ours.items() if value}


def _has_no_status(placement: Placement) -> bool:
    return placement.status.number_of_selected_clusters is None


def _is_cordoned(cluster: Cluster) -> bool:
    return any(taint.effect == "NoSelectIfNew" for taint in cluster.taints)


def _encode(names: Collection[str]) -> str:
    if len(text := ",".join(sorted(names))) <= _LONGEST_ANNOTATION:
        return text
    return _DIGESTS + ",".join(map(_digest, sorted(names)[:_MOST_DIGESTS]))


def _entries(text: str) -> set[str]:
    return {entry for entry in map(str.strip, text.removeprefix(_DIGESTS).split(",")) if entry}


def _decode(text: str, known: Iterable[str]) -> set[str]:
    entries = _entries(text)
    return {name for name in known if _digest(name) in entries} if text.startswith(_DIGESTS) else entries


def _digest(name: str) -> str:
    return base64.b64encode(hashlib.sha256(name.encode()).digest()[:6]).decode()
