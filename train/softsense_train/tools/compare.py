"""The papers' tables: variations of one recipe, all scored on the same last fifth."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from msgspec.structs import replace

from softsense.bundle import Bundle, archive, check_successor
from softsense.bundle.manifest import Score
from softsense.errors import InputError
from softsense.text.table import Cell
from softsense.times import format_duration
from softsense_train.dataset.dataset import MIN_TARGET_ROWS
from softsense_train.historian.table import Table
from softsense_train.models import FAMILIES, RECURRENT, family
from softsense_train.numerics.metrics import score
from softsense_train.parallel import run_jobs
from softsense_train.predict import at_times, predict, sensor_for
from softsense_train.recipe import Comparison, Recipe
from softsense_train.search import METHODS
from softsense_train.selection.choose import Selection
from softsense_train.training.pipeline import Trained, train, trial

EQUAL_EVALUATIONS = 900  # for each optimiser: ten rounds of the mayfly, thirty of the others, a 30 by 30 grid
WEIGHT_EVALUATIONS = 30_000
MAX_PREFIXES = 10
HISTORY_SHARES = (0.125, 0.5, 1.0)
TIMED_ROWS = 200
HEADS = (
    "RMSE",
    "MAE",
    "MAPE %",
    "MSE",
    "R",
    "R squared",
    "true R2",
    "fold RMSE",
    "training s",
    "gateway us",
    "file kB",
)


@dataclass(frozen=True)
class Variant:
    label: str
    recipe: Recipe
    selection: Selection | None  # None: it chooses its own inputs


@dataclass(frozen=True)
class Result:
    table: str
    label: str
    score: Score
    fold_rmse: float | None = None  # what its tuning reached, in the target's units
    training_s: float | None = None
    gateway_us: float | None = None  # for one estimate on this machine
    file_kb: float | None = None

    def cells(self) -> list[Cell]:
        """The label, and then a figure for each of `HEADS`."""
        score = self.score
        mse, r_squared = (None if figure is None else figure**2 for figure in (score.rmse, score.r))
        accuracy = [score.rmse, score.mae, score.mape, mse, score.r, r_squared, score.r2, self.fold_rmse]
        return [self.label, *accuracy, self.training_s, self.gateway_us, self.file_kb]


def compare(
    table: Table,
    recipe: Recipe,
    by: Sequence[Comparison] = (),
    journal: Path | None = None,
    against: Bundle | None = None,
) -> tuple[Trained, list[Result]]:
    """Try the recipe, and then each variation of it that the tables in `by` call for.

    With a model to score `against`, there are by default no tables but that one.
    """
    base = train(table, replace(recipe, refit=False), journal)
    searched = dataclasses.replace(base, recipe=replace(base.searched.dataset.recipe, grid=()))
    results = [Result("baseline", name, own) for name, own in base.holdout.scores().items() if name != "model"]
    results += _against(against, base, table) if against else []
    tables = by or (() if against else recipe.compare or get_args(Comparison))
    variants = [(name, variant) for name in dict.fromkeys(tables) for variant in VARIANTS[name](searched)]
    jobs = (partial(_try, table, *variant) for variant in variants)
    for _, (result, bundle) in sorted(run_jobs(jobs, len(variants), "Comparing"), key=lambda found: found[0]):
        size = len(archive.pack(bundle.entries)) / 1000
        results.append(dataclasses.replace(result, gateway_us=gateway_cost(bundle, table), file_kb=size))
    return base, results


def _try(table: Table, name: str, variant: Variant) -> tuple[Result, Bundle]:
    began, trained = time.perf_counter(), trial(table, variant.recipe, variant.selection)
    fold_rmse = trained.tuning.error * float(trained.bundle.member_arrays()[0]["y_scaling"][1])
    return Result(
        name, variant.label, trained.holdout.scores()["model"], fold_rmse, time.perf_counter() - began
    ), trained.bundle


def _against(old: Bundle, base: Trained, table: Table) -> list[Result]:
    """Both on the rows of the last fifth that both can estimate, and that the old model did not learn from."""
    check_successor(old, base.bundle)
    if old.spec.grid.period != base.bundle.spec.grid.period:
        period = format_duration(old.spec.grid.period)
        raise InputError(f"model {old.id} has another period; give --period {period} to compare like with like.")
    new, found, training = base.holdout.estimates, predict(old, table), old.manifest.training
    values = {f"old, {old.id}": at_times(found.time, found.value, new.time), "retrained": new.value}
    rows = np.isfinite([*values.values(), base.holdout.measured]).all(axis=0)
    if training:
        rows &= (new.time < training.first) | (new.time > training.last)
    if not rows.any():
        raise InputError(f"the last fifth of {table.name} has no row that is new to model {old.id}; give later data.")
    return [Result("against", name, score(own[rows], base.holdout.measured[rows])) for name, own in values.items()]


def gateway_cost(bundle: Bundle, table: Table) -> float:
    """The median microseconds for the whole sensor to take one sample and give its estimate."""
    sensor, spent = sensor_for(bundle, table), []
    rows = table[-TIMED_ROWS:].columns(sensor.tags)
    for i, values in enumerate(rows):
        stamp, began = sensor.grid.phase + i * sensor.step, time.perf_counter()
        sensor.take(stamp, values)
        spent.append(time.perf_counter() - began)
    return float(np.median(spent[len(spent) // 2 :]) * 1e6)


def _with_model(recipe: Recipe, model: str, **changes: Any) -> Recipe:
    # The papers' RNN shares their LSTM's settings; other families' settings only happen to share names.
    shared, own = model == recipe.model or {model, recipe.model} <= set(RECURRENT), family(model)
    settings = {key: value for key, value in recipe.settings.items() if shared and key in own.settings}
    steps = None if own.sequential and recipe.steps == 1 else recipe.steps
    return replace(recipe, model=model, settings=settings, steps=steps, **changes)


def _by_model(base: Trained) -> Iterator[Variant]:
    for name in base.recipe.rivals or [
        name for name in ("auto", *FAMILIES) if name not in RECURRENT or name == base.recipe.model
    ]:
        yield Variant(name, _with_model(base.recipe, name), base.selection)
    if base.recipe.model in RECURRENT and len(base.selection.tags) < len(base.selection.ranked):
        everything = base.selection.top(len(base.selection.ranked), base.searched.dataset)
        yield Variant(f"{base.recipe.model}, unselected", base.recipe, everything)


def _by_optimiser(base: Trained) -> Iterator[Variant]:
    """With patience as long as the budget, so that each spends the same."""
    weights = min(base.recipe.weight_evaluations, EQUAL_EVALUATIONS * 5)
    equal = {
        "evaluations": EQUAL_EVALUATIONS,
        "weight_evaluations": weights,
        "patience": max(weights, EQUAL_EVALUATIONS),
    }
    for method in METHODS:
        if method != "grid" or not weights:  # no grid can span the hidden weights
            yield Variant(method, _with_model(base.recipe, "textbook-relm", search=method, **equal), base.selection)


def _by_prefix(base: Trained) -> Iterator[Variant]:
    dataset, recipe = base.searched.dataset, base.recipe
    for size in range(1, min(len(base.selection.ranked), max(MAX_PREFIXES, len(base.selection.tags))) + 1):
        label = f"{size}: +{base.selection.ranked[size - 1]}"
        yield Variant(label, recipe, base.selection.top(size, dataset))


def _by_weight_tuning(base: Trained) -> Iterator[Variant]:
    for label, budget in (
        ("random weights", 0),
        ("tuned weights", base.recipe.weight_evaluations or WEIGHT_EVALUATIONS),
    ):
        yield Variant(label, _with_model(base.recipe, "textbook-relm", weight_evaluations=budget), base.selection)


def _by_alignment(base: Trained) -> Iterator[Variant]:
    for label, align in (("no dead times", False), ("dead times", True)):
        yield Variant(label, replace(base.recipe, align=align), None)


def _by_training_size(base: Trained) -> Iterator[Variant]:
    rows, recipe = 4 * len(base.holdout.measured), base.recipe
    for share in HISTORY_SHARES:
        if share * rows > 2 * MIN_TARGET_ROWS:
            for name in recipe.rivals or [recipe.model]:
                own = recipe if name == recipe.model else _with_model(recipe, name)
                yield Variant(f"{name}, newest {share:.0%}", replace(own, history_share=share), base.selection)


VARIANTS: dict[Comparison, Callable[[Trained], Iterator[Variant]]] = {
    "model": _by_model,
    "optimiser": _by_optimiser,
    "prefix": _by_prefix,
    "weight-tuning": _by_weight_tuning,
    "alignment": _by_alignment,
    "training-size": _by_training_size,
}
