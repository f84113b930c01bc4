"""The declaration of the `workreplicaset` controller."""

from manager import Plugin

plugin = Plugin(controllers=[])
