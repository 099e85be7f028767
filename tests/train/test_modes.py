"""Operating modes: as inputs, in conditions, in a replay and on a gateway."""

import numpy as np
import pandas as pd
import pytest

from made_up import START, wander
from peers.programs import softsense
from site_under_test import holding, is_good
from softsense import InputError, Upkeep
from softsense_train import ReadOptions, Recipe, predict, read, train

ROWS = np.arange(720)
GRADES = np.array(["HD", "LD", "PP"])[ROWS // 40 % 3]
LOAD = 50 + 5 * wander(np.random.default_rng(0), 720)
STEPS = {"HD": 0, "LD": 10, "PP": -6}
Y = LOAD + pd.Series(GRADES).map(STEPS).to_numpy() + np.random.default_rng(1).normal(0, 0.3, 720)
CODES = {"HD": 1, "LD": 2, "PP": 3}


def write(path, grades=GRADES, y=Y, rows=slice(None)):
    times = pd.to_datetime(START + ROWS * 1000, unit="ms")
    pd.DataFrame({"time": times, "load": LOAD, "Kind": grades, "y": y})[rows].to_csv(path, index=False)
    return path


def history(*paths):
    return read(paths, ReadOptions(mode_columns=("Kind",)))


def trained(table, **recipe):
    return train(table, Recipe(target="y", model="linear", **recipe)).bundle


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return trained(history(write(tmp_path_factory.mktemp("modes") / "h.csv")))


def replayed(bundle, folder, **data):
    bundle.save(folder / "m.model")
    softsense("predict", "m.model", write(folder / "new.csv", **data), "--out", "e.csv", cwd=folder)
    return pd.read_csv(folder / "e.csv")


def test_a_mode_is_an_input_that_is_wired_as_one_tag(bundle):
    assert bundle.spec.needed == ["load", "Kind"]
    assert bundle.manifest.training.scores["model"].rmse < 0.4
    assert bundle.manifest.training.good > 0.95


def test_predict_needs_no_mode_to_occur(bundle, tmp_path):
    estimates = replayed(bundle, tmp_path, grades="LD")[70:]
    assert np.abs(estimates.value - LOAD[70:] - 10).max() < 0.5
    assert (estimates.quality == "good").mean() > 0.95


def test_an_unseen_mode_is_not_good_in_predict(bundle, tmp_path):
    estimates = replayed(bundle, tmp_path, grades=np.where(ROWS >= 600, "XX", GRADES))
    assert estimates.reasons.str.contains("unseen_state:Kind", na=False).tolist() == (ROWS >= 600).tolist()
    assert "good" not in set(estimates.quality[600:])


@pytest.mark.parametrize("how", ["no labels", "valid_when", "only in the test rows"])
def test_a_mode_that_had_no_labelled_training_rows_is_not_good(how, tmp_path):
    grades = np.where((GRADES == "PP") & (ROWS < 600), "HD", GRADES) if how == "only in the test rows" else GRADES
    y = LOAD + pd.Series(grades).map(STEPS).to_numpy() + np.random.default_rng(1).normal(0, 0.3, 720)
    table = history(write(tmp_path / "h.csv", grades, np.where((grades == "PP") & (how == "no labels"), np.nan, y)))
    estimates = predict(trained(table, valid_when="Kind != 'PP'" if how == "valid_when" else None), table)
    assert ["unseen_state:Kind" in reasons for reasons in estimates.reasons] == (grades == "PP").tolist()


def test_a_condition_may_name_a_mode(tmp_path):
    table = history(write(tmp_path / "h.csv"))
    estimates = predict(trained(table, running_when='Kind == \'HD\' or "Kind" == "LD"'), table)
    assert [reasons == ("not_running",) for reasons in estimates.reasons] == (GRADES == "PP").tolist()


def test_files_may_hold_different_modes(tmp_path):
    grades = np.where((GRADES == "PP") & (ROWS < 300), "HD", GRADES)
    y = LOAD + pd.Series(grades).map(STEPS).to_numpy() + np.random.default_rng(1).normal(0, 0.3, 720)
    paths = [write(tmp_path / f"{rows.start}.csv", grades, y, rows) for rows in (slice(0, 300), slice(300, None))]
    assert trained(history(*paths)).manifest.training.scores["model"].rmse < 0.4


def test_codes_in_the_history_need_no_setting(tmp_path):
    sensor = trained(history(write(tmp_path / "h.csv", pd.Series(GRADES).map(CODES)))).sensor()
    assert sensor.tags == ("load", "Kind")
    assert sensor.take(START, [50, 2]).value[0] == pytest.approx(60, abs=0.5)


@pytest.mark.parametrize(
    ("upkeep", "message"),
    [
        ({}, "has no code"),
        ({"modes": {"Kind": CODES | {"LD": 1}}}, "the same code"),
        ({"modes": {"Kind": CODES}, "running_when": "Kind == 2"}, "put its word in quotes"),
    ],
)
def test_wiring_that_cannot_be_right_is_refused(bundle, upkeep, message):
    with pytest.raises(InputError, match=message):
        bundle.sensor(upkeep=Upkeep(**upkeep))


@pytest.mark.slow
def test_a_gateway_reads_the_mode_from_one_register(tmp_path, site, device, broker, scada):
    bundle = trained(history(write(tmp_path / "h.csv")), steps=1, align=False)
    device.start()
    device.set_float(0, 50)
    device.set("holding", 2, [2])
    tags = {"load": holding(0), "Kind": holding(2, "uint16")}
    sensor = {"modes": {"Kind": CODES}, "inputs": {"load": {"frozen_after": "0s"}}}
    site.configure({"y": bundle}, tags, device.port, broker.port, sensor=sensor).start()
    assert scada.next_on("sensors/y", is_good)["value"] == pytest.approx(60, abs=0.5)
    device.set("holding", 2, [9])
    assert (
        scada.next_on("sensors/y", lambda payload: "unseen_state:Kind" in payload["reasons"])["quality"] == "uncertain"
    )
