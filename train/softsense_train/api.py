"""The functions of the Python API. Each takes a data frame wherever it takes a table. See docs/python.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import Estimates
from softsense.sensor.upkeep import Upkeep
from softsense_train.frames import Frame, library_of, read_frame, references_in_frame, to_frame
from softsense_train.historian import reader
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.table import Table
from softsense_train.recipe import Comparison, Recipe
from softsense_train.replaying import predict as predict_table
from softsense_train.report.comparison import ComparisonResult
from softsense_train.tools import compare as comparing
from softsense_train.tools import inspect as inspecting
from softsense_train.tools.what_if import answer
from softsense_train.training import pipeline


def read(paths: str | Path | Sequence[str | Path] | Frame, options: ReadOptions | None = None) -> Table:
    """Read one or more exports, or a data frame."""
    return read_frame(paths, options or ReadOptions()) if library_of(paths) else reader.read(paths, options)


def train(table: Table | Frame, recipe: Recipe, journal: Path | None = None, estimator: Any = None) -> pipeline.Trained:
    """Train a sensor. With a scikit-learn `estimator`, a model of that class and those parameters is fitted."""
    if estimator is not None:
        from softsense_train.models.estimator import described  # Most of scikit-learn is slow to load.

        recipe = replace(recipe, model="sklearn", estimator=described(estimator))
    return pipeline.train(_as_table(table, recipe.read_options), recipe, journal)


def predict(
    bundle: Bundle,
    table: Table | Frame,
    references: Sequence[Reference] | Frame = (),
    update_every: int | None = None,
    upkeep: Upkeep | None = None,
    options: ReadOptions | None = None,
    *,
    ahead: int = 0,
    explain: bool = False,
) -> Estimates | Frame:
    """Replay history through a model. A frame is read by the `options`, and gives a frame of the same library.

    With `ahead`, each row is the forecast for that lead. With `explain`, each input's effect comes too.
    """
    options = options or ReadOptions()
    library = library_of(table)
    if not isinstance(table, Table) and library and not options.mode_columns:
        options = replace(
            options, mode_columns=tuple(mode.tag for mode in bundle.spec.modes if mode.tag in table.columns)
        )
    if library_of(references):
        references = references_in_frame(references, options, bundle.spec.output.tag)
    history = _as_table(table, options)
    estimates = predict_table(bundle, history, references, update_every, upkeep, ahead=ahead, explain=explain)
    return to_frame(estimates, library, bundle.spec.horizon + ahead, bundle.id) if library else estimates


def what_if(
    bundle: Bundle, table: Table | Frame, changes: Mapping[str, str | float], options: ReadOptions | None = None
) -> answer.WhatIf:
    """Say how the estimate answers lasting changes, such as `{"O2": -0.5, "load": "+10%"}`, over a history."""
    return answer.what_if(bundle, _as_table(table, options or ReadOptions()), changes)


def compare(
    table: Table | Frame,
    recipe: Recipe,
    by: Sequence[Comparison] = (),
    journal: Path | None = None,
    against: Bundle | None = None,
) -> tuple[pipeline.Trained, list[ComparisonResult]]:
    """Train the recipe and its variations, and give it with all their scores."""
    return comparing.compare(_as_table(table, recipe.read_options), recipe, by, journal, against)


def inspect(table: Table | Frame) -> inspecting.Inspection:
    """Summarise a history, to show whether it was read as it was meant."""
    return inspecting.inspect(_as_table(table, ReadOptions()))


def _as_table(data: Table | Frame, options: ReadOptions) -> Table:
    if isinstance(data, Table):
        return data
    if not library_of(data):
        raise InputError(
            f"the data is a {type(data).__name__}; give a Table from `read`, or a pandas or polars DataFrame."
        )
    return read_frame(data, options)
