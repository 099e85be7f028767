"""Faults that stay inside a tag's range and do not pass by themselves, and flaws that are no fault at all."""

import numpy as np
import pytest
from msgspec.structs import replace

from made_up import START, dryer, rows_with, table, with_spec
from softsense import InputError, Reference
from softsense.sensor.upkeep import CorrectionSettings, InputOverrides, Upkeep
from softsense.sensor.validation.cross_check import CrossCheck
from softsense.times import DAY
from softsense_train import Recipe, predict, train

TRAINED = 2000
PERIOD = 10_000
PLANT = dryer()
LIVE = {tag: values[TRAINED:] for tag, values in PLANT.items()}
ROWS = np.arange(len(LIVE["y"]))
TIMES = START + PERIOD * (TRAINED + ROWS)
WARM = 50  # rows; by then every window is full
STEP_AT = 100 + int(np.argmin(LIVE["humidity"][100:200]))  # A step up from here stays in range.
STEP = 12.0


def fitted(columns):
    return train(table(columns)[:TRAINED], Recipe(target="y", model="relm")).bundle


@pytest.fixture(scope="module")
def bundle():
    bundle = fitted(PLANT)
    assert {"feed", "humidity"} <= {entry.tag for entry in bundle.spec.selected}
    return bundle


def play(sensor, rows=slice(None), shift=0, **changes):
    columns = LIVE | changes
    return sensor.replay(TIMES[rows] + shift, np.column_stack([columns[tag][rows] for tag in sensor.tags]))


def stepped(until=np.inf):
    return LIVE["humidity"] + STEP * ((ROWS >= STEP_AT) & (until > ROWS))


def lab(row, value):
    return Reference(int(TIMES[row]), value, int(TIMES[row]))


def good_share(estimates):
    return np.mean(estimates.quality[WARM:] == 0)


def test_the_healthy_plant_reads_good_and_has_no_step(bundle):
    sensor = bundle.sensor()
    assert good_share(play(sensor)) > 0.98
    assert sensor.standing_steps() == []


def test_a_step_that_the_tag_never_made_stands_long_after_the_windows_have_passed(bundle):
    sensor = bundle.sensor()
    assert bundle.spec.look_back < WARM * PERIOD
    assert rows_with(play(sensor, humidity=stepped()), "step:humidity") == list(range(STEP_AT, len(ROWS)))
    assert sensor.standing_steps() == ["humidity"]


def test_a_step_ends_when_the_tag_returns(bundle):
    estimates = play(bundle.sensor(), humidity=stepped(until=400))
    assert rows_with(estimates, "step:humidity") == list(range(STEP_AT, 400))
    assert good_share(estimates[400:]) > 0.98


def test_a_step_ends_when_a_reference_agrees(bundle):
    real_step = play(bundle.sensor(), humidity=stepped()).value
    row = 300 + int(np.argmin(LIVE["humidity"][300:400]))
    sensor = bundle.sensor()
    sensor.add_reference(lab(row, real_step[row]))
    assert rows_with(play(sensor, humidity=stepped()), "step:humidity") == list(range(STEP_AT, row + 1))
    assert sensor.standing_steps() == []


@pytest.mark.parametrize("row", [STEP_AT - 5, STEP_AT + 1, 350], ids=["before it", "in its dead time", "showing it"])
def test_a_true_reference_does_not_excuse_a_false_step(bundle, row):
    sensor = bundle.sensor()
    sensor.add_reference(lab(row, LIVE["y"][row]))
    assert rows_with(play(sensor, humidity=stepped()), "step:humidity") == list(range(STEP_AT, len(ROWS)))


def test_a_step_ends_when_a_person_accepts_it(bundle):
    sensor = bundle.sensor()
    play(sensor, slice(400), humidity=stepped())
    with pytest.raises(InputError, match=r"no step of 'feed'.*humidity"):
        sensor.accept_step("feed")
    sensor.accept_step("humidity")
    assert rows_with(play(sensor, slice(400, None), humidity=stepped()), "step:humidity") == []


def test_a_tag_may_have_moved_further_during_a_gap(bundle):
    humidity = stepped()
    humidity[STEP_AT - 20 : STEP_AT] = np.nan
    assert rows_with(play(bundle.sensor(), humidity=humidity), "step:humidity") == []


