"""`python -m tests.chaos`. See docs/chaos.md."""

import random
import time
from collections import Counter

import click

from tests.chaos.run import Breach, run, run_accidents


@click.command()
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), help="By default a new one.")
@click.option("--faults", type=click.IntRange(0, 2000), default=500, show_default=True, help="0, or at least 4.")
@click.option("--accidents", type=click.IntRange(0), default=16, show_default=True)
def main(seed, faults, accidents):
    """Plays one seed without faults and with them, and compares. Then has accidents happen to a hub."""
    if 0 < faults < 4:
        raise click.UsageError("--faults must be 0, or at least 4")
    began = time.monotonic()

    def say(text):
        click.echo(f"{time.monotonic() - began:4.0f} s  {text}")

    say(f"Seed {seed}.")
    try:
        struck = run(seed, faults, say) if faults else Counter()
        if accidents:
            struck += run_accidents(seed, accidents)
            say(f"After {accidents} accidents: no work was deleted.")
    except Breach as error:
        raise click.ClickException("\n".join([str(error), *error.__notes__])) from None
    for name, count in struck.most_common():
        click.echo(f"{count:6}  {name}")


main()
