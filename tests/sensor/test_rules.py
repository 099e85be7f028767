"""Rule 1: the cutting into blocks makes no difference. Rule 2: nothing comes from the future."""

from dataclasses import dataclass
from dataclasses import replace as replace_fields
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from made_up import START, dryer, linear_arrays, linear_member, table
from softsense import Reference
from softsense.bundle import Bundle, build
from softsense.sensor.sensor import Sensor
from softsense.sensor.spec import ErrorModel, Grid, Input, Output, Relation, Spec, Wander
from softsense.sensor.upkeep import AnalyserSettings, Upkeep
from softsense_train import Recipe, train

PERIOD = 600
NUMBERS = ("value", "low", "high", "raw")
terms = st.lists(st.tuples(st.sampled_from("abr"), st.integers(0, 6), st.integers(1, 12)), min_size=1, max_size=4)


@dataclass
class Case:
    bundle: Bundle
    step: int
    rng: np.random.Generator
    upkeep: Upkeep


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    members = tuple(linear_member(windows, PERIOD, 0.5) for windows in draw(st.lists(terms, min_size=1, max_size=2)))
    grid = Grid(PERIOD, draw(st.sampled_from([0, 70])), draw(st.sampled_from(["mean", "snapshot"])))
    habits = {"spike": 16.0, "frozen_after": 3 * PERIOD, "gain": 1.0}
    inputs = (Input("a", 10, 30, **habits), Input("r", 0.3, 3, expression="a / b"), Input("b", 10, 30, **habits))
    relations = (Relation("a", 20, 6, (1, 0.9), limit=5), Relation("b", 20, 6, (0.9, 1), limit=5))
    drift = ErrorModel(0.5, Wander(1, 10**6), (Wander(2, 4_000),), 10**5)
    upkeep = {"relations": relations, "drift": drift, "running_when": draw(st.sampled_from([None, "b > 10.5"]))}
    hold, horizon = (draw(st.integers(0, 3)) * PERIOD for _ in range(2))
    arrays = []
    for member in members:
        count = len(member.features)
        hidden = {
            "weights": rng.normal(0, 0.05, (count, 5)),
            "biases": rng.normal(size=5),
            "output": rng.normal(size=5),
        }
        arrays.append(linear_arrays(rng.normal(size=count)) | hidden)
    spec = Spec(grid, inputs, members, Output("y", 10.0), hold, horizon, **upkeep)
    adaptation = {"weights": rng.normal(0, 0.02, (len(spec.features) + len(members), 2)), "offsets": np.zeros(2)}
    analyser = draw(st.sampled_from([None, AnalyserSettings("a", 900, "b < 28", 700, 1_500)]))
    step = draw(st.sampled_from([PERIOD, PERIOD // 2, PERIOD // 6]))
    return Case(build(spec, arrays, None, adaptation), step, rng, Upkeep(analyser=analyser))


def rough_samples(rng, start=START, count=300):
    """Repeated and uneven stamps, gaps of every length, outages of one tag, spikes and infinities."""
    steps = rng.choice(
        [0, 100, 250, 600, 2_000, 9_000, 14_000, 10**9], count, p=[0.02, 0.2, 0.3, 0.45, 0.01, 0.01, 0.005, 0.005]
    )
    values = rng.uniform(10, 30, (count, 2))
    for _ in range(rng.integers(6)):
        first = rng.integers(count)
        values[first : first + rng.choice([1, 2, 8, 40]), rng.integers(2)] = rng.choice(
            [np.nan, np.nan, 0, 20, 45, 3e38, np.inf]
        )
    return start + steps.cumsum(), values


def rough_references(rng, times):
    return [Reference(int(t), rng.normal(0, 5), int(t + rng.choice([0, 900, 20_000]))) for t in rng.choice(times, 8)]


def run(case, times, values, references, cuts=()):
    """Give each reference only once it is known, and advance to just before each block's first sample."""
    sensor, waiting, parts = case.bundle.sensor(case.step, upkeep=case.upkeep), list(references), []
    edges = [0, *sorted(cuts), len(times)]
    for first, last in pairwise(edges):
        now = times[last] - 1 if last < len(times) else times[-1] + PERIOD
        for reference in [reference for reference in waiting if reference.reported <= now]:
            sensor.add_reference(reference)
            waiting.remove(reference)
        sensor.add_samples(times[first:last], values[first:last])
        parts.append(sensor.advance(now))
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ("time", "quality", *NUMBERS)}
    return joined | {"reasons": np.array([";".join(words) for part in parts for words in part.reasons])}


def assert_agree(first, second, until=np.inf):
    ours, theirs = first["time"] <= until, second["time"] <= until
    for name in ("time", "quality", "reasons"):
        np.testing.assert_array_equal(first[name][ours], second[name][theirs])
    for name in NUMBERS:
        np.testing.assert_allclose(first[name][ours], second[name][theirs], rtol=0, atol=1e-10)


@settings(max_examples=150)
@given(cases(), st.sampled_from([1, 5, 60, None]))
def test_any_cutting_into_blocks_agrees(case, cuts):
    times, values = rough_samples(case.rng)
    references = rough_references(case.rng, times)
    places = range(len(times)) if cuts is None else case.rng.integers(0, len(times), cuts)
    assert_agree(run(case, times, values, references), run(case, times, values, references, places))


@given(cases(), st.integers(1, 400))
def test_the_size_of_inner_pieces_makes_no_difference(case, cells):
    times, values = rough_samples(case.rng)
    whole = run(case, times, values, [])
    with (
        patch("softsense.sensor.features.delay_buffer.PIECE_CELLS", cells),
        patch("softsense.sensor.row_pipeline.BLOCK_ROWS", cells),
    ):
        assert_agree(whole, run(case, times, values, []))


@settings(max_examples=150)
@given(cases(), st.integers(1, 299))
def test_changing_later_samples_never_changes_an_earlier_estimate(case, kept):
    times, values = rough_samples(case.rng)
    references = rough_references(case.rng, times)
    now = max(times[kept] - 1, times[kept - 1])
    kept = times.searchsorted(now, side="right")
    other_times, other_values = rough_samples(case.rng, start=now + 1)
    other_references = [reference for reference in references if reference.reported <= now]
    other_references += [Reference(int(t), 99.0, int(now) + 1) for t in times[:kept:20]]
    other = np.concatenate((times[:kept], other_times)), np.concatenate((values[:kept], other_values))
    assert_agree(run(case, times, values, references), run(case, *other, other_references), until=now)


@given(cases())
def test_updating_more_often_leaves_the_estimates_on_the_period_as_they_were(case):
    times, values = rough_samples(case.rng)
    often, plain = (run(Case(case.bundle, step, case.rng, Upkeep()), times, values, []) for step in (case.step, PERIOD))
    on_period = (often["time"] - case.bundle.spec.grid.phase) % PERIOD == 0
    assert_agree({name: column[on_period] for name, column in often.items()}, plain)


@given(cases())
def test_a_value_is_missing_exactly_when_bad_and_a_reason_given_exactly_when_not_good(case):
    found = run(case, *rough_samples(case.rng), [])
    np.testing.assert_array_equal(np.isnan(found["value"]), found["quality"] == 2)
    np.testing.assert_array_equal(found["reasons"] == "", found["quality"] == 0)


@given(cases(), st.integers(1, 299))
def test_a_sensor_goes_on_from_saved_state_as_if_it_had_never_stopped(case, cut):
    times, values = rough_samples(case.rng)
    references, now = rough_references(case.rng, times), max(times[cut] - 1, times[cut - 1])
    cut, (first, second) = (
        times.searchsorted(now, "right"),
        (case.bundle.sensor(case.step, None, case.upkeep) for _ in "12"),
    )
    for reference in references:
        first.add_reference(reference)
    first.add_samples(times[:cut], values[:cut])
    first.advance(now)
    second.restore_state(first.export_state())
    second.correction.restore_state(first.correction.export_state())
    expected, found = (sensor.replay(times[cut:], values[cut:]) for sensor in (first, second))
    np.testing.assert_allclose([found.value, found.high], [expected.value, expected.high], rtol=0, atol=1e-10)
    assert found.reasons == expected.reasons


@given(cases(), st.booleans(), st.booleans())
def test_taking_one_sample_at_a_time_agrees_with_a_replay(case, corrected, analysed):
    spec = case.bundle.spec
    members = tuple(
        replace(member, features=tuple(replace(f, tag=f.tag.replace("r", "b")) for f in member.features))
        for member in spec.members
    )
    spec = replace(spec, inputs=spec.inputs[::2], members=members)
    terms = {"weights": case.rng.normal(0, 0.02, (len(spec.features) + len(members), 2)), "offsets": np.zeros(2)}
    bundle, times = (
        build(spec, case.bundle.member_arrays(), None, terms),
        START + spec.grid.phase + PERIOD * np.arange(300),
    )
    values = 20 + 5 * np.sin(np.arange(300) / 9)[:, None] + case.rng.normal(0, 0.3, (300, 2))
    for first, fault in zip(case.rng.integers(0, 300, 3), case.rng.choice([np.nan, 0, 20, 31, np.inf], 3), strict=True):
        values[first : first + case.rng.integers(1, 9), case.rng.integers(2)] = fault
    whole, by_row = (bundle.sensor(upkeep=case.upkeep if analysed else None) for _ in range(2))
    late = [
        replace_fields(reference, reported=reference.reported + 100 * PERIOD)
        for reference in rough_references(case.rng, times)
    ]
    for reference in late * corrected:
        whole.add_reference(reference)
    expected, found = whole.replay(times, values), []
    for time, row in zip(times.tolist(), values, strict=True):
        for reference in (reference for reference in late * corrected if time - PERIOD < reference.reported <= time):
            by_row.add_reference(reference)
        found.append(by_row.take(time, row))
    assert [estimate.reasons[0] for estimate in found] == expected.reasons
    for name in NUMBERS:
        np.testing.assert_allclose(
            [getattr(estimate, name)[0] for estimate in found], getattr(expected, name), 0, 1e-10
        )


LASTING_REASONS = {"step:humidity", "frozen:humidity", "drifting:feed", "reference_disagrees", "reference_stuck"}
TROUBLED_ROWS = 700


@pytest.fixture(scope="module")
def trained_dryer():
    return train(table(dryer(rows=1500)), Recipe(target="y", model="relm")).bundle


def troubled_dryer(bundle, seed, step):
    """Give a case, samples and lab results with every fault that a sensor must remember from row to row."""
    rng = np.random.default_rng(seed)
    columns = dryer(seed % 5 + 1, TROUBLED_ROWS)
    rows = np.arange(TROUBLED_ROWS)

    def stick(tag, first):
        columns[tag][first : first + 60] = columns[tag][first] + rng.uniform(0, 0.01, 60)

    stick("y", rng.integers(20, 60))
    stick("humidity", rng.integers(130, 170))
    first = rng.integers(250, 300)
    columns["humidity"][first : first + rng.choice([3, 40, 400])] += 12 if columns["humidity"][first] < 50 else -12
    columns["y"][first - 5 : first + 30] = np.nan
    columns["feed"] += np.minimum(rows / 100, 2.2)
    columns["y"][450:] = np.nan  # Its readings would vouch for the drift.
    columns["humidity"][rng.choice(rows, 5)] = np.nan

    period = bundle.spec.grid.period
    times = START + period * (2000 + rows)
    labs = [Reference(int(times[row]), 40 + rng.choice([0, 30]), int(times[row + 20])) for row in rng.choice(400, 4)]
    labs.append(Reference(labs[0].time, np.nan, labs[0].reported + 50 * period))
    case = Case(bundle, period // step, rng, Upkeep(analyser=AnalyserSettings("y")))
    values = np.column_stack([columns[tag] for tag in bundle.sensor(upkeep=case.upkeep).tags])
    return case, times, values, labs


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([1, 2]), st.sampled_from([3, 40, None]))
def test_lasting_faults_are_judged_alike_however_the_rows_are_cut(trained_dryer, seed, step, cuts):
    case, times, values, labs = troubled_dryer(trained_dryer, seed, step)
    places = range(len(times)) if cuts is None else case.rng.integers(0, len(times), cuts)
    assert_agree(run(case, times, values, labs), run(case, times, values, labs, places))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_lasting_faults_are_judged_alike_after_a_restart_at_every_row(trained_dryer, seed):
    case, times, values, labs = troubled_dryer(trained_dryer, seed, step=1)
    whole, sensor = (case.bundle.sensor(upkeep=case.upkeep) for _ in range(2))
    for reference in labs:
        whole.add_reference(reference)
        sensor.add_reference(reference)
    expected = whole.replay(times, values)
    assert {reason for reasons in expected.reasons for reason in reasons} >= LASTING_REASONS

    model = case.bundle.ensemble()
    for row, time in enumerate(times):
        restarted = Sensor(sensor.spec, model, upkeep=case.upkeep)
        restarted.restore_state(sensor.export_state())
        restarted.correction.restore_state(sensor.correction.export_state())
        sensor = restarted
        estimate = sensor.take(time, values[row])
        assert estimate.reasons == [expected.reasons[row]], row
        np.testing.assert_allclose(
            [*estimate.value, *estimate.high], [expected.value[row], expected.high[row]], 0, 1e-9
        )
