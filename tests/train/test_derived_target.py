"""A target that is computed from tags: NOx corrected to reference oxygen."""

import re

import numpy as np
import pandas as pd
import pytest

from made_up import late, table, wander
from peers.programs import softsense
from softsense import InputError, Upkeep, load
from softsense.sensor.expression import Expression
from softsense.sensor.upkeep import AnalyserSettings
from softsense.times import format_stamp
from softsense_train import Recipe, predict, train
from softsense_train.dataset.derived_target import measurements_behind

RNG = np.random.default_rng(0)
LOAD = wander(RNG, 600)
O2 = 11 + 2 * wander(RNG, 600).clip(-2.5, 2.5)  # It moves so much that the raw NOx hardly resembles the corrected.
CORRECTED = 200 + 10 * late(LOAD, 2) + 3 * (O2 - 11) + RNG.normal(0, 1, 600)
COLUMNS = {"load": LOAD, "O2": O2, "AI7": CORRECTED * (20.9 - O2) / 9.9}
FORMULA = "AI7*9.9/(20.9-O2)"


def trained(**recipe):
    derived = {"NOx_ref": FORMULA, "doubled": "2*AI7"}
    return train(table(COLUMNS), Recipe(target="NOx_ref", derived=derived, model="relm", **recipe))


def test_it_is_learned_without_the_raw_reading_and_scored_by_predict(tmp_path):
    table(COLUMNS).save(tmp_path / "h.csv")
    words = ["--derive", f"NOx_ref={FORMULA}", "--target", "NOx_ref", "--model", "relm", "--out", "m.model"]
    assert "left out AI7: may be the measurement" in softsense("train", "h.csv", *words, cwd=tmp_path).stderr
    assert load(tmp_path / "m.model").spec.tags == ("load", "O2")
    printed = softsense("predict", "m.model", "h.csv", "--out", "e.csv", cwd=tmp_path).stdout
    rmse = np.sqrt(np.mean((pd.read_csv(tmp_path / "e.csv").value - CORRECTED) ** 2))
    assert float(re.search(r"RMSE ([\d.]+),", printed)[1]) == pytest.approx(rmse, rel=0.01)
    assert rmse < 1.2


def test_lab_results_are_of_the_derived_value_and_the_raw_reading_stays_out(tmp_path):
    times = table(COLUMNS).times
    lines = [f"{format_stamp(int(times[row]))},{CORRECTED[row] + 50}" for row in range(5, 600, 4)]
    (tmp_path / "lab.csv").write_text("\n".join(["time,value", *lines]))
    result = trained(reference=str(tmp_path / "lab.csv"))
    assert result.dataset.eligible == ("load", "O2")
    assert np.nanmean(predict(result.bundle, table(COLUMNS)).value - CORRECTED) == pytest.approx(50, abs=1)


def test_an_analysers_raw_readings_are_converted_before_they_correct():
    drifted = table(COLUMNS | {"AI7": (CORRECTED + 2) * (20.9 - O2) / 9.9})
    estimates = predict(trained().bundle, drifted, upkeep=Upkeep(analyser=AnalyserSettings("AI7")))
    assert np.mean((estimates.value - CORRECTED)[300:]) == pytest.approx(2, abs=0.4)


def test_a_frozen_analyser_is_neither_learned_from_nor_a_reference():
    history = table(COLUMNS | {"AI7": np.where(np.arange(600) // 100 == 3, COLUMNS["AI7"][299], COLUMNS["AI7"])})
    result = train(history, Recipe(target="NOx_ref", derived={"NOx_ref": FORMULA}, model="relm"))
    assert np.isnan(result.dataset.target[305:400]).all()
    estimates = predict(result.bundle, history, upkeep=Upkeep(analyser=AnalyserSettings("AI7")))
    assert np.abs(estimates.value - CORRECTED)[300:400].max() < 5


@pytest.mark.parametrize(
    ("name", "text", "readings"),
    [
        ("AI7_mass", "AI7*load", ["AI7"]),
        ("mass", "AI7*load", ["AI7", "load"]),
        ("removal", "1-AI7/O2", ["AI7"]),
        ("scale", "log(AI7)", ["AI7"]),
    ],
)
def test_the_reading_is_found_in_other_formulas(name, text, readings):
    assert measurements_behind(table(COLUMNS), name, Expression(text)) == readings


def test_its_own_past_is_refused():
    with pytest.raises(InputError, match="leave out --own-past"):
        trained(own_past=True)
