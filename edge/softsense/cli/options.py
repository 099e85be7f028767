"""Kinds of argument that several commands take."""

from pathlib import Path
from typing import Any

import click

from softsense.errors import InputError
from softsense.times import Duration, parse_duration, parse_stamp

FILE = click.Path(dir_okay=False, path_type=Path)


class DurationType(click.ParamType):  # type: ignore[type-arg]  # generic only in recent versions
    name = "duration"

    def __init__(self, allow_zero: bool) -> None:
        self._allow_zero = allow_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Duration:
        try:
            length = value if isinstance(value, Duration) else parse_duration(value)
        except InputError as error:
            self.fail(str(error), param, ctx)
        if not length and not self._allow_zero:
            self.fail("it must be longer than zero", param, ctx)
        return length


DURATION, INTERVAL = DurationType(allow_zero=True), DurationType(allow_zero=False)


def local_time(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_stamp(text, local=True)
    except InputError as error:
        raise click.BadParameter(str(error)) from None
