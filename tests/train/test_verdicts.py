"""A verdict is earned against baselines with the same advantages, and the test rows have a say in nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from made_up import dryer, table, wander
from softsense import Quality, Reference
from softsense_train import Recipe, predict, train
from softsense_train.dataset.prepare import prepare
from softsense_train.dataset.split import split_in_time

QUICK = Recipe(target="y", model="relm", refit=False)


def drifting(rng, rows, kind):
    return np.linspace(0, 10, rows) if kind == "trend" else rng.normal(0, 0.2, rows).cumsum()


def lab_recipe(folder, history, every):
    """Write some of a history's targets as lab results, and give the recipe that trains on them."""
    replace(history, tags=("value",), values=history.values[:, -1:])[::every].save(folder / "lab.csv")
    return Recipe(target="ash", model="relm", refit=False, reference=str(folder / "lab.csv"), exclude=("y",))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("every", [1, 20], ids=["analyser", "lab"])
@pytest.mark.parametrize("kind", ["trend", "random walk"])
def test_inputs_unrelated_to_a_drifting_target_have_no_skill(kind, every, seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows = 800 if every == 1 else 2400
    inputs = {f"slow {keep}": 20 + wander(rng, rows, keep) for keep in (0.9, 0.99, 0.998)}
    inputs["walk"] = 50 + drifting(rng, rows, "random walk")
    history = table(inputs | {"y": 50 + drifting(rng, rows, kind) + rng.normal(0, 0.3, rows)})
    bundle = train(history, QUICK if every == 1 else lab_recipe(tmp_path, history, every)).bundle
    assert (bundle.spec.verdict, bundle.spec.verdict_with_references) == ("no_skill", "no_skill")
    assert Quality.GOOD not in predict(bundle, history).quality


def test_knowing_the_recent_level_of_a_trend_is_no_skill():
    rng = np.random.default_rng(0)
    history = table({"a": 20 + wander(rng, 800), "y": 50 + drifting(rng, 800, "trend") + rng.normal(0, 0.3, 800)})
    record = train(history, QUICK).bundle.manifest.training
    assert record.scores["model"].rmse < 0.7 * record.scores["mean"].rmse
    assert record.skill < 0.05


@pytest.mark.parametrize("every", [1, 20], ids=["analyser", "lab"])
def test_inputs_that_cause_the_target_are_usable(every, tmp_path):
    history = table(dryer(rows=2400))
    spec = train(history, QUICK if every == 1 else lab_recipe(tmp_path, history, every)).bundle.spec
    assert (spec.verdict, spec.verdict_with_references) == ("usable", "usable")


def test_a_model_that_loses_on_the_test_rows_is_not_usable_however_well_it_did_before():
    plant = dryer(rows=2000)
    effect = plant["y"][1600:] - 40
    plant["y"][1600:] = 40 + 0.3 * effect  # The inputs now do far less than they did.
    record = train(table(plant), QUICK).bundle.manifest
    assert record.training.scores["model"].rmse > record.training.scores["mean"].rmse
    assert record.training.skill > 0.25
    assert record.sensor.verdict == "weak"


def test_a_model_that_is_useful_only_with_references_reads_good_only_once_corrected():
    rng = np.random.default_rng(0)
    a = wander(rng, 2000, 0.8)
    y = 50 + a + 6 * np.sin(np.arange(2000) / 130) + rng.normal(0, 0.1, 2000)
    history = table({"a": a, "y": y})
    bundle = train(history, QUICK).bundle
    assert (bundle.spec.verdict, bundle.spec.verdict_with_references) == ("no_skill", "usable")

    times = history.times.tolist()
    quality = predict(
        bundle, history, [Reference(times[row], y[row], times[row]) for row in range(1700, 2000, 10)]
    ).quality
    assert Quality.GOOD not in quality[:1701]
    assert np.mean(quality[1701:] == Quality.GOOD) > 0.8


@pytest.mark.parametrize("change", ["frozen", "ten times", "shutdown"])
@pytest.mark.parametrize("every", [1, 10], ids=["analyser", "lab"])
def test_the_test_rows_move_neither_the_split_nor_what_is_left_out_nor_the_tested_model(change, every, tmp_path):
    history = table(dryer(rows=1500))
    history.values[300, -1] *= 10
    changed = replace(history, values=history.values.copy())
    if change == "frozen":
        changed.values[1200:, -1] = 41.5
    elif change == "ten times":  # With these among them, the result of row 300 would look usual.
        changed.values[1200:, -1] *= 10
    else:
        changed.values[1300:1450] *= 0.01

    splits = []
    bundles = []
    for given in (history, changed):
        recipe = QUICK if every == 1 else lab_recipe(tmp_path, given, every)
        splits.append(split_in_time(prepare(given, recipe)))
        bundles.append(train(given, recipe).bundle)
    assert [split.test_rows.start for split in splits] == [1200, 1200]
    assert splits[0].training.dropped == splits[1].training.dropped
    assert np.isnan(splits[0].training.target[300])
    np.testing.assert_array_equal(splits[0].training.target, splits[1].training.target)
    first, second = (bundle.with_verdicts("usable", "usable") for bundle in bundles)
    assert (first.spec, first.manifest.hashes) == (second.spec, second.manifest.hashes)
