"""A recipe's grid search over the number of inputs, the time steps and settings. Each point is tuned and scored."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import product
from pathlib import Path

from msgspec import structs
from threadpoolctl import threadpool_limits

from softsense.errors import InputError
from softsense.settings.toml import convert_value
from softsense_train.dataset.dataset import Dataset
from softsense_train.models import family
from softsense_train.parallel import run_jobs
from softsense_train.recipe import Count, Recipe, Steps
from softsense_train.selection.choose import Selection
from softsense_train.training.members import member_matrix, tune_members
from softsense_train.training.signed_inputs import fit_sign_constrained

JOURNAL_VERSION = "0.1.0"  # the last release that changed how a point is scored
MAX_POINTS = 5_000  # in one stage; more is surely a mistake in the recipe

Point = Mapping[str, int | float]
Stage = Sequence[tuple[Point, float]]  # each point, with its cross-validated RMSE in the target's units

# A journal has one line for each point: its key and its error. A line that a kill cut short lacks the semicolon.
_JOURNAL_LINE = re.compile(r"(?m)^(\w{64}) (\d+\.?\d*(?:e[-+]\d+)?);$")


@dataclass(frozen=True)
class GridResult:
    dataset: Dataset  # its recipe has the best point filled in
    selection: Selection
    stages: tuple[Stage, ...] = ()

    def at(self, point: Point) -> "GridResult":
        """Give the same with a point's values filled in."""
        recipe = self.dataset.recipe
        selection = self.selection
        steps = recipe.steps
        settings = dict(recipe.settings)
        for key, value in point.items():
            if key == "inputs":
                selection = selection.top(convert_value(value, Count, "grid", key), self.dataset)
            elif key == "steps":
                steps = convert_value(value, Steps, "grid", key)
            else:
                settings[key] = value
        dataset = self.dataset.with_recipe(structs.replace(recipe, steps=steps, settings=settings))
        return GridResult(dataset, selection, self.stages)


def grid_search(dataset: Dataset, selection: Selection, journal: Path | None = None) -> GridResult:
    """Go through the recipe's stages in turn, each a full cross of its values, and keep the best point of each.

    Every score is added to the `journal` as it arrives, so an interrupted search takes up where it stopped. Most
    recipes have no grid, and come back as they are.
    """
    result = GridResult(dataset, selection)
    for values_by_key in _stages(dataset.recipe, selection):
        points = [dict(zip(values_by_key, values, strict=True)) for values in product(*values_by_key.values())]
        if len(points) > MAX_POINTS:
            raise InputError(f"a stage of the grid has {len(points):,} points; the limit is {MAX_POINTS:,}.")
        errors = _score_all([result.at(point) for point in points], journal)
        stage = list(zip(points, errors, strict=True))
        best_point, _ = min(stage, key=lambda scored: scored[1])
        result = replace(result.at(best_point), stages=(*result.stages, stage))
    return result


def _stages(recipe: Recipe, selection: Selection) -> Iterator[dict[str, Sequence[int | float]]]:
    available = len(selection.tags)
    if recipe.selection == "prefix" and not any("inputs" in stage for stage in recipe.grid):
        yield {"inputs": range(1, available + 1)}
    for stage in recipe.grid:
        values_by_key: dict[str, Sequence[int | float]] = dict(stage)
        if "inputs" in stage:
            values_by_key["inputs"] = sorted({min(count, available) for count in stage["inputs"]})
        yield values_by_key


def _score_all(trials: Sequence[GridResult], journal: Path | None) -> list[float]:
    """Give each trial's error, from the journal where it is there, and else by tuning it."""
    dataset = trials[0].dataset
    data_hash = _hash_data(dataset)
    keys = [_journal_key(data_hash, trial) for trial in trials]
    errors = _read_journal(journal)
    waiting = {key: trial for key, trial in zip(keys, trials, strict=True) if key not in errors}
    waiting_keys = list(waiting)
    jobs = (partial(_score, trial) for trial in waiting.values())
    is_slow = family(dataset.recipe.model).recurrent
    for number, error in run_jobs(jobs, len(waiting), "Searching the grid", slow=is_slow):
        key = waiting_keys[number]
        errors[key] = error
        if journal:
            with journal.open("a", encoding="ascii") as file:
                file.write(f"\n{key} {error!r};")
    return [errors[key] for key in keys]


def _score(trial: GridResult) -> float:
    """Give the cross-validated RMSE of one point, in the target's units. This may run in another process."""
    dataset = trial.dataset
    family(dataset.recipe.model)  # Its libraries must be loaded for the limit to reach them.
    with threadpool_limits(1):
        matrix = member_matrix(dataset, trial.selection, fit_sign_constrained(dataset, trial.selection))
        _, tuning = tune_members(matrix, dataset.recipe)
        return tuning.error * float(matrix.y_scaling[1])


def _hash_data(dataset: Dataset) -> str:
    arrays = (dataset.rows.time, dataset.rows.values, dataset.target)
    return sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def _journal_key(data_hash: str, trial: GridResult) -> str:
    """Hash all that decides a point's score, so that a journal of other data or another recipe is never used."""
    return sha256(repr((JOURNAL_VERSION, data_hash, trial.selection.tags, trial.dataset.recipe)).encode()).hexdigest()


def _read_journal(journal: Path | None) -> dict[str, float]:
    if journal is None or not journal.exists():
        return {}
    text = journal.read_text(encoding="ascii", errors="replace")
    return {key: float(error) for key, error in _JOURNAL_LINE.findall(text)}
