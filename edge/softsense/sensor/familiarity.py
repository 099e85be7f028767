"""The interval holds for rows like those that the model was fitted on. This measures how far a row is from them.

Each tag may be inside its range while the plant as a whole is somewhere new. A row's novelty has three parts:

- `UNFAMILIAR`, the factor by which the interval must grow for the row's leverage (the Mahalanobis distance of its
  inputs from the fitted ones), for the members' spread (models that agree where they had data part where they had
  none), and for an estimate beyond every target that was fitted.
- `SLOW_DRIFT` among related tags, as a share of its limit.
- `DISAGREEMENT`, which is what tags that others contradict, or that are stood in for, add to the half interval.

A reference that agrees with an estimate vouches for that estimate's novelty. Only what goes beyond that then counts.
"""

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.row_pipeline import ESTIMATE, LEVERAGE, MEMBER_SPREAD, RawEstimates
from softsense.sensor.spec import Spec

UNFAMILIAR = 0
SLOW_DRIFT = 1
DISAGREEMENT = 2
NO_NOVELTY = (1.0, 0.0, 0.0)

MAX_WIDENING = 1.5  # An interval wider than this many times the promised one is no longer what `good` promises.
# Real plants' errors grow far more slowly than these measures do: at 2.5 to 10 times the usual novelty, they were only
# 1.3 times as large. So once the estimate is uncertain, its interval grows only by this power of the factor.
FAR_POWER = 0.15
MAX_DRIFT_WIDENING = 2.0  # Drift says that the plant has changed, but little of how much that matters.
LEVERAGE_POWER = 2  # What a smooth model misses grows with the square of the distance from its data.
SPREAD_ERRORS = 2.0  # The half interval grows by this many times the members' spread beyond their usual one.
USUAL_SPREAD_SHARE = 0.5  # of the half interval, for a model file that does not say
MAX_FACTOR = 100.0  # A wider interval would say no more.


def novelty_of(spec: Spec, raw: RawEstimates) -> Floats:
    """Give the (rows, 3) novelty of some raw estimates."""
    novelty = np.empty((len(raw.time), len(NO_NOVELTY)))
    novelty[:, UNFAMILIAR] = unfamiliarity(spec, raw.outputs)
    novelty[:, SLOW_DRIFT] = raw.drift
    novelty[:, DISAGREEMENT] = raw.extra_interval
    return novelty


def unfamiliar_widening(factor: Floats) -> Floats:
    """Give how much the interval grows for an `UNFAMILIAR` factor: in full up to `MAX_WIDENING`, and then slowly."""
    return np.minimum(factor, MAX_WIDENING * (factor / MAX_WIDENING) ** FAR_POWER)


def drift_widening(drift: Floats) -> Floats:
    """Give the factor for slow drift. It reaches `MAX_WIDENING` just where the drift reaches its limit."""
    factor: Floats = np.minimum(MAX_WIDENING * np.sqrt(drift), MAX_DRIFT_WIDENING)
    return factor


def unfamiliarity(spec: Spec, outputs: Floats) -> Floats:
    """Give the `UNFAMILIAR` factor for a model's (..., outputs), or 1 where there is no estimate.

    The three measures add as independent errors do.
    """
    output = spec.output
    usual_spread = spec.familiarity.member_spread if spec.familiarity else USUAL_SPREAD_SHARE * output.interval
    excess = SPREAD_ERRORS * np.fmax(outputs[..., MEMBER_SPREAD] - usual_spread, 0)
    if output.low is not None and output.high is not None:
        estimate = outputs[..., ESTIMATE]
        excess += np.fmax(np.fmax(output.low - estimate, estimate - output.high), 0)
    leverage_factor: Floats | float = 1.0
    if spec.familiarity:
        leverage_factor = np.fmax(outputs[..., LEVERAGE] / spec.familiarity.leverage, 1) ** LEVERAGE_POWER
    factor: Floats = np.minimum(np.hypot(leverage_factor, excess / (output.interval or np.inf)), MAX_FACTOR)
    return factor
