"""How large each lead's errors have lately been, by a live analyser, beside what its interval had promised.

The correction learns the size of the error one row ahead. That says little of the error ten rows ahead, so each lead's
interval is rescaled by its own errors. Without readings, the factor goes back to 1.
"""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.sensor.smoothing import smoothed
from softsense.sensor.spec import Z_95

MAX_SQUARE = 25.0  # An error of over five standard errors may be span gas, and counts as five.
TRAINING_WORTH = 0.15  # against a reading in every row; training counts for as much as about twenty of them


class TrackRecord:
    """Follows one sensor's forecasts, which are `step` apart. Readings come each `period`, and `delay` late."""

    def __init__(self, leads: Sequence[int], step: int, period: int, delay: int) -> None:
        self._leads = np.array(leads, np.int64)
        self._step = step
        self._kept_for = leads[-1] + delay + 2 * period
        self._training_worth = TRAINING_WORTH * step / period
        self._times = np.empty(0, np.int64)
        self._forecasts = np.empty((0, 2, len(leads)))  # at each of those times: the values and their half intervals
        self._means = np.zeros(2 * len(leads))  # of each lead's squared errors, and then of whether there was one

    def factors(self, times: Ints, values: Floats, half_intervals: Floats, readings: Floats) -> Floats:
        """Take the next (rows, leads) forecasts, and give the factor for each interval.

        `readings` is (rows, 2): the sample time and the value of the reading that came in each row, or NaN.
        """
        self._times = np.append(self._times, times)
        self._forecasts = np.concatenate((self._forecasts, np.stack((values, half_intervals), axis=1)))
        made_at = readings[:, :1] - self._leads
        places = np.minimum(self._times.searchsorted(made_at), len(self._times) - 1)
        columns = np.arange(len(self._leads))
        errors = readings[:, 1:] - self._forecasts[places, 0, columns]
        squares = (Z_95 * errors / np.maximum(self._forecasts[places, 1, columns], 1e-100)) ** 2
        counts = (self._times[places] - made_at < self._step) & ~np.isnan(squares)

        means = smoothed(self._means, np.hstack((np.where(counts, np.minimum(squares, MAX_SQUARE), 0), counts)))
        self._means = means[-1].copy()
        first_needed = self._times.searchsorted(times[-1] - self._kept_for)
        self._times = self._times[first_needed:].copy()
        self._forecasts = self._forecasts[first_needed:].copy()
        means += self._training_worth
        return np.sqrt(means[:, : len(columns)] / means[:, len(columns) :])

    def export_state(self) -> Arrays:
        return {"leads": self._leads, "times": self._times, "forecasts": self._forecasts, "means": self._means}

    def restore_state(self, state: Arrays) -> None:
        if np.array_equal(state["leads"], self._leads):
            self._times = state["times"]
            self._forecasts = state["forecasts"]
            self._means = state["means"]
