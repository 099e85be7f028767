"""Each input's effect, against planted ones."""

from pathlib import Path

import numpy as np
import pytest

from made_up import late, linear, planted, table
from peers.programs import library
from softsense import load
from softsense_train import Recipe, predict, read, train

RELEASED = Path(__file__).parents[1] / "released" / "format-1"


def test_the_effects_are_the_planted_ones():
    history = planted(rows=3000)
    estimates = predict(train(history[:2000], Recipe(target="y")).bundle, history, explain=True)
    a, b, c = ((history.columns([tag])[:, 0] - 20) / 3 for tag in "abc")
    truths = {"a": 2 * late(a, 3), "b": -1.5 * late(b, 11), "c": 1.2 * late(c, 24) + 0.5 * late(c, 24) ** 2}
    for tag, truth in truths.items():
        effect = estimates.effects[2000:, estimates.inputs.index(tag)]
        assert np.std(effect - truth[2000:]) < 0.1 * np.std(truth)


def test_two_inputs_that_act_together_share_their_joint_effect_evenly():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (2, 3000))
    history = table({"a": a, "b": b, "y": 10 + a + b + 2 * a * b})
    estimates = predict(train(history, Recipe(target="y", model="svr", align=False)).bundle, history, explain=True)
    assert np.std(estimates.effects[:, estimates.inputs.index("a")] - (a + a * b)) < 0.08


@pytest.mark.parametrize("model", sorted(RELEASED.glob("*.model")), ids=lambda path: path.stem)
def test_for_every_family_the_raw_estimate_is_a_constant_plus_the_effects(model):
    if model.stem == "lstm":
        library("ai_edge_litert")
    bundle = load(model)
    history = read(RELEASED / "recent.csv")
    estimates = predict(bundle, history, explain=True)
    np.testing.assert_allclose(estimates.raw, predict(bundle, history).raw)
    constant = estimates.raw - estimates.effects.sum(axis=1)
    assert np.nanmax(constant) - np.nanmin(constant) < 1e-9 < np.nanstd(estimates.effects)


def test_the_effects_still_add_up_where_the_estimate_stops_at_zero_and_are_blank_where_it_is_bad():
    bundle = linear({("a", 0, 1): 1, ("b", 0, 1): -1}, period=10_000, minimum=0.0)
    estimates = predict(bundle, table({"a": [30, 10, 10, 10, 10, 10], "b": [5, 20, *[np.nan] * 4]}), explain=True)
    np.testing.assert_allclose(estimates.effects.sum(axis=1), [25, 0, 0, 0, 0, np.nan])
