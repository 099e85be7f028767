"""The two files of an audit: the estimates that were given, and the reference method's runs."""

from pathlib import Path
from unicodedata import normalize

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense_train.historian.file_errors import errors_naming
from softsense_train.historian.named_columns import open_named_columns, utc_stamps
from softsense_train.historian.options import ReadOptions
from softsense_train.tools.audit.statistics import Run


def read_estimates(path: Path, options: ReadOptions) -> tuple[Floats, Floats]:
    """Give the estimates' stamps in order, in ms since 1970, and their values, with NaN where they were not good.

    A forecast gets the time that it was for.
    """
    with errors_naming(path):
        columns, names = open_named_columns(path, options, "time,value,low,high,quality,reasons,raw")
        if "quality" not in names:
            raise InputError("it has no column named quality; give the file that `predict` or `export` wrote")
        qualities = columns.text(names.index("quality")).str.to_lowercase()
        good = (qualities == "good").fill_null(value=False).to_numpy()
        if not good.any():
            raise InputError("none of its estimates has the quality good")
        times = utc_stamps(columns, names.index("for_time" if "for_time" in names else "time"))
        values = columns.numbers(names.index("value"))
        order = times.argsort()[: np.isfinite(times).sum()]  # unreadable times sort last, and are cut off
        if len(np.unique(times[order])) < 2:
            raise InputError("it has fewer than two readable times")
    return times[order], np.where(good, values, np.nan)[order]


def read_runs(path: Path, options: ReadOptions) -> list[Run]:
    """Read the reference method's runs. Every run counts, so a faulty row is refused rather than left out."""
    with errors_naming(path):
        columns, names = open_named_columns(path, options, "time,end,value,level")
        start_column = names.index("time")
        end_column = names.index("end") if "end" in names else start_column
        value_column = names.index("value")
        starts = utc_stamps(columns, start_column)
        ends = utc_stamps(columns, end_column)
        values = columns.numbers(value_column)
        levels = columns.text(names.index("level")) if "level" in names else None
        checks = [(start_column, starts > -np.inf), (end_column, ends >= starts), (value_column, np.isfinite(values))]
        written = (columns.written(start_column) | columns.written(value_column)).to_numpy()

        runs_by_start: dict[float, Run] = {}
        for row in np.flatnonzero(written).tolist():
            for column, is_valid in checks:
                if not is_valid[row]:
                    raise InputError(f"{columns.cite(row, column)} is unreadable, or ends before its run starts")
            if starts[row] in runs_by_start:
                raise InputError(f"{columns.cite(row, start_column)} is the time of an earlier run too")
            level = "all" if levels is None else _level_name(levels[row] or "")
            if not level:
                raise InputError(f"the run on {columns.cite(row, start_column)} has no level")
            run = Run(start=int(starts[row]), end=int(ends[row]), reference=float(values[row]), level=level)
            runs_by_start[starts[row]] = run
    return list(runs_by_start.values())


def _level_name(cell: str) -> str:
    """Spell a level in one way, whatever its letter case, its spaces or the width of its characters."""
    return " ".join(normalize("NFKC", cell).casefold().split())
