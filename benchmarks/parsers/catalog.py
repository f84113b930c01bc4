"""Every parser that we wrote, with samples of its input. The fuzz tests use it too."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from api import Model
from api.cluster import ManagedCluster
from api.machinery.quantity import canonical_quantity
from api.machinery.selectors import InvalidSelector, LabelSelector, Requirement
from api.machinery.times import parse_duration
from api.pluginimages import FLOOR, image_field
from controllers.deviceplugin.decide.images import Reference
from controllers.hostpath.mounter.decide import parse_mountinfo, visible_at
from controllers.remediation.agent.settings import AgentSettings
from informers.client.decoding import LineSplitter, WatchEvent, decode_envelope, decode_object
from informers.client.errors import ApiError, error_from
from manager.cli import flags
from manager.observability.logs import log_level
from manager.plugin.plugin import load
from manager.plugin.settings import boolean, declared_settings


class Parser(NamedTuple):
    parse: Callable[[str], object]
    samples: tuple[str, ...]
    """Good input, from which bad input is made."""
    error: type[Exception] | tuple[()] = ValueError


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def read_watch(text: str) -> None:
    data, lines = as_bytes(text), LineSplitter()
    for start in range(0, len(data), 7):
        for line in lines.feed(data[start : start + 7]):
            decode_object(bytes(decode_envelope(line, WatchEvent).object), ManagedCluster)


def read_selector(text: str) -> object:
    key, operator, *values = [*text.split(" "), "In"]
    selector = LabelSelector(match_expressions=(Requirement(key=key, operator=operator, values=tuple(values)),))
    return selector.matches({key: text}), selector.query()


def read_image(text: str) -> object:
    reference = Reference.parse(text)
    return reference.is_below(FLOOR), reference.pin_variable, image_field("gpu").admits(text)


FLAGS = (
    "a=b,c.io/d=e",
    "DefaultClusterSet=true",
    "a.io/v1/things,v1/pods",
    "gpu, qat",
    "/var/lib",
    "https://a/%s",
    "30",
)
_SETTINGS: list[type[Model]] = [*(plugin.settings for plugin in load("*").values()), AgentSettings]
PARSERS = {
    "watch": Parser(
        read_watch,
        ('{"type":"ADDED","object":{"metadata":{"name":"a","generation":1},"spec":{"x":[[]]}}}\n',),
        ApiError,
    ),
    "status": Parser(lambda text: error_from(as_bytes(text)), ('{"code":410,"reason":"Expired","details":[[]]}',), ()),
    "selector": Parser(read_selector, ("a.example/b-c NotIn x_1 y",), InvalidSelector),
    "quantity": Parser(canonical_quantity, ("1.5Gi", "-100m", "1e-3")),
    "duration": Parser(parse_duration, ("1h30m", "-1.5s")),
    "image": Parser(read_image, ("host:5000/a/gpu:v1.36.0-rc.1+b", f"gpu:0.1.0@sha256:{'0' * 64}"), ()),
    "mount table": Parser(
        lambda text: visible_at(parse_mountinfo(as_bytes(text)), "/a b"),
        ("36 35 98:0 /x /a\\040b rw shared:1 - xfs /dev/sda rw\n",),
        OSError,
    ),
    "duration flag": Parser(flags.duration, ("1 m 30 s",)),
    "address flag": Parser(flags.address, ("[::1]:8080", "localhost:0")),
    "lease flag": Parser(flags.lease_ids, ("a/b.c, d",)),
    "level flag": Parser(log_level, ("info", "10")),
    "switch": Parser(boolean, ("true",)),
} | {
    f"{setting.parse.__module__}.{setting.parse.__qualname__}": Parser(setting.parse, FLAGS)
    for struct in _SETTINGS
    for _, setting in declared_settings(struct)
    if setting.parse is not str
}
