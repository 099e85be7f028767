"""The adaptive time-delay network: `net_j(t) = sum_i w_ji o_i(t - T_ji)` in both layers.

A signal between two rows is read off the straight line between them, which makes the delays' gradient exact. It
also means that, for any fixed delays, the network is an ordinary one over the window of past rows: a hidden unit
is needed at the two rows around each of its outgoing delays.
"""

from typing import Any, NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints


class Network(NamedTuple):
    """The parameters of a network, or the gradient along each of them."""

    weights: Floats  # (hidden, inputs)
    delays: Floats  # (hidden, inputs), in rows
    biases: Floats  # (hidden,)
    output_weights: Floats  # (outputs, hidden)
    output_delays: Floats  # (outputs, hidden), in rows
    output_biases: Floats  # (outputs,)


class Unfolded:
    """A network written as an ordinary one over (rows, inputs x steps) windows, each input's newest row first.

    A delay's two "sides" are the whole rows around it. There is one unfolded unit for each output, hidden unit and
    side of the delay between those two. A "tap" is the weight from one row of the window to one such unit.
    """

    def __init__(self, network: Network, steps: int) -> None:
        self._network = network
        outputs, hidden = network.output_weights.shape
        inputs = network.weights.shape[1]
        side_lags, self._shares = _sides(network.delays)
        output_side_lags, self._output_shares = _sides(network.output_delays)
        # Axes: output, hidden unit, side of its outgoing delay, input, side of that input's delay.
        lags = output_side_lags[:, :, :, None, None] + side_lags[None, :, None]
        units = np.arange(outputs * hidden * 2).reshape(outputs, hidden, 2, 1, 1)
        self._taps: tuple[Any, Any] = (np.arange(inputs)[:, None] * steps + lags, units)
        self.weights = np.zeros((inputs * steps, units.size))
        self.weights[self._taps] = (network.weights[..., None] * self._shares)[None, :, None]
        self.biases = np.broadcast_to(network.biases[:, None], units.shape[:3]).ravel()  # (units,)
        self.output = network.output_weights[..., None] * self._output_shares  # (outputs, hidden, 2)

    def __call__(self, x: Floats) -> Floats:
        """Give the (rows, outputs) estimates."""
        return self._outputs(self._hidden(x))

    def loss_and_gradient(self, x: Floats, y: Floats) -> tuple[float, Network]:
        """Give the mean squared error against (rows, outputs) `y`, and its gradient by back-propagation.

        Each `by_` array is the derivative of the loss by the thing that it names. A longer delay moves weight from
        the near side to the far side, so its derivative is the weight times the difference between the two sides.
        """
        network = self._network
        hidden = self._hidden(x)
        errors = self._outputs(hidden) - y
        by_output = 2 * errors / errors.size
        by_side = np.einsum("ro,rohs->ohs", by_output, hidden)
        by_net = by_output[:, :, None, None] * self.output * (1 - hidden**2)
        by_tap = (x.T @ by_net.reshape(len(x), -1))[self._taps].sum(axis=(0, 2))  # (hidden, inputs, 2)
        gradient = Network(
            weights=(by_tap * self._shares).sum(axis=-1),
            delays=network.weights * (by_tap[..., 1] - by_tap[..., 0]),
            biases=by_net.sum(axis=0).sum(axis=(0, 2)),
            output_weights=(by_side * self._output_shares).sum(axis=-1),
            output_delays=network.output_weights * (by_side[..., 1] - by_side[..., 0]),
            output_biases=by_output.sum(axis=0),
        )
        return float(np.mean(errors**2)), gradient

    def _hidden(self, x: Floats) -> Floats:
        """Give the values of the unfolded units, as (rows, outputs, hidden, 2)."""
        hidden: Floats = np.tanh(x @ self.weights + self.biases).reshape(len(x), *self.output.shape)
        return hidden

    def _outputs(self, hidden: Floats) -> Floats:
        outputs: Floats = np.einsum("rohs,ohs->ro", hidden, self.output) + self._network.output_biases
        return outputs


def _sides(delays: Floats) -> tuple[Ints, Floats]:
    """Give the two whole lags around each delay, and the share of each, along a new last axis."""
    near = np.floor(delays)
    fraction = delays - near
    return near.astype(int)[..., None] + np.arange(2), np.stack((1 - fraction, fraction), axis=-1)
