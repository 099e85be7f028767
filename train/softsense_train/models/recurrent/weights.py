"""The weights of a trained network as plain arrays, so that the export needs no TensorFlow."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

Cell = Literal["lstm", "peephole", "rnn"]


@dataclass(frozen=True)
class Layer:
    """One recurrent layer as Keras keeps it. An LSTM's gates lie side by side: input, forget, candidate, output."""

    kernel: NDArray[Any]  # (inputs, gates x hidden)
    recurrent: NDArray[Any]  # (hidden, gates x hidden)
    bias: NDArray[Any]  # (gates x hidden,)
    peepholes: NDArray[Any] | None = None  # (3, hidden): for the input, forget and output gates


@dataclass(frozen=True)
class Weights:
    """A stack of recurrent layers, and the linear output on top of the last."""

    cell: Cell
    layers: tuple[Layer, ...]
    output: NDArray[Any]  # (hidden, 1)
    intercept: NDArray[Any]  # (1,)
