"""The adaptive time-delay network: `net_j(t) = sum_i w_ji o_i(t - T_ji)` in both layers.

A signal between two rows is read off the straight line between them, which makes the delays' gradient exact. It
also means that, for any fixed delays, the network is an ordinary one over the window of past rows: a hidden unit
is needed at the two rows around each of its outgoing delays.
"""

from typing import Any, NamedTuple

import numpy as np

from softsense.arrays import Floats


class Network(NamedTuple):
    weights: Floats  # (hidden, inputs)
    delays: Floats  # (hidden, inputs), in rows
    biases: Floats  # (hidden,)
    output_weights: Floats  # (outputs, hidden)
    output_delays: Floats  # (outputs, hidden)
    output_biases: Floats  # (outputs,)


class Unfolded:
    """A network laid over (rows, inputs x steps) windows, each input's newest row first."""

    def __init__(self, network: Network, steps: int) -> None:
        self._network = network
        (outputs, hidden), inputs = network.output_weights.shape, network.weights.shape[1]
        whole, self._shares = _straddle(network.delays)
        output_whole, self._output_shares = _straddle(network.output_delays)
        # Axes: output, hidden unit, side of its outgoing delay, input, side of that input's delay.
        lags = output_whole[:, :, :, None, None] + whole[None, :, None]
        units = np.arange(outputs * hidden * 2).reshape(outputs, hidden, 2, 1, 1)
        self._places: tuple[Any, Any] = (np.arange(inputs)[:, None] * steps + lags, units)
        self.weights = np.zeros((inputs * steps, units.size))
        self.weights[self._places] = (network.weights[..., None] * self._shares)[None, :, None]
        self.biases = np.broadcast_to(network.biases[:, None], units.shape[:3]).ravel()
        self.output = network.output_weights[..., None] * self._output_shares  # (outputs, hidden, 2)

    def __call__(self, x: Floats) -> Floats:
        return self._outputs(self._hidden(x))

    def loss_and_gradient(self, x: Floats, y: Floats) -> tuple[float, Network]:
        """The mean squared error against (rows, outputs) `y`, and its slope along every parameter."""
        network, hidden = self._network, self._hidden(x)
        errors = self._outputs(hidden) - y
        by_output = 2 * errors / errors.size
        by_side = np.einsum("ro,rohs->ohs", by_output, hidden)
        by_net = by_output[:, :, None, None] * self.output * (1 - hidden**2)
        by_tap = (x.T @ by_net.reshape(len(x), -1))[self._places].sum(axis=(0, 2))  # (hidden, inputs, 2)
        return float(np.mean(errors**2)), Network(
            weights=(by_tap * self._shares).sum(axis=-1),
            delays=network.weights * (by_tap[..., 1] - by_tap[..., 0]),
            biases=by_net.sum(axis=0).sum(axis=(0, 2)),
            output_weights=(by_side * self._output_shares).sum(axis=-1),
            output_delays=network.output_weights * (by_side[..., 1] - by_side[..., 0]),
            output_biases=by_output.sum(axis=0),
        )

    def _hidden(self, x: Floats) -> Floats:
        hidden: Floats = np.tanh(x @ self.weights + self.biases).reshape(len(x), *self.output.shape)
        return hidden

    def _outputs(self, hidden: Floats) -> Floats:
        outputs: Floats = np.einsum("rohs,ohs->ro", hidden, self.output) + self._network.output_biases
        return outputs


def _straddle(delays: Floats) -> tuple[Any, Floats]:
    """The two rows around each delay, and the share of each, along a new last axis."""
    whole = np.floor(delays)
    return whole.astype(int)[..., None] + np.arange(2), np.stack((1 - (delays - whole), delays - whole), axis=-1)
