"""Data frames of pandas and polars, in and out. pandas is imported only for a user who has it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl

from softsense.errors import InputError
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import Estimates
from softsense_train.historian.lab_results import read_references
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.historian.table import Table
from softsense_train.replaying import estimate_columns

Library = Literal["pandas", "polars"]
Frame = Any  # a DataFrame of either library
NAME = "the frame"  # what messages call it


def library_of(data: object) -> Library | None:
    """Give the library whose DataFrame this is, or None if it is none."""
    if isinstance(data, pl.DataFrame):
        return "polars"
    is_pandas = any(kind.__name__ == "DataFrame" and kind.__module__.startswith("pandas") for kind in type(data).mro())
    return "pandas" if is_pandas else None


def read_frame(frame: Frame, options: ReadOptions) -> Table:
    with _as_file(frame) as path:
        table = read(path, options)
    return replace(table, name=NAME, notes=tuple(note.replace(str(path), NAME) for note in table.notes))


def references_in_frame(frame: Frame, options: ReadOptions, target: str) -> list[Reference]:
    with _as_file(frame) as path:
        references, _ = read_references(path, options, target)
    return references


def to_frame(data: Table | Estimates, library: Library = "polars", horizon: int = 0, model: str = "") -> Frame:
    """Give a table or estimates as a frame, with the stamps in UTC. They are pandas's index, and polars's `time`."""
    if isinstance(data, Table):
        times = data.times
        columns = dict(zip(data.tags, data.values.T, strict=True))
    else:
        times = data.time
        columns = estimate_columns(data, horizon, model)
    stamps = pl.Series("time", times).cast(pl.Datetime("ms"))
    frame = pl.DataFrame([stamps, *(pl.Series(name, column, nan_to_null=True) for name, column in columns.items())])
    if library == "polars":
        return frame.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))
    converted = import_module("pandas").DataFrame({column.name: column.to_numpy() for column in frame})
    for name in converted.select_dtypes("datetime"):
        converted[name] = converted[name].dt.tz_localize("UTC")
    return converted.set_index("time")


@contextmanager
def _as_file(frame: Frame) -> Iterator[Path]:
    """Write the frame as an export, so that it gets the same reading and checks as one. No digit is lost."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "frame.csv")
        if library_of(frame) == "polars":
            frame.write_csv(path)
        else:
            counts_rows = frame.index.names == [None] and frame.index.dtype.kind in "iu"
            frame.to_csv(path, index=not counts_rows, index_label=[name or "time" for name in frame.index.names])
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), NAME)) from None
