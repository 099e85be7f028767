"""Dead times: the lag at which a tag holds the most information about the target.

Slow signals resemble each other at every lag, so their levels give a broad hump whose top is noise. The scan
therefore looks first at what is new in each row, then at slower changes, and only then at levels. It takes the first
of these views in which the peak stands clear of chance. Chance is what the same two series show when slid far apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints
from softsense_train.numerics.information import MIN_BINS, binned, information, lagged_counts
from softsense_train.numerics.prewhitening import filtered, whitening_taps

REGIMES = 3  # low, middle and high load, since a dead time can change with the load
MIN_REGIME_ROWS = 400  # with fewer in each, all rows are taken as one regime
MAX_SCANNED_ROWS = 20_000  # spread evenly; this bounds the time for each lag
BINS = 5
FEW_ROWS = 120  # up to this many rows would leave the cells of that many bins too empty
SLOW_CHANGE_ROWS = 4  # a slower change is the sum of this many rows, less the sum of as many before them

CHANCE_SHIFTS = 48  # the far shifts that give the mean and the standard deviation of chance
MIN_CHANCE_SD = 1e-12  # it is a divisor
# These three are in standard deviations of chance.
MIN_CLEARANCE = 6.0  # of a peak above chance; the best of a hundred-odd lags reaches 3 to 4 by luck
MIN_FOLLOWING_LEAD = 2  # of a peak at a negative lag over the best other, for the tag to follow the target
SHARP_LEAD = 3  # of the dead time over its best rival, for it to be fully sharp
MIN_SHARPNESS = 0.01  # so that `sure` is above 0 for a clear peak, however blunt it is

ANSWERING_SHARE = 0.55  # of the peak; at a lag with more information, the plant is answering
QUIET_SHARE = 0.2  # of the peak; at a lag with less, it has not yet begun to


@dataclass(frozen=True)
class DeadTime:
    """What the scan found for one tag. Every lag is in rows."""

    lag: int  # 0 where nothing stands clear of chance
    sure: float = 0.0  # 0 to 1: how strong and sharp the peak is, and how well the regimes agree
    follows: int = 0  # the rows by which the tag trails the target, where that is the stronger link
    by_regime: tuple[int, ...] = ()  # the best lag in each regime
    curve: Floats | None = None  # the information, in nats, at each lag from -max_lag to +max_lag
    reach: int | None = None  # of a dose's windows, which start at its dead time


class _Curves(NamedTuple):
    """The mutual information of two series, in nats, at each lag from -max_lag to +max_lag."""

    by_regime: Floats  # (lags, regimes)
    overall: Floats  # (lags,) the regimes, weighted by their rows
    chance_mean: float
    chance_sd: float


class DeadTimeScan:
    """Scans (rows, tags) `columns` that lie on an unbroken grid, with NaN in the gaps, up to `max_lag` rows."""

    def __init__(self, columns: Floats, max_lag: int) -> None:
        self._columns = columns
        self._max_lag = max_lag
        self._regime = operating_regimes(columns)

    def __call__(self, column: int, target: Floats, earliest: int = 0, latest: int | None = None) -> DeadTime:
        """Find the dead time from the column with this number to a (rows,) target on the same grid.

        It lies from `earliest` to `latest`, and is the earliest if no lag between them stands clear of chance.
        """
        latest = self._max_lag if latest is None else latest
        dead_time = DeadTime(0)
        for tag_view, target_view in _views(self._columns[:, column], target):
            curves = self._measure(tag_view, target_view)
            dead_time = DeadTime(0) if curves is None else _read_dead_time(curves, self._max_lag, earliest, latest)
            if dead_time.sure or dead_time.follows:
                break
        return replace(dead_time, lag=max(dead_time.lag, earliest))

    def _measure(self, tag: Floats, target: Floats) -> _Curves | None:
        """Give the information at each lag and by chance, or None if the target has no value."""
        rows = np.flatnonzero(np.isfinite(target))
        rows = rows[:: len(rows) // MAX_SCANNED_ROWS + 1]
        if not len(rows):
            return None
        bins = BINS if len(rows) > FEW_ROWS else MIN_BINS
        regime = self._regime[rows] if len(rows) >= REGIMES * MIN_REGIME_ROWS else np.zeros(len(rows), np.int64)
        regime_shares = np.bincount(regime) / len(rows)
        tag_codes = binned(tag, bins)
        target_codes = binned(target, bins)

        lags = np.arange(-self._max_lag, self._max_lag + 1)
        by_regime = information(lagged_counts(tag_codes, target_codes, bins, lags, rows, regime))
        # Doubling the series turns a shift into a rotation, so that every shift pairs as many rows.
        far_shifts = np.linspace(len(lags), len(tag) - len(lags), CHANCE_SHIFTS).astype(np.int64)
        counts = lagged_counts(np.tile(tag_codes, 2), np.tile(target_codes, 2), bins, -far_shifts, rows, regime)
        chance = information(counts) @ regime_shares
        return _Curves(
            by_regime=by_regime,
            overall=by_regime @ regime_shares,
            chance_mean=chance.mean(),
            chance_sd=max(float(chance.std()), MIN_CHANCE_SD),
        )


def operating_regimes(columns: Floats) -> Ints:
    """Number each row of (rows, tags) columns as low, middle or high, in equal shares.

    The level is the first principal component: the direction in which the tags move together, which is usually load.
    """
    if len(columns) < REGIMES * MIN_REGIME_ROWS:
        return np.zeros(len(columns), np.int64)
    sample = columns[:: len(columns) // MAX_SCANNED_ROWS + 1]
    mean = np.nanmean(sample, axis=0)
    spread = np.nanstd(sample, axis=0)
    spread = np.where(spread > 0, spread, 1)
    scaled = np.nan_to_num((sample - mean) / spread)
    _, eigenvectors = np.linalg.eigh(scaled.T @ scaled)
    direction = eigenvectors[:, -1]
    if direction @ scaled.T @ scaled[:, 0] < 0:  # an eigenvector's sign is arbitrary, so make it rise with a tag
        direction = -direction
    level = np.zeros(len(columns))
    for i, column in enumerate(columns.T):  # one at a time, to save memory
        level += np.nan_to_num((column - mean[i]) / spread[i] * direction[i])
    known = np.isfinite(columns).any(axis=1)
    regimes: Ints = np.quantile(level[known], np.arange(1, REGIMES) / REGIMES).searchsorted(level)
    return regimes


def _views(tag: Floats, target: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield both series as innovations, then as slower changes, and then as they are."""
    for taps in (whitening_taps(tag), np.repeat([1.0, -1.0], SLOW_CHANGE_ROWS)):
        yield filtered(tag, taps), filtered(target, taps)
    yield tag, target


