"""What the engineer should know before trusting a model, in plain words."""

from collections.abc import Iterator, Mapping

import numpy as np

from softsense.bundle.manifest import Exceedances
from softsense.text.table import format_cell
from softsense.times import format_duration
from softsense_train.dataset.dataset import Dataset
from softsense_train.evaluation.holdout import Holdout
from softsense_train.selection.candidates import TWIN
from softsense_train.selection.choose import Selection

MIN_COVERED = 0.8
MAX_NAMED = 5


def twins(selection: Selection) -> tuple[str, ...]:
    return tuple(tag for tag, cause in selection.left_out.items() if cause == TWIN)


def closed_loop(dataset: Dataset, selection: Selection) -> tuple[str, ...]:
    """The inputs that follow the target, and whose sign is not declared."""
    return tuple(
        tag for tag in selection.tags if selection.dead_times[tag].follows and tag not in dataset.recipe.manipulated
    )


def exceedances(holdout: Holdout, limit: float | None) -> Exceedances | None:
    """A row without an estimate misses its exceedance."""
    if limit is None:
        return None
    known, over, alarmed = np.isfinite(holdout.measured), holdout.measured > limit, holdout.estimates.value > limit
    highest = float(holdout.measured[known].max()) if known.any() else None
    return Exceedances(
        limit, int((over & alarmed).sum()), int((over & ~alarmed).sum()), int((known & ~over & alarmed).sum()), highest
    )


def warnings(
    dataset: Dataset, selection: Selection, holdout: Holdout, with_twins: Holdout | None, dead: Mapping[str, str]
) -> Iterator[str]:
    """`dead` holds the manipulated tags that showed no effect of their declared sign."""
    scores, recipe = holdout.scores(), dataset.recipe
    if with_twins:
        yield (
            f"{_named(twins(selection))} looks like the target under another name, and would fail with the analyser, "
            "so it was "
            f"left out. R2 is {format_cell(with_twins.scores()['model'].r2)} with it and "
            f"{format_cell(scores['model'].r2)} "
            "without. If it is a separate instrument or a true cause, train again with --keep."
        )
    following = [tag for tag, found in selection.dead_times.items() if found.follows and tag not in recipe.manipulated]
    for tag in closed_loop(dataset, selection):
        yield (
            f"The input {tag!r} follows the target by "
            f"{format_duration(selection.dead_times[tag].follows * dataset.grid.period)}, as in a "
            "closed loop, so the model may have its effect backwards. Before dosing by this sensor, give "
            "--manipulated or --exclude."
        )
    if unused := [tag for tag in following if tag not in selection.tags]:
        yield f"{_named(unused)} follows the target, as in a closed loop. It is no input."
    for tag, sign in dead.items():
        yield f"The history shows no {sign} effect of {tag!r}, so the model has none. A step test would reveal it."
    model = scores["model"].rmse
    for name, own in scores.items():
        if name != "pls" and model is not None and own.rmse is not None and own.rmse < model:
            yield f"On the last fifth, the {name} did better than the model: RMSE {own.rmse:.4g} against {model:.4g}."
    if (covered := holdout.covered()) is not None and covered < MIN_COVERED:
        yield f"The 95% interval held only {covered:.0%} of the last fifth. If the plant drifts, correct by references."
    if found := exceedances(holdout, recipe.limit):
        counts = (
            f"{found.caught} rows over it were caught and {found.missed} missed"
            if found.caught + found.missed
            else "it was never passed, so nothing shows that an exceedance would be caught"
        )
        yield (
            f"Against the limit of {found.limit:g} on the last fifth, {counts}. There were {found.false_alarms} "
            "false alarms, "
            f"and the highest value tested was {format_cell(found.highest_tested)}."
        )


def _named(tags: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(tags) - MAX_NAMED} more" if len(tags) > MAX_NAMED else ""
    return ("Each of " if len(tags) > 1 else "") + ", ".join(map(repr, tags[:MAX_NAMED])) + more
