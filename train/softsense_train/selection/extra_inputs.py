"""A second opinion on the inputs: every good candidate with long windows, less what the evidence does not bear out."""

from dataclasses import replace

import numpy as np

from softsense.sensor.spec import Feature
from softsense_train.dataset.dataset import Dataset
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.ard import steady_fit
from softsense_train.numerics.ard import Relevance
from softsense_train.selection.choose import Selection
from softsense_train.selection.dead_times import DeadTime

REACH, SHARP_REACH = 32, 3  # the second, of single rows around a dead time that the scan was sure of
DRIFT_ROWS = 300
MAX_ROWS = 20_000
MIN_PRESENT = 0.99
# A tag that selection passed over is one more to wire and to fail, so its effect must be this many standard errors.
MIN_CLEARANCE = 4.5
MIN_WINDOW_SHARE = 0.05  # of the prior spread of its tag's strongest window


def extra_features(dataset: Dataset, selection: Selection) -> tuple[Feature, ...]:
    """Of the chosen tags, and of any others that earn a place. One that follows the target earns none here."""
    recipe, scored = dataset.recipe, np.isfinite(dataset.target)
    free = recipe.selection == "auto" and not recipe.most_inputs
    others = [
        tag
        for tag in selection.ranked * free
        if not selection.dead_times[tag].follows and np.isfinite(dataset.column(tag)[scored]).mean() >= MIN_PRESENT
    ]
    tags = [tag for tag in dataset.eligible if tag in (*selection.tags, *others)]
    reach = max(selection.reach, min(REACH, len(dataset.rows) // 10))
    # A short dead time is left for the fit to find, so that this opinion does not share the first one's mistakes.
    lags = {
        tag: DeadTime(dataset.earliest_lag(tag) if 2 * own.lag <= reach else own.lag)
        for tag, own in selection.dead_times.items()
    }
    features = replace(selection, tags=tuple(tags), reach=reach, dead_times=lags).features(dataset)
    sharp = replace(selection, tags=tuple(tag for tag in tags if selection.dead_times[tag].sure), reach=SHARP_REACH)
    features = tuple(dict.fromkeys((*features, *sharp.features(dataset))))
    matrix = replace(dataset.rough_matrix(tags, features, MAX_ROWS), high_pass_rows=DRIFT_ROWS)
    found = steady_fit(matrix, matrix.x, matrix.y)
    while weak := _weakest(matrix, found, selection):
        matrix = matrix.of([feature for feature in matrix.features if feature.tag not in weak])
        found = steady_fit(matrix, matrix.x, matrix.y, found.rows)
    spreads, kept = np.sqrt(found.variances * (found.weights != 0)), []
    for tag in matrix.tags:
        own = np.flatnonzero([feature.tag == tag for feature in matrix.features])
        kept += [i for i in own if i == own[0] or spreads[i] > MIN_WINDOW_SHARE * spreads[own].max()]
    return tuple(matrix.features[i] for i in kept if matrix.features[i].tag not in recipe.manipulated)


def _weakest(matrix: DesignMatrix, found: Relevance, selection: Selection) -> list[str]:
    """The worse half of the tags that fall short: of two that say the same, one then comes into its own."""
    clearance = {}
    for tag in (tag for tag in matrix.tags if tag not in selection.tags):
        own = np.flatnonzero([feature.tag == tag for feature in matrix.features] & (found.weights != 0))
        clearance[tag] = float(
            found.weights[own] @ np.linalg.solve(found.posterior[np.ix_(own, own)], found.weights[own])
        )
    short = sorted((tag for tag in clearance if clearance[tag] < MIN_CLEARANCE**2), key=lambda tag: clearance[tag])
    return short[: max(-(-len(short) // 2), sum(own < 1 for own in clearance.values()))]
