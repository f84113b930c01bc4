"""The declaration of the `deviceplugin` controller."""

from manager import Plugin

plugin = Plugin(controllers=[])
