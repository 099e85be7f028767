"""A file of lab results: when each sample was taken, its result, and when the result became known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.correction.references import Reference
from softsense_train.historian.file_errors import errors_naming
from softsense_train.historian.grid import usual_step
from softsense_train.historian.named_columns import open_named_columns, utc_stamps
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Kind
from softsense_train.historian.parsing.roles import MIN_KEY_GAIN
from softsense_train.historian.table import Table

KNOWN_HEADINGS = ("time", "value", "reported")
ANALYTE_HEADINGS = ("analyte", "parameter", "tag", "component", "test")


def read_references(path: str | Path, options: ReadOptions | None = None) -> tuple[list[Reference], list[str]]:
    """Give the references in a lab file, each once, and a note if rows had to be left out."""
    with errors_naming(Path(path)):
        columns, names = open_named_columns(Path(path), options or ReadOptions(), ",".join(KNOWN_HEADINGS))
        names = ["reported" if name.startswith("report") else name for name in names]
        _check_unknown_columns(columns, names)
        time_column = names.index("time")
        value_column = names.index("value")
        sampled = utc_stamps(columns, time_column)
        values = columns.numbers(value_column)
        reported = _reported_times(columns, names, sampled)
        usable = np.isfinite(sampled + values + reported)
        if not usable.any():
            raise InputError("no row has both a readable time and a number")
        written = (columns.written(time_column) | columns.written(value_column)).to_numpy()
        lost = np.flatnonzero(~usable & written)
        notes = []
        if len(lost):
            first = columns.cite(int(lost[0]), value_column)
            notes.append(f"{path}: no readable time or value in {len(lost):,} of its rows, first on {first}; left out.")
    rows = zip(sampled[usable].tolist(), values[usable].tolist(), reported[usable].tolist(), strict=True)
    return [Reference(int(taken), result, int(known)) for taken, result, known in dict.fromkeys(rows)], notes


def _check_unknown_columns(columns: Columns, names: list[str]) -> None:
    """Refuse a column that may hold the time of reporting, or that says that the rows are of different analytes."""
    for column, name in enumerate(names):
        if name in KNOWN_HEADINGS:
            continue
        if columns.layout.kinds[column] is Kind.STAMP or _names_analytes(columns, column, names):
            raise InputError(
                f"its column {columns.layout.names[column]!r} changes what the rows mean; keep one analyte, and "
                "the columns time,value,reported"
            )


def _names_analytes(columns: Columns, column: int, names: list[str]) -> bool:
    """Whether a column names several analytes, by its heading or because it tells apart rows of the same time."""
    cells = pl.DataFrame({"time": columns.text(names.index("time")), "label": columns.text(column)})
    if names[column] in ANALYTE_HEADINGS and cells["label"].drop_nulls().n_unique() > 1:
        return True
    return columns.layout.kinds[column] is Kind.TEXT and cells.n_unique() > MIN_KEY_GAIN * cells["time"].n_unique()


def _reported_times(columns: Columns, names: list[str], sampled: Floats) -> Floats:
    """Give when each result became known. Where the file does not say, that is when its sample was taken."""
    if "reported" not in names:
        return sampled
    column = names.index("reported")
    reported = np.where(columns.written(column).to_numpy(), utc_stamps(columns, column), sampled)
    early = np.flatnonzero(reported < sampled)
    if len(early):
        raise InputError(f"{columns.cite(int(early[0]), column)} is before its sample was taken")
    return reported


def with_references(table: Table, path: str, target: str, options: ReadOptions) -> Table:
    """Give the table with the lab results in `path` as its last column, in place of any that the target had."""
    references, notes = read_references(path, options)
    results = _results_by_row(table, references, path)
    target = table.find(target) or target
    others = [column for column, tag in enumerate(table.tags) if tag != target]
    held = None
    if table.held is not None:
        held = np.column_stack((table.held[:, others], np.zeros(len(results), bool)))
    return replace(
        table,
        tags=(*(table.tags[column] for column in others), target),
        values=np.column_stack((table.values[:, others], results)),
        held=held,
        notes=(*table.notes, *notes),
    )


def _results_by_row(table: Table, references: list[Reference], path: str) -> Floats:
    """Give (samples,) results, each in the first row from its time on, and NaN in the other rows.

    Results that fall into one row are averaged. One that has no row within a step of its time is left out.
    """
    row_count = len(table.times)
    taken = np.array([reference.time for reference in references])
    results = np.array([reference.value for reference in references])
    rows = np.minimum(table.times.searchsorted(taken), row_count - 1)
    near = (table.times[rows] >= taken) & (table.times[rows] - taken < usual_step(table.times))
    if not near.any():
        raise InputError(f"no sample in {path} was taken during {table.name}; check the dates and --timezone.")
    sums = np.bincount(rows[near], weights=results[near], minlength=row_count)
    counts = np.bincount(rows[near], minlength=row_count)
    with np.errstate(invalid="ignore"):
        return sums / counts
