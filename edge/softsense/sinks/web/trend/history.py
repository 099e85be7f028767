"""Joins the newest points, which are in memory, to the older ones in the recording."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sinks import Message
from softsense.sinks.recorder import file as recording
from softsense.sinks.web.trend import points
from softsense.sinks.web.trend.index import LabResults, TrendIndex
from softsense.times import DAY, HOUR, MINUTE, format_duration

MAX_SPAN = 35 * DAY  # The index reaches back this far.
MAX_POINTS = 2_000  # of one answer; no screen is much wider
MAX_UNINDEXED_SPAN = 3 * HOUR  # A longer trend is made from whole minutes.
RECENT_POINTS = 6_000  # The sensors share these, which take about 0.7 MiB.
MIN_RECENT_POINTS = 130  # Each sensor's must cover the recorder's usual minute between flushes, with an analyser.
RECENT_LAB_RESULTS = 200  # The recording has the older ones.


class History:
    """The scan loop adds to it. One other thread may call `trend`, which waits for the disk."""

    def __init__(self, state_dir: Path, units: Mapping[str, str]) -> None:
        self.index = TrendIndex(state_dir)
        self._units: Mapping[str, str] = {}
        self._recent: dict[str, deque[bytes]] = {}
        self._lab_results: deque[recording.StoredReference] = deque(maxlen=RECENT_LAB_RESULTS)
        self.follow(units)

    def follow(self, units: Mapping[str, str]) -> None:
        """Keep the points of the sensors that have these units. A sensor with a new unit starts a new trend."""
        length = max(RECENT_POINTS // max(len(units), 1), MIN_RECENT_POINTS)
        unchanged = {name for name, unit in units.items() if self._units.get(name) == unit}
        self._recent = {name: deque(self._recent[name] if name in unchanged else (), length) for name in units}
        lab_results = [result for result in self._lab_results if result.sensor in unchanged]
        self._lab_results = deque(lab_results, RECENT_LAB_RESULTS)
        self._units = units

    def add_estimate(self, message: Message) -> None:
        self._recent[message.sensor].append(points.pack(points.point_of_estimate(message.payload)))

    def add_reference(self, reference: recording.StoredReference) -> None:
        if reference.from_analyser:
            self._recent[reference.sensor].append(points.pack(points.point_of_reading(reference)))
        elif points.is_lab_result(reference):
            self._lab_results.append(reference)

    def trend(self, sensor: str, span: range, step: int, since: int) -> dict[str, Any]:
        """Give the lab results within `span`, and its points from `since` on. The step is made longer if it must be."""
        step = _usable_step(span, step)
        wanted = range(max(span.start, since) // step * step, span.stop)
        recent = points.unpack(list(self._recent.get(sensor, ())))
        merged = _merge_within(recent, wanted, step)
        lab_results: LabResults = {}
        note = None
        if self.index.recording.exists():
            try:
                if not self.index.catch_up():
                    note = "The recording is still being read, so some of the past may be missing."
                unit_start = self.index.start_of_unit(sensor, self._units.get(sensor, ""))
                lab_results = self.index.lab_results(sensor, range(max(span.start, unit_start), span.stop))
                if not _reaches_back(recent, wanted.start):
                    for recorded in self._recorded(sensor, wanted, step):
                        in_this_unit = recorded[recorded[:, 0] >= unit_start]
                        merged = _merge_within(np.vstack((merged, in_this_unit)), wanted, step)
            except (InputError, OSError) as error:
                note = f"The past cannot be shown: {error}"
        for result in list(self._lab_results):
            if result.sensor == sensor and result.time in span:
                lab_results[result.time] = (result.value, result.fate)
        return {
            "step": step,
            "since": wanted.start,
            "points": dict(zip(points.COLUMNS, merged.T.tolist(), strict=True)),
            "lab_results": [
                {"time": time, "value": value, "fate": fate}
                for time, (value, fate) in sorted(lab_results.items())
                if not math.isnan(value)
            ],
            "note": note,
        }

    def _recorded(self, sensor: str, span: range, step: int) -> Iterator[Floats]:
        if step % MINUTE == 0:
            yield from self.index.minutes(sensor, span)
        else:
            for batch in recording.batches_between(self.index.recording, span.start, span.stop):
                yield from points.points_of_batch(batch, only=sensor).values()


def _usable_step(span: range, step: int) -> int:
    length = span.stop - span.start
    if not 0 < length <= MAX_SPAN:
        raise InputError(f"`to` must be later than `from`, by at most {format_duration(MAX_SPAN)}.")
    step = min(max(step, math.ceil(length / MAX_POINTS)), length)
    return math.ceil(step / MINUTE) * MINUTE if length > MAX_UNINDEXED_SPAN else step


def _reaches_back(recent: Floats, stamp: int) -> bool:
    """Only estimates count, since an analyser's reading is for an earlier time than that at which it came."""
    is_estimate = np.isfinite(recent[:, points.COLUMNS.index("quality")])
    return bool((recent[is_estimate, 0] <= stamp).any())


def _merge_within(unmerged: Floats, span: range, step: int) -> Floats:
    times = unmerged[:, 0]
    return points.merge(unmerged[(span.start <= times) & (times < span.stop)], step)
