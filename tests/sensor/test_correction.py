"""References as they really arrive: late, twice, out of order, mistyped, and from analysers that lie on schedule."""

from dataclasses import replace

import numpy as np
import pytest

from made_up import START, linear, rows_with
from softsense import Reference
from softsense.sensor.upkeep import AnalyserSettings, CorrectionSettings, Upkeep
from softsense.times import DAY, HOUR, MINUTE
from softsense_train import Recipe, predict, simulate, train

BUNDLE = linear({("a", 0, 1): 1}, MINUTE, high=1000)
A = 50 + 20 * np.sin(np.arange(3000) / 40)


def run(references=(), columns=None, **upkeep):
    """References are (sample row, error, reported row); an error of None retracts."""
    sensor = BUNDLE.sensor(upkeep=Upkeep(**upkeep))
    for row, error, reported in references:
        value = np.nan if error is None else A[row] + error
        sensor.add_reference(Reference(START + row * MINUTE, value, START + reported * MINUTE))
    samples = np.column_stack([({"a": A} | (columns or {}))[tag] for tag in sensor.tags])
    return sensor.replay(START + MINUTE * np.arange(len(A)), samples), sensor.correction.status_counts


def bias(*arguments, **upkeep):
    return run(*arguments, **upkeep)[0].value - A


LABS = [(row, 1 + row % 7 / 10, row + 30) for row in range(100, 2000, 60)]


def test_order_repeats_corrections_and_retractions_all_end_as_the_clean_results_do():
    rng = np.random.default_rng(0)
    messy = [(row, error, reported + int(rng.integers(400))) for row, error, reported in LABS + LABS[::3]]
    messy += [(row, -3.0, row + 1) for row, _, _ in LABS[::5]]  # wrong at first, and given again
    messy += [(1234, 2.5, 1300), (1234, None, 2400)]
    found, fates = run(messy)
    assert found.value[-1] - A[-1] == pytest.approx(bias(LABS)[-1], abs=1e-9)
    assert (fates["repeated"], fates["retracted"]) == (len(LABS[::3]), 1)


@pytest.mark.parametrize("slip", [10, 0.1])
def test_a_misplaced_decimal_point_changes_no_value_but_is_said_until_the_next_result(slip):
    found, fates = run([*LABS, (1010, (A[1010] + 1.3) * slip - A[1010], 1015)])
    np.testing.assert_array_equal(found.value, run(LABS)[0].value)
    assert fates["doubted"] == 1
    assert rows_with(found, "reference_disagrees") == list(range(1015, 1090))
    assert not any(found.quality[1090:2000])


@pytest.mark.parametrize("errors", [(9.9e37, 9.9e37), (-9999, -9999), (14, 40)])
def test_error_codes_and_wild_results_that_differ_change_no_value(errors):
    found, _ = run([*LABS, (1010, errors[0], 1035), (1020, errors[1], 1036)])
    np.testing.assert_array_equal(found.value, run(LABS)[0].value)
    assert np.max(found.high - found.value) < 12
    assert (found.reasons[1036], found.reasons[1095]) == (("reference_disagrees",), ())


def test_what_is_learned_while_an_input_is_out_of_range_goes_with_the_fault():
    broken = np.where((np.arange(3000) > 1000) & (np.arange(3000) < 2000), 1300, A)
    sensor = linear({("a", 0, 1): 0.003}, MINUTE, high=1000).sensor()
    for row in range(100, 2000, 60):
        sensor.add_reference(Reference(START + row * MINUTE, 0.003 * A[row], START + row * MINUTE))
    found = sensor.replay(START + MINUTE * np.arange(3000), broken[:, None])
    assert np.abs(found.value - 0.003 * A)[[1999, 2000]].max() < 0.4  # the fault itself is worth 3.6


def test_late_lab_results_show_up_an_analyser_that_has_drifted():
    reading = A + np.linspace(0, 2.8, 3000)
    found, fates = run(
        [(row, 0.0, row + 180) for row in range(100, 2800, 200)], {"so2": reading}, analyser=AnalyserSettings("so2")
    )
    assert fates["checked"] == 14
    assert (found.reasons[2000], found.reasons[-1]) == ((), ("reference_disagrees",))


