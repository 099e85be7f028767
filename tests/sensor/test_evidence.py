"""What references say against an estimate shows at once, whether or not the correction believes them."""

import numpy as np
import pytest
from msgspec.structs import replace

from made_up import START, linear, rows_with, with_spec
from softsense import Reference
from softsense.sensor.spec import ErrorModel, Wander
from softsense.sensor.upkeep import AnalyserSettings, CorrectionSettings, Upkeep
from softsense.times import HOUR, MINUTE

BUNDLE = linear({("a", 0, 1): 1}, MINUTE, high=1000)  # Its estimate is `a`, within 2.
ROWS = np.arange(600)
TIMES = START + MINUTE * ROWS
A = 50 + 20 * np.sin(ROWS / 25)
HEALTHY_READINGS = A + np.random.default_rng(0).uniform(-0.3, 0.3, len(ROWS))
DISAGREES = "reference_disagrees"


def lab(row, error, reported=None):
    """Give a lab result that lies `error` from the truth. An error of NaN retracts the one for that row."""
    return Reference(int(TIMES[row]), A[row] + error, int(TIMES[row if reported is None else reported]))


def sensor_with(*references, bundle=BUNDLE, **upkeep):
    sensor = bundle.sensor(upkeep=Upkeep(**upkeep))
    for reference in references:
        sensor.add_reference(reference)
    return sensor


def play(sensor, rows=slice(None), **columns):
    columns = {"a": A} | columns
    return sensor.replay(TIMES[rows], np.column_stack([columns[tag][rows] for tag in sensor.tags]))


def analysed(readings, *references, bundle=BUNDLE):
    return play(sensor_with(*references, bundle=bundle, analyser=AnalyserSettings("so2")), so2=readings)


def flickering(readings, start, stop):
    stuck = readings.copy()
    stuck[start:stop] = readings[start] + 0.01 * (ROWS[start:stop] % 2 + 1)
    return stuck


@pytest.mark.parametrize("error", [4, -4, 80, 9 * A[100], -0.9 * A[100]])
@pytest.mark.parametrize("enabled", [True, False])
def test_a_far_lab_result_disputes_the_estimates_until_one_agrees(error, enabled):
    settings = CorrectionSettings(enabled=enabled)
    estimates = play(sensor_with(lab(40, 0.1), lab(100, error, 110), lab(160, 0.5, 170), correction=settings))
    assert rows_with(estimates, DISAGREES) == list(range(110, 170))
    assert set(estimates.quality[110:170]) == {1}
    assert not any(estimates.quality[170:300])


def test_lab_results_inside_the_interval_dispute_nothing():
    errors = np.random.default_rng(1).normal(0, 0.7, 20)
    assert not any(play(sensor_with(*map(lab, range(10, 600, 30), errors))).quality[1:])


def test_a_disputed_interval_reaches_the_result_that_was_not_believed():
    estimates = play(sensor_with(lab(40, 0), lab(70, 0), lab(100, 7.5)))
    assert estimates.value[101] == pytest.approx(A[101], abs=0.01)
    assert estimates.high[101] > A[101] + 7.5


@pytest.mark.parametrize(("trained_error", "is_wide"), [(1, True), (5, False)])
def test_an_interval_is_too_wide_only_for_errors_that_training_did_not_show(trained_error, is_wide):
    error_model = ErrorModel(noise=trained_error**2, lasting=Wander(trained_error**2, 1000 * HOUR))
    noisy_readings = A + np.random.default_rng(2).normal(0, 5, len(ROWS))
    estimates = analysed(noisy_readings, bundle=with_spec(BUNDLE, drift=error_model))
    assert ({*rows_with(estimates, "wide_interval")} >= {*range(400, 600)}) == is_wide
    assert bool(rows_with(estimates, "wide_interval")) == is_wide


def test_a_retraction_ends_a_dispute():
    estimates = play(sensor_with(lab(100, 30), lab(100, np.nan, 150)))
    assert rows_with(estimates, DISAGREES) == list(range(101, 150))
    assert not any(estimates.quality[150:])


def test_retracting_the_result_that_ended_a_dispute_brings_it_back():
    estimates = play(sensor_with(lab(100, 30), lab(150, 0), lab(150, np.nan, 200)))
    assert rows_with(estimates, DISAGREES) == [*range(101, 151), *range(200, 600)]


def test_an_older_sample_that_agrees_does_not_end_a_dispute():
    assert rows_with(play(sensor_with(lab(100, 30), lab(90, 0, 150))), DISAGREES) == list(range(101, 600))


def test_results_that_just_miss_do_not_wear_a_dispute_away():
    near_misses = [lab(row, 2.5) for row in range(110, 400, 10)]
    estimates = play(sensor_with(lab(100, 30), *near_misses, correction=CorrectionSettings(enabled=False)))
    assert rows_with(estimates, DISAGREES) == list(range(101, 600))


def test_an_analyser_that_agrees_does_not_talk_down_the_lab():
    assert rows_with(analysed(HEALTHY_READINGS, lab(100, 30)), DISAGREES) == list(range(101, 600))


