"""Files to one tidy table: sheet, layout, stamps and numbers, then merging."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.rows import reduce_samples
from softsense.sensor.spec import Grid
from softsense_train.historian.columns import Columns, open_columns
from softsense_train.historian.layout import Kind
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.table import Table

# More unreadable stamps than a footer and the odd slip explain mean that the column was misunderstood.
MOST_UNSTAMPED_SHARE, MOST_UNSTAMPED_ROWS = 0.02, 5

_TIME_NAME = re.compile(r"(date|time|date.?time|time.?stamp|ts|时间|日期|zeit|datum|fecha)(\W.*)?$", re.IGNORECASE)


def read(paths: str | Path | Sequence[str | Path], options: ReadOptions | None = None) -> Table:
    """Read one or more exports. Samples that share a stamp become one."""
    files = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    tables: list[Table] = []
    for path in files:
        # Files without stamps follow one another.
        tables.append(_read_file(path, options or ReadOptions(), int(tables[-1].times.max()) if tables else None))
    return _merge(tables)


def _read_file(path: Path, options: ReadOptions, follows: int | None) -> Table:
    with open_columns(path, options) as columns:
        table = _tidy(columns, options, follows)
    return replace(table, name=str(path), notes=tuple(f"{path}: {note}." for note in table.notes))


def _tidy(columns: Columns, options: ReadOptions, follows: int | None) -> Table:
    layout, notes = columns.layout, list[str]()
    time_column, stamps = _find_stamps(columns)
    numbers = {
        i: columns.numbers(i)
        for i in layout.columns(Kind.NUMBER, Kind.TEXT, Kind.EMPTY)
        if i != time_column and not _TIME_NAME.match(layout.names[i])
        if layout.names[i] or not any(layout.names)
    }
    if not numbers:
        raise InputError("it has no column of values")
    values = np.array(list(numbers.values())).T
    has_values = np.isfinite(values).any(axis=1)
    if stamps is None:
        if options.period is None:
            raise InputError("no column holds dates and times; give the time between its rows, such as --period 10s")
        kept = np.logical_or.reduce([columns.written(i).to_numpy() for i in numbers])
        stamps = (0 if follows is None else follows + options.period) + (kept.cumsum() - 1.0) * options.period
    else:
        kept = np.isfinite(stamps)
        if len(lost := np.flatnonzero(has_values & ~kept)):
            cause = (
                f"no readable time in {len(lost):,} of its rows, first on {columns.place(int(lost[0]), time_column)}"
            )
            if len(lost) > max(MOST_UNSTAMPED_ROWS, MOST_UNSTAMPED_SHARE * columns.rows):
                raise InputError(f"{cause}. Write times like 2027-01-31 14:05:00")
            notes.append(f"{cause}; left out")
    names = _unique([layout.names[i] or str(i + 1) for i in numbers], list(numbers))
    for name, (i, own) in zip(names, numbers.items(), strict=True):
        if len(bad := np.flatnonzero(columns.written(i).to_numpy() & np.isnan(own) & kept)):
            notes.append(
                f"{name!r} has no number in {len(bad):,} of its cells, first on {columns.place(int(bad[0]), i)}"
            )
    units = {name: layout.units[i] for name, i in zip(names, numbers, strict=True) if layout.units[i]}
    return Table(stamps[kept].astype(np.int64), names, values[kept], units, notes=tuple(notes))


def _find_stamps(columns: Columns) -> tuple[int, Floats | None]:
    layout = columns.layout
    named = [i for i, name in enumerate(layout.names) if _TIME_NAME.match(name)]
    stamped = layout.columns(Kind.STAMP)
    for column in [*(i for i in named if i in stamped), *stamped, *named]:
        if (stamps := columns.stamps(column)) is not None:
            return column, stamps
    return -1, None


def _unique(names: Sequence[str], columns: Sequence[int]) -> tuple[str, ...]:
    """A name that heads several columns belongs to none of them."""
    counts = Counter(names)
    return tuple(n if counts[n] == 1 else f"{n} (column {i + 1})" for n, i in zip(names, columns, strict=True))


def _merge(tables: Sequence[Table]) -> Table:
    tags = tuple(dict.fromkeys(tag for table in tables for tag in table.tags))
    times, values = np.concatenate([table.times for table in tables]), tables[0].values
    if len(tables) > 1:
        values, done = np.full((len(times), len(tags)), np.nan), 0
        for table in tables:
            values[done : (done := done + len(table.times)), [tags.index(tag) for tag in table.tags]] = table.values
    if (np.diff(times) <= 0).any():
        order = times.argsort(kind="stable")
        rows = reduce_samples(times[order], values[order], Grid(1))
        times, values = rows.time, rows.values
    units = {tag: unit for table in tables for tag, unit in table.units.items()}
    notes = tuple(note for table in tables for note in table.notes)
    return Table(times, tags, values, units, ", ".join(table.name for table in tables), notes)
