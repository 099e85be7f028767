"""Simulated plants, for the demo, for tests and for factory acceptance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError, choose_from
from softsense.times import SECOND
from softsense_train.historian.table import Table
from softsense_train.simulator.boiler import boiler
from softsense_train.simulator.closed_loop import Control, read_instruments, run_closed_loop
from softsense_train.simulator.scr import scr
from softsense_train.simulator.scrubber import scrubber
from softsense_train.simulator.signals import Plant, Signals

PLANTS: dict[str, Callable[[Signals], Plant]] = {"scrubber": scrubber, "boiler": boiler, "scr": scr}
PERIOD = 10 * SECOND
START = 1_767_225_600_000  # 2026-01-01 UTC
MAX_SIMULATED_ROWS = 5_000_000  # every signal is held in memory


@dataclass(frozen=True)
class Simulation:
    """A simulated history, and the facts about it that a real plant would not tell."""

    table: Table  # as a historian would hold it: with noise, and with the analyser's reading as the target
    target: str
    truth: Floats  # (rows,) the target without the analyser's noise
    dead_times: dict[str, int]  # of the tags that act on the target, in ms


def simulate(plant: str, rows: int, period: int = PERIOD, seed: int = 0, control: Control | None = None) -> Simulation:
    """Simulate one of the `PLANTS`, with rows that are `period` ms apart. The same seed gives the same history.

    With `control`, such as `control.pi_with_operators`, the dose answers the plant. The disturbances stay the same.
    """
    signals, drawn = draw(plant, rows, period, seed)
    tags = drawn.tags
    readings = read_instruments(signals, drawn)
    truth = tags[drawn.target].true
    if control:
        readings, truth = run_closed_loop(drawn, readings, control(signals, drawn))
    table = Table(
        times=START + np.arange(rows) * period,
        tags=tuple(tags),
        values=np.column_stack(list(readings.values())),
        units={name: tag.unit for name, tag in tags.items()},
        name=f"the simulated {plant}",
    )
    return Simulation(
        table=table,
        target=drawn.target,
        truth=truth,
        dead_times={name: round(seconds * SECOND) for name, seconds in drawn.dead_times.items()},
    )


def draw(plant: str, rows: int, period: int = PERIOD, seed: int = 0) -> tuple[Signals, Plant]:
    """Draw the disturbances of one of the `PLANTS`."""
    if plant not in PLANTS:
        raise InputError(f"there is no plant {plant!r}; {choose_from(PLANTS)}.")
    if not 2 <= rows <= MAX_SIMULATED_ROWS:
        raise InputError(
            f"that makes {rows:,} rows; choose a duration and period that make 2 to {MAX_SIMULATED_ROWS:,}."
        )
    signals = Signals(rows, period / SECOND, np.random.default_rng(seed))
    return signals, PLANTS[plant](signals)
