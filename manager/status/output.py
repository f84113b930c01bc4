"""Shows a survey's sections as text or JSON."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

import click
from tabulate import tabulate

from api.machinery.model import Json, Key
from manager.observability.logs import printable
from manager.plugin.plugin import Health
from manager.status.survey import Section

_LONGEST_DETAIL = 400


def as_json(sections: Sequence[Section]) -> Json:
    kinds = [
        {
            "controller": section.controller,
            "kind": section.kind,
            "namespace": section.namespace,
            "problem": section.problem,
            "objects": [{"namespace": key.namespace, "name": key.name, **vars(health)} for key, health in section.rows],
        }
        for section in sections
    ]
    return {"kinds": kinds}


def as_text(sections: Sequence[Section], *, most_rows: int | None, width: int) -> Iterator[str]:
    """Each kind is summed up by state. Of more than `most_rows` objects, only some that need a look are named."""
    for controller, group in groupby(sections, lambda section: section.controller):
        yield click.style(controller, bold=True)
        filled, empty = [], defaultdict(list)
        for section in group:
            if section.rows:
                filled.append(section)
            else:
                empty[section.problem or section.if_none + _where(section)].append(section.kind)
        for section in filled:
            yield from _kind(section, most_rows, width)
        yield from (printable(f"  {', '.join(kinds)}: {why}") for why, kinds in empty.items())


def _where(section: Section) -> str:
    return section.namespace and f" in {section.namespace}"


def _kind(section: Section, most_rows: int | None, width: int) -> Iterator[str]:
    states = Counter(health.state for _, health in section.rows).most_common()
    summary = ", ".join(f"{count:,} {state}" for state, count in states)
    yield printable(f"  {section.kind}{_where(section)}: {summary}" + (section.problem and f" ({section.problem})"))
    rows = sorted(section.rows, key=_rank)
    if most_rows is not None and len(rows) > most_rows:
        rows = [row for row in rows if not row[1].well or row[1].underway]
    if not rows:
        return
    named = sorted(_interleave_states(rows)[:most_rows], key=_rank)
    cells = [[printable(text) for text in (str(key), health.state, health.detail)] for key, health in named]
    room = max(width - 8 - sum(max(len(row[column]) for row in cells) for column in (0, 1)), 30)
    for row in cells:
        whole = most_rows is None or len(row[2]) <= _LONGEST_DETAIL
        row[2] = textwrap.fill(row[2] if whole else f"{row[2][:_LONGEST_DETAIL]}...", room)
    yield textwrap.indent(tabulate(cells, tablefmt="plain", disable_numparse=True), "    ")
    if left := len(rows) - len(cells):
        yield f"    and {left:,} more that are not well or not done; --all shows every object"


def _rank(row: tuple[Key, Health]) -> tuple[bool, bool, Key]:
    key, health = row
    return health.well, not health.underway, key


def _interleave_states(rows: Sequence[tuple[Key, Health]]) -> list[tuple[Key, Health]]:
    """Alternates between the states, so that a hundred objects in one state do not hide the only one in another."""
    by_state = defaultdict(list)
    for row in rows:
        by_state[row[1].state].append(row)
    return [row for turn in zip_longest(*by_state.values()) for row in turn if row]
