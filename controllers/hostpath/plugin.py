"""The declaration of the `hostpath` controller."""

from manager import Plugin

plugin = Plugin(controllers=[])
