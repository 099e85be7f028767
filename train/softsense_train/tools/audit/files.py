"""The two files of an audit: the estimates that were given, and the reference method's runs."""

from pathlib import Path
from unicodedata import normalize

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense_train.historian.lab_results import named_columns, stamps_of
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.columns import blaming
from softsense_train.tools.audit.statistics import Run


def read_estimates(path: Path, options: ReadOptions) -> tuple[Floats, Floats]:
    """Stamps in order, and values, NaN where they were not good."""
    with blaming(path):
        columns, names = named_columns(path, options, "time,value,low,high,quality,reasons,raw")
        if "quality" not in names:
            raise InputError("it has no column named quality; give the file that `predict` or `export` wrote")
        good = (columns.text(names.index("quality")).str.to_lowercase() == "good").fill_null(False).to_numpy()
        if not good.any():
            raise InputError("none of its estimates has the quality good")
        times = stamps_of(columns, names.index("for_time" if "for_time" in names else "time"))
        values = columns.numbers(names.index("value"))
        order = times.argsort()[: np.isfinite(times).sum()]
        if len(np.unique(times[order])) < 2:
            raise InputError("it has fewer than two readable times")
    return times[order], np.where(good, values, np.nan)[order]


def read_runs(path: Path, options: ReadOptions) -> list[Run]:
    """No row may be passed over: every run counts."""
    with blaming(path):
        columns, names = named_columns(path, options, "time,end,value,level")
        time, value = names.index("time"), names.index("value")
        end = names.index("end") if "end" in names else time
        starts, ends, values = stamps_of(columns, time), stamps_of(columns, end), columns.numbers(value)
        levels = columns.text(names.index("level")) if "level" in names else None
        runs: dict[float, Run] = {}
        for row in np.flatnonzero((columns.written(time) | columns.written(value)).to_numpy()).tolist():
            for column, sound in (
                (time, starts[row] > -np.inf),
                (end, ends[row] >= starts[row]),
                (value, np.isfinite(values[row])),
            ):
                if not sound:
                    raise InputError(f"{columns.place(row, column)} is unreadable, or ends before its run starts")
            if starts[row] in runs:
                raise InputError(f"{columns.place(row, time)} is the time of an earlier run too")
            level = "all" if levels is None else " ".join(normalize("NFKC", levels[row] or "").casefold().split())
            if not level:
                raise InputError(f"the run on {columns.place(row, time)} has no level")
            runs[starts[row]] = Run(int(starts[row]), int(ends[row]), float(values[row]), level)
    return list(runs.values())
