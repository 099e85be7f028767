"""Audit statistics after US EPA Performance Specification 16, as secondary sources give it. Not a certification."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import fdtri, stdtrit

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.features.windows import MIN_COVER
from softsense.times import format_stamp

LEVELS, RUNS_A_LEVEL = 3, 9
MIN_CORRELATION = 0.8
HIGH_PPM, LOW_PPM = 100, 10
HIGH_PERCENT, MIDDLE_PERCENT, LOW_DIFFERENCE_PPM = 10, 20, 2


class Run(Struct, frozen=True):
    start: int
    end: int
    reference: float
    level: str
    estimate: float | None = None  # the mean over the run; None unless nine tenths of it read good


class Level(Struct, frozen=True):
    """A difference is the reference less the estimate."""

    level: str
    runs: int
    mean_reference: float
    mean_difference: float
    sd_difference: float
    confidence_coefficient: float
    relative_accuracy: float  # per cent
    criterion: str
    accurate: bool
    biased: bool  # the sensor reads low by more than chance
    f: float  # the estimates' variance over the references'
    f_critical: float


class Audit(Struct, frozen=True):
    passed: bool
    failures: list[str]
    correlation: float | None
    levels: list[Level]
    runs: list[Run]


def audit(
    times: Floats, values: Floats, runs: Sequence[Run], limit: float | None = None, per_ppm: float | None = None
) -> Audit:
    """`values` are the estimates at `times`, NaN where not good. `per_ppm` is one ppm in their unit."""
    step = float(np.median(np.diff(np.unique(times))))
    runs = [replace(run, estimate=_mean_over(times, values, step, run)) for run in runs]
    if len(paired := [run for run in runs if run.estimate is not None]) < 2:
        span = f"{format_stamp(int(times[0]))} to {format_stamp(int(times[-1]))}"
        raise InputError(f"fewer than two runs have good estimates, which run from {span}; check dates and --timezone.")
    by_level = {name: [run for run in paired if run.level == name] for name in dict.fromkeys(own.level for own in runs)}
    levels = [_level(name, own, limit, per_ppm) for name, own in by_level.items() if len(own) > 1]
    with np.errstate(all="ignore"):
        correlation = float(np.corrcoef(*_columns(paired))[0, 1])

    failures = [f"there are runs at {len(by_level)} of {LEVELS} levels"] if len(by_level) < LEVELS else []
    failures += [
        f"{name} has {len(own)} of {RUNS_A_LEVEL} runs with good estimates"
        for name, own in by_level.items()
        if len(own) < RUNS_A_LEVEL
    ]
    failures += [f"{own.level} misses {own.criterion}" for own in levels if not own.accurate]
    failures += [f"{own.level} fails the F-test" for own in levels if own.f > own.f_critical]
    failures += [] if correlation >= MIN_CORRELATION else [f"the correlation is under {MIN_CORRELATION}"]
    return Audit(not failures, failures, correlation if math.isfinite(correlation) else None, levels, runs)


def _mean_over(times: Floats, values: Floats, step: float, run: Run) -> float | None:
    """Of the rows that end within the run; for a run shorter than a row, of the row that holds its end."""
    first, last = times.searchsorted([run.start, run.end], side="right")
    if run.end - run.start < step:
        first, last = times.searchsorted([run.end, run.end + step])
    good = values[first:last][np.isfinite(values[first:last])]
    return float(good.mean()) if len(good) >= MIN_COVER * max((run.end - run.start) // step, 1) else None


def _columns(runs: Sequence[Run]) -> Floats:
    return np.array([(run.reference, run.estimate) for run in runs]).T


def _level(name: str, runs: Sequence[Run], limit: float | None, per_ppm: float | None) -> Level:
    references, estimates = _columns(runs)
    count, mean, differences = len(runs), float(references.mean()), references - estimates
    difference, sd = float(differences.mean()), float(differences.std(ddof=1))
    confidence = float(stdtrit(count - 1, 0.975)) * sd / math.sqrt(count)
    base = limit if limit and mean < limit / 2 else mean
    accuracy = 100 * (abs(difference) + confidence) / base if base > 0 else math.inf
    if per_ppm and mean / per_ppm < LOW_PPM:
        criterion = f"a mean difference within {LOW_DIFFERENCE_PPM} ppm"
        accurate = abs(difference) / per_ppm <= LOW_DIFFERENCE_PPM
    else:  # without a conversion to ppm, the strictest
        percent = MIDDLE_PERCENT if per_ppm and mean / per_ppm <= HIGH_PPM else HIGH_PERCENT
        criterion, accurate = f"a relative accuracy of {percent}%", accuracy <= percent
    with np.errstate(all="ignore"):
        f = float(estimates.var(ddof=1) / references.var(ddof=1))
    critical, biased = float(fdtri(count - 1, count - 1, 0.95)), difference > confidence
    return Level(name, count, mean, difference, sd, confidence, accuracy, criterion, accurate, biased, f, critical)
