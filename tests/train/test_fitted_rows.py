"""A model's ranges and weights come from the rows in which the plant ran, and its instruments measured."""

import numpy as np
import pytest

from made_up import dryer, table
from softsense import Quality
from softsense_train import Recipe, predict, train

PLANT = dryer(rows=1500)
ROWS = np.arange(1500)
LOAD_TAGS = ("feed", "steam", "fan")
STOPPED = (ROWS >= 500) & (ROWS < 700)


def trained(changes=(), **recipe):
    return train(table(PLANT | dict(changes)), Recipe(target="y", model="relm", **recipe))


def described(result, tag):
    return next(entry for entry in result.bundle.spec.inputs if entry.tag == tag)


def warnings(result):
    return " ".join(result.bundle.manifest.training.warnings)


def error_on_the_healthy_plant(result):
    return np.sqrt(np.mean((predict(result.bundle, table(PLANT)).value - PLANT["y"])[50:] ** 2))


def shutdown(target):
    noise = np.random.default_rng(0).normal(0, 0.3, 1500)
    changes = {tag: np.where(STOPPED, 2 + noise, PLANT[tag]) for tag in LOAD_TAGS}
    return changes | {"y": np.where(STOPPED, target + noise, PLANT["y"])}


def test_nothing_of_a_healthy_history_is_left_out():
    result = trained()
    assert (result.dropped, warnings(result)) == ({}, "")
    assert described(result, "feed").low == pytest.approx(PLANT["feed"].min(), abs=1)
    assert error_on_the_healthy_plant(result) < 0.35


def test_rows_without_a_target_do_not_widen_a_range():
    humid = 40 * np.sin(np.pi * (ROWS - 500) / 200) ** 2 * STOPPED
    changes = {"humidity": PLANT["humidity"] + humid, "y": np.where(STOPPED, np.nan, PLANT["y"])}
    result = trained(changes)
    assert described(result, "humidity").high < 65
    assert Quality.GOOD not in predict(result.bundle, table(PLANT | changes)).quality[570:630]


@pytest.mark.parametrize("first", [0, 100, 240], ids=["begins in one", "between", "ends in one"])
def test_zero_checks_do_not_widen_a_range(first):
    is_check = (ROWS - first) % 250 < 10
    changes = {"humidity": np.where(is_check, 0.02 * np.sin(ROWS), PLANT["humidity"])}
    result = trained(changes)
    assert described(result, "humidity").low > 35
    assert list(result.dropped.values()) == ["look like a zero or span check"]
    assert error_on_the_healthy_plant(result) < 0.35


def test_a_dip_that_the_target_follows_is_no_zero_check():
    is_dip = ROWS % 250 >= 240
    humidity = np.where(is_dip, 0.02 * np.sin(ROWS), PLANT["humidity"])
    result = trained({"humidity": humidity, "y": PLANT["y"] + 0.4 * np.roll(humidity - PLANT["humidity"], 2)})
    assert described(result, "humidity").low < 1


@pytest.mark.parametrize("target", [np.nan, 3.0], ids=["no target", "a cold target"])
def test_a_shutdown_is_out_of_range_and_a_condition_for_it_is_suggested(target):
    result = trained(shutdown(target))
    assert described(result, "feed").low > 70
    assert result.bundle.spec.output.low > 25
    assert Quality.GOOD not in predict(result.bundle, table(PLANT | shutdown(target))).quality[STOPPED]

    suggested = warnings(result).partition("--running-when '")[2].partition("'")[0]
    again = trained(shutdown(target), running_when=suggested)
    reasons = predict(again.bundle, table(PLANT | shutdown(target))).reasons
    assert [words == ("not_running",) for words in reasons] == STOPPED.tolist()
    assert "--running-when" not in warnings(again)


def test_an_idle_line_beside_a_target_that_goes_on_is_no_shutdown():
    changes = {tag: shutdown(np.nan)[tag] for tag in ("steam", "fan")}
    assert "--running-when" not in warnings(trained(changes))


def test_a_frozen_stretch_in_the_history_is_not_fitted():
    is_frozen = (ROWS >= 400) & (ROWS < 600)
    result = trained({"humidity": np.where(is_frozen, PLANT["humidity"][399], PLANT["humidity"])})
    assert np.isnan(result.searched.dataset.column("humidity")[420:600]).all()
    assert error_on_the_healthy_plant(result) < 0.35
    assert result.bundle.spec.output.interval < 0.9


def test_a_spike_in_the_history_is_replaced_as_the_gateway_replaces_it():
    plant = dryer(rows=6000)
    row = int(np.argmin(plant["humidity"][:4000]))
    healthy = plant["humidity"].copy()
    plant["humidity"][row] += 20  # It stays inside the range.
    seen = train(table(plant), Recipe(target="y", model="linear")).searched.dataset.column("humidity")
    assert seen[row] == healthy[row - 1]
    np.testing.assert_array_equal(seen[row + 1 : row + 20], healthy[row + 1 : row + 20])
