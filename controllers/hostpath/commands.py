"""`watchbill hostpath`."""

import click


@click.group()
def hostpath() -> None:
    """The node-side programs of the HostPathProvisioner."""
