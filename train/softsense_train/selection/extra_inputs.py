"""A second opinion on the inputs, for `--model auto`.

It starts from every good candidate with long windows, and drops what an ARD fit does not bear out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softsense.arrays import Ints
from softsense.sensor.spec import Feature
from softsense_train.dataset.dataset import Dataset
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.numerics.ard import Relevance, fit_high_passed
from softsense_train.selection.choose import Selection
from softsense_train.selection.dead_times import DeadTime
from softsense_train.selection.windows import MAX_REACH_DIVISOR

LONG_REACH = 32  # rows; the fit fades the windows that it does not need
SHARP_REACH = 3  # single rows around a dead time that the scan was sure of
MIN_SURE = 0.5  # With few rows, luck alone gives peaks that are less sure than this.
DRIFT_ROWS = 300  # in the trailing mean that is taken off, so that no tag earns a place by matching slow drift
MAX_RELEVANCE_ROWS = 20_000  # spread evenly; this bounds the time for the repeated fits

# A tag that selection passed over is one more to wire and to fail, so it must meet both of these.
MIN_PRESENT_SHARE = 0.99  # of the rows that have a target
MIN_STANDARD_ERRORS = 4.5  # by which its effect differs from none
HOPELESS_WALD = 1  # a tag whose effect is within one standard error is dropped without another fit
MIN_WINDOW_SHARE = 0.05  # of the prior standard deviation of its tag's strongest window


def extra_features(dataset: Dataset, selection: Selection) -> tuple[Feature, ...]:
    """Give the windows that matter, of the chosen tags and of any others that earn a place.

    Tags with a sign take part in the fit, but give no feature, because they act only through their signed member.
    """
    offered = {*selection.tags, *_passed_over(dataset, selection)}
    tags = [tag for tag in dataset.eligible if tag in offered]
    matrix = dataset.rough_matrix(tags, _long_windows(dataset, selection, tags), MAX_RELEVANCE_ROWS)
    relevance = fit_high_passed(matrix.x, matrix.y, matrix.features, DRIFT_ROWS)
    while weak_tags := _weakest_tags(matrix, relevance, selection):
        matrix = matrix.of([feature for feature in matrix.features if feature.tag not in weak_tags])
        relevance = fit_high_passed(matrix.x, matrix.y, matrix.features, DRIFT_ROWS, relevance.independent_rows)
    features = _strong_windows(matrix, relevance)
    return tuple(feature for feature in features if feature.tag not in dataset.recipe.signs)


def _passed_over(dataset: Dataset, selection: Selection) -> list[str]:
    """Give the ranked tags that may have a second chance. One that follows the target has none."""
    if dataset.recipe.selection != "auto" or dataset.recipe.most_inputs:
        return []
    has_target = np.isfinite(dataset.target)
    return [
        tag
        for tag in selection.ranked
        if not selection.dead_times[tag].follows
        and np.isfinite(dataset.column(tag)[has_target]).mean() >= MIN_PRESENT_SHARE
    ]


def _long_windows(dataset: Dataset, selection: Selection, tags: Sequence[str]) -> tuple[Feature, ...]:
    reach = max(selection.reach, min(LONG_REACH, len(dataset.rows) // MAX_REACH_DIVISOR))
    # A short or doubtful dead time is left for the fit to find, so that it does not share the first opinion's mistakes.
    dead_times = {}
    for tag, dead_time in selection.dead_times.items():
        is_short = 2 * dead_time.lag <= reach
        is_doubtful = dead_time.sure < MIN_SURE and tag not in dataset.recipe.dead_time
        dead_times[tag] = DeadTime(dataset.earliest_lag(tag) if is_short or is_doubtful else dead_time.lag)
    long = replace(selection, tags=tuple(tags), reach=reach, dead_times=dead_times)
    sure_tags = tuple(tag for tag in tags if selection.dead_times[tag].sure)
    sharp = replace(selection, tags=sure_tags, reach=SHARP_REACH)
    return tuple(dict.fromkeys((*long.features(dataset), *sharp.features(dataset))))


def _weakest_tags(matrix: DesignMatrix, relevance: Relevance, selection: Selection) -> list[str]:
    """Give the worse half of the added tags that fall short, or all the hopeless ones if those are more.

    Two tags that say the same both look weak. Dropping only half lets one of them show its worth in the next fit.
    """
    wald = {tag: _wald_statistic(matrix, relevance, tag) for tag in matrix.tags if tag not in selection.tags}
    weak = sorted((tag for tag in wald if wald[tag] < MIN_STANDARD_ERRORS**2), key=lambda tag: wald[tag])
    hopeless_count = sum(statistic < HOPELESS_WALD for statistic in wald.values())
    return weak[: max((len(weak) + 1) // 2, hopeless_count)]


def _wald_statistic(matrix: DesignMatrix, relevance: Relevance, tag: str) -> float:
    """Give the squared distance of a tag's weights from zero, in standard errors."""
    columns = _columns_of(matrix, tag)
    live = columns[relevance.weights[columns] != 0]
    weights = relevance.weights[live]
    return float(weights @ np.linalg.solve(relevance.covariance[np.ix_(live, live)], weights))


def _strong_windows(matrix: DesignMatrix, relevance: Relevance) -> list[Feature]:
    """Give each tag's first window, which marks its dead time, and those of its others that have not faded."""
    prior_sd = np.sqrt(relevance.variances * (relevance.weights != 0))
    features = []
    for tag in matrix.tags:
        columns = _columns_of(matrix, tag)
        threshold = MIN_WINDOW_SHARE * prior_sd[columns].max()
        features += [matrix.features[i] for i in columns if i == columns[0] or prior_sd[i] > threshold]
    return features


def _columns_of(matrix: DesignMatrix, tag: str) -> Ints:
    return np.flatnonzero([feature.tag == tag for feature in matrix.features])
