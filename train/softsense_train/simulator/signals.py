"""The building blocks of a simulated plant. Times are in seconds here, and every signal is a (rows,) array."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

from softsense.arrays import Floats

MINUTES = 60.0
HOURS = 3_600.0
DAYS = 86_400.0


class Measured(NamedTuple):
    """A quantity of the plant, and the instrument that measures it."""

    true: Floats
    noise: float  # the instrument's standard deviation
    unit: str


Level = Any  # one number, or an array with one for each of several runs side by side
Process = Callable[[int, Level], Mapping[str, Level]]  # from a row and the dose that is asked for, to the tags it moves


class Dosing(NamedTuple):
    """The part of a plant that a controller drives. More dose lowers the target."""

    tag: str
    low: float
    high: float
    max_move: float  # of the dose, from one row to the next
    limit: float  # on the target
    gain: float  # about how far the target falls for one unit of dose
    response_time: float  # about how long the analyser takes to show most of that
    first_dose: float
    start: Callable[[], Process]  # gives the process, at rest with the first dose
    purge_tag: str | None = None  # is 1 while the analyser holds its last reading


class Plant(NamedTuple):
    """One run of a plant, before its instruments add their noise."""

    tags: dict[str, Measured]
    target: str
    dead_times: dict[str, float]  # of the tags that act on the target
    dosing: Dosing | None = None


@dataclass(frozen=True)
class Signals:
    """Makes signals of `rows` samples, `period` seconds apart.

    All random signals draw on one generator, so the order of the calls decides what a seed gives.
    """

    rows: int
    period: float
    rng: np.random.Generator

    def lag(self, signal: Floats, time_constant: float) -> Floats:
        """Pass a signal through a first-order lag that starts in steady state."""
        pole = self.pole(time_constant)
        lagged: Floats = lfilter([1 - pole], [1, -pole], signal - signal[0]) + signal[0]
        return lagged

    def delay(self, signal: Floats, dead_time: float) -> Floats:
        """Delay a signal, interpolating if the dead time is not a whole number of rows."""
        rows = np.arange(self.rows)
        delayed: Floats = np.interp(rows - dead_time / self.period, rows, signal)
        return delayed

    def wander(self, sd: float, time_constant: float) -> Floats:
        """Draw a disturbance around zero that forgets its past over `time_constant`: a stationary AR(1) process."""
        pole = self.pole(time_constant)
        shocks = self.rng.normal(0, sd, self.rows)
        shocks[1:] *= np.sqrt(1 - pole**2)
        wandering: Floats = lfilter([1], [1, -pole], shocks)
        return wandering

    def steps(self, low: float, high: float, every: float) -> Floats:
        """Draw a setpoint that someone moves at random times, which are `every` seconds apart on average."""
        moves_so_far = (self.rng.random(self.rows) < self.period / every).cumsum()
        return self.rng.uniform(low, high, int(moves_so_far[-1]) + 1).take(moves_so_far)

    def load(self, low: float, high: float) -> Floats:
        """Draw a unit's load in MW: dispatch orders, followed at the unit's pace, with frequency control's ripple."""
        orders = self.steps(low, high, every=40 * MINUTES)
        ripple = self.wander(5, 4 * MINUTES)
        return self.lag(self.lag(orders, 5 * MINUTES), MINUTES) + ripple

    def daily(self, amplitude: float) -> Floats:
        """Give a sine wave with a period of one day."""
        return amplitude * np.sin(2 * np.pi * np.arange(self.rows) * self.period / DAYS)

    def measure(self, true: Floats, noise: float) -> Floats:
        """Add an instrument's noise, and round to the second significant digit of that noise."""
        return rounded(true + self.rng.normal(0, noise, self.rows), noise)

    def pole(self, time_constant: float) -> float:
        """Give the share of its state that a first-order system keeps from one row to the next."""
        pole: float = np.exp(-self.period / time_constant)
        return pole


def rounded(readings: Floats, noise: float) -> Floats:
    """Round to the second significant digit of an instrument's noise. A status tag has none."""
    return np.round(readings, 1 - int(np.floor(np.log10(noise)))) if noise else readings


class Response:
    """A dead time and then a first-order lag, taken one row at a time. It starts at rest with its first input."""

    def __init__(self, signals: Signals, dead_time: float = 0.0, time_constant: float = 0.0) -> None:
        rows, self._fraction = divmod(dead_time / signals.period, 1)
        self._length = int(rows) + 2
        self._pole = signals.pole(time_constant) if time_constant else 0.0
        self._inputs: list[Level] = []
        self._output: Level = 0.0

    def __call__(self, value: Level) -> Level:
        if not self._inputs:
            self._inputs = [value] * self._length
            self._output = value
        self._inputs = [*self._inputs[1:], value]
        delayed = self._fraction * self._inputs[0] + (1 - self._fraction) * self._inputs[1]
        self._output = self._pole * self._output + (1 - self._pole) * delayed
        return self._output
