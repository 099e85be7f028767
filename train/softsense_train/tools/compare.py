"""Variations of one recipe are trained and scored on the same test data, which gives the papers' tables."""

import dataclasses
import time
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import get_args

import numpy as np
from msgspec.structs import replace

from softsense.bundle import Bundle, archive, check_successor
from softsense.errors import InputError
from softsense.times import format_duration
from softsense_train.historian.table import Table
from softsense_train.numerics.metrics import score
from softsense_train.parallel import run_jobs
from softsense_train.recipe import Comparison, Recipe
from softsense_train.replaying import at_times, predict, samples_for, sensor_for
from softsense_train.report.comparison import ComparisonResult
from softsense_train.tools.variants import VARIANTS, Variant
from softsense_train.training.pipeline import Trained, train, trial

TIMED_ROWS = 200  # the first half of them only warm the sensor up


def compare(
    table: Table,
    recipe: Recipe,
    by: Sequence[Comparison] = (),
    journal: Path | None = None,
    against: Bundle | None = None,
) -> tuple[Trained, list[ComparisonResult]]:
    """Train the recipe, and then each variation of it that the tables in `by` call for. Give it and all the scores.

    Without `by`, the tables are those that the recipe names, or else all. But with a model to score `against`, there
    is by default no table except that one.
    """
    base = train(table, replace(recipe, refit=False), journal)
    baselines = {name: baseline for name, baseline in base.holdout.scores().items() if name != "model"}
    results = [ComparisonResult("baseline", name, baseline) for name, baseline in baselines.items()]
    if against:
        results += _score_against(against, base, table)
    elif not by:
        by = recipe.compare or get_args(Comparison)
    return base, results + _score_variants(base, table, by)


def _score_variants(base: Trained, table: Table, by: Sequence[Comparison]) -> list[ComparisonResult]:
    # Each variant starts from the values that the base's grid search chose, and does not search again.
    searched = dataclasses.replace(base, recipe=replace(base.searched.dataset.recipe, grid=()))
    variants = [(comparison, variant) for comparison in dict.fromkeys(by) for variant in VARIANTS[comparison](searched)]
    jobs = (partial(_train_variant, table, comparison, variant) for comparison, variant in variants)
    results = []
    # The gateway's cost is timed here, after all the jobs have ended, so that they do not slow it.
    for _, (result, bundle) in sorted(run_jobs(jobs, len(variants), "Comparing"), key=itemgetter(0)):
        file_kb = len(archive.pack(bundle.entries)) / 1000
        results.append(dataclasses.replace(result, gateway_us=gateway_cost(bundle, table), file_kb=file_kb))
    return results


def _train_variant(table: Table, comparison: Comparison, variant: Variant) -> tuple[ComparisonResult, Bundle]:
    began = time.perf_counter()
    trained = trial(table, variant.recipe, variant.selection)
    target_scale = float(trained.bundle.member_arrays()[0]["y_scaling"][1])
    result = ComparisonResult(
        table=comparison,
        label=variant.label,
        score=trained.holdout.scores()["model"],
        fold_rmse=trained.tuning.error * target_scale,
        training_s=time.perf_counter() - began,
    )
    return result, trained.bundle


def _score_against(old: Bundle, base: Trained, table: Table) -> list[ComparisonResult]:
    """Score an old and a new model on the test rows that both can estimate, and that the old did not learn from."""
    check_successor(old, base.bundle)
    if old.spec.grid.period != base.bundle.spec.grid.period:
        period = format_duration(old.spec.grid.period)
        raise InputError(f"model {old.id} has another period; give --period {period} to compare like with like.")
    times = base.holdout.estimates.time
    measured = base.holdout.measured
    replayed = predict(old, table)
    estimates = {
        f"old, {old.id}": at_times(replayed.time, replayed.value, times),
        "retrained": base.holdout.estimates.value,
    }
    rows = np.isfinite([*estimates.values(), measured]).all(axis=0)
    learned = old.manifest.training
    if learned:
        rows &= (times < learned.first) | (times > learned.last)
    if not rows.any():
        raise InputError(f"the test data of {table.name} has no row that is new to model {old.id}; give later data.")
    return [
        ComparisonResult("against", label, score(values[rows], measured[rows])) for label, values in estimates.items()
    ]


def gateway_cost(bundle: Bundle, table: Table) -> float:
    """Measure the median microseconds that the whole sensor needs to take one sample and give its estimate."""
    sensor = sensor_for(bundle, table)
    seconds = []
    for row, values in enumerate(samples_for(sensor, table[-TIMED_ROWS:])):
        stamp = sensor.grid.phase + row * sensor.step
        began = time.perf_counter()
        sensor.take(stamp, values)
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds[len(seconds) // 2 :]) * 1e6)
