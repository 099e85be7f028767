"""Runs a sensor so that a fault in it neither stops the other sensors nor leaves this one silent."""

import logging
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.estimates import Estimates, Quality
from softsense.sensor.sensor import Sensor

log = logging.getLogger(__name__)


class GuardedSensor:
    """Holds a sensor, and replaces it with a new one if it raises. Stamps are on the sensor's clock."""

    def __init__(self, name: str, make_sensor: Callable[[], Sensor]) -> None:
        self.name = name
        self.sensor = make_sensor()  # This may be replaced at any estimate, so do not keep it elsewhere.
        self._make_sensor = make_sensor
        self._has_crashed = False
        self.state_lost = False  # whether it may have forgotten a doubt, until a reference or a person vouches for it

    def take(self, stamp: int, sample: Floats) -> Estimates:
        """Add one (tags,) sample, and estimate the rows that have ended by its stamp."""
        try:
            return self.sensor.take(stamp, sample)
        except Exception:
            return self._recover(stamp)

    def take_many(self, stamps: list[int], samples: Floats) -> Estimates:
        """Add (stamps, tags) samples, and estimate the rows that have ended by the last stamp."""
        try:
            self.sensor.add_samples(stamps, samples)
            return self.sensor.advance(stamps[-1])
        except Exception:
            return self._recover(stamps[-1])

    def start_afresh(self) -> None:
        """Forget the history and the correction."""
        self.sensor = self._make_sensor()

    def note_lost_state(self) -> None:
        self.state_lost = True
        log.warning(
            "%s may have lost what it knew, and is uncertain until a reference agrees or `softsense accept` is run",
            self.name,
        )

    def _recover(self, stamp: int) -> Estimates:
        """Start afresh but keep the correction, limit and steps, and give one bad estimate. One crash is logged."""
        if not self._has_crashed:
            log.exception("sensor %s failed unexpectedly; it starts from the beginning", self.name)
        self._has_crashed = True
        crashed = self.sensor
        self.start_afresh()
        self.sensor.correction = crashed.correction
        if crashed.limit and self.sensor.limit:
            with suppress(Exception):
                self.sensor.limit.restore_state(crashed.limit.export_state())
        with suppress(Exception):  # The crash may have left it in no state to be read.
            self.sensor.restore_steps(crashed.export_state(), shift=0)
        unknown = np.full(1, np.nan)
        return Estimates(
            time=np.array([stamp]),
            value=unknown,
            low=unknown,
            high=unknown,
            raw=unknown,
            quality=np.full(1, Quality.BAD, np.uint8),
            reasons=[("model_failed",)],
        )
