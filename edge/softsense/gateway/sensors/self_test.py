"""Repeats a model's self-test every day, to catch weights that have gone bad in memory."""

import logging
import zlib

from softsense.bundle import Bundle
from softsense.gateway.clock.scan_clock import Scan, monotonic_ms, wall_ms
from softsense.gateway.sensors.guarded_sensor import GuardedSensor
from softsense.times import DAY, HOUR

log = logging.getLogger(__name__)

TEST_EVERY = DAY
RETRY_AFTER = HOUR  # A sensor that has failed gives no estimates, so it is tested again sooner.
MAX_STAGGER = HOUR  # The sensors' tests are spread over this long, so that they do not all fall in one scan.


class DailySelfTest:
    """Tests the very weights that make the estimates. Loading the model file counts as the first test."""

    def __init__(self, bundle: Bundle, guarded: GuardedSensor) -> None:
        self._bundle = bundle
        self._guarded = guarded
        self.failed = False
        self.passed_at = wall_ms()  # ms since 1970 UTC
        stagger = zlib.crc32(guarded.name.encode()) % MAX_STAGGER
        self.due_at = monotonic_ms() + TEST_EVERY - stagger  # ms on the monotonic clock

    def run(self, scan: Scan) -> None:
        try:
            self._bundle.self_test(self._guarded.sensor.model)
        except Exception as error:
            self.failed = True
            self.due_at = scan.start + RETRY_AFTER
            log.error("%s gives no estimates, as %s", self._guarded.name, error)
        else:
            self.failed = False
            self.passed_at = scan.stamp
            self.due_at = scan.start + TEST_EVERY
            log.info("%s passed its daily self-test", self._guarded.name)
