import tracemalloc

import numpy as np
import pandas as pd
import pytest

from made_up import START, linear, linear_arrays, linear_member
from softsense import InputError, Quality, Reference
from softsense.bundle import build
from softsense.sensor.spec import Grid, Input, Output, Spec

GOOD, UNCERTAIN, BAD = Quality
NAN = np.nan


def replay(bundle, *columns, every=1000, **options):
    return bundle.sensor(**options).replay(START + every * np.arange(1, len(columns[0]) + 1), np.column_stack(columns))


def test_features_are_delayed_rolling_means_of_period_means():
    a, b = np.random.default_rng(0).uniform(0, 100, (2, 400))
    found = replay(linear({("a", 3, 5): 2, ("b", 0, 1): -1}), a, b, every=250)
    frame = pd.DataFrame({"a": a, "b": b}, pd.to_datetime(START + 250 * np.arange(1, 401), unit="ms"))
    rows = frame.resample("1s", closed="right", label="right").mean()
    np.testing.assert_allclose(found.value[7:], (2 * rows.a.rolling(5).mean().shift(3) - rows.b)[7:])
    assert found.time.tolist() == rows.index.as_unit("ms").astype(int).tolist()
    np.testing.assert_allclose([found.value - found.low, found.high - found.value], 2)


def test_a_snapshot_row_is_its_last_valid_sample():
    found = replay(linear({("a", 0, 1): 1}, rows="snapshot"), [1, 2, 3, 4, 5, 6, 7, NAN], every=500)
    assert found.value.tolist() == [2, 4, 6, 7]
    assert found.reasons[2:] == [(), ("gaps:a",)]


def test_warming_up_assumes_steady_state_and_says_so():
    found = replay(linear({("a", 3, 1): 1}), [10, 20, 30, 40, 50, 60])
    assert found.value.tolist() == [10, 10, 10, 10, 20, 30]
    assert found.reasons == [("warming_up",)] * 4 + [()] * 2
    assert found.quality.tolist() == [UNCERTAIN] * 4 + [GOOD] * 2


def test_a_lost_input_is_held_briefly_and_then_bad():
    found = replay(linear({("a", 0, 1): 1, ("b", 0, 1): 1}), [1, 2, NAN, NAN, NAN, NAN, 7], [10] * 7)
    np.testing.assert_array_equal(found.value, [11, 12, 12, 12, 12, NAN, 17])
    assert found.quality.tolist()[1:] == [GOOD, UNCERTAIN, UNCERTAIN, UNCERTAIN, BAD, GOOD]
    assert "held:a" in found.reasons[2]
    assert found.reasons[5] == ("missing:a",)


def test_a_gap_is_flagged_again_when_it_reaches_a_delayed_window():
    values = np.full(20, 5.0)
    values[10] = NAN
    found = replay(linear({("a", 4, 1): 1}), values)
    assert {row: words for row, words in enumerate(found.reasons) if row > 4 and words} == {
        10: ("held:a",),
        14: ("gaps:a",),
    }


@pytest.mark.parametrize(("lost", "quality"), [(1, GOOD), (2, UNCERTAIN)])
def test_a_window_must_be_nine_tenths_covered(lost, quality):
    values = np.full(30, 5.0)
    values[23 : 23 + lost] = NAN
    assert replay(linear({("a", 0, 10): 1}), values).quality[-1] == quality
    assert replay(linear({("a", 0, 1): 1}), values, every=100).quality[-1] == quality


def test_range_is_good_within_a_margin_then_uncertain_and_far_out_no_measurement():
    found = replay(linear({("a", 0, 1): 1}), [50, 120, 140, 50, 3e38, 3e38, 3e38, 3e38, 50])
    assert found.quality.tolist()[1:] == [GOOD, UNCERTAIN, GOOD, UNCERTAIN, UNCERTAIN, UNCERTAIN, BAD, GOOD]
    assert found.reasons[2] == found.reasons[7] == ("out_of_range:a",)
    assert np.nanmax(found.value) == 125


