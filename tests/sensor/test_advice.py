"""Advice on a plant whose every response is known, so that the least dose has a closed form."""

from itertools import pairwise

import numpy as np
import pytest

from made_up import START, linear, wander, with_spec
from softsense import InputError, Upkeep
from softsense.sensor.advice.settings import AdviceSettings
from softsense.sensor.estimates import ADVICE_WORDS, Quality
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.spec import DoseGain, Feature, Forecasting, Lead
from softsense.times import DAY, MINUTE

MIDNIGHT = START // DAY * DAY
SHOWN = DoseGain("dose", gain=-2.0, error=0.1, moves=30)


def plant(ahead=4, dose=SHOWN, gain=-2):
    """Its estimate is `a` four minutes ago plus `gain` times the dose two minutes ago, within 2."""
    windows = (Feature("a", 0, 5 * MINUTE), Feature("dose", 0, 3 * MINUTE))
    forecast = Forecasting(windows, (Lead(ahead * MINUTE, 0.0, 0.0, (0.0, 0.0)),))
    return with_spec(linear({("a", 4, 1): 1, ("dose", 2, 1): gain}, MINUTE), forecast=forecast, doses=(dose,))


def advising(bundle=None, limit=None, explain=False, **settings):
    settings = {"input": "dose", "low": 0, "high": 40, "rate": 100, "confidence": 0.975} | settings
    upkeep = Upkeep(limit=LimitSettings(**limit or {"high": 50}), advice=AdviceSettings(**settings))
    return (bundle or plant()).sensor(upkeep=upkeep, explain=explain)


def play(sensor, a, dose, first=1):
    values = np.column_stack(np.broadcast_arrays(np.array(a, float), dose))
    return sensor.replay(MIDNIGHT + MINUTE * (first + np.arange(len(values))), values)


def follow(sensor, a, dose=10.0):
    """Set each advised dose in the next row, and give the doses and the plant's true values."""
    doses = []
    for row, value in enumerate(a):
        doses.append(dose)
        advised = play(sensor, [value], dose, first=row + 1).advice.dose[0]
        dose = dose if np.isnan(advised) else advised
    return np.array(doses), np.roll(a, 4) - 2 * np.roll(doses, 2)


@pytest.mark.parametrize("present", [5, 16, 30])
@pytest.mark.parametrize(("confidence", "least"), [(0.5, 15), (0.975, 16)])
def test_the_advice_is_the_least_dose_that_keeps_the_limit_at_that_confidence(present, confidence, least):
    advice = play(advising(confidence=confidence, explain=True), [80] * 10, present).advice
    assert (advice.dose[-1], advice.present[-1]) == pytest.approx((least, present), abs=1e-3)
    assert ADVICE_WORDS[advice.state[-1]] == "advised"


def test_a_low_limit_is_kept_by_a_dose_that_raises_the_value():
    assert play(advising(plant(gain=2), {"low": 50}), [20] * 10, 5).advice.dose[-1] == pytest.approx(16, abs=1e-3)


def test_following_it_meets_a_change_just_as_it_arrives():
    _, values = follow(advising(), np.repeat([70.0, 90, 60], 20))
    assert values[10:] == pytest.approx(48, abs=1e-3)


def test_a_slow_valve_is_started_early():
    doses, values = follow(advising(rate=2), np.repeat([70.0, 78], 20))
    assert np.abs(np.diff(doses)).max() == pytest.approx(2)
    assert values[10:].max() == pytest.approx(48, abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "dose", "state"),
    [({"high": 12}, 12, "at_bound"), ({"rate": 1}, 11, "at_rate_limit"), ({"low": 20}, 20, "advised")],
)
def test_it_says_when_a_bound_or_the_rate_limit_keeps_it_from_enough(settings, dose, state):
    advice = play(advising(**settings), [80] * 20, 10).advice
    assert (advice.dose[-1], ADVICE_WORDS[advice.state[-1]]) == (dose, state)


def test_there_is_advice_only_while_the_sensor_is_good():
    estimates = play(advising(), [80] * 10 + [np.nan] * 6 + [80] * 10 + [115] * 3 + [80] * 10, 16)
    assert set(estimates.quality) == set(Quality)
    assert np.array_equal(np.isfinite(estimates.advice.dose), estimates.quality == Quality.GOOD)
    assert np.array_equal(estimates.advice.state == 0, estimates.quality != Quality.GOOD)


@pytest.mark.parametrize("rolling", [False, True])
def test_following_it_keeps_an_hourly_average_without_waste(rolling):
    a = 80 + 5 * wander(np.random.default_rng(0), 300)
    _, values = follow(advising(limit={"high": 50, "average": 60 * MINUTE, "rolling": rolling}, confidence=0.5), a)
    averages = np.convolve(values[60:], np.ones(60) / 60, "valid")[:: 1 if rolling else 60]
    assert 49 < averages.mean() <= averages.max() < 50.1


def test_an_hour_that_began_too_high_is_made_up_for():
    sensor = advising(limit={"high": 50, "average": 60 * MINUTE}, confidence=0.5)
    advice = play(sensor, [80] * 90, 10).advice
    # Half an hour, and two minutes more, are at 60. The other 28 minutes must make the hour's mean 50.
    assert advice.dose[-1] == pytest.approx((80 - (50 * 60 - 60 * 32) / 28) / 2)


@pytest.mark.parametrize("average", [{}, {"average": 60 * MINUTE}, {"average": 45 * MINUTE, "rolling": True}])
def test_how_rows_are_cut_into_blocks_makes_no_difference(average):
    rng = np.random.default_rng(0)
    a = 80 + 5 * wander(rng, 200)
    a[90:97] = np.nan
    dose = 15 + wander(rng, 200)
    whole = play(advising(limit={"high": 50} | average, rate=1), a, dose)
    sensor = advising(limit={"high": 50} | average, rate=1)
    for start, stop in pairwise([0, 1, 2, 30, 31, 93, 150, 200]):
        advice = play(sensor, a[start:stop], dose[start:stop], first=1 + start).advice
        np.testing.assert_allclose(advice.dose, whole[start:stop].advice.dose)
        assert np.array_equal(advice.state, whole[start:stop].advice.state)


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        ({"ahead": 2}, {}, "at least 3min.*--ahead 6min"),
        ({"dose": DoseGain("dose", -2.0, 3.0, 0, "Do a step test.")}, {}, "no advice. Do a step test"),
        ({}, {"input": "a"}, "no manipulated input"),
        ({}, {"low": 50}, "fix low or high"),
    ],
)
def test_advice_that_cannot_be_given_is_refused_at_the_start(model, settings, words):
    with pytest.raises(InputError, match=words):
        advising(plant(**model), **settings)


def test_advice_needs_a_limit():
    with pytest.raises(InputError, match="needs a limit"):
        Upkeep(advice=AdviceSettings(input="dose", low=0, high=1, rate=1))
