"""How the data gets here: reflector, store, informer and write tracker, on top of `client` and `auth`."""

from informers.client.client import Client
from informers.client.decoding import SetAside
from informers.client.errors import (
    AlreadyExists,
    ApiError,
    ConfigError,
    Conflict,
    Forbidden,
    Gone,
    Invalid,
    NotFound,
    TooManyRequests,
    TransportError,
    Unauthorized,
    Unreachable,
    Unreadable,
)
from informers.client.scope import Scope
from informers.clock import Clock
from informers.feed import follow_changes
from informers.informer import Change
from informers.store import Index

__all__ = [
    "AlreadyExists",
    "ApiError",
    "Change",
    "Client",
    "Clock",
    "ConfigError",
    "Conflict",
    "Forbidden",
    "Gone",
    "Index",
    "Invalid",
    "NotFound",
    "Scope",
    "SetAside",
    "TooManyRequests",
    "TransportError",
    "Unauthorized",
    "Unreachable",
    "Unreadable",
    "follow_changes",
]