def test_a_spike_spoils_nothing_once_it_has_left_the_window():
    values = np.random.default_rng(0).uniform(0, 100, 100)
    bundle, spiked = linear({("a", 0, 8): 1}), np.where(np.arange(100) == 20, 3e38, values)
    assert replay(bundle, spiked).value[28:].tolist() == replay(bundle, values).value[28:].tolist()


def test_a_stray_stamp_from_1970_costs_nothing_and_is_forgotten():
    tracemalloc.start()
    found = linear({("a", 2, 1): 1}).sensor().replay([0, START, START + 1000], [[99], [1], [2]])
    assert tracemalloc.get_traced_memory()[1] < 5e6
    tracemalloc.stop()
    assert found.value.tolist() == [99, 1, 1]
    assert found.reasons[2] == ("warming_up",)


def test_a_derived_tag_is_computed_on_rows_and_fails_with_its_source():
    bundle = linear({("r", 0, 1): 1}, derived={"r": 'a / "b b"'}, also=["a", "b b"])
    found = replay(bundle, [10, 30, 30, 30, 30, 30], [2, 3, 0, 0, 0, 0])
    np.testing.assert_array_equal(found.value, [5, 10, 10, 10, 10, NAN])
    assert found.reasons[-1] == ("missing:r",)


def test_update_every_slides_the_same_window():
    found = replay(linear({("a", 0, 1): 1}), np.arange(12.0), every=250, update_every=250)
    np.testing.assert_array_equal(found.value[3:], np.arange(3, 12) - 1.5)


def test_a_blend_is_the_weighted_sum_of_its_members():
    members = (linear_member([("a", 0, 1)], 1000, 0.25), linear_member([("a", 1, 1), ("a", 0, 1)], 1000, 0.75))
    spec = Spec(Grid(1000), (Input("a", 0, 100),), members, Output("y", 1), 0)
    found = replay(build(spec, [linear_arrays([4]), linear_arrays([1, -1], 8)]), [10, 20])
    assert found.value[1] == 0.25 * 80 + 0.75 * (10 - 20 + 8)


def test_an_output_stays_above_its_minimum():
    found = replay(linear({("a", 0, 1): -1}, minimum=0.0), [5, 5])
    assert (found.value[1], found.low[1], found.high[1]) == (0, 0, 2)


def test_a_model_without_skill_never_reads_good():
    found = replay(linear({("a", 0, 1): 1}, verdict="no_skill"), [5, 5])
    assert (found.quality[1], found.reasons[1]) == (UNCERTAIN, ("no_skill",))


def corrected(references, horizon=0):
    sensor = linear({("a", 0, 1): 1}, horizon=horizon).sensor()
    for sampled, value, reported in references:
        sensor.add_reference(Reference(START + 1000 * sampled, value, START + 1000 * reported))
    found = sensor.replay(START + 1000 * np.arange(100), np.arange(100.0)[:, None])
    return found.value - found.raw


def test_a_late_reference_is_compared_at_its_sample_time_and_acts_once_reported():
    bias = corrected([(row, row + 3.0, row + 7) for row in range(10, 90, 4)])
    assert not bias[:17].any()
    assert bias[17] > 0
    assert bias[-1] == pytest.approx(3, abs=0.1)


def test_a_forecast_is_compared_with_the_reference_that_it_was_for():
    assert not corrected([(20, 15.0, 22)], horizon=5000).any()


def test_a_reference_never_corrects_its_own_row_and_a_mistyped_one_moves_little():
    bias = corrected([(20, 2000.0, 20)])
    assert bias[20] == 0
    assert bias[21] < 4


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda bundle: bundle.sensor(update_every=300), "must divide"),
        (lambda bundle: bundle.sensor().add_samples([2, 1], [[1], [1]]), "out of order"),
        (lambda bundle: bundle.sensor().add_samples([1], [[1, 2]]), "shape"),
    ],
)
def test_misuse_is_named(misuse, words):
    with pytest.raises(InputError, match=words):
        misuse(linear({("a", 0, 1): 1}))