def test_results_typed_in_together_or_only_by_day_are_not_overdue_in_between():
    together = [(day * 700 + row, 1.0, day * 700 + 500 + row // 100) for day in range(4) for row in (100, 200, 300)]
    by_day = [(day * 700 + row, 1.0, day * 700 + row + 9) for day in range(4) for row in (100, 160, 220, 280)]
    assert not any(run(together)[0].quality[1:])
    assert not any(run(by_day)[0].quality[810:])


def test_a_real_jump_is_believed_once_borne_out_in_limited_steps_and_up_to_a_limit():
    labs = [(row, 30.0, row + 1) for row in range(100, 3000, 60)]
    found, _ = run(labs, correction=CorrectionSettings(max_step=3, max_total=20))
    change = found.value - A
    assert not change[:160].any()
    assert np.diff(change).max() == pytest.approx(3)
    assert change[-1] == pytest.approx(20)
    assert all({"drift", "reference_disagrees"} & set(words) for words in found.reasons[101:])
    assert found.high[-1] >= A[-1] + 29


def test_a_result_a_day_late_on_seconds_is_matched_to_a_thousandth_of_that():
    sensor, seconds = linear({("a", 0, 1): 1}, high=2e5).sensor(), np.arange(100_000)
    for block in np.split(seconds, 200):
        sensor.replay(START + 1000 * block, block[:, None])
    assert sensor.correction.raw_for(START + 13_333_000) == pytest.approx(13_333, abs=87)
    assert len(sensor.correction.export_state()["past_times"]) < 5_500


def test_switched_off_it_changes_no_number_but_still_reports_drift():
    found, _ = run([(row, 5.0, row + 1) for row in range(100, 3000, 60)], correction=CorrectionSettings(enabled=False))
    np.testing.assert_allclose([found.value, found.high - 2], [A, A])
    assert found.reasons[-1] == ("drift", "reference_disagrees")


def test_references_are_overdue_after_two_and_a_half_of_the_longest_wait():
    overdue = np.flatnonzero(["reference_overdue" in words for words in run(LABS)[0].reasons])
    assert overdue.tolist() == list(range(LABS[-1][2] + 151, 3000))
    assert not any(run(LABS, correction=CorrectionSettings(overdue_after=0))[0].quality[1:])


def test_nothing_is_learned_or_overdue_while_the_plant_is_stopped():
    running = 1.0 - ((np.arange(3000) > 1000) & (np.arange(3000) < 2800))
    labs = [(row, 1.0 if running[row] else 3.0, row + 1) for row in range(100, 3000, 60)]
    found, fates = run(labs, {"fan": running}, running_when="fan == 1")
    assert fates["unmatched"] == sum(1000 < row <= 2800 for row, _, _ in labs)  # the last while it warms up
    assert found.value[2830] - A[2830] == pytest.approx(1, abs=0.1)
    assert found.reasons[2810] == ()


@pytest.mark.parametrize("flagged", [True, False])
def test_an_analyser_corrects_with_its_delay_and_its_blow_back_and_span_gas_change_no_value(flagged):
    reading, valid = np.roll(A, 5) + 1.5, np.ones(3000)
    for start in range(300, 3000, 400):
        reading[start : start + 12], valid[start : start + 10] = (
            reading[start - 1],
            0,
        )  # it holds, and for a while after
        reading[start + 100 : start + 115], valid[start + 100 : start + 115] = 90 + np.arange(15) / 100, 0
    analyser = AnalyserSettings("so2", 5 * MINUTE, "valid == 1" if flagged else "")
    found, _ = run([], {"so2": reading, "valid": valid}, analyser=analyser)
    assert np.abs(found.value - A - 1.5)[200:].max() < 0.02
    span_gas = [row for start in range(400, 3000, 400) for row in range(start, start + 15)]
    assert rows_with(found, "reference_disagrees") == ([] if flagged else span_gas)
    assert np.count_nonzero(found.quality[200:]) == (0 if flagged else len(span_gas))


@pytest.fixture(scope="module")
def year():
    """A boiler whose burners age: NOx creeps up by three of the interval's half widths, and follows oxygen more."""
    made = simulate("boiler", 395 * 288, 5 * MINUTE, seed=3)
    history, truth, rows = made.table, made.truth, np.arange(395 * 288)
    bundle = train(history[: 30 * 288], Recipe(target="nox")).bundle
    age, oxygen = np.maximum(rows / 288 - 30, 0) / 365, history.columns(["oxygen"])[:, 0]
    ageing = age * bundle.spec.output.interval * (3 + (oxygen - oxygen.mean()) / oxygen.std() / 4)
    values = history.values.copy()
    values[:, history.tags.index("nox")] += ageing
    return bundle, replace(history, values=values)[30 * 288 :], (truth + ageing)[30 * 288 :]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["lab", "analyser"])
def test_through_a_year_of_drift_outages_and_slips_the_error_stays_near_its_first_months(year, source):
    (bundle, history, truth), rng = year, np.random.default_rng(0)
    measured, upkeep, labs = history.columns(["nox"])[:, 0], None, []
    for row in range(0, len(truth), 96):
        slip = rng.choice([1, 10, 0.1], p=[0.94, 0.03, 0.03])
        labs.append(Reference(int(history.times[row]), measured[row] * slip, int(history.times[row]) + 3 * HOUR))
    if source == "analyser":
        values, upkeep = history.values.copy(), Upkeep(analyser=AnalyserSettings("nox"))
        for start in rng.integers(0, len(truth), 24):
            values[start : start + rng.integers(12, 3 * 288), -1] = rng.choice([np.nan, 0, values[start, -1]])
        history = replace(history, values=values)
    found = predict(bundle, history, labs, upkeep=upkeep)
    corrected, raw = (
        np.sqrt(np.nanmean(np.reshape(values - truth, (12, -1)) ** 2, axis=1)) for values in (found.value, found.raw)
    )
    assert corrected[-3:].mean() < 1.25 * corrected[0]
    assert corrected.max() < 1.5 * corrected[0]
    assert raw[-1] > 3 * corrected[-1]
    drift = np.reshape(["drift" in words for words in found.reasons], (12, -1)).mean(axis=1)
    assert (drift[0] < 0.1, drift[-1] > 0.9) == (True, True)
    assert 0.9 < np.mean((found.low <= measured) & (measured <= found.high)) < 0.985
    assert history.times[-1] - history.times[0] > 364 * DAY
