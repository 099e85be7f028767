"""The building blocks of a simulated plant. Times are in seconds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from softsense.arrays import Floats

MINUTES, HOURS, DAYS = 60.0, 3_600.0, 86_400.0


class Measured(NamedTuple):
    true: Floats
    noise: float  # the instrument's standard deviation
    unit: str


class Plant(NamedTuple):
    tags: dict[str, Measured]
    target: str
    dead_times: dict[str, float]


@dataclass(frozen=True)
class Signals:
    rows: int
    period: float
    rng: np.random.Generator

    def lag(self, signal: Floats, time_constant: float) -> Floats:
        """A first-order response, from steady state."""
        keep = np.exp(-self.period / time_constant)
        lagged: Floats = lfilter([1 - keep], [1, -keep], signal - signal[0]) + signal[0]
        return lagged

    def delay(self, signal: Floats, dead_time: float) -> Floats:
        rows = np.arange(self.rows)
        delayed: Floats = np.interp(rows - dead_time / self.period, rows, signal)
        return delayed

    def wander(self, spread: float, time_constant: float) -> Floats:
        """A disturbance around zero that forgets its past over `time_constant`."""
        keep = np.exp(-self.period / time_constant)
        shocks = self.rng.normal(0, spread, self.rows)
        shocks[1:] *= np.sqrt(1 - keep**2)
        wandering: Floats = lfilter([1], [1, -keep], shocks)
        return wandering

    def steps(self, low: float, high: float, every: float) -> Floats:
        """A setpoint that someone moves now and then."""
        moves = (self.rng.random(self.rows) < self.period / every).cumsum()
        return self.rng.uniform(low, high, int(moves[-1]) + 1).take(moves)

    def load(self, low: float, high: float) -> Floats:
        """Dispatch orders, followed at a unit's own pace, with the ripple of frequency control."""
        return self.lag(self.lag(self.steps(low, high, 40 * MINUTES), 5 * MINUTES), MINUTES) + self.wander(
            5, 4 * MINUTES
        )

    def daily(self, swing: float) -> Floats:
        return swing * np.sin(2 * np.pi * np.arange(self.rows) * self.period / DAYS)

    def measure(self, true: Floats, noise: float) -> Floats:
        """Add an instrument's noise, and keep the digits that it resolves."""
        return np.round(true + self.rng.normal(0, noise, self.rows), 1 - int(np.floor(np.log10(noise))))
