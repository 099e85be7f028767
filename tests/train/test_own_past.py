"""The default model where the target's own past is an input."""

import numpy as np
import pytest

from made_up import late, table, wander
from softsense.times import DAY, HOUR
from softsense_train import Recipe, predict, train
from softsense_train.numerics.metrics import rmse

LEAD = 5
TRAINING_ROWS = 1200


def forecast(columns):
    """Give the model, and its error on the later rows over that of repeating the last value."""
    history = table(columns, period=HOUR)
    bundle = train(history[:TRAINING_ROWS], Recipe(target="y", own_past=True, horizon_rows=LEAD)).bundle
    later = slice(TRAINING_ROWS, -LEAD)
    truth = columns["y"][TRAINING_ROWS + LEAD :]
    return bundle, rmse(predict(bundle, history).value[later] - truth) / rmse(columns["y"][later] - truth)


def reach(bundle):
    return max(feature.delay for member in bundle.spec.members for feature in member.features)


@pytest.mark.parametrize("seed", range(2))
def test_a_random_walk_is_forecast_about_as_well_as_by_its_last_value(seed):
    rng = np.random.default_rng(seed)
    bundle, ratio = forecast({"a": wander(rng, 2000), "y": 100 + rng.normal(size=2000).cumsum()})
    assert ratio < 1.06
    assert reach(bundle) < 6 * DAY


def test_a_change_is_seen_coming_at_a_level_that_training_never_had():
    rng = np.random.default_rng(0)
    flow = wander(rng, 2000, 0.8)
    drift = np.linspace(0, 20, 2000)
    assert forecast({"a": flow, "y": 50 + drift + 2 * late(flow, 6) + rng.normal(0, 0.1, 2000)})[1] < 0.3


def test_a_weekly_cycle_is_found_and_used():
    rng = np.random.default_rng(0)
    weeks = np.resize(rng.normal(size=7 * 24), 2000)
    bundle, ratio = forecast({"a": wander(rng, 2000), "y": 50 + weeks + 0.3 * wander(rng, 2000, 0.99)})
    assert reach(bundle) > 6 * DAY
    assert ratio < 0.5
