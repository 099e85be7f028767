"""Cleaning, dead times, selection, forecasts, recipes and their comparison."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from made_up import late, planted, table, wander
from peers.programs import softsense
from softsense import Quality
from softsense_train import Recipe, load_recipe, predict, train
from softsense_train.dataset.prepare import prepare
from softsense_train.numerics.metrics import score
from softsense_train.numerics.ranges import plausible_limits
from softsense_train.selection.choose import choose_inputs
from softsense_train.selection.dead_times import DeadTimeScan
from softsense_train.selection.ranking import grey_grades, rank


def scan(tag, target, max_lag=40):
    return DeadTimeScan(tag[:, None], max_lag)(0, target)


@pytest.mark.parametrize("keep", [0, 0.9, 0.995])
@pytest.mark.parametrize("seed", range(10, 14))
def test_planted_dead_times_are_found_and_useless_tags_dropped_by_default(seed, keep):
    lags = np.random.default_rng(seed).integers(0, 40, 3).tolist()
    selection = choose_inputs(prepare(planted(seed, lags=lags, keep=keep, noise=0.1), Recipe(target="y")))
    assert selection.tags == ("a", "b", "c")
    assert [selection.dead_times[tag].lag for tag in "abc"] == pytest.approx(lags, abs=1)


def test_a_tag_that_only_changes_anothers_gain_is_kept():
    rng = np.random.default_rng(0)
    a, b, idle = (wander(rng, 2000) for _ in range(3))
    history = table({"a": a, "b": b, "idle": idle, "y": late(a, 5) * (1 + late(b, 12)) + rng.normal(0, 0.1, 2000)})
    assert choose_inputs(prepare(history, Recipe(target="y"))).tags == ("a", "b")


def test_a_slow_response_is_timed_from_its_start():
    rng = np.random.default_rng(0)
    tag = wander(rng, 4000)
    dead_time = scan(tag, lfilter([0.1], [1, -0.9], late(tag, 12)) + rng.normal(0, 0.02, 4000))
    assert (dead_time.lag, dead_time.follows) == (12, 0)
    assert dead_time.sure > 0.5


def test_unrelated_slow_tags_give_no_confident_dead_time():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(40, 2, 2000)).cumsum(axis=2)
    assert max(scan(tag, target).sure for tag, target in [*walks[:20], *walks[20:].cumsum(axis=2)]) < 0.2


def test_a_dead_time_that_changes_with_load_shows_in_the_regimes_and_is_less_sure():
    rng = np.random.default_rng(0)
    load = np.tile(np.repeat([0.0, 1, 2], 500), 4) + rng.normal(0, 0.01, 6000)
    tag = wander(rng, 6000, 0.5)
    target = np.choose(load.round().astype(int), [late(tag, 20), late(tag, 10), late(tag, 10)])
    dead_time = DeadTimeScan(np.column_stack((load, load, tag)), 40)(2, target + rng.normal(0, 0.1, 6000))
    assert (dead_time.lag, dead_time.by_regime) == (10, (20, 10, 10))
    assert dead_time.sure == pytest.approx(2 / 3)


def test_a_tag_that_follows_the_target_is_seen_to():
    rng = np.random.default_rng(0)
    target = wander(rng, 2000)
    assert scan(late(target, 7) + rng.normal(0, 0.1, 2000), target).follows == 7


def test_the_rankings_differ_as_their_penalties_do():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 4000))
    columns = np.column_stack((a, a + 0.3 * noise, b))
    target = 2 * a + b
    assert rank(columns, target, "mi", 3) == [0, 1, 2]
    assert rank(columns, target, "mifs", 3) == rank(columns, target, "mrmr", 3) == [0, 2, 1]


def test_the_grey_grade_is_the_textbooks():
    columns = np.array([[5, 10, 0], [6, 5, 0], [7, 0, 8.0]])
    target = np.array([0, 1, 2.0])
    np.testing.assert_allclose(grey_grades(columns, target), [1, (1 / 3 + 1 + 1 / 3) / 3, (1 + 1 / 2 + 1) / 3])
    assert rank(columns, target, "grey", 3) == [0, 2, 1]


def test_robust_limits_see_the_outliers_that_three_sigma_lets_each_other_hide():
    values = np.concatenate((np.random.default_rng(0).normal(size=1000), np.full(150, 20)))
    assert plausible_limits(values, "3-sigma") == pytest.approx(values.mean() + np.array([-3, 3]) * values.std())
    assert plausible_limits(values, "robust")[1] < 5 < 20 < plausible_limits(values, "3-sigma")[1]


@pytest.mark.parametrize("scaling", ["standard", "min-max"])
def test_cleaning_and_smoothing_reach_the_exported_sensor(scaling):
    rng = np.random.default_rng(0)
    tag = rng.uniform(10, 20, 800)
    history = table({"a": tag, "y": pd.Series(tag).rolling(5, min_periods=1).mean()})
    recipe = Recipe(target="y", model="pls", clean="3-sigma", smooth_rows=5, steps=1, align=False, scaling=scaling)
    bundle = train(history, recipe).bundle
    np.testing.assert_allclose(predict(bundle, history).value[5:], history.values[5:, 1], atol=0.02)
    spiked = history.values.copy()
    spiked[100, 0] = 26
    held = history.values.copy()
    held[100, 0] = tag[99]
    estimates = predict(bundle, replace(history, values=spiked))
    np.testing.assert_array_equal(estimates.value, predict(bundle, replace(history, values=held)).value)
    assert estimates.quality[99:106].tolist() == [Quality.GOOD, *[Quality.UNCERTAIN] * 5, Quality.GOOD]


@pytest.mark.parametrize("ahead", [0, 3])
def test_the_targets_own_past_is_opt_in_never_its_present_and_scored_beside_the_last_value(ahead):
    rng = np.random.default_rng(0)
    a = wander(rng, 1000)
    y = wander(rng, 1000)
    history = table({"a": a, "y": y})
    assert "y" not in train(history, Recipe(target="y", horizon_rows=ahead)).bundle.spec.tags
    scores = train(history, Recipe(target="y", horizon_rows=ahead, own_past=True)).bundle.manifest.training.scores
    rows = np.arange(1000 - ahead)[round(0.8 * (1000 - ahead)) :] + ahead
    lag = max(ahead, 1)
    assert scores["last value"].rmse == pytest.approx(np.sqrt(np.mean((y[rows] - y[rows - lag]) ** 2)))
    assert scores["model"].rmse == pytest.approx(scores["last value"].rmse, rel=0.15)


def test_squared_correlation_hides_the_bias_that_true_r2_shows():
    biased = score(np.array([2.0, 3, 5]), np.array([1.0, 2, 4]))
    assert (biased.rmse, biased.mae, biased.bias, biased.r) == pytest.approx((1, 1, 1, 1))
    assert (biased.r2, biased.mape) == pytest.approx((1 - 9 / 14, 175 / 3))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_ma_relm_finds_the_planted_inputs_and_reaches_the_noise_with_or_without_its_second_stage(seed):
    """Tuning the hidden weights gains on some seeds and loses on others, as docs/methods.md says.

    No honest model can beat the planted noise, and random weights already come close to it. test_search.py shows that
    the second stage gains where there is room to.
    """
    noise = 0.15
    history = planted(seed, rows=1000, lags=(3, 11, 24), useless=3, noise=noise)
    rmse = {}
    for weights, evaluations in {"random": 0, "tuned": 2000}.items():
        trained = train(history, load_recipe("ma-relm", target="y", weight_evaluations=evaluations, seed=seed))
        lags = [(feature.tag, feature.delay // 10_000) for feature in trained.bundle.spec.features]
        assert lags == [("a", 3), ("b", 11), ("c", 24)]
        rmse[weights] = trained.holdout.scores()["model"].rmse
        # The RMSE of the noise itself varies by 5% over 200 test rows. A straight line would leave five times as much.
        assert 0.85 * noise < rmse[weights] < 1.3 * noise
    assert rmse["tuned"] < 1.1 * rmse["random"]


@pytest.mark.slow
def test_compare_prints_and_saves_every_table(tmp_path):
    planted(rows=500, useless=1).save(tmp_path / "history.csv")
    (tmp_path / "quick.toml").write_text('model = "relm"\nrivals = ["relm", "pls"]\nweight_evaluations = 200')
    printed = softsense("compare", "history.csv", "--target", "y", "--recipe", "quick.toml", cwd=tmp_path).stdout
    saved = pd.read_csv(tmp_path / "comparison.csv").set_index(["table", "variant"])
    tables = ["baseline", "model", "optimiser", "prefix", "weight-tuning", "alignment", "training-size"]
    assert saved.index.unique("table").tolist() == tables
    assert (
        saved.RMSE["alignment", "dead times"] == saved.RMSE["model", "relm"] < saved.RMSE["alignment", "no dead times"]
    )
    assert f"{saved.RMSE['model', 'relm']:.4g}" in printed
    np.testing.assert_allclose(saved.MSE, saved.RMSE**2)
    assert (saved.drop("baseline")[["training s", "gateway us", "file kB"]] > 0).all(axis=None)