def test_a_step_that_the_related_tags_make_too_is_the_plants_own(bundle):
    row = 100 + int(np.argmin(LIVE["feed"][100:200]))
    load_change = 25 * (row <= ROWS)
    together = play(bundle.sensor(), **{tag: LIVE[tag] + load_change for tag in ("feed", "steam", "fan")})
    alone = play(bundle.sensor(), feed=LIVE["feed"] + load_change)
    assert (rows_with(together, "step:feed"), rows_with(alone, "step:feed")) == ([], list(range(row, len(ROWS))))


@pytest.mark.parametrize("spares", ["not wired", "lost"])
def test_no_tag_vouches_for_a_step_when_the_related_ones_are_absent(bundle, spares):
    assert set(bundle.spec.spares) == {"steam", "fan"}
    row = 100 + int(np.argmin(LIVE["feed"][100:200]))
    sensor = bundle.sensor(present=bundle.spec.needed if spares == "not wired" else None)
    lost = np.full(len(ROWS), np.nan)
    estimates = play(sensor, feed=LIVE["feed"] + 25 * (row <= ROWS), steam=lost, fan=lost)
    assert rows_with(estimates, "step:feed") == list(range(row, len(ROWS)))


def test_a_step_survives_a_restart(bundle):
    stopped, restarted = bundle.sensor(), bundle.sensor()
    play(stopped, slice(400), humidity=stepped())
    restarted.restore_state(stopped.export_state())
    assert len(rows_with(play(restarted, slice(400, None), humidity=stepped()), "step:humidity")) == len(ROWS) - 400


@pytest.mark.parametrize("shift", [0, -DAY, DAY])
def test_a_step_survives_without_the_saved_rows_and_on_a_changed_clock(bundle, shift):
    stopped, restarted, forgetful = (bundle.sensor() for _ in range(3))
    play(stopped, slice(400), humidity=stepped())
    restarted.restore_steps(stopped.export_state(), shift)
    expected = play(forgetful, slice(500, None), shift, humidity=stepped())
    assert rows_with(expected, "step:humidity") == []

    row = 100 + int(np.argmin(LIVE["humidity"][600:700]))
    restarted.add_reference(Reference(int(expected.time[row]), expected.value[row], int(expected.time[row])))
    estimates = play(restarted, slice(500, None), shift, humidity=stepped())
    assert rows_with(estimates, "step:humidity") == list(range(row + 1))


def test_a_stuck_input_is_frozen_though_its_last_digit_flickers(bundle):
    humidity = LIVE["humidity"].copy()
    humidity[300:500] = humidity[300] + 0.01 * (ROWS[300:500] % 2)
    estimates = play(bundle.sensor(), slice(500), humidity=humidity)
    frozen = rows_with(estimates, "frozen:humidity")
    assert 300 < frozen[0] <= 312
    assert frozen == list(range(frozen[0], 500))


def test_a_saturated_transmitter_is_frozen_however_long_the_tag_may_rest_inside_its_range(bundle):
    may_rest_long = Upkeep(inputs={"humidity": InputOverrides(frozen_after=100 * PERIOD, spike=np.inf)})
    (entry,) = (entry for entry in bundle.spec.inputs if entry.tag == "humidity")

    def frozen_rows(level):
        humidity = np.where((ROWS >= 200) & (ROWS < 220), level, LIVE["humidity"])
        return rows_with(play(bundle.sensor(upkeep=may_rest_long), humidity=humidity), "frozen:humidity")

    assert frozen_rows(entry.high + 0.15 * (entry.high - entry.low))[0] == 206
    assert frozen_rows(entry.high) == []


def test_a_steady_load_is_not_frozen_while_the_related_tags_agree(bundle):
    rng = np.random.default_rng(0)
    steady = {tag: 100 + rng.normal(0, 0.5, len(ROWS)) for tag in ("feed", "steam", "fan")}
    assert good_share(play(bundle.sensor(), **steady)) > 0.98


