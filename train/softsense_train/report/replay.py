"""The report of `softsense predict`: the trend, the error and the cover of the interval over a span of time."""

import numpy as np

from softsense.bundle import Bundle
from softsense.sensor.estimates import Estimates
from softsense.text.table import Cell
from softsense.times import format_stamp
from softsense_train.evaluation.holdout import Holdout
from softsense_train.evaluation.replay import ScoredReplay
from softsense_train.report import figures
from softsense_train.report.page import Section
from softsense_train.report.rendering import render

STRETCHES = 8  # of equal numbers of rows, enough to show when a model began to drift
HEADS = ("From", "To", "Rows scored", "RMSE", "MAE", "Bias", "True R2", "Inside the interval", "Read good")
_NEW = "The model was not trained on these rows. The first line covers them all. The other lines split them by time."
_TRAINED_ON = "These rows are from the time that the model was trained on, so their scores are too good."


def render_replay(bundle: Bundle, estimates: Estimates, replay: ScoredReplay, horizon: int) -> bytes:
    parts = [("New rows", _NEW, replay.new), ("Training rows", _TRAINED_ON, replay.trained_on)]
    return render(
        "replay.html",
        target=bundle.spec.output.tag,
        model=bundle.id,
        first=format_stamp(int(estimates.time[0])),
        last=format_stamp(int(estimates.time[-1])),
        sections=[_section(bundle, title, text, part, horizon) for title, text, part in parts if part],
    )


def _section(bundle: Bundle, title: str, text: str, part: Holdout, horizon: int) -> Section:
    spec = bundle.spec
    charts = []
    if np.isfinite(part.estimates.value).any():
        unit = f" ({spec.output.unit})" if spec.output.unit else ""
        charts.append(figures.trend(part, f"{spec.output.tag}{unit}", horizon, limit=None))
    if part.scored.any():
        charts += [figures.parity(part), figures.error_histogram(part)]
    else:
        text += " No row has both an estimate and a measurement, so there is no score."
    places = np.array_split(np.arange(len(part.measured)), STRETCHES)
    stretches = [slice(rows[0], rows[-1] + 1) for rows in places if len(rows)]
    rows = [_line(Holdout(part.estimates[rows], part.measured[rows], {})) for rows in (slice(None), *stretches)]
    return Section(title, text, HEADS, rows, charts)


def _line(part: Holdout) -> list[Cell]:
    times = part.estimates.time
    score = part.scores()["model"]
    covered = part.covered()
    span = [format_stamp(int(times[0])), format_stamp(int(times[-1]))]
    errors = [score.rmse, score.mae, score.bias, score.r2]
    shares = [None if covered is None else f"{covered:.0%}", f"{part.good():.0%}"]
    return [*span, f"{part.scored.sum():,}", *errors, *shares]
