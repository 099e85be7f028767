"""What the report says, in the order in which an engineer asks it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats
from softsense.bundle.summary import verdict_text
from softsense.text.table import Cell, format_cell
from softsense.times import SECOND, format_duration, format_stamp
from softsense_train.calibration.gains import STEP, sample_features, steady_gains
from softsense_train.calibration.responses import response_curve, step_response, windows_of
from softsense_train.evaluation.holdout import Holdout
from softsense_train.numerics.metrics import rmse
from softsense_train.report import figures
from softsense_train.report.comparison import COMPARISON_HEADS, ComparisonResult, comparison_tables
from softsense_train.report.figures import Figure
from softsense_train.report.rendering import render
from softsense_train.training.pipeline import Trained

MAX_DEAD_TIME_CURVES = 12  # keeps the page short; the table lists every input
LOAD_BANDS = 5  # The chart's axis title names this number.
GAIN_SAMPLE_ROWS = 300  # each input's effect is worked out at this many rows of the history
RESPONSE_SAMPLE_ROWS = 50  # fewer for a curve, which has many points
GAIN_QUANTILES = (0.1, 0.5, 0.9)  # the effect's low end, its middle and its high end
SCORE_HEADS = ("", "RMSE", "MAE", "Bias", "True R2", "Correlation")
LOAD_NAME = re.compile(r"load|power|\bMW\b|负荷|功率", re.IGNORECASE)


@dataclass(frozen=True)
class Section:
    """One part of the page: a title, a sentence or two, charts and a table."""

    title: str
    text: str = ""
    heads: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()
    figures: Sequence[Figure] = ()


def render_report(trained: Trained, results: Sequence[ComparisonResult] = ()) -> bytes:
    """Give the HTML report of a training. With `results`, it begins with the comparison whose base that training is."""
    sections = [
        *(Section(f"By {name}", heads=["", *COMPARISON_HEADS], rows=rows) for name, rows in comparison_tables(results)),
        _accuracy_section(trained),
        _references_section(trained),
        _forecast_section(trained),
        _inputs_section(trained),
        _responses_section(trained),
        _tuning_section(trained),
        _left_out_section(trained),
    ]
    spec = trained.bundle.spec
    return render(
        "page.html",
        kind="comparison" if results else "report",
        spec=spec,
        training=trained.bundle.manifest.training,
        model=trained.bundle.id,
        period=format_duration(spec.grid.period),
        verdict=verdict_text(spec),
        sections=[section for section in sections if section.rows or section.figures],
        recipe=trained.recipe.as_toml().decode(),
    )


def _accuracy_section(trained: Trained) -> Section:
    times = trained.holdout.estimates.time
    return Section(
        title="How well it does",
        text=(
            f"The test data is from {format_stamp(int(times[0]))} to {format_stamp(int(times[-1]))}. The model did "
            "not learn from it. The table compares the model with simpler methods. RMSE is the typical error. "
            "A true R2 of 1 is perfect, and one under 0 is worse than the test data's own mean."
        ),
        heads=SCORE_HEADS,
        rows=_score_rows(trained.holdout),
        figures=_accuracy_charts(trained) if trained.holdout.scored.any() else [],
    )


def _references_section(trained: Trained) -> Section:
    title = "How well it does with references"
    if not trained.corrected or not trained.corrected.holdout.scored.any():
        return Section(title)
    holdout = trained.corrected.holdout
    spec = trained.bundle.spec
    return Section(
        title=title,
        text=(
            f"Here {trained.corrected.references:,} references correct the sensor on the same test data, as on a "
            "gateway. The table compares this with holding the last reference. "
            "No row is corrected by its own measurement. "
            f"Of the scored rows, {holdout.covered():.0%} lay inside the interval."
        ),
        heads=SCORE_HEADS,
        rows=_score_rows(holdout),
        figures=[figures.trend(holdout, f"{spec.output.tag} with references", spec.horizon, trained.recipe.limit)],
    )


def _forecast_section(trained: Trained) -> Section:
    training = trained.bundle.manifest.training
    scores = training.forecast if training else ()
    return Section(
        title="How well it forecasts",
        text="This is the same test data, with no reference. A live analyser improves the forecast.",
        heads=["Lead", "RMSE", "Inside the interval"],
        rows=[[format_duration(score.lead), score.rmse, f"{score.covered or 0:.0%}"] for score in scores],
    )


def _score_rows(holdout: Holdout) -> list[list[Cell]]:
    return [[name, score.rmse, score.mae, score.bias, score.r2, score.r] for name, score in holdout.scores().items()]


def _accuracy_charts(trained: Trained) -> list[Figure]:
    holdout = trained.holdout
    spec = trained.bundle.spec
    unit = f" ({spec.output.unit})" if spec.output.unit else ""
    return [
        figures.trend(holdout, f"{spec.output.tag}{unit} on the test data", spec.horizon, trained.recipe.limit),
        figures.parity(holdout),
        figures.error_histogram(holdout),
        _error_by_load(trained),
        _error_over_time(trained),
    ]


def _error_by_load(trained: Trained) -> Figure:
    """Chart the test data's error in bands of the tag that is named like a load, or else of the strongest input."""
    holdout = trained.holdout
    tag = next(filter(LOAD_NAME.search, trained.selection.dead_times), trained.selection.ranked[0])
    load = trained.dataset.column(tag)[trained.test_rows]
    errors = holdout.estimates.value - holdout.measured
    rows = np.flatnonzero(holdout.scored & np.isfinite(load))
    bands = [band for band in np.array_split(rows[load[rows].argsort()], LOAD_BANDS) if len(band)]
    labels = [f"{number}: {np.median(load[band]):.3g}" for number, band in enumerate(bands, 1)]
    heights = [rmse(errors[band]) for band in bands]
    return figures.bars(
        f"Error by {tag}", labels, heights, x_title="five equal groups of rows, with their medians", y_title="RMSE"
    )


