"""`what-if`, against planted gains and dead times."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

from made_up import dryer, late, linear, planted, table, wander
from peers.programs import softsense
from softsense import InputError
from softsense_train import Recipe, train, what_if

PLANT = planted(rows=3000)


@pytest.fixture(scope="module")
def bundle():
    return train(PLANT, Recipe(target="y")).bundle


@pytest.mark.parametrize(("tag", "gain", "lag"), [("a", 2 / 3, 3), ("b", -0.5, 11), ("c", 0.4 + 0.5 / 9, 24)])
def test_the_settled_change_is_the_planted_gain_and_comes_after_the_planted_dead_time(bundle, tag, gain, lag):
    answer = what_if(bundle, PLANT, {tag: 1})
    assert answer.change == pytest.approx(gain, rel=0.1)
    assert answer.response[-1] == pytest.approx(answer.change, rel=0.05)
    assert answer.times[np.argmax(answer.response / answer.change > 0.5)] == lag * 10_000
    assert not answer.doubts


def test_the_response_over_time_is_that_of_a_planted_first_order_lag():
    rng = np.random.default_rng(1)
    u = wander(rng, 4000, 0.8)
    history = table({"u": u, "y": 20 + 3 * lfilter([0.2], [1, -0.8], late(u, 4)) + rng.normal(0, 0.05, 4000)})
    answer = what_if(train(history, Recipe(target="y")).bundle, history, {"u": "+0.5"})
    rows = answer.times // 10_000
    np.testing.assert_allclose(answer.response, 1.5 * (1 - 0.8 ** (rows - 3).clip(0)), atol=0.1)


def test_a_change_reaches_the_estimate_through_a_derived_tag_and_may_be_a_share():
    model = linear({("ratio", 0, 1): 10}, 10_000, derived={"ratio": "a / b"}, also=("a", "b"))
    history = table({"a": [40, 60] * 10, "b": [20] * 20})
    assert what_if(model, history, {"b": "+25%"}).change == pytest.approx(-5, rel=0.02)
    with pytest.raises(InputError, match="derived as a / b"):
        what_if(model, history, {"ratio": 1})


def test_a_history_with_many_samples_a_row_gives_a_response_that_ends_at_the_settled_change():
    model = linear({("a", 1, 1): 1}, 60_000)
    history = table({"a": np.repeat(50 + 10 * wander(np.random.default_rng(0), 300), 60)}, period=1000)
    answer = what_if(model, history, {"a": "+10%"})
    assert answer.response[-1] == pytest.approx(answer.change)


def test_it_says_when_the_question_leaves_the_trained_region(bundle):
    assert "leaves the region" in what_if(bundle, PLANT, {"a": 12}).doubts[0]
    with pytest.raises(InputError, match="gives no estimate"):
        what_if(bundle, PLANT, {"a": 1000})


def test_it_says_when_the_history_cannot_answer():
    history = table(dryer() | {"valve": np.ones(3000)})
    model = train(history, Recipe(target="y", force=("feed", "steam"))).bundle
    assert "cannot tell their effects apart" in what_if(model, history, {"steam": 0.1}).doubts[0]
    assert "never moved" in what_if(model, history, {"valve": 1}).doubts[0]
    model = train(history, Recipe(target="y")).bundle
    together = what_if(model, history, dict.fromkeys({"feed", "steam", "fan"} & set(model.spec.tags), 1))
    assert (together.change, together.doubts) == (pytest.approx(0.3, rel=0.1), ())


def test_the_command_gives_text_and_json_and_refuses_an_amount_without_a_sign(bundle, tmp_path):
    bundle.save(tmp_path / "y.model")
    PLANT.save(tmp_path / "history.csv")
    words = ["what-if", tmp_path / "y.model", tmp_path / "history.csv", "--change"]
    assert json.loads(softsense(*words, "b=+1", "--json").stdout)["change"] == pytest.approx(-0.5, rel=0.1)
    text = softsense(*words, "a=-1", "--change", "idle0=+1").stdout
    assert "changes by -0.6" in text
    assert "'idle0' is not an input" in text
    assert "with its sign" in softsense(*words, "a=1", status=2).stderr