def _read_dead_time(curves: _Curves, max_lag: int, earliest: int, latest: int) -> DeadTime:
    """Find the peak among the allowed lags, and see whether a peak at a negative lag is higher still."""
    curve = curves.overall
    is_clear = curve > curves.chance_mean + MIN_CLEARANCE * curves.chance_sd
    causal = curve[max_lag:]
    highest = int(curve.argmax())
    follows_target = is_clear[highest] and curve[highest] > causal.max() + MIN_FOLLOWING_LEAD * curves.chance_sd
    regime_lags = tuple(curves.by_regime[max_lag:].argmax(axis=0).tolist())
    dead_time = DeadTime(lag=0, follows=max_lag - highest if follows_target else 0, by_regime=regime_lags, curve=curve)
    lags = np.arange(len(causal))
    is_allowed = (earliest <= lags) & (lags <= latest)
    if not (is_clear[max_lag:] & is_allowed).any():
        return dead_time
    excess = np.where(is_allowed, causal - curves.chance_mean, 0)
    peak = int(excess.argmax())
    onset = _onset(excess, peak)
    return replace(dead_time, lag=onset, sure=_sureness(excess, onset, peak, curves.chance_sd, regime_lags))


def _onset(excess: Floats, peak: int) -> int:
    """Give the lag at which the plant begins to answer, from the information above chance at each lag.

    A slow plant answers with a jump and a long tail, and noise moves the peak along the tail. So if it is quiet two
    rows before the rise, but not as far after the peak, the dead time is the rise. Otherwise it is the peak.
    """
    rise = peak
    while rise and excess[rise - 1] > ANSWERING_SHARE * excess[peak]:
        rise -= 1
    before = excess[max(rise - 2, 0)]
    as_far_after = excess[min(2 * peak - rise + 2, len(excess) - 1)]
    return rise if before < QUIET_SHARE * excess[peak] < as_far_after - before else peak


def _sureness(excess: Floats, onset: int, peak: int, chance_sd: float, regime_lags: tuple[int, ...]) -> float:
    """Multiply three marks from 0 to 1: the peak's sharpness, its strength, and the share of regimes that agree."""
    # The next lag on either side is no rival, and neither is the tail after a jump.
    if onset == peak:
        distances = np.abs(np.arange(len(excess)) - peak)
        rivals = excess[distances > 1]
    else:
        rivals = excess[: max(onset - 1, 0)]
    sharpness = min((excess[onset] - rivals.max(initial=0)) / (SHARP_LEAD * chance_sd), 1.0)
    strength = min(excess[peak] / chance_sd / MIN_CLEARANCE - 1, 1.0)
    agreement = max(float(np.mean([onset - 1 <= lag <= peak + 1 for lag in regime_lags])), 1 / REGIMES)
    return float(max(sharpness, MIN_SHARPNESS) * strength * agreement)
