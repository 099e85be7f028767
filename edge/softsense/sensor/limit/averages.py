"""Averages of the estimates as permits state them: by the clock, such as each hour or day, or rolling.

A sum over any window is the difference of two running totals. Windows start only at the edges of buckets, so one
total is kept for each bucket. An average by the clock is the case in which the window is a single bucket.
"""

from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.rows import BEFORE_ANY_STAMP

MAX_BUCKETS = 1_440  # in a rolling window; a longer one moves its start by more than an estimate at a time
_SUM, _VALUES, _GOOD, _STOPPED = range(4)  # the columns of the totals; all but the first count estimates


class SoFar(NamedTuple):
    """Each field has one entry a row, for the window that ends with it."""

    average: Floats  # of the estimates that had a value; NaN where there is none
    availability: Floats  # the share of the plant's running time for which there was one
    good_share: Floats  # the share of that time for which it read good


class Projection(NamedTuple):
    """Each field is (rows, leads), for the window that will end after that lead."""

    average: Floats
    past_sum: Floats
    past_count: Floats
    future_count: Floats


class Averages:
    """Follows one series of estimates, which are `step` apart."""

    def __init__(self, settings: LimitSettings, step: int) -> None:
        assert settings.average
        self._length = settings.average
        self._step = step
        self._midnight = settings.midnight
        self._bucket = -(-self._length // (MAX_BUCKETS * step)) * step if settings.rolling else self._length
        self._times = np.array([BEFORE_ANY_STAMP])
        self._totals = np.zeros((1, 4))  # as of each of those times

    def add(self, times: Ints, values: Floats, is_good: Bools, stopped: Bools) -> SoFar:
        """Take the next estimates, with NaN for each one that is bad."""
        self._keep_for(int(times[0]))
        parts = np.column_stack((np.nan_to_num(values), np.isfinite(values), is_good, stopped))
        self._times = np.append(self._times, times)
        self._totals = np.vstack((self._totals[:-1], np.vstack((self._totals[-1], parts)).cumsum(axis=0)))

        starts = self.window_start(times)
        sums = self._totals_at(times) - self._totals_at(starts)
        running = -((starts - times) // self._step) - sums[:, _STOPPED]
        running = np.maximum(running, sums[:, _VALUES])  # Two estimates may overlap where the step was changed.
        with np.errstate(all="ignore"):
            return SoFar(sums[:, _SUM] / sums[:, _VALUES], sums[:, _VALUES] / running, sums[:, _GOOD] / running)

    def project(self, times: Ints, path_leads: Ints, path: Floats, leads: Ints) -> Projection:
        """Carry the rows that were just added on along their (rows, path_leads) path, by (rows, leads) leads.

        The path begins with the estimate for now, and stays where it ends.
        """
        now = times[:, None]
        starts = self.window_start(now + leads)
        past = self._totals_at(now) - self._totals_at(np.minimum(starts, now))
        skipped = np.maximum(starts - now, 0) // self._step * self._step  # a new window may start before the lead
        future_sum = self._sum_of_path(path_leads, path, leads) - self._sum_of_path(path_leads, path, skipped)
        future_count = (leads - skipped) / self._step
        with np.errstate(all="ignore"):
            average = (past[..., _SUM] + future_sum) / (past[..., _VALUES] + future_count)
        return Projection(average, past[..., _SUM], past[..., _VALUES], future_count)

    def window_start(self, ends: Ints) -> Ints:
        """Give the time after which the estimates count towards the window that ends with each of these."""
        return self._bucket_end(ends - self._length)

    def export_state(self) -> Arrays:
        return {"shape": self._shape(), "times": self._times, "totals": self._totals}

    def restore_state(self, state: Arrays, shift: int) -> None:
        """Go on from an exported state with its stamps moved by `shift`, if that was of the same kind of average."""
        if "shape" not in state:
            return
        length, bucket, midnight, step = state["shape"].tolist()
        if (length, bucket == length, midnight) == (self._length, self._bucket == self._length, self._midnight):
            self._times = state["times"] + shift
            self._totals = state["totals"] * (step / self._step)  # An estimate counts for as long as it stood.

    def _shape(self) -> Ints:
        return np.array([self._length, self._bucket, self._midnight, self._step])

    def _bucket_end(self, times: Ints) -> Ints:
        return times + (self._midnight - times) % self._bucket

    def _totals_at(self, times: Ints) -> Floats:
        return self._totals[np.maximum(self._times.searchsorted(times, side="right") - 1, 0)]

    def _sum_of_path(self, path_leads: Ints, path: Floats, leads: Ints) -> Floats:
        """Give the sum of the estimates that are expected up to each lead. A point stands for those just before it."""
        sums = (path * np.diff(path_leads, prepend=0)).cumsum(axis=1)
        points = np.minimum(path_leads.searchsorted(leads), len(path_leads) - 1)
        rows = np.arange(len(path))[:, None]
        total: Floats = (sums[rows, points] + path[rows, points] * (leads - path_leads[points])) / self._step
        return total

    def _keep_for(self, time: int) -> None:
        """Keep only the totals that a row at `time` or later can need: the last of each bucket in its window."""
        stop = max(int(self._times.searchsorted(time)), 1)  # Any later ones are from before the clock was set back.
        first = max(int(self._times.searchsorted(self.window_start(np.array(time)), side="right")) - 1, 0)
        kept = np.arange(min(first, stop - 1), stop)
        buckets = self._bucket_end(self._times[kept])
        kept = kept[np.append(buckets[1:] != buckets[:-1], True)]
        self._times = self._times[kept]
        self._totals = self._totals[kept]
