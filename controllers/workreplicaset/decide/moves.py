"""Whether a selection has moved: new clusters replace most of the old ones, so its size does not show the loss."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from controllers.workreplicaset.decide.selection import Contacts, Selection
from controllers.workreplicaset.objects import Work

_LEAST_FLEET = 3  # Fewer clusters than this can be exchanged for others without a hold, as relocations usually are.
_WHOLE_SET = "*"  # No Placement can have this name.


def counted(works: Iterable[Work]) -> Counter[str]:
    """The number of works that each Placement last selected, and their total."""
    counts = Counter(work.placement for work in works)
    return counts + Counter({_WHOLE_SET: counts.total()})


def has_moved(
    dropped: Collection[str],
    works: Mapping[str, Work],
    before: Counter[str],
    selections: Mapping[str, Selection],
    contacts: Contacts,
    max_removal: int,
) -> bool:
    """Whether too many works are dropped at once. `before` counts the works before new clusters got theirs.

    Each Placement is judged by itself too, since one mistake in several Placements arrives as several changes.
    """

    def is_most(lost: int, of: int) -> bool:
        return lost >= _LEAST_FLEET and lost * 100 > max(of, lost) * max_removal

    def is_failover(cluster: str) -> bool:
        own = selections.get(works[cluster].placement, Selection())
        return own.number_of_clusters is not None and contacts.is_out_of_touch(cluster)

    def has_new_clusters(name: str) -> bool:
        """Whether it selects more clusters than it has kept, apart from those that another Placement brought."""
        own = sum(cluster not in works or works[cluster].placement == name for cluster in selections[name].clusters)
        return own > before[name] - all_dropped[name]

    all_dropped = counted(works[cluster] for cluster in dropped)
    in_touch = counted(works[cluster] for cluster in dropped if not contacts.is_out_of_touch(cluster))
    return is_most(sum(not is_failover(cluster) for cluster in dropped), before[_WHOLE_SET]) or any(
        is_most(in_touch[name], before[name]) and has_new_clusters(name) for name in selections.keys() & before.keys()
    )
