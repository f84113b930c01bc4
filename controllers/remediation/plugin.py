"""The declaration of the `remediation` controller."""

from manager import Plugin

plugin = Plugin(controllers=[])
