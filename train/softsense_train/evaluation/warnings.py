"""What the engineer should know before trusting a model, in plain words."""

import json
from collections.abc import Iterator, Mapping, Sequence

from softsense.bundle import Bundle
from softsense.text.table import format_cell
from softsense.times import format_duration
from softsense_train.dataset.dataset import Dataset
from softsense_train.evaluation.holdout import Holdout
from softsense_train.selection.candidates import SMOOTHED_TARGET, TWIN
from softsense_train.selection.choose import Selection

MIN_COVERED = 0.8  # Slow errors make a short test's cover scatter, so only a clear shortfall from 95% is worth a word.
MAX_NAMED_TAGS = 5
_LOOKS_LIKE = {TWIN: "the target under another name", SMOOTHED_TARGET: "the target's own smoothed past"}


def twins(selection: Selection) -> tuple[str, ...]:
    """Give the tags that were left out as the target under another name, or as its smoothed past."""
    return tuple(tag for tag, cause in selection.left_out.items() if cause in _LOOKS_LIKE)


def about_twins(selection: Selection, holdout: Holdout, with_twins: Holdout | None) -> Iterator[str]:
    if not with_twins:
        return
    r2_with = format_cell(with_twins.scores()["model"].r2)
    r2_without = format_cell(holdout.scores()["model"].r2)
    for cause, likeness in _LOOKS_LIKE.items():
        tags = [tag for tag in twins(selection) if selection.left_out[tag] == cause]
        if not tags:
            continue
        yield (
            f"{_named(tags)} looks like {likeness}, and would fail with the analyser, "
            f"so it was left out. R2 is {r2_with} with it and {r2_without} without. If it is a separate instrument or "
            "a true cause, train again with --keep."
        )


def about_closed_loops(dataset: Dataset, selection: Selection, dosed: Sequence[str]) -> Iterator[str]:
    """`dosed` are the candidates that seem to be dosed in answer to the target."""
    for tag in (tag for tag in dosed if tag in selection.tags):
        lag = format_duration(selection.dead_times[tag].follows * dataset.grid.period)
        yield (
            f"The input {tag!r} follows the target by {lag}, as in a closed loop, so the model may have its effect "
            "backwards. Before dosing by this sensor, give --manipulated or --exclude."
        )
    unused = [tag for tag in dosed if tag not in selection.tags]
    if unused:
        yield f"{_named(unused)} follows the target, as in a closed loop. It is not an input."


def about_kept_tags(bundle: Bundle, kept: Sequence[str], selection: Selection) -> Iterator[str]:
    """Name the tags that `--keep` allowed, but that are not in the model."""
    used = {entry.tag for entry in bundle.spec.used}
    for tag in kept:
        if tag in used:
            continue
        if tag in selection.dead_times:
            yield f"{tag!r} was kept, but adds too little to be chosen. To make it an input anyway, give --force."
        else:
            cause = selection.left_out.get(tag, "is excluded, not on the PLC or the target")
            yield f"{tag!r} was kept, but is not an input, since it {cause}."


def about_stops(dataset: Dataset) -> Iterator[str]:
    stops = dataset.stops
    if stops:
        tag = stops.tag if stops.tag.isidentifier() else json.dumps(stops.tag, ensure_ascii=False)
        yield (
            f"The plant seems to have been stopped in {stops.rows.mean():.0%} of the rows, so they were left out. For "
            f"the sensor to say `not_running` then, train again with --running-when '{tag} > {stops.threshold:g}'."
        )


def about_signs(bundle: Bundle, signs: Mapping[str, str]) -> Iterator[str]:
    """Name the inputs that showed no effect of their declared sign, or no clear gain. Their member is the last."""
    if not signs:
        return
    features = bundle.spec.members[-1].features
    weights = bundle.member_arrays()[-1]["weights"]
    acting = {feature.tag for feature, weight in zip(features, weights, strict=True) if weight}
    for tag, sign in signs.items():
        if tag not in acting:
            yield f"The history shows no {sign} effect of {tag!r}, so the model has none. A step test would reveal it."
        if refusal := bundle.spec.hidden_gain(tag):
            yield f"The model can give no advice. {refusal}"


def about_scores(holdout: Holdout) -> Iterator[str]:
    scores = holdout.scores()
    model_rmse = scores["model"].rmse
    if model_rmse is None:
        yield "The test data has no row with both a usable target and an estimate, so the model is untested there."
    for name, score in scores.items():
        if name != "pls" and model_rmse is not None and score.rmse is not None and score.rmse < model_rmse:
            yield (
                f"On the test data, the {name} did better than the model: "
                f"RMSE {score.rmse:.4g} against {model_rmse:.4g}."
            )
    covered = holdout.covered()
    if covered is not None and covered < MIN_COVERED:
        yield f"The 95% interval held only {covered:.0%} of the test data. If the plant drifts, give it references."


def about_limit(holdout: Holdout, limit: float | None) -> Iterator[str]:
    if limit is None:
        return
    counts = holdout.exceedances(limit)
    if counts.caught + counts.missed:
        result = f"{counts.caught} rows over it were caught and {counts.missed} missed"
    else:
        result = "it was never passed, so nothing shows that an exceedance would be caught"
    yield (
        f"Against the limit of {limit:g} on the test data, {result}. There were {counts.false_alarms} false alarms, "
        f"and the highest value tested was {format_cell(counts.highest_tested)}."
    )


def _named(tags: Sequence[str]) -> str:
    names = ", ".join(map(repr, tags[:MAX_NAMED_TAGS]))
    if len(tags) > MAX_NAMED_TAGS:
        names += f" and {len(tags) - MAX_NAMED_TAGS} more"
    return f"Each of {names}" if len(tags) > 1 else names
