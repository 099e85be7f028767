"""The adaptive time-delay network: its gradient, the delays that it learns, and its recipe."""

import json

import numpy as np
import pytest

from made_up import planted, table, wander
from peers.programs import softsense
from softsense import load
from softsense_train import Recipe, train
from softsense_train.models.atnn.network import Network, Unfolded


@pytest.mark.parametrize("seed", range(3))
def test_every_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    network = Network(
        weights=rng.normal(size=(4, 3)),
        delays=rng.uniform(0, 5, (4, 3)),
        biases=rng.normal(size=4),
        output_weights=rng.normal(size=(2, 4)),
        output_delays=rng.uniform(0, 3, (2, 4)),
        output_biases=rng.normal(size=2),
    )
    x = rng.normal(size=(30, 3 * 9))
    y = rng.normal(size=(30, 2))

    def loss():
        return np.mean((Unfolded(network, 9)(x) - y) ** 2)

    _, gradient = Unfolded(network, 9).loss_and_gradient(x, y)
    for values, slopes in zip(network, gradient, strict=True):
        for place in np.ndindex(values.shape):
            values[place] += 1e-6
            above = loss()
            values[place] -= 2e-6
            assert slopes[place] == pytest.approx((above - loss()) / 2e-6, abs=1e-6)
            values[place] += 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_planted_fractional_delays_are_recovered(seed):
    rng = np.random.default_rng(seed)
    rows = np.arange(1500)
    tags = {"a": wander(rng, 1500), "b": wander(rng, 1500)}
    delays = {"a": 2.3, "b": 5.7}
    a, b = (np.interp(rows - delays[tag], rows, tags[tag]) for tag in tags)
    history = table(tags | {"y": np.tanh(0.6 * a - 0.4 * b) + rng.normal(0, 0.01, 1500)})
    recipe = Recipe(target="y", model="atnn", align=False, steps=12, settings={"hidden": 1}, seed=seed)
    arrays = train(history, recipe).bundle.member_arrays()[0]
    assert arrays["delays"][0] + arrays["output_delays"][0] == pytest.approx([2.3, 5.7], abs=0.15)


@pytest.mark.slow
def test_the_recipe_forecasts_three_tags_with_one_network_deployed_as_three_sensors(tmp_path):
    planted(rows=59, lags=(1, 2, 2)).save(tmp_path / "short.csv")
    targets = ["--target", "a", "--target", "y", "--target", "b"]
    softsense("train", "short.csv", *targets, "--recipe", "atnn", "--out", "x.model", cwd=tmp_path, status=(0, 1))
    bundles = [load(tmp_path / name) for name in ("x.model", "x-2.model", "x-3.model")]
    assert [bundle.spec.output.tag for bundle in bundles] == ["a", "y", "b"]
    delays = [bundle.member_arrays()[0]["delays"] for bundle in bundles]
    assert delays[0].shape == (6, 3)
    np.testing.assert_array_equal(delays[0], delays[2])
    shown = json.loads(softsense("show", "x-2.model", "--json", cwd=tmp_path).stdout)
    assert (shown["tags"], shown["horizon_s"]) == (["a", "b", "y"], 10)
    assert "last value" in shown["training"]["scores"]
