"""What the report says, in the order that an engineer asks it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from softsense.bundle.summary import VERDICTS
from softsense.text.table import Cell, format_cell
from softsense.times import SECOND, format_duration
from softsense_train.calibration.gains import sample_features, steady_gains
from softsense_train.numerics.metrics import rmse
from softsense_train.report import figures
from softsense_train.report.figures import Figure
from softsense_train.tools.compare import HEADS, Result
from softsense_train.training.pipeline import Trained

MAX_CURVES = 12
LOAD_BANDS = 5
EFFECT_ROWS = 300
_LOAD = re.compile(r"load|power|\bMW\b|负荷|功率", re.IGNORECASE)


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    heads: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()
    figures: Sequence[Figure] = field(default=())


def render_report(trained: Trained, results: Sequence[Result] = ()) -> bytes:
    """The report of a training, or with `results`, of a comparison whose base it is."""
    environment = Environment(
        loader=PackageLoader("softsense_train.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["cell"] = format_cell
    spec = trained.bundle.spec
    sections = [*_comparisons(results), _accuracy(trained), _inputs(trained), _search(trained), _dropped(trained)]
    page = environment.get_template("page.html").render(
        spec=spec,
        training=trained.bundle.manifest.training,
        model=trained.bundle.id,
        period=format_duration(spec.grid.period),
        verdict=VERDICTS[spec.verdict],
        sections=[section for section in sections if section.rows or section.figures],
        recipe=trained.recipe.as_toml().decode(),
        plotly=get_plotlyjs(),
    )
    return page.encode(errors="backslashreplace")


def _comparisons(results: Sequence[Result]) -> Iterator[Section]:
    for name, own in groupby(results, lambda result: result.table):
        yield Section(f"By {name.replace('-', ' ')}", heads=["", *HEADS], rows=[result.cells() for result in own])


def _accuracy(trained: Trained) -> Section:
    holdout, spec = trained.holdout, trained.bundle.spec
    caption = f"{spec.output.tag} {spec.output.unit and f'({spec.output.unit}) '}on the last fifth"
    charts = []
    if holdout.scored.any():
        charts += [figures.trend(holdout, caption, spec.horizon, trained.recipe.limit), figures.parity(holdout)]
        charts += [figures.error_histogram(holdout), _error_by_load(trained)]
        errors = [*(rmse(own) for _, own in trained.validation.errors), holdout.scores()["model"].rmse or 0.0]
        labels = [*(f"fold {i + 1}" for i in range(len(errors) - 1)), "last fifth"]
        charts.append(figures.bars("Error over time", labels, errors, "", "RMSE"))
    return Section(
        "How well it does",
        "On the last fifth of the history, which nothing was fitted or chosen on, beside what one could use instead.",
        ["", "RMSE", "MAE", "Bias", "True R2", "Correlation"],
        [[name, own.rmse, own.mae, own.bias, own.r2, own.r] for name, own in holdout.scores().items()],
        charts,
    )


def _error_by_load(trained: Trained) -> Figure:
    """By the tag that is named like a load, or else by the strongest input."""
    holdout, dataset = trained.holdout, trained.dataset
    tag = next(filter(_LOAD.search, trained.selection.dead_times), trained.selection.ranked[0])
    load, errors = dataset.column(tag)[-len(holdout.measured) :], holdout.estimates.value - holdout.measured
    known = np.flatnonzero(holdout.scored & np.isfinite(load))
    bands = [band for band in np.array_split(known[load[known].argsort()], LOAD_BANDS) if len(band)]
    labels = [f"{i + 1}: {np.median(load[band]):.3g}" for i, band in enumerate(bands)]
    return figures.bars(
        f"Error by {tag}", labels, [rmse(errors[band]) for band in bands], "fifths, by their median", "RMSE"
    )


def _inputs(trained: Trained) -> Section:
    spec, period = trained.bundle.spec, trained.bundle.spec.grid.period
    gains = steady_gains(spec, trained.bundle.blend(), sample_features(spec, trained.dataset, EFFECT_ROWS))
    rows, charts = list[list[Cell]](), []
    for entry in spec.selected:
        low, middle, high = np.quantile(gains[entry.tag], [0.1, 0.5, 0.9]).tolist() if gains else [None] * 3
        effect = f"{format_cell(middle)} {spec.output.unit} per {entry.unit or 'unit'}"
        spans = (f"{format_cell(a)} to {format_cell(b)}" for a, b in ((low, high), (entry.low, entry.high)))
        rows.append([entry.tag, format_duration(entry.delay), f"{entry.sure:.0%}", effect, *spans])
        if (information := trained.selection.dead_times[entry.tag].curve) is not None:
            lags = (np.arange(len(information)) - len(information) // 2) * period / SECOND
            points = list(zip(lags, information, strict=True))
            charts.append(figures.curve(entry.tag, points, "lag, s", "information", entry.delay / SECOND))
    return Section(
        "What it uses",
        "An effect is what a lasting rise of one unit does to the estimate with the other inputs held. It is what the "
        "history shows, which need not be cause. A curve that peaks left of zero is of a tag that trails the target.",
        ["Input", "Dead time", "Sure", "Effect", "Effect varies", "Trained range"],
        rows,
        charts[:MAX_CURVES],
    )


def _search(trained: Trained) -> Section:
    tuning, charts = trained.tuning, [figures.grid_stage(stage) for stage in trained.searched.stages]
    if len(tuning.progress) > 1:
        across = "iterations" if tuning.losses else "evaluations"
        charts.append(figures.curve("Progress of tuning", tuning.progress, across, "scaled validation RMSE"))
    if tuning.losses:
        charts.append(figures.curve("Training loss", tuning.losses, "iterations", "scaled mean squared error"))
    rows: list[list[Cell]] = [
        [member.family, member.weight, ", ".join(f"{key} {format_cell(own)}" for key, own in member.settings.items())]
        for member in trained.bundle.spec.members
    ]
    return Section("How it was tuned", "", ["Member", "Weight", "Settings"], rows, charts)


def _dropped(trained: Trained) -> Section:
    selection, used = trained.selection, {entry.tag for entry in trained.bundle.spec.used}
    unchosen = {tag: "adds too little to the chosen inputs" for tag in selection.dead_times if tag not in used}
    return Section("What was left out, and why", "", ["", "Why"], [*trained.dropped.items(), *unchosen.items()])
