"""Recurrent networks: trained in Keras, exported to TFLite. Only `network` imports TensorFlow."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

Cell = Literal["lstm", "peephole", "rnn"]


@dataclass(frozen=True)
class Layer:
    """As Keras keeps it: an LSTM's gates lie side by side as input, forget, candidate, output."""

    kernel: NDArray[Any]  # (inputs, gates x hidden)
    recurrent: NDArray[Any]  # (hidden, gates x hidden)
    bias: NDArray[Any]
    peepholes: NDArray[Any] | None = None  # (3, hidden): for the input, forget and output gates


@dataclass(frozen=True)
class Weights:
    cell: Cell
    layers: tuple[Layer, ...]
    output: NDArray[Any]  # (hidden, 1)
    intercept: NDArray[Any]  # (1,)
