"""`lab.csv`: when each sample was taken, its result, and when that became known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.correction.kalman import SLIPS
from softsense.sensor.correction.references import Reference
from softsense.times import format_stamp
from softsense_train.historian.formats.sheet import open_sheets
from softsense_train.historian.grid import usual_step
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.columns import Columns, blaming
from softsense_train.historian.parsing.header import Kind, NoTable
from softsense_train.historian.table import Table

SLIP_WIDTHS = 3.0  # of the middle eight tenths


def read_references(path: str | Path, options: ReadOptions | None = None) -> tuple[list[Reference], list[str]]:
    """Give the references, each once, and a note on rows that had to be left out."""
    options = options or ReadOptions()
    with blaming(Path(path)):
        columns, names = named_columns(Path(path), options, "time,value,reported")
        # An unknown column may hold the time of reporting, or say that the rows are of different analytes.
        names = ["reported" if name.startswith("report") else name for name in names]
        for i, name in enumerate(names):
            if name not in ("time", "value", "reported") and (
                columns.layout.kinds[i] is Kind.STAMP or _is_key(columns, i, names)
            ):
                raise InputError(
                    f"its column {columns.layout.names[i]!r} changes what the rows mean; keep one analyte, and "
                    "the columns time,value,reported"
                )
        time, value = names.index("time"), names.index("value")
        sampled, values = stamps_of(columns, time), columns.numbers(value)
        reported = sampled
        if "reported" in names:
            column = names.index("reported")
            reported = np.where(columns.written(column).to_numpy(), stamps_of(columns, column), sampled)
            if len(early := np.flatnonzero(reported < sampled)):
                raise InputError(f"{columns.place(int(early[0]), column)} is before its sample was taken")
        usable = np.isfinite(sampled + values + reported)
        lost = np.flatnonzero(~usable & (columns.written(time) | columns.written(value)).to_numpy())
        if not usable.any():
            raise InputError("no row has both a readable time and a number")
        notes = [
            f"{path}: no readable time or value in {len(lost):,} of its rows, "
            f"first on {columns.place(int(row), value)}; left out."
            for row in lost[:1]
        ]
    rows = zip(sampled[usable].tolist(), values[usable].tolist(), reported[usable].tolist(), strict=True)
    return [Reference(int(taken), result, int(known)) for taken, result, known in dict.fromkeys(rows)], notes


def named_columns(path: Path, options: ReadOptions, header: str) -> tuple[Columns, list[str]]:
    """A file with a `time` and a `value`, and its names in lower case. `header` is its first line at its best."""
    if not (sheets := open_sheets(path, options.encoding)):
        raise NoTable
    columns = Columns(sheets[0], options)
    names = [name.casefold() for name in columns.layout.names]
    for needed in ("time", "value"):
        if names.count(needed) != 1:
            raise InputError(f"it needs one column named {needed}; write its first line as {header}")
    return columns, names


def stamps_of(columns: Columns, column: int) -> Floats:
    stamps = columns.stamps(column)
    return np.full(columns.rows, np.nan) if stamps is None else columns.in_utc(column, stamps)


def _is_key(columns: Columns, column: int, names: list[str]) -> bool:
    cells = pl.DataFrame({"time": columns.text(names.index("time")), "own": columns.text(column)})
    telling = (
        names[column] in ("analyte", "parameter", "tag", "component", "test")
        and cells["own"].drop_nulls().n_unique() > 1
    )
    return telling or (columns.layout.kinds[column] is Kind.TEXT and cells.n_unique() > 1.4 * cells["time"].n_unique())


def _slips(references: list[Reference]) -> list[Reference]:
    """Those that lie far from all the usual results, and would lie among them but for a power of ten."""
    values = np.array([own.value for own in references])
    low, high = np.quantile(values, [0.1, 0.9])
    far = (values < low - SLIP_WIDTHS * (high - low)) | (values > high + SLIP_WIDTHS * (high - low))
    moved = values[:, None] * 10.0 ** np.array(SLIPS)
    slipped = far & ((moved >= low - (high - low) / 2) & (moved <= high + (high - low) / 2)).any(axis=1)
    return [references[i] for i in np.flatnonzero(slipped)]


def with_references(table: Table, path: str, target: str, options: ReadOptions) -> Table:
    """Make the lab results the target's column, each at the first sample from its own time on."""
    references, notes = read_references(path, options)
    if slips := _slips(references):
        listed = ", ".join(f"{own.value:g} at {format_stamp(own.time)}" for own in slips[:5])
        notes = [
            " ".join(
                [*notes, f"{path}: {len(slips)} results seem to have a misplaced decimal point: {listed}; left out."]
            )
        ]
        references = [own for own in references if own not in slips]
    taken, results = np.array([own.time for own in references]), np.array([own.value for own in references])
    rows = np.minimum(table.times.searchsorted(taken), len(table.times) - 1)
    near = (table.times[rows] >= taken) & (table.times[rows] - taken < usual_step(table.times))
    if not near.any():
        raise InputError(f"no sample in {path} was taken during {table.name}; check the dates and --timezone.")
    with np.errstate(invalid="ignore"):
        column = np.bincount(rows[near], results[near], len(table.times)) / np.bincount(
            rows[near], None, len(table.times)
        )
    target = table.find(target) or target
    others = [i for i, tag in enumerate(table.tags) if tag != target]
    held = None if table.held is None else np.column_stack((table.held[:, others], np.zeros(len(column), bool)))
    return replace(
        table,
        tags=(*(table.tags[i] for i in others), target),
        values=np.column_stack((table.values[:, others], column)),
        held=held,
        notes=(*table.notes, *notes),
    )
