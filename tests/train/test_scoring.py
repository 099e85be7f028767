"""A model is scored as it will be deployed: on a chosen period, with references, and apart from its training rows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from made_up import planted
from peers.programs import softsense
from softsense import InputError
from softsense.times import format_stamp
from softsense_train import Recipe, train

HISTORY = planted(rows=700, lags=(1, 2, 3), useless=0)
Y = HISTORY.values[:, -1]


def at(row):
    return format_stamp(int(HISTORY.times[row]))


def with_target(target):
    return replace(HISTORY, values=np.column_stack((HISTORY.values[:, :-1], target)))


def trained(history=HISTORY, **recipe):
    return train(history, Recipe(target="y", model="relm", **recipe))


def write_lab_results(path, rows, values, wait=0):
    lines = [f"{at(row)},{values[row]},{at(row + wait)}" for row in rows]
    path.write_text("\n".join(["time,value,reported", *lines]))


def test_a_test_period_is_scored_and_nothing_from_it_on_is_learned():
    recipe = {"test_period": f"{at(400)}..{at(499)}", "refit": False}
    result = trained(**recipe)
    training = result.bundle.manifest.training
    assert (training.scored_rows, training.tested) == (100, tuple(HISTORY.times[[400, 499]]))
    changed = trained(with_target(Y + 3 * (np.arange(700) >= 400)), **recipe)
    assert np.array_equal(changed.holdout.estimates.raw, result.holdout.estimates.raw)
    assert trained(test_period=f"{at(650)}..").bundle.manifest.training.scored_rows == 50


@pytest.mark.parametrize(
    ("period", "message"),
    [("2040-01-01..", "no value in the test period"), (f"{at(9)}..", "give a later"), ("March", "cannot be read")],
)
def test_a_test_period_that_cannot_be_used_is_refused(period, message):
    with pytest.raises(InputError, match=message):
        trained(test_period=period)


def test_the_report_scores_the_sensor_with_references_beside_holding_the_last(tmp_path):
    drifted = Y + np.clip(np.arange(700) - 540, 0, 40) / 40
    with_target(drifted).save(tmp_path / "h.csv")
    words = ["--target", "y", "--model", "relm", "--test-period", f"{at(560)}..", "--out", "m.model"]
    ending = softsense("train", "h.csv", *words, "--unit", "ppm", cwd=tmp_path).stdout.split("\n\n")[-1]
    printed = softsense("show", "m.model", cwd=tmp_path).stdout
    alone, corrected = map(float, re.findall(r"(?m)^\W*model\W+([\d.]+)", printed))
    held = float(re.search(r"last reference\W+([\d.]+)", printed)[1])
    rows = np.arange(560, 700)
    assert held == pytest.approx(np.sqrt(np.mean((drifted[rows] - drifted[(rows - 1) // 10 * 10]) ** 2)), rel=0.01)
    assert corrected < 0.7 * alone
    assert re.fullmatch(r"(?s)Verdict: .*\nError: .*\nNext: read m.html, .* softsense init m.model [^\n]*\n", ending)
    stated = re.findall(r"([\d.]+) ppm (?:\(RMSE\)|with references|for holding)", ending)
    assert list(map(float, stated)) == pytest.approx([alone, corrected, held], rel=0.01)
    assert "How well it does with references" in (tmp_path / "m.html").read_text(encoding="utf-8")


def test_lab_results_count_only_from_when_they_were_reported(tmp_path):
    write_lab_results(tmp_path / "lab.csv", range(10, 690, 5), Y, wait=7)
    holdout = trained(reference=str(tmp_path / "lab.csv")).corrected.holdout
    rows = HISTORY.times.searchsorted(holdout.estimates.time[holdout.scored])
    assert holdout.baselines["last reference"][holdout.scored] == pytest.approx(Y[rows - 10])


@pytest.fixture
def folder(tmp_path):
    trained(HISTORY[:400]).bundle.save(tmp_path / "m.model")
    HISTORY.save(tmp_path / "h.csv")
    return tmp_path


def test_predict_scores_training_rows_apart_and_says_so(folder):
    printed = softsense("predict", "m.model", "h.csv", "--out", "e.csv", "--report", "e.html", cwd=folder).stdout
    assert "300 rows are new to the model" in printed
    assert "400 rows are from the time that it was trained on" in printed
    assert re.findall("<h2>(.*)</h2>", (folder / "e.html").read_text(encoding="utf-8")) == ["New rows", "Training rows"]


def test_predict_reports_error_and_cover_over_a_span(folder):
    words = ["predict", "m.model", "h.csv", "--out", "e.csv", "--report", "e.html"]
    softsense(*words, "--from", at(500), "--to", at(599), cwd=folder)
    estimates = pd.read_csv(folder / "e.csv")
    measured = Y[500:600]
    page = (folder / "e.html").read_text(encoding="utf-8")
    cells = re.findall("<td>(.*?)</td>", page)
    assert cells[:3] == [at(500), at(599), "100"]
    assert float(cells[3]) == pytest.approx(np.sqrt(np.mean((estimates.value - measured) ** 2)), rel=0.01)
    assert cells[7] == f"{((estimates.low <= measured) & (measured <= estimates.high)).mean():.0%}"
    assert "Training rows" not in page
    assert "no row lies between" in softsense(*words, "--from", "2040-01-01", cwd=folder, status=2).stderr


def test_a_lab_result_does_not_correct_the_row_that_it_scores(folder):
    replace(HISTORY, tags=HISTORY.tags[:-1], values=HISTORY.values[:, :-1]).save(folder / "h.csv")
    write_lab_results(folder / "lab.csv", [600], Y + 0.4)
    printed = softsense("predict", "m.model", "h.csv", "--out", "e.csv", "--reference", "lab.csv", cwd=folder).stdout
    uncorrected = pd.read_csv(folder / "e.csv").raw[600]
    assert float(re.search(r"RMSE ([\d.]+),", printed)[1]) == pytest.approx(abs(uncorrected - Y[600] - 0.4), rel=0.01)
