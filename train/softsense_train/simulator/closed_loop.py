"""Running a plant one row at a time, with a controller that sees only what the instruments read."""

from collections.abc import Callable, Mapping

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense_train.simulator.signals import Dosing, Level, Plant, Signals, rounded

Controller = Callable[[int, Mapping[str, Level]], Level]  # from a row and its readings, to the dose for the next row
Control = Callable[[Signals, Plant], Controller]  # makes the controller for one run


def dosing_of(plant: Plant) -> Dosing:
    if plant.dosing is None:
        raise InputError("that plant has no dose to control; choose scrubber or scr.")
    return plant.dosing


def read_instruments(signals: Signals, plant: Plant) -> dict[str, Floats]:
    """Give each tag's (rows,) readings. During a blow-back, the analyser repeats its last one."""
    readings = {name: signals.measure(tag.true, tag.noise) for name, tag in plant.tags.items()}
    readings[plant.target] = readings[plant.target][_rows_shown(plant)]
    return readings


def run_closed_loop(
    plant: Plant, open_loop: Mapping[str, Floats], controller: Controller
) -> tuple[dict[str, Floats], Floats]:
    """Give the readings and the true target under a controller. Each keeps the noise that it has in `open_loop`.

    A controller that gives an array of doses makes as many runs side by side, and what it moves is then (rows, runs).
    """
    dosing = dosing_of(plant)
    process = dosing.start()
    rows_shown = _rows_shown(plant)
    noise = {name: open_loop[name] - tag.true for name, tag in plant.tags.items()}
    moved: dict[str, list[Level]] = {}
    truth = []
    dose = dosing.first_dose
    for row, row_shown in enumerate(rows_shown.tolist()):
        readings = {name: values[row] for name, values in open_loop.items()}
        true_values = process(row, dose)
        truth.append(true_values[plant.target])
        for name, value in true_values.items():
            is_held = name == plant.target and row_shown != row
            readings[name] = moved[name][-1] if is_held else value + noise[name][row]
            moved.setdefault(name, []).append(readings[name])
        dose = within_reach(dosing, controller(row, readings), dose)
    closed_loop = {name: rounded(_stacked(values), plant.tags[name].noise) for name, values in moved.items()}
    return {**open_loop, **closed_loop}, _stacked(truth)


def within_reach(dosing: Dosing, wanted: Level, last: Level) -> Level:
    """Give the dose nearest to the wanted one that the bounds and the rate limit allow."""
    lowest = np.maximum(last - dosing.max_move, dosing.low)
    highest = np.minimum(last + dosing.max_move, dosing.high)
    return np.minimum(np.maximum(wanted, lowest), highest)


def _rows_shown(plant: Plant) -> Ints:
    """Give, for each row, the row whose reading the analyser shows."""
    rows = np.arange(len(plant.tags[plant.target].true))
    if not plant.dosing or not plant.dosing.purge_tag:
        return rows
    return np.maximum.accumulate(np.where(plant.tags[plant.dosing.purge_tag].true, 0, rows))


def _stacked(values: list[Level]) -> Floats:
    """The first row comes before the controller's first dose, so it is the same for all runs."""
    shape = np.shape(values[-1])
    return np.array([value if np.shape(value) == shape else np.broadcast_to(value, shape) for value in values])
