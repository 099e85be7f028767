"""A dose's gain from a history under control, against the gain that was planted."""

import re

import numpy as np
import pytest
from scipy.signal import lfilter

from made_up import late, table, wander
from softsense.times import parse_duration
from softsense_train import Recipe, train

GAIN = -2.0
DEAD_ROWS = 6
ROWS = 3000
RECIPE = Recipe(target="y", model="relm", evaluations=2, refit=False, manipulated={"dose": "-"})


def under_pi(seed, by_hand, in_manual=0):
    """A PI loop holds y against a measured load and a slow disturbance that no tag shows."""
    rng = np.random.default_rng(seed)
    load = wander(rng, ROWS, 0.97)
    upsets = 3 * late(load, 4) + 2 * wander(rng, ROWS, 0.99) + rng.normal(0, 0.1, ROWS)
    dose = np.zeros(ROWS)
    y = np.zeros(ROWS)
    output = 0.0
    for row in range(DEAD_ROWS, ROWS - 1):
        y[row] = upsets[row] + GAIN * dose[row - DEAD_ROWS]
        if row >= in_manual:
            output += 0.1 * (y[row] - y[row - 1]) + 0.03 * y[row]
        dose[row + 1] = output + by_hand[row]
    return {"load": 50 + load[:-1], "dose": 20 + dose[:-1] + rng.normal(0, 0.01, ROWS - 1), "y": 50 + y[:-1]}


def operators(seed):
    return np.random.default_rng(seed).normal(0, 1, ROWS // 50).repeat(50)


def judged(columns):
    bundle = train(table(columns), RECIPE).bundle
    return bundle, bundle.spec.doses[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_moves_of_operators_show_the_true_gain_and_dead_time_in_closed_loop(seed):
    bundle, dose = judged(under_pi(seed, operators(seed)))
    assert not dose.refusal
    assert dose.gain == pytest.approx(GAIN, rel=0.1)
    assert abs(dose.gain - GAIN) < 4 * dose.error + 0.01
    delay = next(entry.delay for entry in bundle.spec.inputs if entry.tag == "dose")
    assert delay // 10_000 in (DEAD_ROWS - 1, DEAD_ROWS)


@pytest.mark.parametrize("seed", range(2))
def test_a_loop_that_nobody_touches_is_refused_and_the_step_test_that_it_asks_for_is_enough(seed):
    bundle, dose = judged(under_pi(seed, np.zeros(ROWS)))
    assert any(dose.refusal in warning for warning in bundle.manifest.training.warnings)
    size, steps, length = re.search(r"about ([\d.]+), (\d+) times.* at least (\w+)\.", dose.refusal).groups()

    test = np.resize([0, float(size)], int(steps) + 1).repeat(parse_duration(length) // 10_000)
    by_hand = np.concatenate((np.zeros(100), test, np.zeros(ROWS)))
    _, dose = judged(under_pi(seed, by_hand, in_manual=100 + len(test)))
    assert not dose.refusal
    assert dose.gain == pytest.approx(GAIN, rel=0.15)


def test_a_dose_that_only_follows_the_load_is_refused():
    rng = np.random.default_rng(0)
    load = wander(rng, ROWS, 0.97)
    dose = lfilter([0.3], [1, -0.7], load)
    y = 3 * late(load, 4) + GAIN * late(dose, DEAD_ROWS) + 0.3 * wander(rng, ROWS)
    assert "step test" in judged({"load": load, "dose": dose + rng.normal(0, 0.01, ROWS), "y": 50 + y})[1].refusal


def test_a_dose_that_does_nothing_is_refused_however_much_it_moves():
    rng = np.random.default_rng(0)
    load = wander(rng, ROWS)
    assert judged({"load": load, "dose": operators(0), "y": 50 + late(load, 4) + 0.3 * wander(rng, ROWS)})[1].refusal


def test_an_input_through_which_the_dose_acts_is_named():
    rng = np.random.default_rng(0)
    dose = operators(0)
    ph = lfilter([0.3], [1, -0.7], late(dose, 1)) + 0.3 * wander(rng, ROWS)
    y = 50 + GAIN * late(ph, 4) - 0.5 * late(dose, 4) + rng.normal(0, 0.05, ROWS)
    assert "'ph' follows the dose" in judged({"ph": ph, "dose": dose, "y": y})[1].refusal
