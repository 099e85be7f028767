"""A second opinion on the inputs: every good candidate with long windows, less what the evidence does not bear out."""

from dataclasses import replace

import numpy as np

from softsense.sensor.spec import Feature
from softsense_train.analysis.dead_times import DeadTime
from softsense_train.analysis.inputs import Choice
from softsense_train.models.ard import steady_fit
from softsense_train.problem import Problem
from softsense_train.relevance import Relevance
from softsense_train.study import Study

REACH, SHARP_REACH = 32, 3  # the second, of single rows around a dead time that the scan was sure of
DRIFT_ROWS = 300
MOST_ROWS = 20_000
LEAST_PRESENT = 0.99
# A tag that selection passed over is one more to wire and to fail, so its effect must be this many standard errors.
LEAST_CLEARANCE = 4.5
LEAST_WINDOW_SHARE = 0.05  # of the prior spread of its tag's strongest window


def wider_features(study: Study, choice: Choice) -> tuple[Feature, ...]:
    """Of the chosen tags, and of any others that earn a place. One that follows the target earns none here."""
    recipe, scored = study.recipe, np.isfinite(study.target)
    free = recipe.selection == "auto" and not recipe.most_inputs
    others = [
        tag
        for tag in choice.ranked * free
        if not choice.dead_times[tag].follows and np.isfinite(study.column(tag)[scored]).mean() >= LEAST_PRESENT
    ]
    tags = [tag for tag in study.eligible if tag in (*choice.tags, *others)]
    reach = max(choice.reach, min(REACH, len(study.rows) // 10))
    # A short dead time is left for the fit to find, so that this opinion does not share the first one's mistakes.
    lags = {
        tag: DeadTime(study.earliest_lag(tag) if 2 * own.lag <= reach else own.lag)
        for tag, own in choice.dead_times.items()
    }
    features = replace(choice, tags=tuple(tags), reach=reach, dead_times=lags).features(study)
    sharp = replace(choice, tags=tuple(tag for tag in tags if choice.dead_times[tag].sure), reach=SHARP_REACH)
    features = tuple(dict.fromkeys((*features, *sharp.features(study))))
    problem = replace(study.rough_problem(tags, features, MOST_ROWS), drift=DRIFT_ROWS)
    found = steady_fit(problem, problem.x, problem.y)
    while weak := _weakest(problem, found, choice):
        problem = problem.of([feature for feature in problem.features if feature.tag not in weak])
        found = steady_fit(problem, problem.x, problem.y, found.rows)
    spreads, kept = np.sqrt(found.variances * (found.weights != 0)), []
    for tag in problem.tags:
        own = np.flatnonzero([feature.tag == tag for feature in problem.features])
        kept += [i for i in own if i == own[0] or spreads[i] > LEAST_WINDOW_SHARE * spreads[own].max()]
    return tuple(problem.features[i] for i in kept if problem.features[i].tag not in recipe.manipulated)


def _weakest(problem: Problem, found: Relevance, choice: Choice) -> list[str]:
    """The worse half of the tags that fall short: of two that say the same, one then comes into its own."""
    clearance = {}
    for tag in (tag for tag in problem.tags if tag not in choice.tags):
        own = np.flatnonzero([feature.tag == tag for feature in problem.features] & (found.weights != 0))
        clearance[tag] = float(
            found.weights[own] @ np.linalg.solve(found.posterior[np.ix_(own, own)], found.weights[own])
        )
    short = sorted((tag for tag in clearance if clearance[tag] < LEAST_CLEARANCE**2), key=lambda tag: clearance[tag])
    return short[: max(-(-len(short) // 2), sum(own < 1 for own in clearance.values()))]
