"""Audit statistics after US EPA Performance Specification 16 (PS-16), as secondary sources give it.

They are not a certification. The records here are also what `audit --json` prints.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import fdtri, stdtrit

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.features.windows import MIN_COVER
from softsense.times import format_stamp

# All of these come from the specification.
MIN_LEVELS = 3
MIN_RUNS_PER_LEVEL = 9
MIN_CORRELATION = 0.8
T_QUANTILE = 0.975  # of Student's t, for a two-sided 95% interval
F_QUANTILE = 0.95  # of the F distribution, for a one-sided test
LOW_PPM = 10  # a level's mean reference is low under this,
HIGH_PPM = 100  # and high over this
MAX_LOW_DIFFERENCE_PPM = 2
MAX_MIDDLE_PERCENT = 20  # of relative accuracy
MAX_HIGH_PERCENT = 10
MIN_SD_PPM = 5  # In the F-test, the references' standard deviation is at least this,
MIN_SD_SPAN_SHARE = 0.03  # and at least this share of the span.


class Run(Struct, frozen=True):
    """One run of the reference method. Its times are in ms since 1970."""

    start: int
    end: int
    reference: float
    level: str
    estimate: float | None = None  # the mean over the run; None unless nine tenths of it read good


class Level(Struct, frozen=True):
    """The statistics of the runs at one operating level. A difference is the reference less the estimate."""

    level: str
    runs: int
    mean_reference: float
    mean_difference: float
    sd_difference: float
    confidence_coefficient: float  # half the width of the mean difference's 95% interval
    relative_accuracy: float  # per cent; lower is better
    criterion: str
    accurate: bool  # whether the criterion is met
    biased: bool  # whether the sensor reads low by more than chance explains
    bias_factor: float  # what would undo that bias; 1 if there is none
    sd_reference: float  # as the F-test takes it, which is no less than its floor
    f: float  # the estimates' variance over the references'
    f_critical: float


class Audit(Struct, frozen=True):
    """The outcome of an audit, with all that it rests on."""

    passed: bool
    failures: list[str]
    correlation: float | None  # of the estimates with the references, over all levels
    levels: list[Level]
    runs: list[Run]


def audit(
    times: Floats,
    values: Floats,
    runs: Sequence[Run],
    limit: float | None = None,
    per_ppm: float | None = None,
    span: float | None = None,
) -> Audit:
    """Test estimates against the runs.

    `values` are the (estimates,) at the ordered `times`, with NaN where they were not good. `limit` is the emission
    limit, `per_ppm` is one ppm and `span` is the measuring span, all in the estimates' unit. Where the span is not
    given, the highest run stands in for it, which can only make the F-test stricter.
    """
    step = float(np.median(np.diff(np.unique(times))))
    runs = [replace(run, estimate=_mean_estimate(times, values, step, run)) for run in runs]
    paired = [run for run in runs if run.estimate is not None]
    if len(paired) < 2:
        period = f"{format_stamp(int(times[0]))} to {format_stamp(int(times[-1]))}"
        raise InputError(
            f"fewer than two runs have good estimates, which run from {period}; check dates and --timezone."
        )
    paired_by_level: dict[str, list[Run]] = {run.level: [] for run in runs}
    for run in paired:
        paired_by_level[run.level].append(run)
    span = span or max(run.reference for run in runs)
    min_sd = max(MIN_SD_PPM * (per_ppm or 0), MIN_SD_SPAN_SHARE * span)
    levels = [
        _level_statistics(name, level_runs, limit, per_ppm, min_sd)
        for name, level_runs in paired_by_level.items()
        if len(level_runs) > 1
    ]
    with np.errstate(all="ignore"):
        correlation = float(np.corrcoef(*_references_and_estimates(paired))[0, 1])
    failures = list(_failures(paired_by_level, levels, correlation))
    return Audit(
        passed=not failures,
        failures=failures,
        correlation=correlation if math.isfinite(correlation) else None,
        levels=levels,
        runs=runs,
    )


def _mean_estimate(times: Floats, values: Floats, step: float, run: Run) -> float | None:
    """Average the rows that end within a run, or give None if too few were good.

    A run that is shorter than a row gets the row that holds its end.
    """
    length = run.end - run.start
    if length < step:
        first, stop = times.searchsorted([run.end, run.end + step])
    else:
        first, stop = times.searchsorted([run.start, run.end], side="right")
    during = values[first:stop]
    good = during[np.isfinite(during)]
    expected_rows = max(length // step, 1)
    return float(good.mean()) if len(good) >= MIN_COVER * expected_rows else None


def _references_and_estimates(runs: Sequence[Run]) -> Floats:
    """Give a (2, runs) array."""
    return np.array([(run.reference, run.estimate) for run in runs]).T


def _level_statistics(
    name: str, runs: Sequence[Run], limit: float | None, per_ppm: float | None, min_sd: float
) -> Level:
    """Work out the relative accuracy, the bias test and the F-test for two or more runs at one level."""
    references, estimates = _references_and_estimates(runs)
    n = len(runs)
    mean_reference = float(references.mean())
    differences = references - estimates
    mean_difference = float(differences.mean())
    sd_difference = float(differences.std(ddof=1))
    confidence_coefficient = float(stdtrit(n - 1, T_QUANTILE)) * sd_difference / math.sqrt(n)
    # Emissions under half of the limit are judged against the limit, as a small mean would magnify any error.
    base = limit if limit and mean_reference < limit / 2 else mean_reference
    relative_accuracy = 100 * (abs(mean_difference) + confidence_coefficient) / base if base > 0 else math.inf
    criterion, accurate = _judge_accuracy(mean_reference, mean_difference, relative_accuracy, per_ppm)
    biased = mean_difference > confidence_coefficient
    sd_reference = max(float(references.std(ddof=1)), min_sd)
    with np.errstate(all="ignore"):
        f = float(estimates.var(ddof=1) / sd_reference**2)
        bias_factor = float(1 + mean_difference / estimates.mean()) if biased else 1.0
    return Level(
        level=name,
        runs=n,
        mean_reference=mean_reference,
        mean_difference=mean_difference,
        sd_difference=sd_difference,
        confidence_coefficient=confidence_coefficient,
        relative_accuracy=relative_accuracy,
        criterion=criterion,
        accurate=accurate,
        biased=biased,
        bias_factor=bias_factor,
        sd_reference=sd_reference,
        f=f,
        f_critical=float(fdtri(n - 1, n - 1, F_QUANTILE)),
    )


def _judge_accuracy(
    mean_reference: float, mean_difference: float, relative_accuracy: float, per_ppm: float | None
) -> tuple[str, bool]:
    """Give the criterion for a level's concentration, and whether it is met. Without ppm, the strictest applies."""
    if per_ppm and mean_reference / per_ppm < LOW_PPM:
        is_met = abs(mean_difference) / per_ppm <= MAX_LOW_DIFFERENCE_PPM
        return f"a mean difference within {MAX_LOW_DIFFERENCE_PPM} ppm", is_met
    max_percent = MAX_MIDDLE_PERCENT if per_ppm and mean_reference / per_ppm <= HIGH_PPM else MAX_HIGH_PERCENT
    return f"a relative accuracy of {max_percent}%", relative_accuracy <= max_percent


def _failures(
    paired_by_level: Mapping[str, Sequence[Run]], levels: Sequence[Level], correlation: float
) -> Iterator[str]:
    """Name each requirement that is not met. Bias is reported elsewhere, and fails no audit."""
    if len(paired_by_level) < MIN_LEVELS:
        yield f"there are runs at {len(paired_by_level)} of {MIN_LEVELS} levels"
    for name, runs in paired_by_level.items():
        if len(runs) < MIN_RUNS_PER_LEVEL:
            yield f"{name} has {len(runs)} of {MIN_RUNS_PER_LEVEL} runs with good estimates"
    yield from (f"{level.level} misses {level.criterion}" for level in levels if not level.accurate)
    yield from (f"{level.level} fails the F-test" for level in levels if level.f > level.f_critical)
    if math.isnan(correlation) or correlation < MIN_CORRELATION:
        yield f"the correlation is under {MIN_CORRELATION}"
