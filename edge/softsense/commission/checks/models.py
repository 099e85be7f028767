"""Each sensor's model: whether it loads and suits the config, what it makes of the live values, and how fast."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy as np

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.bundle.summary import VERDICTS
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.gateway.reload.runtime import make_running_sensor
from softsense.gateway.sensors.model_files import ModelFiles
from softsense.sensor.estimates import Quality
from softsense.sensor.sensor import Sensor
from softsense.text.table import format_cell
from softsense.times import format_duration

TIMED_ROWS, MIN_RECORDED_ROWS = 9, 11
ANALYSER_INTERVALS = 3
EASY_SHARE, MAX_SHARE = 0.5, 0.9  # of a scan


@dataclass(frozen=True)
class Tried:
    name: str
    bundle: Bundle
    sensor: Sensor
    analyser: str | None


def load_models(config: Config) -> tuple[list[Tried], list[Finding]]:
    files, columns = ModelFiles(config), config.columns
    tried, found = [], []
    for name, settings in config.sensors.items():
        try:
            channel = files.use(name, settings.model, partial(make_running_sensor, config, name, columns=columns))
            if name in files.problems:
                raise InputError(files.problems[name])
        except InputError as error:
            found.append(Finding("model", name, "fail", str(error)))
            continue
        bundle, verdict = channel.bundle, channel.bundle.spec.verdict
        tried.append(
            Tried(
                name,
                bundle,
                bundle.sensor(settings.update_every or None, None, settings, columns),
                settings.analyser.tag if settings.analyser else None,
            )
        )
        detail = f"{bundle.id} passed its self-test; {VERDICTS[verdict]}"
        if verdict == "usable":
            found.append(Finding("model", name, "pass", detail))
        else:
            remedy = "ask for a model trained on more history or more tags"
            found.append(Finding("model", name, "warn" if verdict == "weak" else "fail", detail, remedy))
        if unwired := [tag for tag in bundle.spec.tags if tag not in columns]:
            detail = f"it could check its inputs and the plant's state better with {', '.join(unwired)}"
            found.append(Finding("model", name, "warn", detail, "add to [tags] any of these that the PLC has"))
    return tried, found


def trial(tried: Tried, samples: Mapping[str, Floats]) -> tuple[Finding, float]:
    """The estimate if the plant has been steady at its newest values; and the seconds that one estimate takes."""
    sensor, spent, estimates = tried.sensor, [], []
    newest = np.array([np.append(np.nan, samples[tag][np.isfinite(samples[tag])])[-1] for tag in sensor.tags])
    for row in range(TIMED_ROWS):
        stamp, began = sensor.grid.phase + row * sensor.grid.period, time.perf_counter()
        sensor.add_samples([stamp], [newest])
        estimates.append(sensor.advance(stamp))
        spent.append(time.perf_counter() - began)
    first, seconds = estimates[0][-1:], median(spent)
    reasons = [word for word in first.reasons[0] if word not in ("warming_up", "no_skill")]
    if first.quality[0] == Quality.BAD:
        remedy = "commission with the plant running" if reasons == ["not_running"] else "mend the tags that it names"
        return Finding("estimate", tried.name, "fail", f"none: {', '.join(reasons)}", remedy), seconds
    value, low, high = (format_cell(own.item()) for own in (first.value, first.low, first.high))
    detail = f"{value} {sensor.spec.output.unit}".strip() + f" ({low} to {high}), if the plant is steady"
    if (
        tried.analyser
        and abs(newest[sensor.tags.index(tried.analyser)] - first.value[0])
        > ANALYSER_INTERVALS * (first.high - first.value)[0]
    ):
        reading = f"{detail}; but the analyser reads {format_cell(float(newest[sensor.tags.index(tried.analyser)]))}"
        return Finding(
            "estimate", tried.name, "warn", reading, f"check the line of {tried.analyser}, and its unit"
        ), seconds
    if reasons:
        remedy = "check that those tags are the right ones; `softsense reconcile` can tell"
        return Finding("estimate", tried.name, "warn", f"{detail}; but {', '.join(reasons)}", remedy), seconds
    return Finding("estimate", tried.name, "pass", detail), seconds


def budget(config: Config, reading: Mapping[str, float], estimating: float) -> Iterator[Finding]:
    """Sources are read side by side, and then every estimate may fall due in the same scan."""
    slowest = max(reading, key=lambda name: reading[name], default=None)
    read, scan = reading[slowest] if slowest else 0.0, config.gateway.scan / 1000
    share = (read + estimating) / scan
    detail = f"reading takes {read * 1000:.1f} ms and estimating {estimating * 1000:.1f} ms: {share:.0%} of a scan"
    if share <= EASY_SHARE:
        yield Finding("timing", "scan", "pass", detail)
    else:
        cure = f"read fewer tags from {slowest}, or raise its baud rate" if read > estimating else "run fewer sensors"
        yield Finding(
            "timing", "scan", "fail" if share > MAX_SHARE else "warn", detail, f"lengthen gateway.scan, or {cure}"
        )


def check_recording(tried: Sequence[Tried], record: int) -> Iterator[Finding]:
    """A model's rows are taken to be the historian's."""
    least = MIN_RECORDED_ROWS * max((own.bundle.spec.grid.period for own in tried), default=0)
    if 0 < record < least:
        yield Finding(
            "timing", "recording", "warn", "it is too short for `reconcile`", f"record for {format_duration(least)}"
        )
