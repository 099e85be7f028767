"""Turning trained weights into the one-step graph that `softsense.models.recurrent` runs on the gateway."""

from typing import get_args

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.models.recurrent import GRAPH, Recurrent
from softsense_train.models.recurrent.flatbuffer import Graph, Quantisation, Tensor
from softsense_train.models.recurrent.weights import Layer, Weights
from softsense_train.numerics.metrics import rmse

LEVELS: tuple[Quantisation, ...] = get_args(Quantisation)  # coarsest first
INPUT_GATE, FORGET_GATE, OUTPUT_GATE = range(3)  # the rows of `Layer.peepholes`


def export(weights: Weights, level: Quantisation, x: Floats, expected: Floats, spread: float, budget: float) -> Arrays:
    """Try each quantisation from `level` on in the real interpreter, and keep the first that stays within the budget.

    `expected` holds Keras's (rows,) estimates for the (rows, steps x inputs) features `x`. The loss is the RMS
    difference from them, as a share of `spread`. The array "export" records the level, that loss and the worst row's.
    """
    steps = x.shape[1] // len(weights.layers[0].kernel)
    for tried in LEVELS[LEVELS.index(level) :]:
        graph = {GRAPH: np.frombuffer(step_graph(weights, steps, tried), np.uint8)}
        shifts = (Recurrent({}, graph)(x) - expected) / spread
        loss = rmse(shifts)
        if loss <= budget:
            return graph | {"export": np.array([LEVELS.index(tried), loss, np.abs(shifts).max()])}
    raise InputError(
        f"even unquantised, the exported network differs from the trained one by {loss:.2%} of the target's spread, "
        f"over the budget of {budget:.2%}; lower settings.learning_rate, or raise settings.budget."
    )


def step_graph(weights: Weights, steps: int, quantisation: Quantisation) -> bytes:
    """Write the TFLite graph that feeds one new row to each of the `steps` overlapping windows.

    It takes the (1, inputs) row and the states, and gives the oldest window's estimate and the next states. Each state
    is (steps, hidden), with the youngest window first. An RNN layer has one state, and an LSTM layer has its output
    and then its cell state. Those of all layers are stacked into one tensor.
    """
    graph = Graph(quantisation)
    hidden = len(weights.output)
    states_per_layer = 1 if weights.cell == "rnn" else 2
    row = graph.variable(1, len(weights.layers[0].kernel), name="row")
    stacked_states = graph.variable(len(weights.layers) * states_per_layer * steps, hidden, name="states")
    zero_state = graph.constant(np.zeros((1, hidden), np.float32))
    x = row
    next_states = []
    for i, layer in enumerate(weights.layers):
        numbers = range(i * states_per_layer, (i + 1) * states_per_layer)
        old_states = [graph.rows(stacked_states, number * steps, steps) for number in numbers]
        net = graph.add(graph.dense(old_states[0], layer.recurrent), graph.dense(x, layer.kernel, layer.bias))
        new_states = [graph.tanh(net)] if weights.cell == "rnn" else _lstm_step(graph, layer, net, old_states[1])
        x = new_states[0]
        for state in new_states:  # the oldest window has ended, and a new one starts from zero
            next_states.append(zero_state)
            if steps > 1:
                next_states.append(graph.rows(state, 0, steps - 1))
    estimate = graph.dense(graph.rows(x, steps - 1, 1), weights.output, weights.intercept)
    return graph.serialise([row, stacked_states], [estimate, graph.stack(next_states)])


def _lstm_step(graph: Graph, layer: Layer, net: Tensor, old_cell: Tensor) -> list[Tensor]:
    """Give an LSTM layer's new output and cell state, from the (steps, 4 x hidden) net input of its gates."""

    def gate(gate_net: Tensor, number: int, cell: Tensor) -> Tensor:
        if layer.peepholes is not None:
            gate_net = graph.add(gate_net, graph.multiply(cell, graph.constant(layer.peepholes[number])))
        return graph.sigmoid(gate_net)

    input_net, forget_net, candidate_net, output_net = graph.split(net, 4, axis=1)
    remembered = graph.multiply(gate(forget_net, FORGET_GATE, old_cell), old_cell)
    added = graph.multiply(gate(input_net, INPUT_GATE, old_cell), graph.tanh(candidate_net))
    new_cell = graph.add(remembered, added)
    output = graph.multiply(gate(output_net, OUTPUT_GATE, new_cell), graph.tanh(new_cell))
    return [output, new_cell]
