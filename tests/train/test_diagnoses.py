"""What training says of tags that are made from the target or trail it, and of why a model is weak."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from made_up import START, late, table, wander
from softsense.times import HOUR, MINUTE, format_stamp
from softsense_train import Recipe, train
from softsense_train.cleaning.smoothed_target import is_smoothed_target

RNG = np.random.default_rng(0)
LOAD, HIDDEN, NOISE = wander(RNG, 900), wander(RNG, 900, 0.97), RNG.normal(size=(3, 900))
Y = 50 + 2 * late(LOAD, 2) + 2 * HIDDEN + 0.3 * NOISE[0]
MEAN = pd.Series(Y).rolling(30, min_periods=1).mean().to_numpy()


def trained(columns, period=10_000, **recipe):
    return train(table(columns, period), Recipe(target="y", model="relm", **recipe))


def said(result):
    return " ".join(result.bundle.manifest.training.warnings)


def test_the_targets_rolling_mean_is_named_and_left_out_until_kept():
    columns = {"load": LOAD, "AI 204": MEAN, "y": Y}
    result = trained(columns)
    assert "'AI 204' looks like the target's own smoothed past" in said(result)
    assert "AI 204" not in result.bundle.spec.tags
    assert "AI 204" in trained(columns, keep=("AI 204",)).bundle.spec.tags


@pytest.mark.parametrize(
    ("name", "values", "is_smoothed"),
    [
        ("filtered", 50 + lfilter([0.1], [1, -0.9], Y - 50), True),
        ("late copy", late(Y, 3), True),
        ("renewed now and then", MEAN[::6].repeat(6), True),
        ("NOx mean in ppm", MEAN / 2.05, True),
        ("urea", 0.5 * MEAN, False),
        ("a cause on the same scale", np.roll(Y, -3), False),
        ("a stranger on the same scale", 50 + wander(np.random.default_rng(1), 900, 0.99), False),
    ],
)
def test_a_smoothed_past_is_told_from_a_dose_and_a_cause(name, values, is_smoothed):
    assert is_smoothed_target(name, values, "NOx", Y) == is_smoothed


def test_only_the_tag_that_is_dosed_gets_the_warning_of_a_closed_loop():
    trailing = {
        "urea": 20 + 0.5 * late(Y, 3) + 0.1 * NOISE[1],
        "steam": 300 + late(LOAD, 8) + 0.05 * NOISE[2],  # It answers the load, more slowly than the target does.
        "bed temp 3": 800 + late(HIDDEN, 5),
    }
    result = trained({"load": LOAD, **trailing, "y": Y}, force=tuple(trailing))
    assert all(result.selection.dead_times[tag].follows for tag in trailing)
    assert result.bundle.manifest.training.closed_loop == ("urea",)
    assert said(result).count("closed loop") == 1


def test_a_dead_time_beyond_the_longest_sought_is_hinted_at_and_the_hint_works():
    columns = {"load": LOAD, "other": HIDDEN, "y": 50 + late(LOAD, 100) + 0.1 * NOISE[0]}
    assert "'load' seems to act after 1000s" in said(trained(columns))
    assert "--max-delay 1250s" in said(trained(columns))
    assert said(trained(columns, max_delay=1_250_000)) == ""


@pytest.mark.parametrize(("error", "hint"), [(-HOUR, "times may be early"), (HOUR, "times may be late")])
def test_lab_times_that_are_an_hour_off_are_hinted_at(error, hint, tmp_path):
    rng = np.random.default_rng(2)
    load = wander(rng, 3000)
    lines = [f"{format_stamp(START + row * MINUTE + error)},{50 + load[row - 8]}" for row in range(100, 2900, 25)]
    (tmp_path / "lab.csv").write_text("\n".join(["time,value", *lines]))
    result = trained({"load": load, "other": wander(rng, 3000)}, MINUTE, reference=str(tmp_path / "lab.csv"))
    assert f"the lab's sample {hint}" in said(result)


@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_lacks_its_cause_gets_no_hint(seed):
    rng = np.random.default_rng(seed)
    result = trained({name: wander(rng, 600, 0.99) for name in ("a", "b", "c", "y")}, MINUTE)
    assert "time zone" not in said(result)
