"""Small files whose columns have fixed names, such as estimates and the runs of an audit."""

from pathlib import Path

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense_train.historian.formats.open import open_sheets
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import NoTable, find_layout
from softsense_train.historian.parsing.time_columns import times_from


def open_named_columns(path: Path, options: ReadOptions, example_header: str) -> tuple[Columns, list[str]]:
    """Give the columns of a file's first sheet, and their names in lower case.

    The file must have one column named `time` and one named `value`. If not, the error suggests `example_header`.
    """
    sheets = open_sheets(path, options.encoding)
    if not sheets:
        raise NoTable
    columns = Columns(sheets[0], find_layout(sheets[0]), options.for_other_files())
    names = [name.casefold() for name in columns.layout.names]
    for needed in ("time", "value"):
        if names.count(needed) != 1:
            raise InputError(f"it needs one column named {needed}; write its first line as {example_header}")
    return columns, names


def utc_stamps(columns: Columns, column: int) -> Floats:
    """Give a column as (rows,) ms since 1970 UTC, with NaN for each cell that holds no time."""
    times = times_from(columns, column)
    return times.stamps.in_utc(columns.options.timezone) if times else np.full(columns.row_count, np.nan)
