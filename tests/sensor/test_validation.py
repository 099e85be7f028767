"""Failed inputs that still give a number, on plants whose faults are planted."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from made_up import table, wander, with_spec
from softsense import InputError, Quality
from softsense.sensor.upkeep import InputOverrides, Upkeep
from softsense_train import Recipe, predict, simulate, train

GOOD, UNCERTAIN, BAD = Quality
TRAINED, AT = 3000, 3400


@pytest.fixture(scope="module")
def plant():
    """Flow, power and steam all follow the load; pH goes its own way; an operator sets the damper now and then."""
    rng = np.random.default_rng(0)
    load, ph = wander(rng, 4000, 0.98).clip(-2.5, 2.5), wander(rng, 4000, 0.95)
    damper = np.repeat(rng.choice([20.0, 35, 50, 65], 40), 100)
    flow, power, steam = (300 + 40 * load + rng.normal(0, 1.5, 4000) for _ in range(3))
    y = 60 + 0.1 * (flow - 300) - 3 * ph + 0.1 * damper + rng.normal(0, 0.2, 4000)
    history = table({"flow": flow, "power": power, "steam": steam, "ph": 6 + ph / 4, "damper": damper, "y": y})
    bundle = train(history[:TRAINED], Recipe(target="y", model="relm")).bundle
    assert [entry.tag for entry in bundle.spec.selected] == ["flow", "ph", "damper"]
    # Some later rows lie beyond the fitted ones. That is rightly unfamiliar, but is no fault of an input.
    output = structs.replace(bundle.spec.output, low=None, high=None)
    return with_spec(bundle, output=output, familiarity=None), history


def faulty(plant, change, upkeep=None, **more):
    """The estimates from AT on, with `change` made to each tag named."""
    bundle, history = plant
    values = history.values.copy()
    for tag, fault in {**change, **more}.items():
        values[AT:, history.tags.index(tag)] = fault(values[AT:, history.tags.index(tag)])
    return predict(bundle, replace(history, values=values), upkeep=upkeep)[AT:]


def lost(true):
    return np.nan


@pytest.mark.slow
@pytest.mark.parametrize("name", ["scrubber", "boiler"])
def test_a_healthy_plant_reads_good(name):
    made = simulate(name, 30_000, seed=5)
    bundle = train(made.table[:17_280], Recipe(target=made.target)).bundle
    assert np.mean(predict(bundle, made.table).quality[17_280:] == GOOD) >= 0.97


@pytest.mark.parametrize(
    ("tag", "fault", "reason", "within"),
    [
        ("ph", lambda true: true[0], "frozen", 10),
        ("flow", lambda true: 0, "out_of_range", 2),
        ("ph", lambda true: 6.9, "spike", 1),
        ("flow", lambda true: true + 25, "unusual", 1),
    ],
)
def test_a_fault_is_named_and_never_reads_good_again(plant, tag, fault, reason, within):
    found = faulty(plant, {tag: fault})
    assert f"{reason}:{tag}" in found.reasons[within - 1]
    assert GOOD not in found.quality[within - 1 :]
    assert {word.partition(":")[2] for words in found.reasons for word in words} <= {tag, ""}


def test_a_spike_is_kept_out_of_the_estimate(plant):
    healthy, found = faulty(plant, {}), faulty(plant, {"ph": lambda true: true + (np.arange(len(true)) == 0)})
    assert "spike:ph" in found.reasons[0]
    assert np.abs(found.value - healthy.value).max() < 3  # the spike itself is worth 12
    assert found.quality[-1] == GOOD


def test_a_setpoint_may_rest_and_may_jump(plant):
    assert not any(faulty(plant, {"damper": lambda true: np.where(np.arange(600) < 300, 20, 65)}).quality)


def test_a_lost_input_is_held_then_worked_out_with_half_the_error_or_less_and_a_wider_interval(plant):
    healthy, found = faulty(plant, {}), faulty(plant, {"flow": lost})
    unchecked = Upkeep(inputs={"flow": InputOverrides(frozen_after=0)})
    held = faulty(plant, {"flow": lambda true: true[0]}, unchecked)
    assert all("held:flow" in words for words in found.reasons[:3])
    assert all("substituted:flow" in words for words in found.reasons[3:])
    assert set(found.quality) == {UNCERTAIN}
    assert np.std(found.value - healthy.value) < np.std(held.value - healthy.value) / 5
    assert (found.high - found.low)[3:].min() > (healthy.high - healthy.low).max()
    assert np.mean((found.low <= plant[1].values[AT:, -1]) & (plant[1].values[AT:, -1] <= found.high)) > 0.9


@pytest.mark.parametrize(
    "change",
    [
        {"ph": lost},
        {"flow": lost, "power": lost, "steam": lost},
        {"flow": lost, "power": lambda true: true - 400, "steam": lambda true: true - 400},
        {"flow": lambda true: true - 1200},
    ],
    ids=["nothing tells of it", "nor do its spares", "the plant has tripped", "it may be telling the truth"],
)
def test_what_cannot_be_worked_out_is_bad(plant, change):
    assert set(faulty(plant, change).quality[4:]) == {BAD}


def test_a_tag_that_really_moves_alone_is_believed_though_flagged(plant):
    healthy, found = faulty(plant, {}), faulty(plant, {"flow": lambda true: true - 30})
    assert np.median(found.value - healthy.value) == pytest.approx(-3, abs=0.5)
    assert np.mean((found.low <= healthy.value) & (healthy.value <= found.high)) > 0.5


@pytest.mark.parametrize("fault", [lost, lambda true: true[0], lambda true: true + 30, lambda true: 0])
def test_a_failed_spare_is_nothing_to_the_estimate(plant, fault):
    assert len(plant[0].spec.spares) == 2
    healthy, found = faulty(plant, {}), faulty(plant, {plant[0].spec.spares[0]: fault})
    np.testing.assert_array_equal(found.value, healthy.value)
    assert np.mean(found.quality == GOOD) > 0.97


def test_overrides_replace_what_was_learned(plant):
    narrow = Upkeep(inputs={"ph": InputOverrides(low=5.99, high=6.01)})
    assert np.mean(["out_of_range:ph" in words for words in faulty(plant, {}, narrow).reasons]) > 0.5
    assert not any(
        faulty(plant, {"ph": lambda true: true[0]}, Upkeep(inputs={"ph": InputOverrides(frozen_after=0)})).quality
    )
    with pytest.raises(InputError, match="'pH', which the model does not use"):
        faulty(plant, {}, Upkeep(inputs={"pH": InputOverrides(low=1)}))


def test_the_condition_given_in_training_stops_the_sensor(plant):
    history = plant[1]
    running = np.ones(4000)
    running[[*range(500, 600), *range(AT, AT + 50)]] = 0
    values = np.column_stack((history.values * running[:, None], running))
    history = replace(history, tags=(*history.tags, "fan"), values=values)
    bundle = train(history[:TRAINED], Recipe(target="y", running_when="fan == 1")).bundle
    found = predict(bundle, history)
    assert set(found.reasons[AT : AT + 50]) == {("not_running",)}
    assert np.isnan(found.value[AT : AT + 50]).all()
    assert set(found.quality[AT + 60 : AT + 120]) == {GOOD}
    assert "fan" in bundle.spec.needed
