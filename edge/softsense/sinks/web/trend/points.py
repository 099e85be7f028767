"""A trend's point holds the extremes of some estimates and analyser readings, so thinning loses no peak or bad spell.

Points are the rows of a (points, `COLUMNS`) array, with NaN for what is not known. Merging a point twice does no harm,
so what is in memory may overlap what is on disk.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.correction.references import ReferenceStatus
from softsense.sensor.estimates import ALARM_WORDS, QUALITY_WORDS
from softsense.sinks import Payload
from softsense.sinks.recorder.file import Batch, StoredReference
from softsense.times import parse_stamp

# Merging keeps the least of each of the first four, and the greatest of the others.
COLUMNS = ("time", "min", "low", "analyser_min", "until", "max", "high", "analyser_max", "quality", "alarm")
LEAST_COLUMNS = 4
DTYPE = "<f8"

Point = Sequence[float | None]


def point_of_estimate(payload: Payload) -> Point:
    made = parse_stamp(payload.time)
    time = parse_stamp(payload.for_time) if payload.for_time else made
    until = time + parse_stamp(payload.valid_until) - made
    states = (QUALITY_WORDS.index(payload.quality), ALARM_WORDS.index(payload.alarm))
    return time, payload.value, payload.low, None, until, payload.value, payload.high, None, *states


def point_of_reading(reading: StoredReference) -> Point:
    return reading.time, None, None, reading.value, None, None, None, reading.value, None, None


def is_lab_result(reference: StoredReference) -> bool:
    """A retraction counts too, and has NaN as its value."""
    return not reference.from_analyser and reference.fate != ReferenceStatus.REPEATED


def points_of_batch(batch: Batch, only: str | None = None) -> dict[str, Floats]:
    """Give the points of each sensor, or of `only` one."""
    by_sensor: dict[str, list[Point]] = {}
    for sensor, payload in batch.estimates:
        if only in (None, sensor):
            by_sensor.setdefault(sensor, []).append(point_of_estimate(payload))
    for reference in batch.references:
        if reference.from_analyser and only in (None, reference.sensor) and math.isfinite(reference.value):
            by_sensor.setdefault(reference.sensor, []).append(point_of_reading(reference))
    return {sensor: np.array(points, float) for sensor, points in by_sensor.items()}


def pack(points: Point | Floats) -> bytes:
    return np.array(points, DTYPE).tobytes()


def unpack(packed: Iterable[bytes]) -> Floats:
    return np.frombuffer(b"".join(packed), DTYPE).reshape(-1, len(COLUMNS))


def merge(points: Floats, step: int) -> Floats:
    """Give one point for each `step` ms that holds any, oldest first."""
    if not len(points):
        return points
    points = points[np.argsort(points[:, 0])]
    _, starts = np.unique(points[:, 0] // step, return_index=True)
    least = np.fmin.reduceat(points[:, :LEAST_COLUMNS], starts)
    greatest = np.fmax.reduceat(points[:, LEAST_COLUMNS:], starts)
    return np.hstack((least, greatest))
