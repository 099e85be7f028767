"""Dead times: the lag at which a tag holds the most information about the target.

Slow signals resemble each other at every lag, so levels alone give a broad hump whose top is noise. The scan
therefore looks first at what is new in each row, then at slower changes, and only then at levels, and takes the
sharpest view in which the peak stands clear of what the same two series show when slid far apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats, Ints
from softsense_train.numerics.information import binned, information, lagged_counts
from softsense_train.numerics.prewhitening import filtered, whitener

REGIMES = 3
MIN_REGIME_ROWS = 400
MAX_ROWS = 20_000
BINS, FEW_ROWS = 5, 120
SLOW_STRIDE = 4
CHANCE_SHIFTS = 48
# Standard deviations above chance. The best of a hundred-odd lags reaches 3 to 4 by luck.
MIN_CLEARANCE = 6.0
ONSET_SHARE, QUIET_SHARE = 0.55, 0.2  # of the peak: what counts as answering, and as not yet


@dataclass(frozen=True)
class DeadTime:
    lag: int  # in rows; 0 where nothing stands clear of chance
    sure: float = 0.0  # 0 to 1: how strong and sharp the peak is, and how well the regimes agree
    follows: int = 0  # the rows by which the tag trails the target, where that is the stronger link
    by_regime: tuple[int, ...] = ()
    curve: Floats | None = None  # information at the lags from -most to +most


class DeadTimeScan:
    """For (rows, tags) `columns` on an unbroken grid, with NaN in the gaps."""

    def __init__(self, columns: Floats, most_lag: int) -> None:
        self._columns, self._most = columns, most_lag
        self._regime = operating_regimes(columns)

    def __call__(self, column: int, target: Floats) -> DeadTime:
        found = None
        for tag_view, target_view in _views(self._columns[:, column], target):
            found = self._scan(tag_view, target_view)
            if found.sure or found.follows:
                break
        assert found is not None
        return found

    def _scan(self, tag: Floats, target: Floats) -> DeadTime:
        most, rows = self._most, np.flatnonzero(np.isfinite(target))
        rows = rows[:: len(rows) // MAX_ROWS + 1]
        if not len(rows):
            return DeadTime(0)
        bins = BINS if len(rows) > FEW_ROWS else 3
        regime = self._regime[rows] * (len(rows) >= REGIMES * MIN_REGIME_ROWS)
        tag_codes, target_codes = binned(tag, bins), binned(target, bins)
        by_regime = information(lagged_counts(tag_codes, target_codes, bins, np.arange(-most, most + 1), rows, regime))
        shares = np.bincount(regime) / len(rows)
        curve = by_regime @ shares
        # Doubling the tag turns a shift into a rotation, so every shift pairs as many rows.
        shifts = np.linspace(2 * most + 1, len(tag) - 2 * most - 1, CHANCE_SHIFTS).astype(np.int64)
        counts = lagged_counts(np.tile(tag_codes, 2), np.tile(target_codes, 2), bins, -shifts, rows, regime)
        chance = information(counts) @ shares
        spread = max(float(chance.std()), 1e-12)
        clear = curve > chance.mean() + MIN_CLEARANCE * spread

        causal, lag, peak = curve[most:], int(curve[most:].argmax()), int(curve.argmax())
        follows = most - peak if clear[peak] and curve[peak] > causal[lag] + 2 * spread else 0
        regime_lags = tuple(by_regime[most:].argmax(axis=0).tolist())
        if not clear[most + lag]:
            return DeadTime(0, 0.0, follows, regime_lags, curve)
        gain = causal - chance.mean()
        onset = _onset(gain, lag)
        rivals = gain[np.abs(np.arange(most + 1) - lag) > 1] if onset == lag else gain[: max(onset - 1, 0)]
        sharpness = min((gain[onset] - rivals.max(initial=0)) / (3 * spread), 1.0)
        strength = min(gain[lag] / spread / MIN_CLEARANCE - 1, 1.0)
        agreement = max(np.mean([onset - 1 <= own <= lag + 1 for own in regime_lags]), 1 / REGIMES)
        return DeadTime(onset, float(max(sharpness, 0.01) * strength * agreement), follows, regime_lags, curve)


def _onset(gain: Floats, peak: int) -> int:
    """A slow plant answers with a jump and a long tail, and noise moves the peak along the tail. Give the jump."""
    start = peak
    while start and gain[start - 1] > ONSET_SHARE * gain[peak]:
        start -= 1
    before, as_far_after = gain[max(start - 2, 0)], gain[min(2 * peak - start + 2, len(gain) - 1)]
    return start if before < QUIET_SHARE * gain[peak] < as_far_after - before else peak


def operating_regimes(columns: Floats) -> Ints:
    """Split rows into low, middle and high along the direction in which the tags move together: usually load."""
    if len(columns) < REGIMES * MIN_REGIME_ROWS:
        return np.zeros(len(columns), np.int64)
    sample = columns[:: len(columns) // MAX_ROWS + 1]
    mean, spread = np.nanmean(sample, axis=0), np.nanstd(sample, axis=0)
    spread = np.where(spread > 0, spread, 1)
    scaled = np.nan_to_num((sample - mean) / spread)
    direction = np.linalg.eigh(scaled.T @ scaled)[1][:, -1]
    direction *= np.sign(direction @ scaled.T @ scaled[:, 0]) or 1  # an eigenvector's sign is arbitrary
    level = np.zeros(len(columns))
    for i, own in enumerate(columns.T):
        level += np.nan_to_num((own - mean[i]) / spread[i] * direction[i])
    known = np.isfinite(columns).any(axis=1)
    regimes: Ints = np.quantile(level[known], np.arange(1, REGIMES) / REGIMES).searchsorted(level)
    return regimes


def _views(tag: Floats, target: Floats) -> Iterator[tuple[Floats, Floats]]:
    for taps in (whitener(tag), np.repeat([1.0, -1.0], SLOW_STRIDE)):
        yield filtered(tag, taps), filtered(target, taps)
    yield tag, target
