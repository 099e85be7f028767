"""The Keras network, and a compiled loop that trains it."""

import logging
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsense.arrays import Floats
from softsense_train.models.recurrent.weights import Cell, Layer, Weights

# Both libraries read these when they are imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN switches itself on for some processors only. It then prints a notice, and sums in another order.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf

tf.get_logger().setLevel(logging.ERROR)
# Batches this small gain nothing from threads, and one thread sums in the same order every time.
with suppress(RuntimeError):  # too late if the caller has already used TensorFlow
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)

PREDICTED_ROWS = 256  # estimates are made in pieces of this one size, because each new size is compiled again
# Compiling takes seconds. Inputs are padded with zeros to a multiple of this, so a grid over their number shares it.
INPUT_MULTIPLE = 16
MAX_COMPILED_SHAPES = 6  # that are kept for reuse; each holds a model in memory
MAX_GRADIENT_NORM = 1.0  # gradients through many steps can explode


class PeepholeCell(keras.layers.LSTMCell):  # type: ignore[misc]
    """The LSTM with peepholes (Gers and Schmidhuber, 2000).

    The input and forget gates see the old cell state, and the output gate sees the new one.
    """

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.peepholes = self.add_weight(shape=(3, self.units), initializer="zeros", name="peepholes")

    def call(self, inputs: Any, states: Any, training: bool = False) -> tuple[Any, list[Any]]:
        hidden, cell = states
        i, f, g, o = tf.split(inputs @ self.kernel + hidden @ self.recurrent_kernel + self.bias, 4, axis=1)
        cell = tf.sigmoid(f + self.peepholes[1] * cell) * cell + tf.sigmoid(i + self.peepholes[0] * cell) * tf.tanh(g)
        hidden = tf.sigmoid(o + self.peepholes[2] * cell) * tf.tanh(cell)
        return hidden, [hidden, cell]


@dataclass(frozen=True)
class Shape:
    """All that decides the structure of a network."""

    cell: Cell
    hidden: int  # units in each layer
    layers: int
    inputs: int  # tags
    steps: int  # rows in a window


class _Compiled(NamedTuple):
    """A Keras model with its optimiser, and the two functions that XLA compiles for them."""

    model: Any
    optimiser: Any
    train: Any
    predict: Any


def keras_model(shape: Shape, batch: int | None = None) -> Any:
    """Build a model that maps (rows, steps, inputs) windows, oldest row first, to (rows, 1)."""
    cells = {"lstm": keras.layers.LSTMCell, "peephole": PeepholeCell, "rnn": keras.layers.SimpleRNNCell}
    stack = [
        keras.layers.RNN(cells[shape.cell](shape.hidden), return_sequences=i < shape.layers - 1)
        for i in range(shape.layers)
    ]
    return keras.Sequential([keras.Input((shape.steps, shape.inputs), batch), *stack, keras.layers.Dense(1)])


class Network:
    """One network being trained. Making another of the same shape takes over its model, so use one at a time."""

    def __init__(self, shape: Shape, learning_rate: float, weight_decay: float, seed: int) -> None:
        self._shape = shape
        self._padded_inputs = math.ceil(shape.inputs / INPUT_MULTIPLE) * INPUT_MULTIPLE
        self._compiled = _compile(replace(shape, inputs=self._padded_inputs), weight_decay)
        optimiser = self._compiled.optimiser
        for variable in optimiser.variables:  # an earlier network may have left its state there
            variable.assign(tf.zeros_like(variable))
        optimiser.learning_rate = learning_rate
        self.parameters = self._initial_parameters(np.random.default_rng(seed))

    @property
    def parameters(self) -> list[NDArray[Any]]:
        """A copy of the model's arrays in Keras's order, with the padding."""
        return list(self._compiled.model.get_weights())

    @parameters.setter
    def parameters(self, values: Sequence[NDArray[Any]]) -> None:
        self._compiled.model.set_weights(values)

    def train(self, windows: NDArray[Any], targets: Floats) -> float:
        """Take one step for each batch of (batches, rows, steps, inputs) windows. Give their mean squared error."""
        return float(self._compiled.train(self._padded(windows), targets.astype(np.float32)))

    def predict(self, windows: NDArray[Any]) -> Floats:
        """Give the (rows,) estimates for (rows, steps, inputs) windows."""
        missing_rows = -len(windows) % PREDICTED_ROWS
        padded = np.pad(self._padded(windows), [(0, missing_rows), (0, 0), (0, 0)])
        pieces = np.split(padded, len(padded) // PREDICTED_ROWS)
        estimates = [self._compiled.predict(piece).numpy() for piece in pieces]
        return np.concatenate(estimates, dtype=np.float64)[: len(windows), 0]

    def weights(self) -> Weights:
        """Give the weights for export, without those of the padding."""
        *arrays, output, intercept = self.parameters
        arrays[0] = arrays[0][: self._shape.inputs]
        per_layer = len(arrays) // self._shape.layers
        layers = tuple(Layer(*arrays[start : start + per_layer]) for start in range(0, len(arrays), per_layer))
        return Weights(cell=self._shape.cell, layers=layers, output=output, intercept=intercept)

    def _padded(self, windows: NDArray[Any]) -> NDArray[np.float32]:
        padded = np.zeros((*windows.shape[:-1], self._padded_inputs), np.float32)
        padded[..., : self._shape.inputs] = windows
        return padded

    def _initial_parameters(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        """Draw Keras's usual start from our seed: Glorot kernels, orthogonal recurrence and open forget gates."""
        values = []
        for variable in self._compiled.model.weights:
            value = np.zeros(variable.shape)
            seed = int(rng.integers(2**31))
            if variable.name == "kernel":
                value = keras.initializers.GlorotUniform(seed)(variable.shape)
            elif variable.name == "recurrent_kernel":
                value = keras.initializers.Orthogonal(seed=seed)(variable.shape)
            elif variable.name == "bias" and len(value) == 4 * self._shape.hidden:
                value[self._shape.hidden : 2 * self._shape.hidden] = 1
            values.append(np.asarray(value))
        return values


@lru_cache(maxsize=MAX_COMPILED_SHAPES)
def _compile(shape: Shape, weight_decay: float) -> _Compiled:
    model = keras_model(shape)
    optimiser = keras.optimizers.Adam(weight_decay=weight_decay or None, global_clipnorm=MAX_GRADIENT_NORM)
    optimiser.build(model.trainable_variables)

    # Many steps run inside one XLA call. Keras's `fit` spends most of its time between steps that are this small.
    def train(windows: Any, targets: Any) -> Any:
        total = 0.0
        for batch in tf.range(len(windows)):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(windows[batch])[:, 0] - targets[batch]) ** 2)
            optimiser.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
            total += loss
        return total / len(windows)

    return _Compiled(
        model=model,
        optimiser=optimiser,
        train=tf.function(train, jit_compile=True),
        predict=tf.function(model, jit_compile=True),
    )
