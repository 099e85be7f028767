"""The interval holds for rows like those that were fitted. Further out it grows, and then the estimate is uncertain."""

import numpy as np
import pytest
from msgspec.structs import replace

from made_up import START, linear, linear_arrays, linear_member, rows_with, table, wander, with_spec
from softsense import Reference
from softsense.bundle import build
from softsense.sensor.spec import Familiarity
from softsense.sensor.upkeep import CorrectionSettings, Upkeep
from softsense_train import Recipe, predict, train

PLAIN = linear({("a", 0, 1): 1})  # Its estimate is `a`, within 2.
FITTED_TO_60 = with_spec(PLAIN, output=replace(PLAIN.spec.output, low=40.0, high=60.0))


def play(sensor, a):
    return sensor.replay(START + 1000 * np.arange(len(a)), np.array(a, float)[:, None])


def widening(estimates):
    return (estimates.high - estimates.value) / 2


@pytest.mark.parametrize(("edge", "outwards"), [(60, 1), (40, -1)])
def test_the_interval_grows_beyond_the_fitted_targets_and_past_one_and_a_half_times_is_unfamiliar(edge, outwards):
    beyond = np.array([-10, 0, 1, 2.2, 2.3, 10])
    estimates = play(FITTED_TO_60.sensor(), edge + outwards * beyond)
    np.testing.assert_allclose(widening(estimates), [1, 1, 1.1180, 1.4866, 1.5036, 1.8022], atol=1e-4)
    assert estimates.reasons[1:] == [()] * 3 + [("unfamiliar",)] * 2


def test_the_interval_grows_where_the_members_part():
    members = (linear_member([("a", 0, 1)], 1000, 0.5),) * 2
    spec = replace(PLAIN.spec, members=members, familiarity=Familiarity(leverage=3.0, member_spread=0.5))
    bundle = build(spec, [linear_arrays([1.1], -5.0), linear_arrays([0.9], 5.0)])  # They cross at 50.
    estimates = play(bundle.sensor(), [50, 55, 60, 70, 30])
    np.testing.assert_allclose(estimates.value, [50, 55, 60, 70, 30])
    np.testing.assert_allclose(widening(estimates), [1, 1, 1.1180, 1.5419, 1.5419], atol=1e-4)
    assert rows_with(estimates, "unfamiliar") == [3, 4]


def test_the_interval_grows_where_each_tag_is_in_range_but_the_pair_is_new():
    rng = np.random.default_rng(0)
    a = wander(rng, 1500)
    b = 0.8 * a + 0.6 * wander(rng, 1500)
    y = 50 + 2 * a + 2 * b + rng.normal(0, 0.3, 1500)
    bundle = train(table({"a": a, "b": b, "y": y}), Recipe(target="y", model="linear", keep=("a", "b"))).bundle
    inputs = tuple(replace(entry, quiet_ranges=()) for entry in bundle.spec.inputs)  # The tags are held still below.
    bundle = with_spec(bundle, inputs=inputs, relations=())  # Leverage alone must see it.

    def at(a_level, b_level):
        ripple = rng.normal(0, 0.1, (2, 100))
        return predict(bundle, table({"a": a_level + ripple[0], "b": b_level + ripple[1]}))[50:]

    together, apart, far_apart = at(1.5, 1.5), at(1.05, -1.05), at(2, -2)
    half_intervals = [np.median(part.high - part.value) for part in (together, apart, far_apart)]
    assert half_intervals[0] == pytest.approx(bundle.spec.output.interval)
    assert half_intervals[0] < half_intervals[1] < 1.5 * half_intervals[0] < half_intervals[2]
    assert (set(together.reasons), set(far_apart.reasons)) == ({()}, {("unfamiliar",)})


def vouching_sensor(*errors_by_row):
    sensor = FITTED_TO_60.sensor(upkeep=Upkeep(correction=CorrectionSettings(enabled=False)))
    for row, error in errors_by_row:
        sensor.add_reference(Reference(START + 1000 * row, 70 + error, START + 1000 * row))
    return sensor


def test_a_reference_that_agrees_vouches_for_that_much_novelty_and_no_more():
    estimates = play(vouching_sensor((10, 0.5)), [70] * 20 + [90] * 5)
    assert rows_with(estimates, "unfamiliar") == [*range(11), *range(20, 25)]
    np.testing.assert_allclose(widening(estimates)[11:20], 1, rtol=1e-6)
    assert not any(estimates.quality[11:20])


def test_a_reference_that_disagrees_takes_back_what_others_vouched_for():
    estimates = play(vouching_sensor((10, 0.5), (20, 9)), [70] * 30)
    assert rows_with(estimates, "unfamiliar") == [*range(11), *range(21, 30)]
