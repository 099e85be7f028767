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
from softsense.toml_records import convert_value
from softsense_train.analysis.inputs import Choice
from softsense_train.jobs import run_jobs
from softsense_train.members import member_problem, tune_members
from softsense_train.models import family
from softsense_train.recipe import Count, Recipe, Steps
from softsense_train.study import Study

MOST_POINTS = 5_000

Point = Mapping[str, int | float]
Stage = Sequence[tuple[Point, float]]  # each point, with its RMSE on forward folds in the target's units


@dataclass(frozen=True)
class Settled:
    study: Study  # its recipe has the best point filled in
    choice: Choice
    stages: tuple[Stage, ...] = ()

    def at(self, point: Point) -> "Settled":
        recipe, choice, settings = self.study.recipe, self.choice, dict(point)
        if "inputs" in settings:
            choice = choice.top(convert_value(settings.pop("inputs"), Count, "grid", "inputs"), self.study)
        steps = convert_value(settings.pop("steps"), Steps, "grid", "steps") if "steps" in settings else recipe.steps
        recipe = msgspec.structs.replace(recipe, steps=steps, settings={**recipe.settings, **settings})
        return Settled(self.study.with_recipe(recipe), choice, self.stages)


def settle(study: Study, choice: Choice, journal: Path | None = None) -> Settled:
    """Go through the stages in turn, each a full cross of its values, keeping the best point of each.

    Every score is added to the `journal` as it arrives, so an interrupted search takes up where it stopped.
    """
    settled = Settled(study, choice)
    for stage in _stages(study.recipe, choice):
        points = [dict(zip(stage, values, strict=True)) for values in product(*stage.values())]
        if len(points) > MOST_POINTS:
            raise InputError(f"a stage of the grid has {len(points):,} points; the limit is {MOST_POINTS:,}.")
        scored = list(zip(points, _errors([settled.at(point) for point in points], journal), strict=True))
        best = settled.at(min(scored, key=lambda entry: entry[1])[0])
        settled = Settled(best.study, best.choice, (*settled.stages, scored))
    return settled


def _stages(recipe: Recipe, choice: Choice) -> Iterator[dict[str, Sequence[int | float]]]:
    most = len(choice.tags)
    if recipe.selection == "prefix" and not any("inputs" in stage for stage in recipe.grid):
        yield {"inputs": range(1, most + 1)}
    for stage in recipe.grid:
        yield {
            key: sorted({min(v, most) for v in values}) if key == "inputs" else values for key, values in stage.items()
        }


def _errors(trials: Sequence[Settled], journal: Path | None) -> list[float]:
    study = trials[0].study
    data = sha256(b"".join(part.tobytes() for part in (study.rows.time, study.rows.values, study.target))).hexdigest()
    keys = [sha256(repr((__version__, data, own.choice.tags, own.study.recipe)).encode()).hexdigest() for own in trials]
    known = _read_journal(journal)
    waiting = {key: trial for key, trial in zip(keys, trials, strict=True) if key not in known}
    slow, order = family(study.recipe.model).recurrent, list(waiting)
    jobs = (partial(_error, trial) for trial in waiting.values())
    for number, error in run_jobs(jobs, len(waiting), "Searching the grid", slow):
        known[order[number]] = error
        if journal:
            with journal.open("a", encoding="ascii") as file:
                file.write(f"\n{order[number]} {error!r};")
    return [known[key] for key in keys]


def _error(trial: Settled) -> float:
    family(trial.study.recipe.model)  # its libraries must be loaded for the limit to reach them
    with threadpool_limits(1):
        problem = member_problem(trial.study, trial.choice)
        return tune_members(problem, trial.study.recipe)[1].error * float(problem.y_scaling[1])


def _read_journal(journal: Path | None) -> dict[str, float]:
    """A line that a kill cut short lacks its semicolon, and is passed over."""
    text = journal.read_text(encoding="ascii", errors="replace") if journal and journal.exists() else ""
    return {key: float(error) for key, error in re.findall(r"(?m)^(\w{64}) (\d+\.?\d*(?:e[-+]\d+)?);$", text)}
