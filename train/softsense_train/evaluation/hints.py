"""Hints at why a model is weak: a dead time that was not sought, or a target whose stamps are off.

Each tag's changes are correlated with the target's over far more lags than the dead-time scan spans, in both
directions. Correlation is used because it needs far fewer lab results than mutual information does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.times import MINUTE, format_duration
from softsense_train.dataset.dataset import Dataset
from softsense_train.numerics.ranges import MAD_TO_SIGMA
from softsense_train.selection.choose import Selection
from softsense_train.selection.selector import GIVEN_LAG_DIVISOR, MAX_LAG, max_lag_of

MAX_SKILL = 0.5  # A model with more has found the causes that matter most.
MAX_TAGS = 100  # These two bound the time.
MAX_TARGETS = 500
MIN_T_STATISTIC = 5.5  # The best of some thousand lags of many tags reaches about 5 by luck.
MIN_LEAD = 1.3  # The correlation must be this many times the best at any lag that was sought.
MAX_CHANGE = 2.0  # times the mean size of the changes
MIN_CLOCK_ERROR = 20 * MINUTE  # A tag that trails the target by less may well be a controller's.
DELAY_MARGIN = 1.25  # The suggested --max-delay is this many times the dead time.
MAX_LAB_SHARE = 0.5  # of the rows; a target with more values is an analyser's


class _Peak(NamedTuple):
    tag: str
    lag: int  # in rows; negative where the target comes first
    strength: float  # the size of the correlation
    is_missed: bool  # whether it is clear, and lies where no dead time was sought


def about_weakness(dataset: Dataset, selection: Selection, skill: float) -> Iterator[str]:
    """Name the likely cause of a weak model, if the training rows in `dataset` show one."""
    if skill >= MAX_SKILL or not dataset.recipe.align:
        return
    settled = {*dataset.own_past, *dataset.recipe.dead_time}
    tags = [tag for tag in dict.fromkeys([*selection.ranked, *selection.dead_times]) if tag not in settled]
    peaks = sorted((_peak(dataset, tag) for tag in tags[:MAX_TAGS]), key=lambda peak: -peak.strength)
    period = dataset.grid.period
    is_lab = np.isfinite(dataset.target).mean() < MAX_LAB_SHARE
    stamps = "the lab's sample times" if is_lab else "the target's stamps"

    # A wrong clock moves every tag, so it must show in the strongest.
    if peaks and peaks[0].is_missed and -peaks[0].lag * period >= MIN_CLOCK_ERROR + dataset.horizon:
        early = format_duration(-peaks[0].lag * period - dataset.horizon)
        yield (
            f"The target moves {early} before {peaks[0].tag!r} does, so {stamps} may be early by that much or a "
            "little more. Check their time zone and summer time."
        )
        return
    peak = next((peak for peak in peaks if peak.is_missed and peak.lag > 0), None)
    if peak:
        yield (
            f"{peak.tag!r} seems to act after {format_duration(peak.lag * period)}, but dead times were sought only up "
            f"to {format_duration(max_lag_of(dataset) * period)}. Train again with --max-delay "
            f"{format_duration(int(np.ceil(DELAY_MARGIN * peak.lag)) * period)}. If the plant is not so slow, "
            f"{stamps} may be late; check their time zone and summer time."
        )


def _peak(dataset: Dataset, tag: str) -> _Peak:
    rows = np.flatnonzero(np.isfinite(dataset.target))
    rows = rows[:: len(rows) // MAX_TARGETS + 1]
    longest = min(len(dataset.rows) // GIVEN_LAG_DIVISOR, MAX_LAG)
    lags = np.arange(-longest, longest + 1)
    strengths = np.abs(_correlations(_lagged(dataset, tag, rows, lags), dataset.target[rows]))

    best = int(strengths.argmax())
    strength = min(float(strengths[best]), 0.999)
    # Smooth series match by chance more often than their number of rows suggests, which the other lags show.
    chance_sd = max(MAD_TO_SIGMA * float(np.median(strengths)), 1 / np.sqrt(len(rows)))
    t_statistic = np.arctanh(strength) / chance_sd
    sought = strengths[(lags >= 0) & (lags <= max_lag_of(dataset))]
    is_missed = t_statistic >= MIN_T_STATISTIC and strength >= MIN_LEAD * sought.max()
    return _Peak(tag, int(lags[best]), strength, bool(is_missed))


def _lagged(dataset: Dataset, tag: str, rows: Ints, lags: Ints) -> Floats:
    """Give the tag's (rows, lags) values that many periods before each row, with NaN where there is none."""
    period = dataset.grid.period
    steps = np.diff(dataset.rows.time, prepend=dataset.rows.time[0]) // period
    longest = int(lags[-1])
    places = longest + np.minimum(steps, longest + 1).cumsum()  # A gap need only be too long for any lag to span.
    series = np.full(places[-1] + longest + 1, np.nan)
    series[places] = dataset.running(tag)
    lagged: Floats = series[places[rows, None] - lags]
    return lagged


def _correlations(lagged: Floats, target: Floats) -> Floats:
    """Correlate the changes from row to row of each column with the target's. Levels would match by their drift."""
    changes = _limited(np.nan_to_num(np.diff(lagged, axis=0)))
    target_changes = _limited(np.diff(target))
    scale = np.linalg.norm(changes, axis=0) * np.linalg.norm(target_changes)
    correlations: Floats = target_changes @ changes / np.maximum(scale, 1e-300)
    return correlations


def _limited(changes: Floats) -> Floats:
    """Limit the largest changes, since one upset in each of two series would otherwise make a match."""
    limit = MAX_CHANGE * float(np.abs(changes).mean())
    return changes.clip(-limit, limit)
