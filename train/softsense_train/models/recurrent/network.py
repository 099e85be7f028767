"""The Keras network, and a compiled loop that trains it."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softsense.arrays import Floats
from softsense_train.models.recurrent.weights import Cell, Layer, Weights

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf

tf.get_logger().setLevel(logging.ERROR)
# Batches this small gain nothing from threads, and one thread sums in the same order every time.
with suppress(RuntimeError):  # too late if the caller has already used TensorFlow
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)

PREDICTED_ROWS = 256
# Compiling takes seconds. Inputs are padded with zeros to a multiple of this, so a grid over their number shares it.
INPUT_MULTIPLE = 16


class PeepholeCell(keras.layers.LSTMCell):  # type: ignore[misc]
    """Gers and Schmidhuber's LSTM: the input and forget gates see the old cell state, the output gate the new."""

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
    cell: Cell
    hidden: int
    layers: int
    inputs: int
    steps: int


def keras_model(shape: Shape, batch: int | None = None) -> Any:
    """Maps (rows, steps, inputs) windows, oldest row first, to (rows, 1)."""
    cells = {"lstm": keras.layers.LSTMCell, "peephole": PeepholeCell, "rnn": keras.layers.SimpleRNNCell}
    stack = [
        keras.layers.RNN(cells[shape.cell](shape.hidden), return_sequences=i < shape.layers - 1)
        for i in range(shape.layers)
    ]
    return keras.Sequential([keras.Input((shape.steps, shape.inputs), batch), *stack, keras.layers.Dense(1)])


class Network:
    """One network being trained. Making another of the same shape takes over its compiled graph."""

    def __init__(self, shape: Shape, learning_rate: float, weight_decay: float, seed: int) -> None:
        self._shape, self._padding = shape, -shape.inputs % INPUT_MULTIPLE
        padded = Shape(shape.cell, shape.hidden, shape.layers, shape.inputs + self._padding, shape.steps)
        self._model, optimiser, self._train, self._predict = _compiled(padded, weight_decay)
        for variable in optimiser.variables:
            variable.assign(tf.zeros_like(variable))
        optimiser.learning_rate = learning_rate
        self.parameters = self._initial(np.random.default_rng(seed))

    @property
    def parameters(self) -> list[NDArray[Any]]:
        return list(self._model.get_weights())

    @parameters.setter
    def parameters(self, values: Sequence[NDArray[Any]]) -> None:
        self._model.set_weights(values)

    def train(self, windows: NDArray[Any], targets: Floats) -> float:
        """One step for each batch of (batches, rows, steps, inputs) windows. Give their mean squared error."""
        return float(self._train(self._padded(windows), targets.astype(np.float32)))

    def predict(self, windows: NDArray[Any]) -> Floats:
        whole = np.pad(self._padded(windows), [(0, -len(windows) % PREDICTED_ROWS), (0, 0), (0, 0)])
        pieces = [self._predict(piece).numpy() for piece in np.split(whole, len(whole) // PREDICTED_ROWS)]
        return np.concatenate(pieces, dtype=np.float64)[: len(windows), 0]

    def weights(self) -> Weights:
        *stack, output, intercept = self.parameters
        stack[0], each = stack[0][: self._shape.inputs], len(stack) // self._shape.layers
        layers = tuple(Layer(*stack[start : start + each]) for start in range(0, len(stack), each))
        return Weights(self._shape.cell, layers, output, intercept)

    def _padded(self, windows: NDArray[Any]) -> NDArray[np.float32]:
        padded = np.zeros((*windows.shape[:-1], self._shape.inputs + self._padding), np.float32)
        padded[..., : self._shape.inputs] = windows
        return padded

    def _initial(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        """Keras's usual start, drawn from our seed: Glorot kernels, orthogonal recurrence, forget gates open."""
        values = []
        for variable in self._model.weights:
            value, seed = np.zeros(variable.shape), int(rng.integers(2**31))
            if variable.name == "kernel":
                value = keras.initializers.GlorotUniform(seed)(variable.shape)
            elif variable.name == "recurrent_kernel":
                value = keras.initializers.Orthogonal(seed=seed)(variable.shape)
            elif variable.name == "bias" and len(value) == 4 * self._shape.hidden:
                value[self._shape.hidden : 2 * self._shape.hidden] = 1
            values.append(np.asarray(value))
        return values


@lru_cache(maxsize=6)
def _compiled(shape: Shape, weight_decay: float) -> tuple[Any, Any, Any, Any]:
    model = keras_model(shape)
    optimiser = keras.optimizers.Adam(weight_decay=weight_decay or None, global_clipnorm=1.0)
    optimiser.build(model.trainable_variables)

    # Many steps inside one XLA call: `fit` spends most of its time between steps this small.
    def train(windows: Any, targets: Any) -> Any:
        total = 0.0
        for batch in tf.range(len(windows)):
            with tf.GradientTape() as store:
                loss = tf.reduce_mean((model(windows[batch])[:, 0] - targets[batch]) ** 2)
            optimiser.apply(store.gradient(loss, model.trainable_variables), model.trainable_variables)
            total += loss
        return total / len(windows)

    return model, optimiser, tf.function(train, jit_compile=True), tf.function(model, jit_compile=True)
