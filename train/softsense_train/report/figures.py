"""Charts as Plotly's plain JSON. None holds more than a few thousand points, however long the history.

Plotly reads its labels as markup, so no user's text goes into a chart: names stand in the captions around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from softsense.arrays import Floats, Ints
from softsense_train.evaluation.holdout import Holdout
from softsense_train.training.grid_search import Stage

MAX_POINTS = 3_000
BLUE, PALE, GREY, RED = "#1f66b3", "rgba(31,102,179,0.18)", "#555", "#c0392b"


@dataclass(frozen=True)
class Figure:
    caption: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any]
    wide: bool = False


def trend(holdout: Holdout, caption: str, horizon: int, limit: float | None) -> Figure:
    estimates, rows = holdout.estimates, _telling_rows(holdout.measured, holdout.estimates.value)
    times, known = (estimates.time[rows] + horizon).tolist(), np.isfinite(holdout.measured)
    bad = np.isnan(estimates.value[rows])
    band = [_listed(np.where(bad, np.nanmean(estimates.value), own[rows])) for own in (estimates.low, estimates.high)]
    traces = [
        {"x": times, "y": band[0], "line": {"width": 0}, "mode": "lines", "showlegend": False, "hoverinfo": "skip"},
        {
            "x": times,
            "y": band[1],
            "line": {"width": 0},
            "mode": "lines",
            "fill": "tonexty",
            "fillcolor": PALE,
            "name": "95% interval",
        },
        _line(times, holdout.measured[rows], "measured", GREY) | {"mode": "lines" if known.mean() > 0.5 else "markers"},
        _line(times, estimates.value[rows], "estimate", BLUE),
    ]
    if limit is not None:
        traces.append(_line([times[0], times[-1]], np.full(2, limit), "limit", RED))
    return Figure(caption, traces, {"xaxis": {"type": "date"}, "showlegend": True}, wide=True)


def parity(holdout: Holdout) -> Figure:
    measured, estimate = holdout.measured[holdout.scored], holdout.estimates.value[holdout.scored]
    rows, ends = _telling_rows(measured), np.array([measured.min(), measured.max()])
    points = {"x": _listed(measured[rows]), "y": _listed(estimate[rows]), "mode": "markers"}
    traces = [
        points | {"marker": {"color": BLUE, "size": 4, "opacity": 0.4}},
        _line(_listed(ends), ends, "exact", GREY),
    ]
    return Figure("Estimate against measurement", traces, _axes("measured", "estimate"))


def error_histogram(holdout: Holdout) -> Figure:
    counts, edges = np.histogram((holdout.estimates.value - holdout.measured)[holdout.scored], 40)
    return bars("Errors", _listed((edges[1:] + edges[:-1]) / 2), counts.tolist(), "estimate less measured", "rows")


def bars(caption: str, labels: Sequence[Any], heights: Sequence[float], across: str, up: str) -> Figure:
    trace = {"type": "bar", "x": list(labels), "y": _listed(np.array(heights, float)), "marker": {"color": BLUE}}
    return Figure(caption, [trace], _axes(across, up))


def curve(
    caption: str, points: Sequence[tuple[float, float]], across: str, up: str, mark: float | None = None
) -> Figure:
    x, y = np.array(points, float)[:: len(points) // MAX_POINTS + 1].T
    marks = [
        {"type": "line", "x0": mark, "x1": mark, "yref": "paper", "y0": 0, "y1": 1, "line": {"color": RED, "width": 1}}
    ]
    trace = _line(_listed(x), y, up, BLUE) | {"mode": "lines+markers" if len(x) < 30 else "lines"}
    return Figure(caption, [trace], _axes(across, up) | {"shapes": [] if mark is None else marks})


def grid_stage(stage: Stage) -> Figure:
    """A curve over one key, or a heat map over the first two, each cell showing the best over any others."""
    keys = list(stage[0][0])
    if len(keys) == 1:
        return curve(
            f"RMSE by {keys[0]}", [(point[keys[0]], error) for point, error in stage], keys[0], "RMSE on the folds"
        )
    across, up = (sorted({point[key] for point, _ in stage}) for key in keys[:2])
    cells = np.full((len(up), len(across)), np.inf)
    for point, error in stage:
        place = up.index(point[keys[1]]), across.index(point[keys[0]])
        cells[place] = min(cells[place], error)
    trace = {"type": "heatmap", "x": across, "y": up, "z": [_listed(row) for row in cells], "texttemplate": "%{z:.3g}"}
    layout = {axis: own | {"type": "category"} for axis, own in _axes(*keys[:2]).items()}
    return Figure(f"RMSE on the folds by {keys[0]} and {keys[1]}", [trace | {"colorscale": "Viridis"}], layout)


def _telling_rows(*series: Floats) -> Ints:
    """Few enough rows to draw, among them the highest and lowest of each stretch, so that no peak is lost."""
    count = len(series[0])
    if count <= MAX_POINTS:
        return np.arange(count)
    width = -(-count * 2 * len(series) // MAX_POINTS)
    picked = []
    for own in series:
        stretches = np.pad(own, (0, -count % width), constant_values=np.nan).reshape(-1, width)
        for sign in (1, -1):
            picked.append(np.nan_to_num(sign * stretches, nan=-np.inf).argmax(axis=1) + np.arange(0, count, width))
    return np.unique(np.concatenate(picked))


def _line(x: Sequence[Any], y: Floats, name: str, colour: str) -> dict[str, Any]:
    return {"x": x, "y": _listed(y), "name": name, "mode": "lines", "line": {"color": colour, "width": 1.3}}


def _axes(across: str, up: str) -> dict[str, dict[str, Any]]:
    return {"xaxis": {"title": {"text": across}}, "yaxis": {"title": {"text": up}}}


def _listed(values: Floats) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]
