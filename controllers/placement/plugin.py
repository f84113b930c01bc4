"""The declaration of the `placement` controller."""

from manager import Plugin

plugin = Plugin(controllers=[])
