"""Values on the command line, spelled as Go programs take them."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import click

from api.machinery.model import Key
from api.machinery.times import parse_duration
from manager.options import Address
from manager.plugin.settings import boolean, comma_list, namespace_name, object_name


class Parsed(click.ParamType[Any]):
    """Shows the ValueError of `parse` as the flag's error."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value.strip()) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def duration(text: str) -> timedelta:
    """Go's form, with spaces allowed after a number or a unit."""
    value = parse_duration(re.sub(r"(?<=[a-z]) +|(?<=[0-9]) +(?=[a-z])", "", text))
    if value < timedelta():
        raise ValueError(f"{text!r} is negative")
    return value


def address(text: str) -> Address | None:
    if text == "0":
        return None
    match = re.fullmatch(r"(?:\[([0-9A-Za-z:.%]+)\]|([^\s:\[\]/]*)):([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, [IPV6]:PORT, :PORT, or 0 for off")
    return Address(match[1] or match[2], int(match[3]))


def lease_ids(text: str) -> list[Key]:
    """NAME or NAMESPACE/NAME, separated by commas. The namespace is empty where none is given."""
    parts = [item.rpartition("/") for item in comma_list(text) or ("",)]
    return [Key(namespace_name(where), object_name(name)) for where, _, name in parts]


DURATION, ADDRESS = Parsed("duration", duration), Parsed("address", address)
NAMESPACE, NAME = Parsed("namespace", namespace_name), Parsed("name", object_name)


def switch(flag: str, help: str, *, default: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """A boolean that takes `--flag`, `--flag=true` and `--flag=false`."""
    kind = Parsed("true|false", boolean)
    return click.option(flag, type=kind, is_flag=False, flag_value="true", default=str(default).lower(), help=help)