@pytest.mark.parametrize("valid_when", ["", "measuring == 1"])
def test_only_valid_when_makes_a_calibration_silent(valid_when):
    span_gas = (ROWS >= 200) & (ROWS < 210)
    readings = np.where(span_gas, 100 + np.sin(ROWS), HEALTHY_READINGS)
    sensor = sensor_with(analyser=AnalyserSettings("so2", valid_when=valid_when))
    estimates = play(sensor, so2=readings, measuring=1.0 - span_gas)
    assert np.flatnonzero(estimates.quality[1:]).tolist() == ([] if valid_when else list(range(200, 210)))
    assert np.abs(estimates.value - A)[1:].max() < 0.6


@pytest.mark.parametrize("reported", [300, 330], ids=["known now", "known later"])
@pytest.mark.parametrize(
    ("row", "error", "status"),
    [(280, 0.3, "used"), (280, 40, "doubted"), (200, 0.5, "repeated"), (200, np.nan, "retracted"), (0, 0, "unmatched")],
)
def test_what_is_foreseen_of_a_lab_result_is_what_happens_and_foreseeing_changes_nothing(row, error, status, reported):
    asked, unasked = (sensor_with(lab(200, 0.5), lab(299, 1)) for _ in range(2))
    play(asked, slice(1, 300))
    play(unasked, slice(1, 300))
    result = lab(row, error, reported)
    foreseen = asked.correction.foresee(result)
    np.testing.assert_array_equal(play(asked, slice(300, 301)).high, play(unasked, slice(300, 301)).high)
    assert asked.correction.status_counts == unasked.correction.status_counts

    sensor = sensor_with(lab(200, 0.5), lab(299, 1))
    play(sensor, slice(1, 300))
    sensor.add_reference(result)
    play(sensor, slice(300, None))
    happened = next(entry for entry in sensor.correction.results if entry.reference.reported == result.reported)
    assert (foreseen.status, foreseen.disagrees) == (happened.status, happened.disagrees) == (status, error == 40)
    assert foreseen.estimate == pytest.approx(happened.estimate, nan_ok=True)


def test_nothing_is_foreseen_of_a_sample_that_has_no_estimate_yet():
    sensor = sensor_with()
    play(sensor, slice(300))
    assert sensor.correction.foresee(lab(305, 0)) is None


def test_a_stuck_analyser_is_no_reference_though_it_flickers_and_is_one_again_once_it_moves():
    estimates = analysed(flickering(HEALTHY_READINGS, 200, 400))
    assert rows_with(estimates, "reference_stuck") == list(range(212, 401))
    assert np.abs(estimates.value - A)[212:400].max() < 0.15  # What it had taught the filter meanwhile is unlearned.
    assert not any(estimates.quality[402:])


def test_a_stuck_analyser_is_found_on_a_calm_plant_by_how_the_trained_target_moved():
    calm = 50 + 0.6 * np.sin(ROWS / 3)
    trained = with_spec(BUNDLE, output=replace(BUNDLE.spec.output, quiet_ranges=(0.2, 0.3, 0.4)))

    def stuck_rows(bundle, readings):
        sensor = sensor_with(bundle=bundle, analyser=AnalyserSettings("so2"))
        return rows_with(play(sensor, a=calm, so2=readings), "reference_stuck")

    assert stuck_rows(trained, flickering(calm, 200, 600)) == list(range(211, 600))
    assert stuck_rows(BUNDLE, flickering(calm, 200, 600)) == []
    assert stuck_rows(trained, calm) == []


def test_an_analyser_that_is_as_steady_as_its_plant_is_not_stuck():
    steady = np.full(len(ROWS), 50.0)
    sensor = sensor_with(analyser=AnalyserSettings("so2"))
    assert not any(play(sensor, a=steady, so2=flickering(steady, 0, 600)).quality[1:])


def test_a_healthy_analyser_leaves_the_estimates_good():
    readings = A + np.random.default_rng(0).normal(0, 0.3, len(ROWS))
    assert np.mean(analysed(readings).quality == 0) > 0.98


@pytest.mark.parametrize(
    ("overdue_after", "references", "first_overdue"),
    [(None, [], 180), (None, [lab(100, 0)], 282), (5 * HOUR, [], 300), (0, [], 600)],
    ids=["no reference", "one reference", "configured", "switched off"],
)
def test_a_reference_is_overdue_after_as_long_as_the_history_was(overdue_after, references, first_overdue):
    bundle = with_spec(BUNDLE, history=(START - 4 * HOUR, START - HOUR))
    sensor = sensor_with(*references, bundle=bundle, correction=CorrectionSettings(overdue_after=overdue_after))
    assert rows_with(play(sensor), "reference_overdue") == list(range(first_overdue, 600))


def test_replaying_the_history_itself_does_not_count_towards_overdue():
    bundle = with_spec(BUNDLE, history=(START, int(TIMES[200])))
    assert rows_with(play(bundle.sensor()), "reference_overdue") == list(range(401, 600))


@pytest.mark.parametrize(("with_references", "first_good"), [("usable", 101), ("no_skill", 600), (None, 600)])
def test_a_model_that_needs_references_is_good_only_once_corrected(with_references, first_good):
    bundle = BUNDLE.with_verdicts("no_skill", with_references)
    estimates = play(sensor_with(lab(100, 0.5), bundle=bundle))
    assert rows_with(estimates, "no_skill") == list(range(first_good))
    assert not any(estimates.quality[first_good:])
    uncorrected = play(sensor_with(lab(100, 0.5), bundle=bundle, correction=CorrectionSettings(enabled=False)))
    assert all(uncorrected.quality)
