"""Training the network: its weights and its delays by gradient descent, each at their own rate."""

from collections.abc import Iterator

import numpy as np

from softsense.arrays import Floats
from softsense_train.models.atnn.network import Network, Unfolded

MAX_ITERATIONS = 2_000
ERROR_BOUND = 1e-5  # on the mean squared error of the scaled outputs; as in the paper, training stops under it
BATCH_ROWS = 256  # drawn at random for each iteration, so that its time does not grow with the data
INITIAL_SD = 0.3  # of each unit's input and of its bias, so that tanh starts nearly linear
OUTPUT_DELAY_SHARE = 0.25  # of the window; the rest is for the delays into the hidden layer
DELAY_MARGIN = 1e-9  # a delay also reads the row after it, so it must stay just under its last whole row

# Adam (Kingma and Ba, 2015) adapts these rates to each parameter's own gradients.
WEIGHT_RATE = 0.02
DELAY_RATE = 0.1  # in rows; a delay has further to go than a weight
HALF_RATE_ITERATIONS = 300  # the rates fade as training goes on, and are halved after this many
MEAN_RATE = 0.1  # 1 - beta1, at Adam's usual value
SQUARE_RATE = 0.001  # 1 - beta2, at Adam's usual value
EPSILON = 1e-12  # keeps Adam's divisor above zero


def descend(x: Floats, y: Floats, steps: int, hidden: int, seed: int) -> Iterator[Network]:
    """Yield the network after each iteration. Once its error is under the bound, it stays as it is.

    `x` is (rows, inputs x steps), with each input's newest row first, and `y` is (rows, outputs).
    """
    rng = np.random.default_rng(seed)
    # The two layers' delays add up, so they must share the window.
    output_span = max(int(OUTPUT_DELAY_SHARE * (steps - 1)), 1)
    max_delay = steps - 1 - output_span - DELAY_MARGIN
    max_output_delay = output_span - DELAY_MARGIN
    network = _initial_network(x.shape[1] // steps, hidden, y.shape[1], max_delay, rng)
    adam = _Adam(network)
    loss = np.inf
    for _ in range(MAX_ITERATIONS):
        if loss > ERROR_BOUND:
            rows = rng.integers(len(y), size=BATCH_ROWS) if len(y) > BATCH_ROWS else slice(None)
            loss, gradient = Unfolded(network, steps).loss_and_gradient(x[rows], y[rows])
            network = adam.step(network, gradient)
            network.delays.clip(0, max_delay, out=network.delays)
            network.output_delays.clip(0, max_output_delay, out=network.output_delays)
        yield network


def _initial_network(inputs: int, hidden: int, outputs: int, max_delay: float, rng: np.random.Generator) -> Network:
    """Draw small weights. Each input's delays are spread evenly over the window, in random order of the units."""
    even_delays = np.linspace(0, max_delay, hidden + 1)[:-1, None]
    return Network(
        weights=rng.normal(0, INITIAL_SD / np.sqrt(inputs), (hidden, inputs)),
        delays=rng.permuted(np.tile(even_delays, inputs), axis=0),
        biases=rng.normal(0, INITIAL_SD, hidden),
        output_weights=rng.normal(0, INITIAL_SD / np.sqrt(hidden), (outputs, hidden)),
        output_delays=np.zeros((outputs, hidden)),
        output_biases=np.zeros(outputs),
    )


class _Adam:
    """Keeps the running mean and mean square of the gradient for each of a network's arrays."""

    def __init__(self, network: Network) -> None:
        self._rates = [DELAY_RATE if name in ("delays", "output_delays") else WEIGHT_RATE for name in Network._fields]
        self._means = [np.zeros_like(values) for values in network]
        self._squares = [np.zeros_like(values) for values in network]
        self._iteration = 0

    def step(self, network: Network, gradient: Network) -> Network:
        """Take in a gradient, and give a new network that is one step further down."""
        self._iteration += 1
        t = self._iteration
        bias_correction = np.sqrt(1 - (1 - SQUARE_RATE) ** t) / (1 - (1 - MEAN_RATE) ** t)
        pace = bias_correction / (1 + t / HALF_RATE_ITERATIONS)
        moved = []
        for values, slope, rate, mean, square in zip(
            network, gradient, self._rates, self._means, self._squares, strict=True
        ):
            mean += MEAN_RATE * (slope - mean)
            square += SQUARE_RATE * (slope**2 - square)
            moved.append(values - pace * rate * mean / (np.sqrt(square) + EPSILON))
        return Network(*moved)