def test_a_flickering_input_is_frozen_once_the_related_tags_move_away(bundle):
    feed = LIVE["feed"].copy()
    feed[300:] = feed[300] + 0.01 * (ROWS[300:] % 2)
    is_far = (ROWS > 312) & (np.abs(feed - LIVE["feed"]) > 5)
    assert set(np.flatnonzero(is_far)) <= set(rows_with(play(bundle.sensor(), feed=feed), "frozen:feed"))


def test_related_tags_excuse_a_flickering_input_only_if_they_tell_it_closely_enough(bundle):
    feed = LIVE["feed"].copy()
    feed[300:] = feed[300] + 0.01 * (ROWS[300:] % 2)
    inputs = tuple(replace(entry, gain=100 * entry.gain) for entry in bundle.spec.inputs)
    estimates = play(with_spec(bundle, inputs=inputs).sensor(), feed=feed)
    assert set(range(350, len(ROWS))) <= set(rows_with(estimates, "frozen:feed"))


def test_slow_drift_among_related_tags_is_named_before_any_one_row_is_unusual(bundle):
    estimates = play(bundle.sensor(), feed=LIVE["feed"] + np.minimum(ROWS / 200, 1.8))
    drifting = rows_with(estimates, "drifting:feed")
    assert set(range(700, len(ROWS))) <= set(drifting)
    assert len(rows_with(estimates, "unusual:feed")) < len(drifting) / 4
    assert {reason for reasons in estimates.reasons for reason in reasons if "drifting" in reason} == {"drifting:feed"}


def test_references_that_agree_vouch_for_slow_drift(bundle):
    feed = LIVE["feed"] + np.minimum(ROWS / 200, 1.8)
    sensor = bundle.sensor(upkeep=Upkeep(correction=CorrectionSettings(enabled=False)))
    sensor.add_reference(lab(800, play(bundle.sensor(), feed=feed).value[800]))
    assert rows_with(play(sensor, feed=feed), "drifting:feed")[-1] == 800


def test_drift_that_may_be_a_spares_or_an_inputs_widens_the_interval(bundle):
    check = CrossCheck(bundle.spec.relations, bundle.spec.spares)
    tags = [relation.tag for relation in bundle.spec.relations]

    def drift(steam):
        scores = {"feed": -1.5, "steam": steam, "fan": -1.5}
        return check.blame_drift(np.array([[scores.get(tag, 0.0) for tag in tags]]))[0].item()

    assert drift(steam=1.8) == 1
    assert drift(steam=3.0) < 0.2


def test_a_spare_that_drifts_is_nothing_to_the_estimate(bundle):
    spare = bundle.spec.spares[0]
    assert good_share(play(bundle.sensor(), **{spare: LIVE[spare] + np.minimum(ROWS / 200, 3)})) > 0.95


def test_coarse_steps_read_good_where_they_cannot_move_the_estimate():
    slow = PLANT | {"humidity": 50 + 8 * np.sin(np.arange(3000) / 40)}
    slow["y"] = 40 + 0.3 * slow["feed"] + 0.4 * slow["humidity"] + np.random.default_rng(1).normal(0, 0.3, 3000)
    bundle = fitted(slow)
    humidity = slow["humidity"][TRAINED:]
    fine, coarse = (play(bundle.sensor(), humidity=(humidity / step).round() * step)[200:] for step in (0.5, 8))
    assert good_share(fine) > 0.95
    assert good_share(coarse) < 0.2


def every_other_row(tag):
    return {tag: np.where(np.arange(3000) % 2, np.nan, PLANT[tag])}


@pytest.mark.parametrize(
    "flaw",
    [
        {"humidity": np.repeat(PLANT["humidity"][::10], 10)},
        every_other_row("humidity") | every_other_row("y"),
        every_other_row("humidity"),
    ],
    ids=["a slow analyser", "every other row, as the target is", "every other row"],
)
def test_a_flaw_that_training_saw_too_reads_good(bundle, flaw):
    flawed = PLANT | flaw
    used_to_it = fitted(flawed)
    assert "humidity" in used_to_it.spec.needed
    assert good_share(predict(used_to_it, table(flawed))[TRAINED:]) > 0.95
    assert good_share(predict(bundle, table(flawed))[TRAINED:]) < 0.8
