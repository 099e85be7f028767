"""Kinds of argument that several commands take."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from softsense.errors import InputError
from softsense.times import Duration, parse_duration, parse_stamp

Command = Callable[..., Any]

FILE = click.Path(dir_okay=False, path_type=Path)

config_argument = click.argument("config", type=FILE, default="gateway.toml")
json_option = click.option("--json", "json", is_flag=True, help="Print JSON, for scripts.")


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Make one decorator of several, which act as if they were written above one another."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def json_text(result: object) -> str:
    """Give JSON in plain ASCII, which stays valid whatever code page the output is redirected through."""
    return json.dumps(msgspec.json.decode(msgspec.json.encode(result)), indent=2)


class DurationType(click.ParamType):  # type: ignore[type-arg]  # generic only in recent versions
    """An option such as "10s", which becomes milliseconds."""

    name = "duration"

    def __init__(self, *, allow_zero: bool) -> None:
        self._allow_zero = allow_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Duration:
        try:
            length = value if isinstance(value, Duration) else parse_duration(value)
        except InputError as error:
            self.fail(str(error), param, ctx)
        if not length and not self._allow_zero:
            self.fail("it must be longer than zero", param, ctx)
        return length


DURATION = DurationType(allow_zero=True)
INTERVAL = DurationType(allow_zero=False)


def local_time(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    """Turn an option into a time stamp. Without an offset from UTC, it is in this machine's time zone."""
    try:
        return None if text is None else parse_stamp(text, local=True)
    except InputError as error:
        raise click.BadParameter(str(error)) from None
