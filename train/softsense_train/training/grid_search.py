"""Settling a recipe's grid: the number of inputs, the time steps and settings, each scored by the tuned model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import product
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

from softsense import __version__
from softsense.errors import InputError
from softsense.settings.toml import convert_value
from softsense_train.dataset.dataset import Dataset
from softsense_train.models import family
from softsense_train.parallel import run_jobs
from softsense_train.recipe import Count, Recipe, Steps
from softsense_train.selection.choose import Selection
from softsense_train.training.ensemble import member_matrix, tune_members

MAX_POINTS = 5_000

Point = Mapping[str, int | float]
Stage = Sequence[tuple[Point, float]]  # each point, with its RMSE on forward folds in the target's units


@dataclass(frozen=True)
class GridResult:
    dataset: Dataset  # its recipe has the best point filled in
    selection: Selection
    stages: tuple[Stage, ...] = ()

    def at(self, point: Point) -> "GridResult":
        recipe, selection, settings = self.dataset.recipe, self.selection, dict(point)
        if "inputs" in settings:
            selection = selection.top(convert_value(settings.pop("inputs"), Count, "grid", "inputs"), self.dataset)
        steps = convert_value(settings.pop("steps"), Steps, "grid", "steps") if "steps" in settings else recipe.steps
        recipe = msgspec.structs.replace(recipe, steps=steps, settings={**recipe.settings, **settings})
        return GridResult(self.dataset.with_recipe(recipe), selection, self.stages)


def grid_search(dataset: Dataset, selection: Selection, journal: Path | None = None) -> GridResult:
    """Go through the stages in turn, each a full cross of its values, keeping the best point of each.

    Every score is added to the `journal` as it arrives, so an interrupted search takes up where it stopped.
    """
    searched = GridResult(dataset, selection)
    for stage in _stages(dataset.recipe, selection):
        points = [dict(zip(stage, values, strict=True)) for values in product(*stage.values())]
        if len(points) > MAX_POINTS:
            raise InputError(f"a stage of the grid has {len(points):,} points; the limit is {MAX_POINTS:,}.")
        scored = list(zip(points, _errors([searched.at(point) for point in points], journal), strict=True))
        best = searched.at(min(scored, key=lambda entry: entry[1])[0])
        searched = GridResult(best.dataset, best.selection, (*searched.stages, scored))
    return searched


def _stages(recipe: Recipe, selection: Selection) -> Iterator[dict[str, Sequence[int | float]]]:
    most = len(selection.tags)
    if recipe.selection == "prefix" and not any("inputs" in stage for stage in recipe.grid):
        yield {"inputs": range(1, most + 1)}
    for stage in recipe.grid:
        yield {
            key: sorted({min(v, most) for v in values}) if key == "inputs" else values for key, values in stage.items()
        }


def _errors(trials: Sequence[GridResult], journal: Path | None) -> list[float]:
    dataset = trials[0].dataset
    data = sha256(
        b"".join(part.tobytes() for part in (dataset.rows.time, dataset.rows.values, dataset.target))
    ).hexdigest()
    keys = [
        sha256(repr((__version__, data, own.selection.tags, own.dataset.recipe)).encode()).hexdigest() for own in trials
    ]
    known = _read_journal(journal)
    waiting = {key: trial for key, trial in zip(keys, trials, strict=True) if key not in known}
    slow, order = family(dataset.recipe.model).recurrent, list(waiting)
    jobs = (partial(_error, trial) for trial in waiting.values())
    for number, error in run_jobs(jobs, len(waiting), "Searching the grid", slow):
        known[order[number]] = error
        if journal:
            with journal.open("a", encoding="ascii") as file:
                file.write(f"\n{order[number]} {error!r};")
    return [known[key] for key in keys]


def _error(trial: GridResult) -> float:
    family(trial.dataset.recipe.model)  # its libraries must be loaded for the limit to reach them
    with threadpool_limits(1):
        matrix = member_matrix(trial.dataset, trial.selection)
        return tune_members(matrix, trial.dataset.recipe)[1].error * float(matrix.y_scaling[1])


def _read_journal(journal: Path | None) -> dict[str, float]:
    """A line that a kill cut short lacks its semicolon, and is passed over."""
    text = journal.read_text(encoding="ascii", errors="replace") if journal and journal.exists() else ""
    return {key: float(error) for key, error in re.findall(r"(?m)^(\w{64}) (\d+\.?\d*(?:e[-+]\d+)?);$", text)}
