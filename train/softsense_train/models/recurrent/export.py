"""Trained weights to the one-step graph of `softsense.models.recurrent`, quantised as far as a budget allows."""

from typing import get_args

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.models.recurrent import GRAPH, Recurrent
from softsense_train.models.recurrent.flatbuffer import Graph, Quantisation, Tensor
from softsense_train.models.recurrent.weights import Layer, Weights
from softsense_train.numerics.metrics import rmse

LEVELS: tuple[Quantisation, ...] = get_args(Quantisation)  # coarsest first


def export(weights: Weights, level: Quantisation, x: Floats, expected: Floats, spread: float, budget: float) -> Arrays:
    """Run each level from `level` on in the real interpreter, and keep the first that stays within the budget.

    `expected` is what Keras makes of the features `x`. The loss is the RMS difference as a share of `spread`.
    """
    steps = x.shape[1] // len(weights.layers[0].kernel)
    for tried in LEVELS[LEVELS.index(level) :]:
        graph = {GRAPH: np.frombuffer(step_graph(weights, steps, tried), np.uint8)}
        shifts = (Recurrent({}, graph)(x) - expected) / spread
        if (loss := rmse(shifts)) <= budget:
            return graph | {"export": np.array([LEVELS.index(tried), loss, np.abs(shifts).max()])}
    raise InputError(
        f"even unquantised, the exported network differs from the trained one by {loss:.2%} of the target's spread, "
        f"over the budget of {budget:.2%}; lower settings.learning_rate, or raise settings.budget."
    )


def step_graph(weights: Weights, steps: int, quantisation: Quantisation) -> bytes:
    """Each state has a row for each window in flight, youngest first; all are stacked into one tensor."""
    graph, hidden = Graph(quantisation), len(weights.output)
    each = 1 if weights.cell == "rnn" else 2
    row = graph.variable(1, len(weights.layers[0].kernel), name="row")
    stacked = graph.variable(len(weights.layers) * each * steps, hidden, name="states")
    blank = graph.constant(np.zeros((1, hidden), np.float32))
    x, moved = row, []
    for i, layer in enumerate(weights.layers):
        old = [graph.rows(stacked, (i * each + part) * steps, steps) for part in range(each)]
        net = graph.add(graph.dense(old[0], layer.recurrent), graph.dense(x, layer.kernel, layer.bias))
        new = [graph.tanh(net)] if weights.cell == "rnn" else _lstm_step(graph, layer, net, old[1])
        x = new[0]
        for state in new:  # the oldest window has ended, and a new one starts from rest
            moved += [blank, graph.rows(state, 0, steps - 1)] if steps > 1 else [blank]
    estimate = graph.dense(graph.rows(x, steps - 1, 1), weights.output, weights.intercept)
    return graph.serialise([row, stacked], [estimate, graph.stack(moved)])


def _lstm_step(graph: Graph, layer: Layer, net: Tensor, cell: Tensor) -> list[Tensor]:
    def gate(own: Tensor, number: int, seen: Tensor) -> Tensor:
        if layer.peepholes is not None:
            own = graph.add(own, graph.multiply(seen, graph.constant(layer.peepholes[number])))
        return graph.sigmoid(own)

    entering, keeping, candidate, leaving = graph.split(net, 4, axis=1)
    kept = graph.multiply(gate(keeping, 1, cell), cell)
    cell = graph.add(kept, graph.multiply(gate(entering, 0, cell), graph.tanh(candidate)))
    return [graph.multiply(gate(leaving, 2, cell), graph.tanh(cell)), cell]
