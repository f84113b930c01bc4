"""How the data gets here: credentials, client, reflector, indexed store and shared informers."""

from informers.client import Client
from informers.clock import Clock
from informers.errors import (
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
    Unreadable,
)
from informers.informer import Change
from informers.scope import Scope
from informers.store import Index
from informers.wire import SetAside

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
    "Unreadable",
]
