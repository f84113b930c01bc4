"""`watchbill remediation`."""

import click


@click.group()
def remediation() -> None:
    """The node-side programs of Self Node Remediation."""
