"""Learning what the fitted rows look like, so that the sensor can tell how far it is from them."""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models.ensemble import Ensemble
from softsense.sensor.row_pipeline import LEVERAGE, MEMBER_SPREAD
from softsense.sensor.spec import Familiarity, Spec

# Of a tag's variance. A direction in which the tags hardly ever move is left to the cross-check, which judges it by
# its effect.
MIN_VARIANCE = 0.05
USUAL_QUANTILE = 0.99  # One fitted row in a hundred gets a slightly wider interval.
MIN_LEVERAGE = 2.5  # A short history never shows its own tails.


def whitening(spec: Spec, features: Floats) -> Arrays:
    """Give the arrays that turn (rows, spec.features) into uncorrelated parts of unit variance.

    Each input counts once, by the mean of its windows, however many of those it has.
    """
    is_of_tag = np.array([[feature.tag == entry.tag for entry in spec.selected] for feature in spec.features], float)
    averaging = is_of_tag / is_of_tag.sum(axis=0)
    levels = features @ averaging
    widths = np.array([entry.high - entry.low for entry in spec.selected])
    spread = np.where(levels.std(axis=0) > 1e-9 * widths, levels.std(axis=0), np.inf)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov((levels / spread).T)))
    weights = averaging / spread @ directions / np.sqrt(np.maximum(variances, MIN_VARIANCE))
    return {"whitening": weights, "whitening_offsets": -features.mean(axis=0) @ weights}


def usual_novelty(model: Ensemble, features: Floats) -> Familiarity:
    """Give the leverage and the members' spread that nearly all of these fitted rows stay within."""
    usual = np.quantile(model(features), USUAL_QUANTILE, axis=0)
    return Familiarity(leverage=max(float(usual[LEVERAGE]), MIN_LEVERAGE), member_spread=float(usual[MEMBER_SPREAD]))
