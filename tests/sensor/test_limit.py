"""A limit on the value or on its average, against sums that are worked out one row at a time."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from made_up import START, linear, wander, with_spec
from softsense import InputError, Upkeep
from softsense.sensor.estimates import ALARM_WORDS
from softsense.sensor.limit.chance import chance_of_passing
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.spec import Feature, Forecasting, Lead
from softsense.times import DAY, HOUR, MINUTE

MIDNIGHT = START // DAY * DAY
NOW = linear({("a", 0, 1): 1}, MINUTE)  # Its estimate is `a`, within 2.
LATE = with_spec(  # Its estimate is `a` five minutes ago, so it knows the next five exactly.
    linear({("a", 5, 1): 1}, MINUTE),
    forecast=Forecasting((Feature("a", 0, 6 * MINUTE),), (Lead(5 * MINUTE, 0.0, 0.0, (0.0,)),)),
)


def watching(bundle, **limit):
    return bundle.sensor(upkeep=Upkeep(limit=LimitSettings(**limit)))


def play(sensor, a, first=1):
    return sensor.replay(MIDNIGHT + MINUTE * (first + np.arange(len(a))), np.array(a, float)[:, None])


def states(estimates):
    return [ALARM_WORDS[state] for state in estimates.limit.state]


@pytest.mark.parametrize("sign", [1, -1])
def test_an_alarm_ends_only_once_the_value_is_clearly_back(sign):
    limit = {"high" if sign > 0 else "low": 50}
    a = 50 + sign * np.array([-9, 1, -0.5, 0.5, -0.9, -3, -1.5])
    assert states(play(watching(NOW, hysteresis=1, **limit), a)) == ["normal"] + ["alarm"] * 4 + ["normal"] * 2


def test_a_bad_estimate_is_never_normal_and_the_alarm_outlasts_it():
    lost = [np.nan] * 5
    estimates = play(watching(NOW, high=50, hysteresis=5), [40, *lost, 60, *lost, 48, 40])
    assert [states(estimates)[row] for row in (0, 5, 6, 11, 12, 13)] == [
        *("normal", "unknown"),
        *("alarm", "unknown"),
        *("alarm", "normal"),
    ]


def test_the_pre_alarm_comes_a_dead_time_before_the_alarm():
    seen = states(play(watching(LATE, high=50), [40] * 20 + [60] * 10))
    assert seen == ["normal"] * 20 + ["pre_alarm"] * 5 + ["alarm"] * 5


LIMITS = {
    "hourly": {"average": HOUR},
    "daily at +08:00": {"average": DAY, "utc_offset": "+08:00"},
    "hourly at +05:30": {"average": HOUR, "utc_offset": "+05:30"},
    "rolling": {"average": 90 * MINUTE, "rolling": True},
}


def window(row, limit):
    """Give the first row of the window that ends with a row, and the row that ends a clock's period."""
    rows = limit["average"] // MINUTE
    if limit.get("rolling"):
        return row - rows + 1, row + 5
    hours, minutes = map(int, limit.get("utc_offset", "0:0").split(":"))
    first = row - (row + 60 * hours + minutes) % rows
    return first, first + rows - 1


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_the_average_its_availability_projection_and_allowance_are_the_plain_sums(limit):
    a = 50 + 5 * wander(np.random.default_rng(0), 1500)
    a[400:430] = np.nan
    estimates = play(watching(LATE, high=52, **limit), a)
    status = estimates.limit
    for row in [*range(50, 70), *range(395, 450), *range(950, 970), 1490]:
        first, last = window(row, limit)
        so_far = estimates.value[max(first, 0) : row + 1]
        assert status.availability[row] == pytest.approx(np.isfinite(so_far).sum() / (row - first + 1))
        if np.isnan(estimates.value[row]):
            continue
        assert status.average[row] == pytest.approx(np.nanmean(so_far))
        to_come = np.append(estimates.forecast.value[row], [estimates.forecast.value[row, -1]] * 1440)[: last - row]
        staying = estimates.value[max(window(last, limit)[0], 0) : row + 1]
        assert status.projection[row] == pytest.approx(np.nanmean([*staying, *to_come]))
        if len(to_come):
            assert np.nanmean([*staying, *[status.allowance[row]] * len(to_come)]) == pytest.approx(52)


@pytest.mark.parametrize("limit", [{}, *LIMITS.values(), {"average": 3 * DAY, "rolling": True}], ids=str)
def test_blocks_and_restarts_make_no_difference(limit):
    rng = np.random.default_rng(1)
    a = 50 + 5 * wander(rng, 6000)
    a[rng.random(6000) < 0.02] = np.nan
    whole = play(watching(LATE, high=51, **limit), a).limit
    sensor = watching(LATE, high=51, **limit)
    edges = [0, *sorted(rng.choice(np.arange(1, 6000), 40, replace=False)), 6000]
    for first, stop in pairwise(edges):
        part = play(sensor, a[first:stop], first + 1).limit
        for name in ("state", "chance", "average", "availability", "projection", "allowance"):
            np.testing.assert_allclose(getattr(part, name), getattr(whole, name)[first:stop], atol=1e-8)
        restarted = watching(LATE, high=51, **limit)
        restarted.restore_state(sensor.export_state())
        restarted.limit.restore_state(sensor.limit.export_state())
        sensor = restarted
    assert len(sensor.limit.export_state().get("times", ())) < 2500


def test_a_model_with_no_estimate_for_now_cannot_have_a_limit():
    """It would read `normal` as soon as the forecast is back, while the plant is still past the limit."""
    with pytest.raises(InputError, match="--ahead 5min in place of --horizon"):
        watching(with_spec(NOW, horizon=5 * MINUTE), high=50)


def test_a_stopped_plant_does_not_lower_the_availability():
    sensor = NOW.sensor(upkeep=Upkeep(running_when="a > 10", limit=LimitSettings(high=50, average=HOUR)))
    status = play(sensor, [40] * 20 + [0] * 20 + [46] * 20).limit
    assert (status.average[-1], status.availability[-1]) == (43, 1)


@pytest.mark.parametrize("noise", [0.0, 0.8])
def test_the_chance_is_that_of_the_joint_normal_errors(noise):
    variances = np.array([1.0, 1.2, 1.6, 2.5, 4.0])
    covariance = np.minimum.outer(variances, variances) - noise + noise * np.eye(5)
    margins = np.array([[3.0] * 5, [2, 1.5, 1, 1, 2], [0.5] * 5, [4, 3, 1, -1, -2], [30] * 5, [-30] * 5])
    exact = 1 - multivariate_normal(cov=covariance, seed=0).cdf(margins)
    np.testing.assert_allclose(chance_of_passing(margins, np.tile(variances, (6, 1)), noise), exact, atol=0.04)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({}, "either high or low"),
        ({"high": 2, "low": 1}, "either high or low"),
        ({"high": np.nan}, "either high or low"),
        ({"high": 1, "rolling": True}, "needs its length"),
        ({"high": 1, "average": DAY}, "midnight"),
        ({"high": 1, "average": 7 * MINUTE}, "does not divide a day"),
        ({"high": 1, "average": DAY, "utc_offset": "CET"}, "write it like"),
    ],
)
def test_a_limit_that_could_mean_two_things_is_refused(limit, words):
    with pytest.raises(InputError, match=words):
        LimitSettings(**limit)
