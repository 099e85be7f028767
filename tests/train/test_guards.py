"""Each test plants one trap of real plant data."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from made_up import late, planted, table, wander
from peers.programs import softsense
from softsense import InputError, Quality
from softsense.times import format_stamp
from softsense_train import Recipe, predict, read, simulate, train
from softsense_train.calibration.gains import sample_features, steady_gains
from softsense_train.cleaning.analyser_faults import suspect_spans
from softsense_train.dataset.prepare import prepare

CLEAN = planted(rows=1500, useless=1)
COLUMNS = dict(zip(CLEAN.tags, CLEAN.values.T, strict=True))
A, Y = COLUMNS["a"], COLUMNS["y"]
ROWS = np.arange(1500)


def trained(changes=(), **recipe):
    return train(table(COLUMNS | dict(changes)), Recipe(target="y", **recipe))


def error_on_clean(result):
    return np.sqrt(np.mean((predict(result.bundle, CLEAN).value - Y)[50:] ** 2))


def said(result):
    return " ".join(result.bundle.manifest.training.warnings)


def test_a_healthy_plant_trips_no_guard():
    result = trained()
    assert (result.dropped, said(result), result.bundle.spec.guards) == ({}, "", ())


def test_rows_that_fail_a_condition_and_the_hold_off_after_are_not_learned():
    blowback = ROWS % 100 < 10
    spoiled = {"blow back": blowback, "y": np.where(ROWS % 100 < 15, Y + 6 * np.sin(ROWS), Y)}
    recipe = Recipe(target="y", valid_when='not "blow back" and 0 < a < 99', hold_off=50_000)
    assert np.isnan(prepare(table(COLUMNS | spoiled), recipe).target).tolist() == (ROWS % 100 < 15).tolist()
    assert error_on_clean(train(table(COLUMNS | spoiled), recipe)) < 0.2


def test_a_stopped_plant_is_neither_learned_nor_in_range():
    stopped = (ROWS > 500) & (ROWS < 700)
    changes = {"a": np.where(stopped, 0, A), "y": np.where(stopped, 3 + np.sin(ROWS), Y)}
    result = trained(changes, running_when="a > 5", hold_off=300_000)
    assert error_on_clean(result) < 0.2
    assert Quality.GOOD not in predict(result.bundle, table(COLUMNS | changes)).quality[stopped]


def test_a_skipped_span_is_not_learned():
    span = "..".join(format_stamp(int(time)) for time in CLEAN.times[[300, 600]])
    assert np.flatnonzero(np.isnan(prepare(CLEAN, Recipe(target="y", skip=(span,))).target)).tolist() == list(
        range(300, 604)
    )
    with pytest.raises(InputError, match="cannot be read"):
        prepare(CLEAN, Recipe(target="y", skip=("yesterday",)))


def test_outages_and_span_checks_are_left_out_and_reported_but_a_real_peak_is_kept():
    y, noise = Y.copy(), np.random.default_rng(1).normal(0, 0.15, 1500)
    y[200:260], y[500:600], y[800:806], y[806:812] = y[199], 1 + noise[:100], noise[:6], 90 + noise[:6]
    peak = 40 * np.exp(-(((ROWS - 1000) / 3) ** 2))
    assert [span[:2] for span in suspect_spans(y + peak.round(3))] == [(200, 260), (500, 600), (800, 806), (806, 812)]
    result = trained({"y": y})
    assert error_on_clean(result) < 0.2 < 1 < error_on_clean(trained({"y": y}, keep_suspect=True))
    assert [cause.split()[3] for cause in result.dropped.values()] == ["frozen", "stuck", "stuck", "stuck"]


def test_a_step_that_an_input_explains_is_the_plants_own():
    tripped = (ROWS > 500) & (ROWS < 560)
    assert suspect_spans(Y + 60 * tripped)
    assert not suspect_spans(Y + 60 * tripped, (A - 100 * tripped)[:, None])
    assert suspect_spans(
        np.where(tripped, Y / 100, Y), np.where(tripped, 20.9, A / 5)[:, None]
    )  # the same analyser's oxygen


@pytest.mark.parametrize("plant", ["scrubber", "boiler"])
@pytest.mark.parametrize("period", [10_000, 600_000])
def test_no_span_of_a_healthy_simulated_plant_is_suspect(plant, period):
    history = simulate(plant, 20_000, period).table
    assert not suspect_spans(history.values[:, -1], history.values[:, :-1])
    assert not suspect_spans(history.values[:, -1].round(), history.values[:, :-1])


def test_a_twin_is_named_scored_both_ways_and_left_out_until_kept():
    rng = np.random.default_rng(1)
    y = Y + 2 * wander(rng, 1500, 0.5)
    changes = {"y": y, "stack 2": 1.1 * y + rng.normal(0, 0.1, 1500)}
    result = trained(changes)
    assert "stack 2" not in result.bundle.spec.tags
    assert "'stack 2' looks like the target" in said(result)
    assert "R2 is 0.99" in said(result)
    assert "stack 2" in trained(changes, keep=("stack 2",)).bundle.spec.tags


def test_a_strong_cause_is_no_twin():
    assert trained({"y": late(A, 1) + 0.05 * np.sin(ROWS)}).selection.tags == ("a",)


def closed_loop():
    """More slurry lowers SO2; but a controller doses by SO2, which an unmeasured disturbance drives."""
    rng = np.random.default_rng(0)
    load, disturbance, so2, slurry = wander(rng, 3000), wander(rng, 3000, 0.99), np.zeros(3000), np.zeros(3000)
    for row in range(3, 3000):
        slurry[row] = 0.9 * so2[row - 3] + 0.1 * rng.normal()
        so2[row] = load[row - 2] + 3 * disturbance[row] - 0.2 * slurry[row - 1] + 0.1 * rng.normal()
    return table({"load": load, "slurry": 20 + slurry, "y": 30 + so2})


def gains(result):
    spec = result.bundle.spec
    return steady_gains(spec, result.bundle.ensemble(), sample_features(spec, result.dataset, 300))


def test_a_closed_loop_is_named_and_recorded():
    result = train(closed_loop(), Recipe(target="y"))
    assert result.bundle.manifest.training.closed_loop == ("slurry",)
    assert "'slurry' follows the target by 30s" in said(result)
    assert np.median(gains(result)["slurry"]) > 0


@pytest.mark.parametrize("model", ["relm", "trees"])
def test_a_manipulated_input_never_acts_against_its_sign(model):
    history = closed_loop()
    bundle = train(history, Recipe(target="y", model=model, evaluations=4, manipulated={"slurry": "-"})).bundle
    more = history.values + [0, 1, 0] * np.random.default_rng(0).random((3000, 1))
    assert (predict(bundle, replace(history, values=more)).value <= predict(bundle, history).value + 1e-9).all()
    assert (bundle.manifest.training.closed_loop, bundle.manifest.training.manipulated) == ((), {"slurry": "-"})


def test_a_declared_sign_that_the_history_bears_out_costs_nothing():
    result = trained(manipulated={"b": "-"})
    assert np.median(gains(result)["b"]) == pytest.approx(-0.5, abs=0.02)
    assert error_on_clean(result) < 0.22


@pytest.mark.parametrize(
    "at_rest",
    [np.zeros(1500), np.random.default_rng(0).normal(0, 0.01, 1500), np.resize([-0.11, -0.02, -0.02, 0.018], 1500)],
)
def test_a_tag_that_never_moved_is_no_input_but_flags_a_state_never_seen(at_rest):
    bundle = trained({"pump": at_rest}).bundle
    assert (bundle.spec.guards, [entry.tag for entry in bundle.spec.selected]) == (("pump",), ["a", "b", "c"])
    found = predict(bundle, table(COLUMNS | {"pump": np.where(ROWS >= 1000, 70, at_rest)}))
    assert (set(found.reasons[100:1000]), set(found.reasons[1000:])) == ({()}, {("unseen_state:pump",)})
    assert set(predict(bundle, CLEAN).reasons[100:]) == {()}


def test_counters_and_copies_are_no_inputs():
    result = trained({"row": ROWS, "total": A.cumsum() % 10_000, "a again": A})
    assert result.dropped == {"row": "only counts up", "total": "only counts up", "a again": "is a copy of 'a'"}


def test_a_concentration_is_never_estimated_below_zero():
    y = np.maximum(Y - 50, 0) + np.random.default_rng(0).normal(0, 0.03, 1500)
    assert y.min() < 0 == predict(trained({"y": y}).bundle, CLEAN).low.min()


def test_exceedances_caught_and_missed_and_the_highest_value_tested():
    result = trained(limit=53)
    found, over, alarm = result.bundle.manifest.training.exceedances, Y[1200:] > 53, result.holdout.estimates.value > 53
    assert (found.caught, found.missed, found.highest_tested) == (
        (over & alarm).sum(),
        (over & ~alarm).sum(),
        Y[1200:].max(),
    )
    assert found.caught > 10
    assert "never passed" in said(trained(limit=99))


@pytest.mark.parametrize(("noise", "verdict"), [(0, "usable"), (5, "weak"), (100, "no_skill")])
def test_the_verdict_follows_the_skill(noise, verdict):
    assert trained({"y": Y + np.random.default_rng(1).normal(0, noise, 1500)}).bundle.spec.verdict == verdict


def test_lab_results_train_a_model_with_features_at_their_sample_times(tmp_path):
    history = planted(rows=6000, useless=2)
    replace(history, tags=history.tags[:-1], values=history.values[:, :-1]).save(tmp_path / "inputs.csv")
    rows = np.sort(np.random.default_rng(0).choice(6000, 300, replace=False))
    taken = pd.to_datetime(history.times[rows] - 3000, unit="ms")
    pd.DataFrame({"time": taken, "value": history.values[rows, -1], "reported": taken + pd.Timedelta("2h")}).to_csv(
        tmp_path / "lab.csv", index=False
    )
    softsense("train", "inputs.csv", "--reference", "lab.csv", "--target", "ash", "--out", "y.model", cwd=tmp_path)
    shown = json.loads(softsense("show", "y.model", "--json", cwd=tmp_path).stdout)
    assert {entry["tag"]: entry["delay_s"] for entry in shown["inputs"]} == {"a": 30, "b": 110, "c": 240}
    assert (shown["period_s"], shown["training"]["scored_rows"]) == (10, 60)
    assert shown["training"]["scores"]["model"]["r2"] > 0.95


def test_the_real_incinerators_twin_is_caught(real_data):
    result = train(read(real_data / "exports/incinerator_ocr.csv"), Recipe(target="43"))
    assert [tag for tag, cause in result.dropped.items() if "another name" in cause] == ["40"]


def test_the_real_scrubbers_loop_and_idle_pump_are_caught(real_data, tmp_path):
    words = ["train", real_data / "exports/scrubber.xls", "--target", "#1净烟气SO2基准浓度", "--out", "so2.model"]
    lines = softsense(*words, cwd=tmp_path).stdout.splitlines()
    assert any("#1吸收塔供浆电磁流量计" in line and "follows the target" in line for line in lines)
    shown = softsense("show", "so2.model", cwd=tmp_path).stdout.splitlines()
    assert any("#1吸收塔C再循环泵电流" in line and "never moved" in line for line in shown)


def test_a_refit_does_not_disarm_a_guard_that_moved_late():
    changes = {"pump": ROWS >= 1400, "y": Y - 5 * (ROWS >= 1400)}
    assert set(predict(trained(changes).bundle, table(COLUMNS | changes)).reasons[1400:]) == {("unseen_state:pump",)}


def test_a_calibration_flag_is_no_guard():
    assert trained({"cal": (ROWS > 1300) & (ROWS < 1330)}, valid_when="cal == 0").bundle.spec.guards == ()


def test_a_twin_with_an_outage_of_its_own_is_still_a_twin():
    assert "another name" in trained({"B": np.where((ROWS > 300) & (ROWS < 400), 0, 1.02 * Y)}).dropped["B"]


def test_a_shutdown_that_was_left_out_is_not_in_range_either():
    stopped = (ROWS > 500) & (ROWS < 700)
    changes = {"a": A * ~stopped, "y": Y * ~stopped}
    assert Quality.GOOD not in predict(trained(changes).bundle, table(COLUMNS | changes)).quality[stopped]


def test_span_gas_within_the_plants_range_is_known_by_its_recurrence():
    checks, smooth = ROWS % 300 >= 280, 50 + 7 * wander(np.random.default_rng(0), 1500, 0.995)
    y = np.where(checks, 70 + np.random.default_rng(1).normal(0, 0.1, 1500), smooth)
    assert [span[:2] for span in suspect_spans(y)] == [(start, start + 20) for start in range(280, 1500, 300)]


def test_a_dead_last_fifth_does_not_move_the_split_and_the_model_is_called_untested():
    result = trained({"y": np.where(ROWS > 1150, 50.5, Y)})
    assert (len(result.holdout.measured), result.bundle.manifest.training.scored_rows) == (300, 0)
    assert "the model is untested there" in said(result)


def test_a_forecast_past_a_dead_time_is_no_closed_loop():
    assert "follows" not in said(trained(horizon=100_000))


def test_a_skipped_span_that_holds_no_row_is_reported():
    assert "there are none" in prepare(CLEAN, Recipe(target="y", skip=("1999-01-01..1999-01-02",))).dropped.values()
