"""Status conditions: `metav1.Condition`, and pure counterparts of apimachinery's `meta.SetStatusCondition`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import islice
from typing import Annotated, NamedTuple

from api.machinery.model import Model, replace, share_recent
from api.machinery.schema import Int64, QualifiedName, Schema
from api.machinery.times import Timestamp, format_time

_LONGEST_MESSAGE = 32768


class Condition(Model):
    """One aspect of an object's state."""

    type: QualifiedName
    status: Annotated[str, Schema(enum=("True", "False", "Unknown"))]
    reason: Annotated[str, Schema(min_length=1, max_length=1024, pattern=r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$")]
    message: Annotated[str, Schema(max_length=_LONGEST_MESSAGE)]
    last_transition_time: Annotated[Timestamp, "When the status last changed."]
    observed_generation: Annotated[
        Int64, Schema(minimum=0, omit_zero=True), "The generation that this was judged on."
    ] = 0

    def __post_init__(self) -> None:
        share_recent(self, "type", "status", "reason", "message", "last_transition_time")


Conditions = Annotated[tuple[Condition, ...], Schema(list_map_keys=("type",))]


class ConditionStatus(Model):
    """A status that holds nothing but conditions."""

    conditions: Conditions = ()


def find_condition(conditions: Iterable[Condition], type: str) -> Condition | None:
    for condition in conditions:
        if condition.type == type:
            return condition
    return None


def condition_status(conditions: Iterable[Condition], type: str) -> bool | None:
    """True or False as the condition says, and None if it is Unknown or missing."""
    condition = find_condition(conditions, type)
    return {"True": True, "False": False}.get(condition.status) if condition else None


def with_condition(
    conditions: tuple[Condition, ...],
    type: str,
    status: bool | None,
    *,
    reason: str,
    message: str = "",
    now: datetime,
    observed_generation: int = 0,
) -> tuple[Condition, ...]:
    """`conditions` with one of them set, in place or at the end. A status of None is Unknown.

    The transition time moves only with the status, so setting what is already there gives an equal tuple.
    """
    new = Condition(
        type=type,
        status="Unknown" if status is None else str(status),
        reason=reason,
        message=message[:_LONGEST_MESSAGE],
        last_transition_time=format_time(now),
        observed_generation=observed_generation,
    )
    old = find_condition(conditions, type)
    if old is None:
        return (*conditions, new)
    if old.status == new.status:
        new = replace(new, last_transition_time=old.last_transition_time)
    return tuple(new if condition is old else condition for condition in conditions)


class Finding(NamedTuple):
    """A desired condition, without its time and generation, for `with_conditions`. A status of None is Unknown."""

    type: str
    status: bool | None
    reason: str
    message: str = ""


def with_conditions(
    conditions: tuple[Condition, ...], findings: Iterable[Finding], *, now: datetime, observed_generation: int = 0
) -> tuple[Condition, ...]:
    """`conditions` with several of them set, as by `with_condition`."""
    for type, status, reason, message in findings:
        conditions = with_condition(
            conditions, type, status, reason=reason, message=message, now=now, observed_generation=observed_generation
        )
    return conditions


def without_condition(conditions: tuple[Condition, ...], type: str) -> tuple[Condition, ...]:
    return tuple(condition for condition in conditions if condition.type != type)


def abridged(names: Collection[str], most: int) -> str:
    """The first names, for a message: "a, b and 3 more"."""
    more = len(names) - most
    return ", ".join(islice(names, most)) + (f" and {more} more" if more > 0 else "")
