"""The simulated plants under control."""

import numpy as np
import pytest

from peers.programs import softsense
from softsense import InputError, Upkeep
from softsense.sensor.advice.settings import AdviceSettings
from softsense.sensor.limit.settings import LimitSettings
from softsense.times import MINUTE
from softsense_train import Recipe, read, simulate, train
from softsense_train.simulator import PERIOD, START
from softsense_train.simulator.control import pi_with_operators, usual_pi


def column(simulation, tag):
    return simulation.table.columns([tag])[:, 0]


def holding(dose, step=0.0):
    return lambda signals, plant: lambda row, readings: dose + step * (row >= 300)


@pytest.mark.parametrize(("plant", "setpoint"), [("scrubber", 28), ("scr", 40)])
def test_a_pi_loop_holds_its_setpoint_against_the_same_disturbances(plant, setpoint):
    controlled = simulate(plant, 4000, control=usual_pi)
    assert controlled.truth.mean() == pytest.approx(setpoint, rel=0.05)
    assert np.array_equal(column(controlled, "gas_flow"), column(simulate(plant, 4000), "gas_flow"))


@pytest.mark.parametrize(("plant", "tag", "dose"), [("scrubber", "spray_flow", 24_000), ("scr", "ammonia_flow", 150)])
def test_more_dose_lowers_the_target_after_its_dead_time(plant, tag, dose):
    held = simulate(plant, 400, control=holding(dose))
    change = simulate(plant, 400, control=holding(dose, dose / 50)).truth - held.truth
    assert np.flatnonzero(change)[0] == 301 + held.dead_times[tag] // PERIOD
    assert (change[320:] < 0).all()


@pytest.mark.parametrize("period", [PERIOD, 5 * MINUTE])
def test_the_ammonia_of_the_scr_either_removes_nox_or_slips(period):
    plant = simulate("scr", 3000, period)
    removed = 17 / 46 * (column(plant, "inlet_nox") - plant.truth)
    used = (removed + column(plant, "ammonia_slip")) * column(plant, "gas_flow") / 1000
    assert used.mean() == pytest.approx(column(plant, "ammonia_flow").mean(), rel=0.01)
    assert column(simulate("scr", 300, period, control=holding(300)), "ammonia_slip")[100:].min() > 10


@pytest.mark.parametrize("control", [None, usual_pi])
def test_the_analyser_holds_its_reading_during_a_blow_back(control):
    plant = simulate("scr", 1500, control=control)
    changes = np.diff(column(plant, "outlet_nox"))
    is_purging = column(plant, "blow_back")[1:] == 1
    assert is_purging.sum() == 48
    assert not changes[is_purging].any()
    assert np.count_nonzero(changes[~is_purging]) > 1400


def test_a_plant_without_a_dose_cannot_be_controlled():
    with pytest.raises(InputError, match="no dose"):
        simulate("boiler", 100, control=usual_pi)


@pytest.mark.slow
def test_the_command_writes_a_history_under_control(tmp_path):
    softsense("simulate", "scr", "--control", "pi-with-operators", "--duration", "1h", "--out", tmp_path / "scr.csv")
    expected = simulate("scr", 360, control=pi_with_operators).table.columns(["ammonia_flow"])
    np.testing.assert_allclose(read(tmp_path / "scr.csv").columns(["ammonia_flow"]), expected)


@pytest.mark.slow
def test_following_the_advice_keeps_the_scrubber_just_under_its_limit():
    history = simulate("scrubber", 7500, seed=200, control=pi_with_operators).table[:6000]
    recipe = Recipe(target="outlet_so2", model="relm", manipulated={"spray_flow": "-"}, ahead=3 * MINUTE)
    advice = AdviceSettings(input="spray_flow", low=9_000, high=42_000, rate=3_000)
    sensor = train(history, recipe).bundle.sensor(upkeep=Upkeep(limit=LimitSettings(high=35), advice=advice))

    def following(signals, plant):
        loop = usual_pi(signals, plant)

        def controller(row, readings):
            loop(row, readings)
            if row >= 6000:
                dose = sensor.take(START + row * PERIOD, [readings[tag] for tag in sensor.tags]).advice.dose[0]
                loop.dose = loop.dose if np.isnan(dose) else dose
            return loop.dose

        return controller

    advised = simulate("scrubber", 7500, seed=200, control=following).truth[6100:]
    by_pi = simulate("scrubber", 7500, seed=200, control=usual_pi).truth[6100:]
    assert advised.std() < 0.75 * by_pi.std()
    assert by_pi.mean() < advised.mean() < np.quantile(advised, 0.85) < 35