def _error_over_time(trained: Trained) -> Figure:
    """Chart the error on each fold of the cross-validation, and then on the test data."""
    heights = {
        f"cross-validation {number}": rmse(fold.errors) for number, fold in enumerate(trained.validation.folds, 1)
    }
    heights["test data"] = trained.holdout.scores()["model"].rmse or 0.0
    return figures.bars("Error over time", list(heights), list(heights.values()), x_title="", y_title="RMSE")


def _inputs_section(trained: Trained) -> Section:
    spec = trained.bundle.spec
    gains = steady_gains(spec, trained.bundle.ensemble(), sample_features(spec, trained.dataset, GAIN_SAMPLE_ROWS))
    rows = []
    charts = []
    for entry in spec.selected:
        low, middle, high = np.quantile(gains[entry.tag], GAIN_QUANTILES).tolist() if gains else (None, None, None)
        effect = f"{format_cell(middle)} {spec.output.unit} per {entry.unit or 'unit'}"
        ranges = [_range_text(low, high), _range_text(entry.low, entry.high)]
        rows.append([entry.tag, format_duration(entry.delay), f"{entry.sure:.0%}", effect, *ranges])
        information = trained.selection.dead_times[entry.tag].curve
        if information is not None:
            charts.append(_dead_time_chart(entry.tag, information, spec.grid.period, entry.delay))
    return Section(
        title="What it uses",
        text=(
            "An effect is the change in the estimate when one input rises by one unit and stays there. "
            "It comes from the history, and does not prove a cause. "
            "Sure says how clearly the history showed the dead time. "
            "If a curve peaks left of zero, that tag moves after the target."
        ),
        heads=["Input", "Dead time", "Sure", "Effect", "Effect varies", "Trained range"],
        rows=rows,
        figures=charts[:MAX_DEAD_TIME_CURVES],
    )


def _responses_section(trained: Trained) -> Section:
    spec = trained.bundle.spec
    model = trained.bundle.ensemble()
    features = sample_features(spec, trained.dataset, RESPONSE_SAMPLE_ROWS)
    charts = []
    for entry in spec.selected if len(features) else []:
        step = STEP * (entry.high - entry.low)
        half_step = windows_of(spec, entry.tag) * step / 2
        times, changes = step_response(spec, model, features - half_step, features + half_step)
        points = list(zip(times / SECOND, changes / step, strict=True))
        charts.append(figures.curve(f"After {entry.tag} rises by 1", points, x_title="time, s", y_title="change"))
        points = list(zip(*response_curve(spec, model, features, entry), strict=True))
        charts.append(figures.curve(f"With {entry.tag} held at a level", points, x_title="level", y_title="estimate"))
    return Section(
        title="How it answers each input",
        text=(
            "The first chart of each pair is the step response: when the estimate starts to move, and how it settles. "
            "The second is the response curve, over the input's trained range. Both are means over the history."
        ),
        figures=charts,
    )


def _range_text(low: float | None, high: float | None) -> str:
    return f"{format_cell(low)} to {format_cell(high)}"


def _dead_time_chart(tag: str, information: Floats, period: int, dead_time: int) -> Figure:
    """Chart the (lags,) `information` about the target, whose middle is no lag. `period` and `dead_time` are in ms."""
    lags = (np.arange(len(information)) - len(information) // 2) * period / SECOND
    points = list(zip(lags, information, strict=True))
    return figures.curve(tag, points, x_title="lag, s", y_title="information", mark=dead_time / SECOND)


def _tuning_section(trained: Trained) -> Section:
    tuning = trained.tuning
    charts = [figures.grid_stage(stage) for stage in trained.searched.stages]
    steps = "iterations" if tuning.losses else "evaluations"
    if len(tuning.progress) > 1:
        charts.append(
            figures.curve("Progress of tuning", tuning.progress, x_title=steps, y_title="scaled validation RMSE")
        )
    if tuning.losses:
        charts.append(figures.curve("Training loss", tuning.losses, x_title=steps, y_title="scaled mean squared error"))
    rows: list[list[Cell]] = []
    for member in trained.bundle.spec.members:
        settings = ", ".join(f"{key} {format_cell(value)}" for key, value in member.settings.items())
        rows.append([member.family, member.weight, settings])
    return Section(title="How it was tuned", heads=["Member", "Weight", "Settings"], rows=rows, figures=charts)


def _left_out_section(trained: Trained) -> Section:
    used = {entry.tag for entry in trained.bundle.spec.used}
    unchosen = [
        (tag, "adds too little to the chosen inputs") for tag in trained.selection.dead_times if tag not in used
    ]
    return Section(title="What was left out, and why", heads=["", "Why"], rows=[*trained.dropped.items(), *unchosen])
