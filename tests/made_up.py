"""Sensors with closed-form answers, and data with planted truths."""

import numpy as np
from msgspec.structs import replace
from scipy.signal import lfilter

from softsense.bundle import build
from softsense.sensor.spec import Feature, Grid, Input, Member, Output, Spec
from softsense_train import Table

START = 1_800_000_000_000


def linear_arrays(gains, intercept=0.0):
    count = len(gains)
    return {
        "weights": np.zeros((count, 0)),
        "biases": np.zeros(0),
        "output": np.zeros(0),
        "direct": np.array(gains, float),
        "intercept": np.array(intercept),
        "x_scaling": np.array([np.zeros(count), np.ones(count)]),
        "y_scaling": np.array([0.0, 1.0]),
    }


def linear_member(terms, period, weight=1.0):
    features = tuple(Feature(tag, delay * period, width * period) for tag, delay, width in terms)
    return Member("relm", weight, features, {"activation": "sigmoid"})


def linear(terms, period=1000, *, derived=None, rows="mean", low=0.0, high=100.0, minimum=None, **rest):
    """A sensor that sums `gain * mean`, from terms {(tag, rows of delay, rows of width): gain}."""
    derived = derived or {}
    measured = sorted({tag for tag, _, _ in terms} - set(derived) | set(rest.pop("also", ())))
    inputs = [Input(tag, low, high) for tag in measured]
    inputs += [Input(tag, low, high, expression=text) for tag, text in derived.items()]
    output = Output("y", 2.0, "mg/m3", minimum)
    spec = Spec(Grid(period, 0, rows), tuple(inputs), (linear_member(terms, period),), output, 3 * period, **rest)
    return build(spec, [linear_arrays(list(terms.values()))])


def table(columns, period=10_000):
    values = np.column_stack(list(columns.values())).astype(float)
    return Table(START + np.arange(len(values)) * period, tuple(columns), values)


def wander(rng, rows, keep=0.9):
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=rows + 200))[200:]


def late(series, rows):
    return np.concatenate((np.full(rows, series[0]), series[: len(series) - rows]))


def planted(seed=0, rows=2000, lags=(3, 11, 24), keep=0.9, useless=4, noise=0.15):
    """y follows a, b and c after `lags` rows, one of them not linearly; the other tags do nothing."""
    rng = np.random.default_rng(seed)
    tags = {name: wander(rng, rows, keep) for name in ["a", "b", "c", *(f"idle{i}" for i in range(useless))]}
    a, b, c = (late(tags[name], lag) for name, lag in zip("abc", lags, strict=True))
    y = 50 + 2 * a - 1.5 * b + 1.2 * c + 0.5 * c**2 + noise * rng.normal(size=rows)
    return table({name: 20 + 3 * values for name, values in tags.items()} | {"y": y})


def dryer(seed=0, rows=3000):
    """Give the columns of a dryer. Feed, steam and fan follow one load, and the air's humidity goes its own way."""
    rng = np.random.default_rng(seed)
    load = wander(rng, rows, 0.97).clip(-2.5, 2.5)
    humidity = wander(rng, rows, 0.97).clip(-2.5, 2.5)
    columns = {tag: 100 + 10 * load + rng.normal(0, 0.5, rows) for tag in ("feed", "steam", "fan")}
    columns["humidity"] = 50 + 5 * humidity
    moisture = 40 + 0.3 * (columns["feed"] - 100) + 2 * late(humidity, 2) + rng.normal(0, 0.3, rows)
    return columns | {"y": moisture}


def rows_with(estimates, reason):
    return [row for row, reasons in enumerate(estimates.reasons) if reason in reasons]


def with_spec(bundle, **changes):
    """Give a model with the same weights, and some fields of its spec changed."""
    return build(replace(bundle.spec, **changes), bundle.member_arrays(), None, bundle.adaptation())
