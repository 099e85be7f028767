"""What an engineer can tell training about single inputs."""

from dataclasses import replace

import numpy as np
import pytest

from made_up import planted
from peers.programs import softsense
from softsense import InputError, load
from softsense_train import Recipe, load_recipe, predict, train
from softsense_train.tools.variants import VARIANTS
from softsense_train.training.pipeline import trial

HISTORY = planted(rows=500, lags=(1, 4, 9), useless=1)


def trained(history=HISTORY, model="relm", **recipe):
    return train(history, Recipe(target="y", model=model, **recipe)).bundle


def delays(bundle):
    return {entry.tag: entry.delay // 10_000 for entry in bundle.spec.selected}


def change_from_raising(bundle, tag):
    raised = replace(HISTORY, values=HISTORY.values + [name == tag for name in HISTORY.tags])
    return (predict(bundle, raised).value - predict(bundle, HISTORY).value)[50:]


def test_a_kept_tag_that_is_not_chosen_is_named():
    bundle = trained(keep=("idle0",))
    assert "idle0" not in delays(bundle)
    assert "'idle0' was kept, but adds too little" in bundle.manifest.training.warnings[0]


@pytest.mark.parametrize("model", ["auto", "pls"])
def test_forced_inputs_dead_times_and_signs_hold_in_every_member(model, tmp_path):
    HISTORY.save(tmp_path / "h.csv")
    knowledge = ["--force", "idle0", "--dead-time", "b=1min", "--dead-time", "c=50s..2min", "--sign", "a:-"]
    softsense("train", "h.csv", "--target", "y", "--model", model, "--out", "m.model", *knowledge, cwd=tmp_path)
    bundle = load(tmp_path / "m.model")
    assert "idle0" in delays(bundle)
    assert (delays(bundle)["b"], delays(bundle)["c"]) == (6, 9)
    assert min(feature.delay for feature in bundle.spec.features if feature.tag == "b") == 60_000
    assert min(feature.delay for feature in bundle.spec.features if feature.tag == "c") >= 50_000
    assert change_from_raising(bundle, "a").max() <= 1e-9
    assert load_recipe(tmp_path / "m.recipe.toml").dead_time == {"b": "1min", "c": "50s..2min"}


def test_bounds_find_a_dead_time_beyond_the_longest_that_is_sought():
    history = planted(rows=900, lags=(1, 4, 100), useless=0)
    assert delays(trained(history, dead_time={"c": "15min..20min"}))["c"] == 100


def test_a_forecast_uses_up_some_of_a_given_dead_time():
    assert delays(trained(dead_time={"c": "90s"}, horizon_rows=2))["c"] == 7


def test_every_input_may_have_a_sign():
    bundle = trained(model="auto", sign={"a": "+", "b": "-", "c": "+"})
    assert change_from_raising(bundle, "b").mean() == pytest.approx(-0.5, abs=0.1)
    assert np.nanmean(predict(bundle, HISTORY).value) == pytest.approx(HISTORY.values[:, -1].mean(), abs=0.3)
    assert bundle.spec.verdict == "usable"


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"force": ("a",), "exclude": ("a",)}, "declared as an input, but is excluded"),
        ({"dead_time": {"a": "5min..1min"}}, "write it like 2min"),
        ({"dead_time": {"a": "soon"}}, "write it like 2min"),
        ({"dead_time": {"a": "3d"}}, "give more history"),
        ({"sign": {"a": "+"}, "manipulated": {"a": "-"}}, "opposite signs"),
    ],
)
def test_knowledge_that_cannot_hold_is_refused(knowledge, message):
    with pytest.raises(InputError, match=message):
        trained(**knowledge)


def test_a_prefix_of_auto_uses_only_its_own_tags():
    base = trial(HISTORY, Recipe(target="y"))
    first = next(VARIANTS["prefix"](base))
    assert list(delays(trial(HISTORY, first.recipe, first.selection).bundle)) == [base.selection.ranked[0]]
