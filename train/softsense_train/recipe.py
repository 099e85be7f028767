"""A recipe: every choice that, with the data, decides a model."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from softsense.errors import InputError
from softsense.sensor.spec import Record, RowKind
from softsense.times import Duration, Interval, format_duration
from softsense.toml_records import convert, read_toml


class Recipe(Record, frozen=True, kw_only=True):
    """Durations are milliseconds, and None means "work it out from the data"."""

    target: str
    unit: str = ""
    model: str = "auto"
    inputs: tuple[str, ...] = ("*",)  # globs
    exclude: tuple[str, ...] = ()
    derived: dict[str, str] = msgspec.field(default_factory=dict)  # name to expression
    period: Interval | None = None
    rows: RowKind = "mean"
    max_delay: Duration | None = None
    horizon: Duration = Duration(0)
    refit: bool = True
    seed: Annotated[int, Meta(ge=0)] = 0

    def as_toml(self) -> bytes:
        given = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        return msgspec.toml.encode(given, enc_hook=format_duration)


def load_recipe(path: Path) -> Recipe:
    document = read_toml(path)
    try:
        return convert({"target": "", **document}, Recipe)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None
