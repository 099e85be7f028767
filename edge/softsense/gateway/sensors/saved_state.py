"""Turns a running sensor into arrays for the state file, and takes those arrays up again."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from softsense.arrays import Arrays
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.clock.sensor_clock import SensorClock
from softsense.gateway.sensors.doubted_tags import DoubtedTags
from softsense.gateway.sensors.guarded_sensor import GuardedSensor
from softsense.gateway.state import SavedHistory
from softsense.sensor.sensor import Sensor

log = logging.getLogger(__name__)

# The gateway adds these parts to those that the sensor exports. State files hold their names.
CLOCK_PART = "channel"
CORRECTION_PART = "correction"
LIMIT_PART = "limit"  # Its stamps are on the wall clock. It belongs to the sensor's name, and not to one model.


def export_state(
    guarded: GuardedSensor, clock: SensorClock, doubted: DoubtedTags, *, brief: bool
) -> Mapping[str, Arrays]:
    """Past estimates are the bulk of the state. A `brief` state has them only if references are in use."""
    sensor = guarded.sensor
    gateway_part = {
        "clock": np.array([clock.newest, clock.shift]),
        "misaligned_until": np.array(clock.misaligned_until, float),
        "state_lost": np.array(guarded.state_lost),
    }
    limit_part = {LIMIT_PART: sensor.limit.export_state()} if sensor.limit else {}
    return sensor.export_state() | {
        **limit_part,
        CLOCK_PART: {**gateway_part, **doubted.export_state()},
        CORRECTION_PART: sensor.correction.export_state(with_past=not brief or sensor.correction.in_use),
    }


def restore_after_restart(
    guarded: GuardedSensor, clock: SensorClock, doubted: DoubtedTags, saved: SavedHistory, history_key: str
) -> None:
    """Restore the correction and the doubts. Restore the history too, if it has this key and the downtime is sure."""
    with _starting_afresh_on_failure(guarded):
        sensor = guarded.sensor
        sensor_parts = dict(saved.state)
        correction = sensor_parts.pop(CORRECTION_PART)
        gateway_part = sensor_parts.pop(CLOCK_PART)
        sensor_parts.pop(LIMIT_PART, None)
        newest, saved_shift = gateway_part["clock"].tolist()
        guarded.state_lost = _was_lost(saved)
        if saved.history_key == history_key and saved.clock_lead is not None:
            sensor.correction.restore_state(correction)
            sensor.restore_state(sensor_parts)
            doubted.restore_state(gateway_part)
            clock.resume(newest, saved.clock_lead, float(gateway_part.get("misaligned_until", -math.inf)))
        else:
            # The sensor's clock starts again as the wall clock, and no saved stamp may lie in its future.
            shift = min(saved_shift, int(wall_ms()) - newest)
            # A clock that has lost its place cannot say which past estimate a sample belongs to.
            sensor.correction.restore_state(correction, shift, with_past=False)
            _restore_steps(sensor, saved, shift)


def restore_after_swap(guarded: GuardedSensor, saved: SavedHistory, clock_lead: float) -> None:
    """Restore the correction and the doubts, to a sensor whose clock is `clock_lead` ms ahead of the monotonic one."""
    with _starting_afresh_on_failure(guarded):
        sensor = guarded.sensor
        shift = int(saved.state[CLOCK_PART]["clock"][1])
        if saved.clock_lead is not None:
            shift = round((clock_lead - saved.clock_lead) / sensor.step) * sensor.step
        sensor.correction.restore_state(saved.state[CORRECTION_PART], shift, with_past=saved.clock_lead is not None)
        _restore_steps(sensor, saved, shift)
        guarded.state_lost = _was_lost(saved)


def restore_limit(guarded: GuardedSensor, saved: Arrays) -> None:
    """Go on with the averages and alarms that any model of this sensor has left."""
    limit = guarded.sensor.limit
    assert limit
    try:
        limit.restore_state(saved)
    except (ValueError, KeyError, TypeError) as error:
        log.warning(
            "%s starts its averages from the beginning, as the saved ones cannot be used: %r", guarded.name, error
        )


def _restore_steps(sensor: Sensor, saved: SavedHistory, shift: int) -> None:
    """Give each series of rows its standing steps. One that a new `update_every` has added takes another's."""
    series = {name: arrays for name, arrays in saved.state.items() if name.isdigit()}
    if series:
        any_series = next(iter(series.values()))
        phases = map(str, range(sensor.grid.phase % sensor.step, sensor.grid.period, sensor.step))
        sensor.restore_steps({phase: series.get(phase, any_series) for phase in phases}, shift)


def _was_lost(saved: SavedHistory) -> bool:
    return bool(saved.state[CLOCK_PART].get("state_lost", False))


@contextmanager
def _starting_afresh_on_failure(guarded: GuardedSensor) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, IndexError, TypeError, ArithmeticError) as error:
        log.warning("%s starts from the beginning, as its saved state cannot be used: %r", guarded.name, error)
        guarded.start_afresh()
        guarded.note_lost_state()
