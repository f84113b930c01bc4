"""A plan as text and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click
import msgspec

from api.machinery.model import Json
from manager.observability.logs import printable
from manager.plan.fields import FieldChange
from manager.plan.planner import Plan

_MARKS = {"create": ("+", "green"), "change": ("~", "yellow"), "delete": ("-", "red")}


def as_json(plan: Plan) -> Json:
    changes = [
        {
            "action": write.action,
            "kind": write.kind,
            "namespace": write.key.namespace,
            "name": write.key.name,
            "controller": write.controller,
            "fields": msgspec.to_builtins(fields),
        }
        for write, fields in plan.changes
    ]
    return {**vars(plan), "changes": changes, "blockers": [asdict(blocker) for blocker in plan.blockers]}


def as_text(plan: Plan) -> Iterator[str]:
    """Yields the lines. The diffs come first, so that what needs a decision is still on the screen at the end."""
    for write, fields in plan.changes:
        mark, colour = _MARKS[write.action]
        yield click.style(printable(f"{mark} {write.action} {write.kind} {write.key} ({write.controller})"), fg=colour)
        yield from (f"    {printable(_line(field))}" for field in fields)
        yield ""
    yield from _section("This plan cannot see further", plan.unseen)
    yield from _section("The manager would warn", plan.warnings)
    yield from _section("The API server warns", plan.server_warnings)
    yield from _section("Disruptions", plan.disruptions)
    blockers = [line for blocker in plan.blockers for line in (blocker.what, f"  $ {blocker.command}")]
    yield from _section("In the way of a take-over", blockers)
    yield from _section("Errors", plan.errors)
    actions = Counter[str](write.action for write, _ in plan.changes)
    counts = ", ".join(f"{actions[action]} to {action}" for action in _MARKS)
    troubles = {"In the way": len(plan.blockers), "Errors": len(plan.errors)}
    totals = "".join(f" {title}: {count}." for title, count in troubles.items() if count)
    yield f"{counts if actions else 'No changes'}.{totals} Nothing was written."


def _line(field: FieldChange) -> str:
    if field.old is None:
        return f"+ {field.path}: {field.new}"
    return f"- {field.path}: {field.old}" if field.new is None else f"~ {field.path}: {field.old} -> {field.new}"


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield click.style(f"{title}:", bold=True)
        yield from (f"  {printable(line)}" for line in lines)
        yield ""
