"""`python -m tests.chaos`. See docs/chaos.md."""

import random
import time

import click

from tests.chaos.run import Breach, run


@click.command()
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), help="By default a new one.")
@click.option("--faults", type=click.IntRange(4, 2000), default=500, show_default=True)
def main(seed, faults):
    """Plays one seed without faults and with them, and compares."""
    began = time.monotonic()

    def say(text):
        click.echo(f"{time.monotonic() - began:4.0f} s  {text}")

    say(f"Seed {seed}.")
    try:
        struck = run(seed, faults, say)
    except Breach as error:
        raise click.ClickException("\n".join([str(error), *error.__notes__])) from None
    for name, count in struck.most_common():
        click.echo(f"{count:6}  {name}")


main()
