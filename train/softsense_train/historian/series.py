"""Tags that share their stamps, as found in one part of a sheet."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense.times import DAY, MINUTE, SECOND

# With this share of rows repeating a stamp but not its values, the stamps were cut short, not the rows doubled.
CUT_SHORT_SHARE = 0.3


@dataclass(frozen=True)
class Series:
    times: Ints  # (samples,)
    tags: tuple[str, ...]
    values: Floats  # (samples, tags); NaN for a bad or empty cell
    written: Bools  # (samples, tags); False where the cell was empty: nothing was logged, as against nothing good
    units: Mapping[str, str] = field(default_factory=dict)
    codes: Mapping[str, str] = field(default_factory=dict)  # other names, to the tags that they stand for
    resolution: int | None = None  # what the stamps had been cut to, if they were

    def rows(self, which: Ints | Bools) -> "Series":
        return replace(self, times=self.times[which], values=self.values[which], written=self.written[which])


def in_order(series: Series) -> Series:
    """Sort by time. Samples whose stamps were cut short are spread evenly over the minute that they share."""
    if (np.diff(series.times) > 0).all():
        return series
    order = np.arange(len(series.times))[:: -1 if np.sign(np.diff(series.times)).sum() < 0 else 1]
    logged = series.rows(order)
    same_stamp = np.diff(logged.times) == 0
    same_values = ((logged.values[1:] == logged.values[:-1]) | np.isnan(logged.values[1:] + logged.values[:-1])).all(
        axis=1
    )
    series = logged.rows(logged.times.argsort(kind="stable"))
    resolution = next((unit for unit in (DAY, MINUTE, SECOND) if not (series.times % unit).any()), None)
    if resolution is None or np.mean(same_stamp & ~same_values) < CUT_SHORT_SHARE:
        return series
    if resolution == DAY:
        raise InputError("many rows share a date and have no time of day; put the date and time in one column")
    _, starts, counts = np.unique(series.times, return_index=True, return_counts=True)
    places = np.arange(len(series.times)) - starts.repeat(counts)
    offsets = (places * resolution // counts.repeat(counts)).astype(np.int64)
    return replace(series, times=series.times + offsets, resolution=resolution)
