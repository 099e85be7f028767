"""Charts as Plotly's plain JSON. None holds more than a few thousand points, however long the history is.

Plotly reads its labels as markup, so no user's text goes into a chart: names stand in the captions around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from softsense.arrays import Floats, Ints
from softsense_train.evaluation.holdout import Holdout
from softsense_train.training.grid_search import Stage

MAX_POINTS = 3_000  # in one trace; a screen shows no more, and the page stays quick
MIN_UNMARKED_POINTS = 30  # on a curve with this many points, markers would hide the line
MIN_MEASURED_SHARE = 0.5  # of the rows; sparser measurements, such as lab results, would make no line
HISTOGRAM_BINS = 40

BLUE = "#1f66b3"
PALE_BLUE = "rgba(31,102,179,0.18)"
GREY = "#555"
RED = "#c0392b"

Trace = dict[str, Any]


@dataclass(frozen=True)
class Figure:
    """One chart, as the arguments of `Plotly.newPlot`, with its caption."""

    caption: str
    traces: list[Trace]
    layout: dict[str, Any]
    wide: bool = False  # whether it takes the page's full width


def trend(holdout: Holdout, caption: str, horizon: int, limit: float | None) -> Figure:
    """Plot the estimate, its interval and the measurement over time. A forecast is drawn `horizon` ms later."""
    estimates = holdout.estimates
    rows = rows_to_draw(holdout.measured, estimates.value)
    times = (estimates.time[rows] + horizon).tolist()
    # The band is one filled shape, so it needs both edges everywhere. It closes up where there is no estimate.
    missing = np.isnan(estimates.value[rows])
    middle = np.nanmean(estimates.value)
    low_edge = _band_edge(times, np.where(missing, middle, estimates.low[rows]))
    high_edge = _band_edge(times, np.where(missing, middle, estimates.high[rows]))
    measured_mode = "lines" if np.isfinite(holdout.measured).mean() > MIN_MEASURED_SHARE else "markers"
    traces = [
        low_edge | {"showlegend": False, "hoverinfo": "skip"},
        high_edge | {"fill": "tonexty", "fillcolor": PALE_BLUE, "name": "95% interval"},
        _line(times, holdout.measured[rows], "measured", GREY, mode=measured_mode),
        _line(times, estimates.value[rows], "estimate", BLUE),
    ]
    if limit is not None:
        traces.append(_line([times[0], times[-1]], np.full(2, limit), "limit", RED))
    return Figure(caption, traces, {"xaxis": {"type": "date"}, "showlegend": True}, wide=True)


def parity(holdout: Holdout) -> Figure:
    """Plot the estimate against the measurement, with the line on which they are equal."""
    measured = holdout.measured[holdout.scored]
    estimated = holdout.estimates.value[holdout.scored]
    rows = rows_to_draw(measured)
    points = {
        "x": as_json(measured[rows]),
        "y": as_json(estimated[rows]),
        "mode": "markers",
        "marker": {"color": BLUE, "size": 4, "opacity": 0.4},
    }
    ends = np.array([measured.min(), measured.max()])
    diagonal = _line(as_json(ends), ends, "exact", GREY)
    return Figure("Estimate against measurement", [points, diagonal], _axes("measured", "estimate"))


def error_histogram(holdout: Holdout) -> Figure:
    errors = (holdout.estimates.value - holdout.measured)[holdout.scored]
    counts, edges = np.histogram(errors, HISTOGRAM_BINS)
    centres = (edges[1:] + edges[:-1]) / 2
    return bars("Errors", as_json(centres), counts.tolist(), x_title="estimate less measured", y_title="rows")


def bars(caption: str, labels: Sequence[Any], heights: Sequence[float], *, x_title: str, y_title: str) -> Figure:
    trace = {"type": "bar", "x": list(labels), "y": as_json(np.array(heights, float)), "marker": {"color": BLUE}}
    return Figure(caption, [trace], _axes(x_title, y_title))


def curve(
    caption: str, points: Sequence[tuple[float, float]], *, x_title: str, y_title: str, mark: float | None = None
) -> Figure:
    """Plot a line through (x, y) points, with an upright red line at the x of `mark`."""
    stride = len(points) // MAX_POINTS + 1
    x, y = np.array(points, float)[::stride].T
    trace = _line(as_json(x), y, y_title, BLUE, mode="lines+markers" if len(x) < MIN_UNMARKED_POINTS else "lines")
    shapes = []
    if mark is not None:
        style = {"color": RED, "width": 1}
        shapes.append({"type": "line", "x0": mark, "x1": mark, "yref": "paper", "y0": 0, "y1": 1, "line": style})
    return Figure(caption, [trace], _axes(x_title, y_title) | {"shapes": shapes})


def grid_stage(stage: Stage) -> Figure:
    """Plot one stage of a grid search: a curve if it varied one key, and otherwise a heat map of the first two."""
    first_point, _ = stage[0]
    keys = list(first_point)
    if len(keys) > 1:
        return _heat_map(stage, x_key=keys[0], y_key=keys[1])
    points = [(point[keys[0]], error) for point, error in stage]
    return curve(f"RMSE by {keys[0]}", points, x_title=keys[0], y_title="cross-validation RMSE")


def _heat_map(stage: Stage, x_key: str, y_key: str) -> Figure:
    """Each cell shows the lowest error over any other keys."""
    xs = sorted({point[x_key] for point, _ in stage})
    ys = sorted({point[y_key] for point, _ in stage})
    errors = np.full((len(ys), len(xs)), np.inf)
    for point, error in stage:
        cell = ys.index(point[y_key]), xs.index(point[x_key])
        errors[cell] = min(errors[cell], error)
    trace = {
        "type": "heatmap",
        "x": xs,
        "y": ys,
        "z": [as_json(row) for row in errors],
        "texttemplate": "%{z:.3g}",
        "colorscale": "Viridis",
    }
    layout = {name: axis | {"type": "category"} for name, axis in _axes(x_key, y_key).items()}
    return Figure(f"Cross-validation RMSE by {x_key} and {y_key}", [trace], layout)


def rows_to_draw(*all_series: Floats) -> Ints:
    """Thin out (rows,) series by min-max decimation: each stretch keeps its highest and lowest, so no peak is lost."""
    count = len(all_series[0])
    if count <= MAX_POINTS:
        return np.arange(count)
    points_per_stretch = 2 * len(all_series)
    width = -(-count * points_per_stretch // MAX_POINTS)  # rounded up
    starts = np.arange(0, count, width)
    picked = []
    for series in all_series:
        stretches = np.pad(series, (0, -count % width), constant_values=np.nan).reshape(-1, width)
        for sign in (1, -1):
            picked.append(starts + np.nan_to_num(sign * stretches, nan=-np.inf).argmax(axis=1))
    return np.unique(np.concatenate(picked))


def _line(x: Sequence[Any], y: Floats, name: str, colour: str, mode: str = "lines") -> Trace:
    return {"x": x, "y": as_json(y), "name": name, "mode": mode, "line": {"color": colour, "width": 1.3}}


def _band_edge(x: Sequence[Any], y: Floats) -> Trace:
    return {"x": x, "y": as_json(y), "mode": "lines", "line": {"width": 0}}


def _axes(x_title: str, y_title: str) -> dict[str, dict[str, Any]]:
    return {"xaxis": {"title": {"text": x_title}}, "yaxis": {"title": {"text": y_title}}}


def as_json(values: Floats) -> list[float | None]:
    """Round to six digits, which keeps the page small. JSON has no NaN or infinity, so those become None."""
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]
