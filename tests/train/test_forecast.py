"""One model for now and for every lead, on plants whose dead times are planted."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from made_up import late, planted, table, wander
from peers.programs import softsense
from softsense import InputError, Upkeep
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.upkeep import AnalyserSettings
from softsense_train import Recipe, predict, replaying, train
from softsense_train.historian.table import Table

ROW = 10_000
LEADS = tuple(ROW * rows for rows in range(1, 13))
PLANT = planted(rows=4000, lags=(5, 8, 14))
NEW = slice(2000, -12)


@pytest.fixture(scope="module")
def bundle():
    return train(PLANT[:2000], Recipe(target="y", ahead=LEADS[-1])).bundle


def errors(estimates, history, rows):
    return estimates.at_lead(rows * ROW).value[NEW] - np.roll(history.columns(["y"])[:, 0], -rows)[NEW]


def rmse(estimates, history, rows):
    return np.sqrt(np.nanmean(errors(estimates, history, rows) ** 2))


def test_within_the_shortest_dead_time_a_forecast_is_as_accurate_as_the_estimate(bundle):
    estimates = predict(bundle, PLANT, upkeep=Upkeep(leads=LEADS))
    now = rmse(estimates, PLANT, 0)
    assert max(rmse(estimates, PLANT, rows) for rows in range(1, 6)) < 1.02 * now < rmse(estimates, PLANT, 7) / 2


def test_beyond_it_the_error_is_near_the_least_that_the_inputs_allow_and_each_interval_holds(bundle):
    estimates = predict(bundle, PLANT, upkeep=Upkeep(leads=LEADS))
    # `a` and `b` keep 0.9 of themselves a row, and their gains are 2 and 1.5.
    least = np.sqrt(0.15**2 + 4 * (1 - 0.81**7) + 2.25 * (1 - 0.81**4))
    assert rmse(estimates, PLANT, 12) == pytest.approx(least, rel=0.08)
    for rows in range(1, 13):
        forecast = estimates.at_lead(rows * ROW)
        assert 0.9 < np.mean(np.abs(errors(estimates, PLANT, rows)) <= (forecast.high - forecast.value)[NEW]) < 0.99


def test_a_forecast_knows_nothing_of_later_rows_nor_of_the_other_leads(bundle):
    whole = predict(bundle, PLANT[:600], upkeep=Upkeep(leads=LEADS)).at_lead(7 * ROW)
    sensor = bundle.sensor(upkeep=Upkeep(leads=(7 * ROW,)))
    samples = PLANT.columns(sensor.tags)
    live = [sensor.take(PLANT.times[row], samples[row]).at_lead(7 * ROW) for row in range(300)]
    np.testing.assert_allclose([estimate.high[0] for estimate in live], whole.high[:300])
    assert [estimate.reasons[0] for estimate in live] == whole.reasons[:300]


@pytest.mark.parametrize("update_every", [None, ROW // 2])
def test_a_long_history_is_forecast_in_blocks_that_save_memory_and_change_nothing(bundle, monkeypatch, update_every):
    limit = LimitSettings(high=float(np.median(PLANT.columns(["y"]))), average=30 * ROW, rolling=True)
    upkeep = Upkeep(limit=limit, analyser=AnalyserSettings(tag="y"))
    is_kept = np.arange(600) % 200 < 170
    history = Table(PLANT.times[:600][is_kept], PLANT.tags, PLANT.values[:600][is_kept])

    def estimates_and_peak_memory():
        tracemalloc.start()
        estimates = predict(bundle, history, update_every=update_every, upkeep=upkeep, explain=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return estimates, peak

    whole, whole_peak = estimates_and_peak_memory()
    monkeypatch.setattr(replaying, "FORECASTS_A_BLOCK", 33 * (1 + len(LEADS)))  # One block ends just at each gap.
    joined, joined_peak = estimates_and_peak_memory()
    assert joined_peak < 0.7 * whole_peak
    assert (joined.time.tolist(), joined.reasons, joined.inputs) == (whole.time.tolist(), whole.reasons, whole.inputs)
    assert joined.forecast.leads.tolist() == list(LEADS)
    np.testing.assert_array_equal(joined.limit.state, whole.limit.state)
    np.testing.assert_allclose(joined.limit.projection, whole.limit.projection, atol=1e-4)
    np.testing.assert_allclose(joined.forecast.high, whole.forecast.high, atol=1e-4)
    np.testing.assert_allclose(joined.forecast.effects, whole.forecast.effects, atol=1e-4)


def test_a_fault_that_is_still_in_the_dead_time_is_named_at_once(bundle):
    history = PLANT[:400]
    values = history.values.copy()
    values[300:303, history.tags.index("c")] += 40
    values[303:, history.tags.index("c")] = values[299, history.tags.index("c")] + np.arange(97) % 2
    forecast = predict(bundle, table(dict(zip(history.tags, values.T, strict=True))), ahead=12 * ROW)
    assert all("out_of_range:c" in reasons for reasons in forecast.reasons[301:315])


def test_an_analyser_sharpens_the_forecast_and_losing_it_only_widens_it():
    rng = np.random.default_rng(0)
    a = wander(rng, 4000)
    y = 50 + 3 * late(a, 6) + wander(rng, 4000, 0.98) + rng.normal(0, 0.1, 4000)
    history = table({"a": a, "y": y})
    model = train(history[:2000], Recipe(target="y", ahead=4 * ROW)).bundle
    live = Upkeep(leads=LEADS[:4], analyser=AnalyserSettings("y"))
    alone = predict(model, history, upkeep=Upkeep(leads=LEADS[:4]))
    assert rmse(predict(model, history, upkeep=live), history, 4) < 0.55 * rmse(alone, history, 4)

    sensor = model.sensor(upkeep=live)
    samples = history.columns(sensor.tags)
    row_by_row = [sensor.take(history.times[row], samples[row]).forecast.high[0] for row in range(200)]
    np.testing.assert_allclose(row_by_row, predict(model, history[:300], upkeep=live).forecast.high[:200])

    lost = predict(model, table({"a": a, "y": np.where(np.arange(4000) < 3000, y, np.nan)}), upkeep=live, ahead=4 * ROW)
    widths = lost.high - lost.low
    assert np.median(widths[2900:3000]) < np.median(widths[3100:3200]) / 2
    assert np.mean(lost.quality[3000:3200] == 0) > 0.9


def test_with_an_analyser_each_lead_s_interval_follows_a_plant_that_has_become_livelier(bundle):
    lively = planted(seed=1, rows=4000, lags=(5, 8, 14), keep=0.6)
    live = predict(bundle, lively, upkeep=Upkeep(leads=LEADS, analyser=AnalyserSettings("y")))
    alone = predict(bundle, lively, upkeep=Upkeep(leads=LEADS))

    def cover(estimates, rows):
        forecast = estimates.at_lead(rows * ROW)
        return np.mean(np.abs(errors(estimates, lively, rows)) <= (forecast.high - forecast.value)[NEW])

    assert cover(alone, 6) < 0.85
    assert all(0.9 < cover(live, rows) < 0.98 for rows in range(1, 13))


def test_a_manipulated_input_is_taken_to_stay_as_it_is():
    rng = np.random.default_rng(0)
    dose = lfilter([0.3], [1, -1.6, 0.8], rng.normal(size=3000))  # It swings, so its next moves are easy to foresee.
    load = wander(rng, 3000)
    history = table({"dose": dose, "load": load, "y": 50 + late(load, 12) - late(dose, 2) + rng.normal(0, 0.05, 3000)})
    model = train(history, Recipe(target="y", ahead=8 * ROW, manipulated={"dose": "-"})).bundle
    forecast = predict(model, history, ahead=8 * ROW)
    assert np.std((forecast.value - (50 + late(load, 4) - dose))[100:]) < 0.15


@pytest.mark.parametrize(
    ("recipe", "words"),
    [({"ahead": 15_000}, "whole number"), ({"ahead": ROW, "horizon": ROW}, "one of them"), ({"ahead": 10**9}, "up to")],
)
def test_a_forecast_that_cannot_be_trained_is_refused(recipe, words):
    with pytest.raises(InputError, match=words):
        train(PLANT, Recipe(target="y", **recipe))


def test_predict_writes_any_trained_lead_with_its_effects_and_refuses_others(bundle, tmp_path):
    bundle.save(tmp_path / "y.model")
    PLANT[2000:].save(tmp_path / "new.csv")
    words = ["predict", tmp_path / "y.model", tmp_path / "new.csv", "--out", tmp_path / "e.csv", "--ahead"]
    softsense(*words, "30s", "--explain")
    rows = pd.read_csv(tmp_path / "e.csv", dtype={"model": str})
    assert np.std(rows["value"][50:-3] - PLANT.columns(["y"])[2053:, 0]) < 0.3
    assert np.ptp(rows["raw"] - rows.filter(like="effect:").sum(axis=1)) < 1e-9
    assert set(rows["model"]) == {bundle.id}
    for lead in ("15s", "130s"):
        assert "whole number of its 10s rows, up to 2min" in softsense(*words, lead, status=2).stderr
