"""Two sheets or files may have the same tags for the same times, as those of two boilers do. They must stay apart."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from softsense.errors import InputError
from softsense_train.historian.parsing.series import Series

# Exports that follow one another share a few rows at their ends, and those may differ a little.
MIN_SHARED_SHARE = 0.5  # of the shorter series
MIN_SHARED_ROWS = 3
MIN_DIFFERENCE = 0.05  # of the tag's standard deviation; less than this is rounding


class Source(NamedTuple):
    """The series of one sheet or file, each in the order of time."""

    name: str
    series: list[Series]


def kept_apart(sources: Sequence[Source]) -> tuple[list[Series], list[str]]:
    """Give all the series, and the names of the sources whose tags now begin with that name."""
    clashing = set()
    for (first_place, first), (second_place, second) in combinations(enumerate(sources), 2):
        if _sources_clash(first, second):
            if first.name == second.name:
                raise InputError(
                    f"two files or sheets named {first.name!r} give the same tags other values; rename one, such as "
                    "after its boiler, so that their tags stay apart."
                )
            clashing |= {first_place, second_place}
    all_series = []
    for place, source in enumerate(sources):
        all_series += [_prefixed(series, source.name) if place in clashing else series for series in source.series]
    return all_series, [sources[place].name for place in sorted(clashing)]


def _sources_clash(first: Source, second: Source) -> bool:
    second_by_tag = {tag: series for series in second.series for tag in series.tags}
    for series in first.series:
        for tag in series.tags:
            if tag in second_by_tag and _clash(series, second_by_tag[tag], tag):
                return True
    return False


def _clash(first: Series, second: Series, tag: str) -> bool:
    """Tell whether two series give a tag different values over much of the shorter one's time."""
    shorter, longer = sorted((first, second), key=lambda series: series.times[-1] - series.times[0])
    start, stop = shorter.times.searchsorted([longer.times[0], longer.times[-1] + 1])
    if stop - start < max(MIN_SHARED_ROWS, MIN_SHARED_SHARE * len(shorter.times)):
        return False
    times = shorter.times[start:stop]
    values = shorter.values[start:stop, shorter.tags.index(tag)]
    others = longer.values[:, longer.tags.index(tag)]
    rows = longer.times.searchsorted(times)
    # Where the stamps differ, the other series' own steps say how far apart the values may be.
    steps = np.abs(others[rows] - others[np.maximum(rows - 1, 0)]) * (longer.times[rows] != times)
    is_compared = np.isfinite(values + others[rows] + steps)
    is_compared &= longer.times[rows] - times <= 2 * np.median(np.diff(longer.times))
    if is_compared.sum() < MIN_SHARED_ROWS:
        return False
    allowed = MIN_DIFFERENCE * values[is_compared].std() + 2 * steps[is_compared]
    return bool(np.mean(np.abs(values - others[rows])[is_compared] > allowed) > MIN_SHARED_SHARE)


def _prefixed(series: Series, prefix: str) -> Series:
    return replace(
        series,
        tags=tuple(f"{prefix}.{tag}" for tag in series.tags),
        units={f"{prefix}.{tag}": unit for tag, unit in series.units.items()},
        codes={},
        not_on_plc=frozenset(f"{prefix}.{tag}" for tag in series.not_on_plc),
    )
