from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge
from sklearn.metrics import mutual_info_score

from made_up import late, planted, table, wander
from softsense import InputError
from softsense_train import Recipe, predict, simulate, train
from softsense_train.dataset.design_matrix import scaled_matrix
from softsense_train.evaluation.baselines import pls_estimates
from softsense_train.numerics.information import binned, mutual_information
from softsense_train.numerics.ridge import FoldedRidge
from softsense_train.numerics.splits import forward_folds
from softsense_train.selection.ranking import rank
from softsense_train.selection.windows import widening

Y = Recipe(target="y")


def dead_times(trained):
    return {entry.tag: entry.delay // 10_000 for entry in trained.bundle.spec.selected}


@pytest.mark.parametrize("seed", range(3))
def test_planted_inputs_and_dead_times_are_found_and_the_noise_is_all_that_is_left(seed):
    trained = train(planted(seed), Y)
    assert dead_times(trained) == {"a": 3, "b": 11, "c": 24}
    record = trained.bundle.manifest.training
    assert record.scores["model"].rmse < 0.25 < 1 < record.scores["pls"].rmse
    assert record.covered > 0.9
    assert record.good > 0.97


@pytest.mark.parametrize("plant", ["scrubber", "boiler"])
def test_a_simulated_plant_gives_up_its_dead_times(plant):
    simulation = simulate(plant, 6000, seed=3)
    trained = train(simulation.table, Recipe(target=simulation.target))
    found = {entry.tag: entry.delay for entry in trained.bundle.spec.inputs}
    assert {tag: found[tag] for tag in simulation.dead_times} == pytest.approx(simulation.dead_times, abs=20_000)
    assert trained.bundle.spec.verdict == "usable"


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([0, 50_000]))
def test_nothing_fitted_or_chosen_depends_on_the_last_fifth(seed, horizon):
    history, recipe = planted(seed, rows=600), Recipe(target="y", refit=False, horizon=horizon)
    changed = history.values.copy()
    changed[480:] = np.random.default_rng(seed).normal(30, 20, changed[480:].shape)
    first, second = (train(given, recipe).bundle for given in (history, replace(history, values=changed)))
    # The test rows have their say in the verdicts alone.
    second = second.with_verdicts(first.spec.verdict, first.spec.verdict_with_references)
    assert (first.spec, first.manifest.hashes) == (second.spec, second.manifest.hashes)
    assert first.manifest.training != second.manifest.training


def test_the_reported_score_is_that_of_the_exported_model_replayed():
    history = planted(rows=1000)
    bundle = train(history, Recipe(target="y", refit=False)).bundle
    errors = (predict(bundle, history).value - history.columns(["y"])[:, 0])[800:]
    assert bundle.manifest.training.scores["model"].rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert train(history, Y).bundle.manifest.hashes != bundle.manifest.hashes


def test_a_forecast_uses_what_is_left_of_the_dead_time():
    trained = train(planted(lags=(8, 11, 24)), Recipe(target="y", horizon=50_000))
    assert dead_times(trained) == {"a": 3, "b": 6, "c": 19}
    assert trained.bundle.manifest.training.scores["model"].rmse < 0.25


def test_a_derived_tag_can_be_the_input():
    rng = np.random.default_rng(0)
    gas, slurry = np.exp(0.6 * wander(rng, 1500)), np.exp(0.6 * wander(rng, 1500))
    history = table({"gas flow": gas, "slurry": slurry, "y": late(slurry / gas, 4) + rng.normal(0, 0.01, 1500)})
    spec = train(history, Recipe(target="y", derived={"ratio": 'slurry / "gas flow"'})).bundle.spec
    assert {feature.tag for feature in spec.features} == {"ratio"}
    assert set(spec.tags) == {"gas flow", "slurry"}


def test_spikes_gaps_and_dead_tags_do_not_spoil_training():
    history = planted()
    values = history.values.copy()
    values[[100, 900], 0], values[500, -1], values[600:640, 1], values[:, 3], values[300:, 4] = (
        5e30,
        -9999,
        np.nan,
        7,
        np.nan,
    )
    kept = np.r_[:1200, 1300:2000]
    trained = train(replace(history, times=history.times[kept], values=values[kept]), Y)
    assert dead_times(trained) == {"a": 3, "b": 11, "c": 24}
    assert trained.bundle.manifest.training.scores["model"].rmse < 0.3
    assert list(trained.selection.left_out) == ["idle0", "idle1"]


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (Recipe(target="z"), "no tag 'z'; choose 'a'"),
        (Recipe(target="y", inputs=("q*",)), "no tag matches 'q\\*'"),
        (Recipe(target="y", exclude=("*",)), "no tag can be an input"),
        (Recipe(target="y", derived={"removed": "a - y"}), "derived from the target"),
        (Recipe(target="y", period=1000), "has a sample every 10s"),
        (Recipe(target="y", period=600_000), "training needs at least"),
        (Recipe(target="y", horizon=15_000), "whole number"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(recipe, message):
    with pytest.raises(InputError, match=message):
        train(planted(rows=300), recipe)


def test_mutual_information_is_scikit_learns():
    codes = np.array([binned(column, 6) for column in planted().values.T])
    expected = [mutual_info_score(column, codes[-1]) for column in codes]
    np.testing.assert_allclose(mutual_information(codes, codes[-1], 6), expected, atol=1e-12)


def test_mrmr_passes_over_a_copy_of_its_first_choice():
    a, b = np.random.default_rng(0).normal(size=(2, 3000))
    assert rank(np.column_stack((a, a, b)), 2 * a + b, "mrmr", 3) == [0, 2, 1]


@given(st.integers(0, 80), st.integers(1, 64))
def test_windows_tile_the_lags_around_the_dead_time(lag, reach):
    lags = sorted(row for delay, width in widening(lag, reach) for row in range(delay, delay + width))
    assert lags == list(range(max(lag - reach + 1, 0), lag + reach))


def test_folded_ridge_is_scikit_learns():
    rng = np.random.default_rng(0)
    x, y, folds = rng.normal(1, 1, (200, 6)), rng.normal(size=200), forward_folds(200)
    fits = [Ridge(0.1 * fold.start).fit(x[: fold.start, :4], y[: fold.start]) for fold in folds]
    expected = [np.sqrt(np.mean((fit.predict(x[f, :4]) - y[f]) ** 2)) for fit, f in zip(fits, folds, strict=True)]
    np.testing.assert_allclose(FoldedRidge(x, y, folds).path(np.arange(4)).errors(np.array([0.1]))[:, 0], expected)


def test_the_pls_baseline_is_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3))
    y = x @ [1, -2, 3] + rng.normal(0, 0.01, 300)
    found = pls_estimates(scaled_matrix((), x[:200], y[:200], np.arange(200)), x[200:])
    np.testing.assert_allclose(found, PLSRegression(3).fit(x[:200], y[:200]).predict(x[200:]))


def test_lab_results_with_a_misplaced_decimal_point_are_named_and_not_learned(tmp_path):
    history = planted(rows=3000, useless=0)
    lab = replace(history, tags=("value",), values=history.values[:, -1:].copy())[::15]
    lab.values[[20, 90, 190]] *= [[10], [0.1], [100]]
    lab.save(tmp_path / "lab.csv")
    trained = train(history, Recipe(target="y", reference=str(tmp_path / "lab.csv")))
    assert "misplaced decimal point" in trained.dropped["3 lab results"]
    assert trained.holdout.scores()["model"].r2 > 0.5
