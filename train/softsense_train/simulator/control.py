"""The controllers that a plant has before it has a soft sensor."""

from collections.abc import Mapping

import numpy as np

from softsense_train.simulator.closed_loop import Control, Controller, dosing_of, within_reach
from softsense_train.simulator.signals import HOURS, MINUTES, Level, Plant, Signals

# A loop as it is usually found: safely damped, and with its setpoint well under the limit.
USUAL_LOOP_GAIN = 0.4
USUAL_SETPOINT = 0.8  # of the limit
SETPOINT_MOVES = 0.15  # of the limit, either way
HAND_MOVES = 0.15  # either way: what an operator's move of the dose does to the target, as a share of the limit


class PiController:
    """A PI controller on the analyser, in the velocity form, so that it cannot wind up. It rests during a blow-back.

    `loop_gain` is its proportional gain times the plant's. `integral_time` is in seconds.
    """

    def __init__(self, signals: Signals, plant: Plant, setpoint: Level, loop_gain: Level, integral_time: Level) -> None:
        self._dosing = dosing_of(plant)
        self._target = plant.target
        self._gain = loop_gain / self._dosing.gain
        self._integral_share = signals.period / integral_time
        self._last_reading: Level = None
        self.setpoint = setpoint
        self.dose: Level = self._dosing.first_dose  # Whoever else moves the dose sets this, for a smooth hand-over.

    def __call__(self, row: int, readings: Mapping[str, Level], added_move: Level = 0.0) -> Level:
        reading = readings[self._target]
        change = 0.0 if self._last_reading is None else reading - self._last_reading
        self._last_reading = reading
        is_purging = self._dosing.purge_tag and readings[self._dosing.purge_tag]
        error = 0.0 if is_purging else reading - self.setpoint
        move = self._gain * (change + self._integral_share * error) + added_move
        self.dose = within_reach(self._dosing, self.dose + move, self.dose)
        return self.dose


def usual_pi(signals: Signals, plant: Plant) -> PiController:
    """Give a PI loop that nobody touches. Its history shows little of the dose's gain."""
    dosing = dosing_of(plant)
    return PiController(signals, plant, USUAL_SETPOINT * dosing.limit, USUAL_LOOP_GAIN, dosing.response_time)


def pi_with_operators(signals: Signals, plant: Plant) -> Controller:
    """Give that loop with operators, who change its setpoint about hourly and nudge the dose twice as often."""
    dosing = dosing_of(plant)
    loop = usual_pi(signals, plant)
    setpoints = loop.setpoint + dosing.limit * signals.steps(-SETPOINT_MOVES, SETPOINT_MOVES, every=HOURS)
    by_hand = dosing.limit / dosing.gain * signals.steps(-HAND_MOVES, HAND_MOVES, every=30 * MINUTES)
    hand_moves = np.diff(signals.lag(by_hand, 20), prepend=by_hand[0])

    def controller(row: int, readings: Mapping[str, Level]) -> Level:
        loop.setpoint = setpoints[row]
        return loop(row, readings, hand_moves[row])

    return controller


CONTROLS: dict[str, Control] = {"pi": usual_pi, "pi-with-operators": pi_with_operators}
