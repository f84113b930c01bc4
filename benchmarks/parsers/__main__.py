"""Times each parser on hostile inputs of two lengths, and fails if one takes far more than its share for the longer.

An input is a good sample in which a short piece, or the whole, is repeated, and which then ends well or badly. A bad
end is what makes a pattern backtrack.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from benchmarks.parsers.catalog import PARSERS, Parser

_SHORT, _LONG = 10_000, 100_000
_LONGEST_PIECE = 3
_NOISE_SECONDS = 0.001
_MOST_GROWTH = 30  # Linear work grows 10 times, and quadratic work 100 times.


class Shape(NamedTuple):
    head: str
    piece: str
    tail: str

    def seconds(self, parser: Parser, length: int, tries: int) -> float:
        """Of CPU, in the best try."""
        text, times = self.head + self.piece * (length // len(self.piece)) + self.tail, []
        for _ in range(tries):
            began = time.thread_time()
            with suppress(*(parser.error,) if parser.error else ()):
                parser.parse(text)
            times.append(time.thread_time() - began)
        return min(times)


def _shapes(sample: str) -> Iterator[Shape]:
    pieces = {(start, start + size) for start in range(len(sample)) for size in range(1, _LONGEST_PIECE + 1)}
    for start, end in sorted({*pieces, (0, len(sample))}):
        if not sample[:start].endswith(piece := sample[start:end]):
            yield from (Shape(sample[:start], piece, tail) for tail in (sample[start:], "\0"))


def _growth(parser: Parser, shape: Shape, tries: int) -> float:
    return shape.seconds(parser, _LONG, tries) / shape.seconds(parser, _SHORT, tries)


@click.command(help=__doc__)
def main() -> None:
    click.echo(f"{'parser':<64}{'inputs':>8}{'slowest ms':>12}{'most growth':>13}")
    failed = []
    for name, parser in PARSERS.items():
        times = {shape: shape.seconds(parser, _LONG, 1) for sample in parser.samples for shape in _shapes(sample)}
        growths = {
            shape: seconds / shape.seconds(parser, _SHORT, 1)
            for shape, seconds in times.items()
            if seconds > _NOISE_SECONDS
        }
        # One try finds the suspects, and five judge them.
        suspects = sorted(growths, key=growths.__getitem__)[-5:]
        growth, worst = max(((_growth(parser, shape, 5), shape) for shape in suspects), default=(0, None))
        click.echo(
            f"{name:<64}{len(times):>8}{max(times.values()) * 1000:>12.1f}{f'{growth:.0f}' if worst else '':>13}"
        )
        if growth > _MOST_GROWTH:
            failed.append(f"{name} is not linear on {worst}")
    if failed:
        raise click.ClickException("\n".join(failed))


if __name__ == "__main__":
    main()
