"""The exported LSTM beside the usual TFLite loop and onnxruntime, and its training beside Keras's `fit`.

pip install onnx onnxruntime; python benchmarks/lstm_speed.py
"""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from timing import fastest

from softsense.arrays import Floats
from softsense.models.recurrent import GRAPH, Recurrent
from softsense.models.tflite import open_interpreter
from softsense.text.table import format_table
from softsense_train.models.recurrent.export import step_graph
from softsense_train.models.recurrent.network import Network, Shape, keras, tf
from softsense_train.models.recurrent.weights import Weights
from softsense_train.numerics.metrics import rmse

# Inputs, steps and units. Nothing was tuned on the last.
SHAPES = [(7, 4, 256), (15, 30, 64), (15, 60, 32), (10, 24, 96)]
PREDICTED_ROWS = 1_000
BATCH = 32  # the default of both Keras and softsense
ROUND_BATCHES = 50  # in one call of `Network.train`, as in a real fit
TRAINED_ROWS = 8_000  # a whole number of such rounds
EPOCHS = 8

Predictor = Callable[[], Floats]  # estimates every window, one in each call of its runtime


def plain_keras(shape: Shape, batch: int | None = None) -> keras.Model:
    return keras.Sequential(
        [keras.Input((shape.steps, shape.inputs), batch), keras.layers.LSTM(shape.hidden), keras.layers.Dense(1)]
    )


def usual_tflite(shape: Shape, weights: Weights, windows: Floats) -> Predictor:
    """Run Keras's own export of the whole window, with a fixed batch of one."""
    model = plain_keras(shape, 1)
    layer = weights.layers[0]
    model.set_weights([layer.kernel, layer.recurrent, layer.bias, weights.output, weights.intercept])
    with contextlib.redirect_stdout(io.StringIO()):
        interpreter = open_interpreter(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    input_index = interpreter.get_input_details()[0]["index"]
    output_index = interpreter.get_output_details()[0]["index"]

    def estimate(window: Floats) -> float:
        interpreter.set_tensor(input_index, window)
        interpreter.invoke()
        return interpreter.get_tensor(output_index).item()

    return lambda: np.array([estimate(window) for window in windows[:, None]])


def onnx_model(shape: Shape, weights: Weights) -> ModelProto:
    """Write the network with ONNX's fused LSTM op, whose gates are in another order than Keras's."""
    layer = weights.layers[0]

    def reordered(matrix: Floats) -> Floats:
        i, f, c, o = np.split(matrix.T, 4)
        return np.concatenate((i, o, f, c))[None]

    stored = {
        "W": reordered(layer.kernel),
        "R": reordered(layer.recurrent),
        "B": np.hstack((reordered(layer.bias), np.zeros((1, len(layer.bias)), np.float32))),
        "V": weights.output,
        "c": weights.intercept,
    }
    nodes = [
        helper.make_node("LSTM", ["x", "W", "R", "B"], ["", "h"], hidden_size=shape.hidden),
        helper.make_node("MatMul", ["h", "V"], ["m"]),
        helper.make_node("Add", ["m", "c"], ["y"]),
    ]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [shape.steps, 1, shape.inputs])]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1, 1])]
    constants = [numpy_helper.from_array(values, name) for name, values in stored.items()]
    graph = helper.make_graph(nodes, "lstm", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def onnx_runs(shape: Shape, weights: Weights, windows: Floats) -> list[Predictor]:
    """Run onnxruntime on one thread, in float and with dynamic int8."""
    model = onnx_model(shape, weights)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(model.SerializeToString(), options)]
    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(model, f"{folder}/int8.onnx", ["LSTM"], weight_type=QuantType.QInt8, reduce_range=True)
        sessions.append(onnxruntime.InferenceSession(f"{folder}/int8.onnx", options))

    def run(session: onnxruntime.InferenceSession) -> Floats:
        return np.array([session.run(None, {"x": window})[0].item() for window in windows[:, :, None]])

    return [partial(run, session) for session in sessions]


def ours(graph: bytes, windows: Floats) -> Predictor:
    """Run the gateway's own forward pass, a row a call, with its checks of the window."""
    forward = Recurrent({}, {GRAPH: np.frombuffer(graph, np.uint8)})
    features = windows[:, ::-1].reshape(len(windows), 1, -1).astype(np.float64)
    return lambda: np.array([forward(row).item() for row in features])


def prediction_times(shape: Shape) -> list[float]:
    """Give the microseconds a row of the usual loop, onnxruntime's best, and our int8 and dynamic exports."""
    network = Network(shape, learning_rate=1e-3, weight_decay=0.0, seed=0)
    series = np.random.default_rng(0).normal(size=(PREDICTED_ROWS + shape.steps - 1, shape.inputs)).astype(np.float32)
    windows = series[np.arange(PREDICTED_ROWS)[:, None] + np.arange(shape.steps)]
    weights = network.weights()
    exports = [ours(step_graph(weights, shape.steps, level), windows) for level in ("int8", "dynamic")]
    rivals = [usual_tflite(shape, weights, windows), *onnx_runs(shape, weights, windows), *exports]
    expected = network.predict(windows)
    print("RMS errors, in spreads:", *(f"{rmse(rival() - expected) / expected.std():.1e}" for rival in rivals))
    usual, onnx_float, onnx_int8, int8, dynamic = np.array(fastest(*rivals, rounds=15)) * 1e6 / PREDICTED_ROWS
    return [usual, min(onnx_float, onnx_int8), int8, dynamic]


def training_times(shape: Shape) -> list[float]:
    """Give the seconds that Keras's `fit` and our loop take for the same batches, with the time to compile."""
    rng = np.random.default_rng(0)
    windows = rng.normal(size=(TRAINED_ROWS, shape.steps, shape.inputs)).astype(np.float32)
    targets = rng.normal(size=TRAINED_ROWS)

    def default_fit() -> None:
        model = plain_keras(shape)
        model.compile("adam", "mse")
        model.fit(windows, targets, BATCH, EPOCHS, verbose=0)

    def our_loop() -> None:
        network = Network(shape, learning_rate=1e-3, weight_decay=0.1, seed=0)
        for _ in range(EPOCHS):
            for rows in rng.permutation(TRAINED_ROWS).reshape(-1, ROUND_BATCHES, BATCH):
                network.train(windows[rows], targets[rows])

    return fastest(default_fit, our_loop, rounds=1)


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    lines = []
    ratios = []
    for inputs, steps, hidden in SHAPES:
        shape = Shape(cell="lstm", hidden=hidden, layers=1, inputs=inputs, steps=steps)
        usual, onnx, int8, dynamic = prediction_times(shape)
        keras_fit, our_fit = training_times(shape)
        ratios.append([usual / int8, onnx / min(int8, dynamic), keras_fit / our_fit])
        times = (usual, onnx, int8, dynamic, keras_fit, our_fit)
        lines.append([f"{inputs}x{steps}x{hidden}", *(round(float(time), 1) for time in times)])
    heads = ["Shape", "usual us", "onnxruntime us", "int8 us", "dynamic us", "Keras fit s", "ours s"]
    print(format_table(heads, lines))
    default, best, training = np.exp(np.log(ratios).mean(axis=0))
    print(f"Geometric means: default {default:.2f}, fastest {best:.2f}, training {training:.2f} times faster")


if __name__ == "__main__":
    main()
