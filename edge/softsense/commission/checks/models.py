"""Each sensor's model: whether it loads and suits the config, what it makes of the live values, and how fast."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.bundle.summary import verdict_text
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.gateway.reload.runtime import make_running_sensor
from softsense.gateway.sensors.model_files import ModelFiles
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.sensor.estimates import Estimates, Quality
from softsense.sensor.sensor import Sensor
from softsense.sinks import Offer
from softsense.text.table import format_cell
from softsense.times import SECOND, format_duration

TIMED_ROWS = 9  # the median of these ignores a slow first estimate
MIN_RECORDED_ROWS = 11  # `reconcile` needs ten complete rows, and a recording seldom starts where a row does
MAX_ANALYSER_GAP = 3  # in half-widths of the estimate's interval; beyond it, the analyser's line is in doubt
WARN_SCAN_SHARE = 0.5  # of a scan that reading and estimating take; above it, there is little time to spare
MAX_SCAN_SHARE = 0.9  # above it, scans will overrun
# A trial always starts cold, and a model without skill has a finding of its own.
EXPECTED_REASONS = ("warming_up", "no_skill")


@dataclass(frozen=True)
class LoadedModel:
    """A model that loaded and suits the config, with a new sensor to try it on."""

    name: str
    bundle: Bundle
    sensor: Sensor
    offer: Offer
    analyser: str | None  # the tag of the analyser that corrects it


class Trial(NamedTuple):
    finding: Finding
    seconds: float  # that one estimate takes


def load_models(config: Config) -> tuple[list[LoadedModel], list[Finding]]:
    """Load each sensor's model as the gateway would. Return those that loaded, and the findings for all."""
    files = ModelFiles(config)
    models = []
    findings = []
    for name in config.sensors:
        try:
            running = _load_sensor(config, files, name)
        except InputError as error:
            findings.append(Finding("model", name, "fail", str(error)))
            continue
        bundle = running.bundle
        settings = config.sensors[name]
        # The trial publishes nothing. It has the forecast and the limit, since a scan must have time for those too.
        sensor = bundle.sensor(update_every=settings.update_every or None, upkeep=settings, present=config.columns)
        analyser = settings.analyser.tag if settings.analyser else None
        models.append(LoadedModel(name=name, bundle=bundle, sensor=sensor, offer=running.offer, analyser=analyser))
        findings += _judge_model(config, name, bundle)
    return models, findings


def run_trial(model: LoadedModel, samples: Mapping[str, Floats]) -> Trial:
    """Estimate as if the plant had been steady at its newest values, and time that."""
    sensor = model.sensor
    newest = {tag: _newest_value(samples[tag]) for tag in sensor.tags}
    sample = np.array([newest[tag] for tag in sensor.tags])
    estimates = []
    durations = []
    for row in range(TIMED_ROWS):
        stamp = sensor.grid.phase + row * sensor.grid.period
        began = time.perf_counter()
        sensor.add_samples([stamp], [sample])
        estimates.append(sensor.advance(stamp))
        durations.append(time.perf_counter() - began)
    return Trial(_judge_estimate(model, estimates[0][-1:], newest), median(durations))


def check_scan_time(config: Config, read_seconds: Mapping[str, float], estimate_seconds: float) -> Finding:
    """Check that a scan is long enough, given the time to read each source and the time for all the estimates.

    Sources are read side by side, so the slowest counts. Every estimate may then fall due in the same scan.
    """
    slowest = max(read_seconds, key=lambda name: read_seconds[name], default=None)
    reading = read_seconds[slowest] if slowest else 0.0
    share = (reading + estimate_seconds) / (config.gateway.scan / SECOND)
    detail = (
        f"reading takes {reading * SECOND:.1f} ms and estimating {estimate_seconds * SECOND:.1f} ms: "
        f"{share:.0%} of a scan"
    )
    if share <= WARN_SCAN_SHARE:
        return Finding("timing", "scan", "pass", detail)
    if reading > estimate_seconds:
        remedy = f"lengthen gateway.scan, or read fewer tags from {slowest}, or raise its baud rate"
    else:
        remedy = "lengthen gateway.scan, or run fewer sensors"
    return Finding("timing", "scan", "fail" if share > MAX_SCAN_SHARE else "warn", detail, remedy=remedy)


def check_recording(models: Sequence[LoadedModel], record_for: int) -> Iterator[Finding]:
    """Warn if a recording of `record_for` milliseconds is too short. A model's rows are taken to be the historian's."""
    shortest = MIN_RECORDED_ROWS * max((model.bundle.spec.grid.period for model in models), default=0)
    if 0 < record_for < shortest:
        remedy = f"record for {format_duration(shortest)}"
        yield Finding("timing", "recording", "warn", "it is too short for `reconcile`", remedy=remedy)


def _load_sensor(config: Config, files: ModelFiles, name: str) -> RunningSensor:
    """Raise `InputError` if the model cannot be used, also where the gateway would fall back on an earlier one."""
    make_sensor = partial(make_running_sensor, config, name, columns=config.columns)
    running = files.use(name, config.sensors[name].model, make_sensor)
    if name in files.problems:
        raise InputError(files.problems[name])
    return running


def _judge_model(config: Config, name: str, bundle: Bundle) -> Iterator[Finding]:
    verdict = bundle.spec.verdict
    detail = f"{bundle.id} passed its self-test; {verdict_text(bundle.spec)}"
    if verdict == "usable":
        yield Finding("model", name, "pass", detail)
    else:
        remedy = "ask for a model trained on more history or more tags"
        yield Finding("model", name, "warn" if bundle.spec.has_skill else "fail", detail, remedy=remedy)
    unwired = [tag for tag in bundle.spec.tags if bundle.spec.wired_as(tag) not in config.columns]
    if unwired:
        detail = f"it could check its inputs and the plant's state better with {', '.join(unwired)}"
        yield Finding("model", name, "warn", detail, remedy="add to [tags] any of these that the PLC has")


def _newest_value(samples: Floats) -> float:
    finite = samples[np.isfinite(samples)]
    return float(finite[-1]) if len(finite) else np.nan


def _judge_estimate(model: LoadedModel, estimate: Estimates, newest: Mapping[str, float]) -> Finding:
    """Judge one estimate, which was made from the `newest` value of each tag."""
    reasons = [reason for reason in estimate.reasons[0] if reason not in EXPECTED_REASONS]
    if estimate.quality[0] == Quality.BAD:
        remedy = "commission with the plant running" if reasons == ["not_running"] else "fix the tags that it names"
        return Finding("estimate", model.name, "fail", f"none: {', '.join(reasons)}", remedy=remedy)
    value = estimate.value.item()
    high = estimate.high.item()
    with_unit = f"{format_cell(value)} {model.sensor.spec.output.unit}".strip()
    detail = f"{with_unit} ({format_cell(estimate.low.item())} to {format_cell(high)}), if the plant is steady"
    if model.analyser and abs(newest[model.analyser] - value) > MAX_ANALYSER_GAP * (high - value):
        detail += f"; but the analyser reads {format_cell(newest[model.analyser])}"
        remedy = f"check the line of {model.analyser}, and its unit"
        return Finding("estimate", model.name, "warn", detail, remedy=remedy)
    if reasons:
        remedy = "check that those tags are the right ones; `softsense reconcile` can tell"
        return Finding("estimate", model.name, "warn", f"{detail}; but {', '.join(reasons)}", remedy=remedy)
    return Finding("estimate", model.name, "pass", detail)
