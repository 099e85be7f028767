"""The exported LSTM beside the usual TFLite loop and onnxruntime, and its training beside Keras's `fit`.

pip install onnx onnxruntime; python benchmarks/lstm_speed.py
"""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from timing import fastest

from softsense.arrays import Floats
from softsense.models.recurrent import GRAPH, Recurrent
from softsense.models.tflite import open_interpreter
from softsense.text.table import format_table
from softsense_train.models.recurrent.export import step_graph
from softsense_train.models.recurrent.network import Network, Shape, keras, tf
from softsense_train.models.recurrent.weights import Weights

# Inputs, steps and units. Nothing was tuned on the last.
SHAPES = [(7, 4, 256), (15, 30, 64), (15, 60, 32), (10, 24, 96)]
ROWS, BATCH, TRAINED_ROWS, EPOCHS = 1_000, 32, 8_000, 8

Predictor = Callable[[], Floats]


def plain_keras(shape: Shape, batch: int | None = None) -> keras.Model:
    return keras.Sequential(
        [keras.Input((shape.steps, shape.inputs), batch), keras.layers.LSTM(shape.hidden), keras.layers.Dense(1)]
    )


def usual_tflite(shape: Shape, weights: Weights, windows: Floats) -> Predictor:
    """Keras's own export of the whole window, with a fixed batch of one."""
    model, layer = plain_keras(shape, 1), weights.layers[0]
    model.set_weights([layer.kernel, layer.recurrent, layer.bias, weights.output, weights.intercept])
    with contextlib.redirect_stdout(io.StringIO()):
        interpreter = open_interpreter(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    inlet, outlet = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]

    def one(window: Floats) -> float:
        interpreter.set_tensor(inlet, window)
        interpreter.invoke()
        return interpreter.get_tensor(outlet).item()

    return lambda: np.array([one(window) for window in windows[:, None]])


def onnx_runs(shape: Shape, weights: Weights, windows: Floats) -> list[Predictor]:
    """Its fused LSTM op, in float and with dynamic int8."""
    layer = weights.layers[0]

    def reordered(matrix: Floats) -> Floats:
        i, f, c, o = np.split(matrix.T, 4)
        return np.concatenate((i, o, f, c))[None]

    stored = {
        "W": reordered(layer.kernel),
        "R": reordered(layer.recurrent),
        "V": weights.output,
        "c": weights.intercept,
    }
    stored["B"] = np.hstack((reordered(layer.bias), np.zeros((1, len(layer.bias)), np.float32)))
    nodes = [
        helper.make_node("LSTM", ["x", "W", "R", "B"], ["", "h"], hidden_size=shape.hidden),
        helper.make_node("MatMul", ["h", "V"], ["m"]),
        helper.make_node("Add", ["m", "c"], ["y"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)]
        for name, dims in (("x", [shape.steps, 1, shape.inputs]), ("y", [1, 1, 1]))
    ]
    graph = helper.make_graph(
        nodes, "lstm", *ends, [numpy_helper.from_array(own, name) for name, own in stored.items()]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(model.SerializeToString(), options)]
    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(model, f"{folder}/int8.onnx", ["LSTM"], weight_type=QuantType.QInt8, reduce_range=True)
        sessions.append(onnxruntime.InferenceSession(f"{folder}/int8.onnx", options))
    return [lambda s=s: np.array([s.run(None, {"x": w})[0].item() for w in windows[:, :, None]]) for s in sessions]


def ours(graph: bytes, windows: Floats) -> Predictor:
    """The gateway's own forward pass, a row a call, with its checks of the window."""
    forward = Recurrent({}, {GRAPH: np.frombuffer(graph, np.uint8)})
    features = windows[:, ::-1].reshape(len(windows), 1, -1).astype(np.float64)
    return lambda: np.array([forward(row).item() for row in features])


def prediction_times(shape: Shape) -> list[float]:
    """Microseconds: the usual loop, onnxruntime's best, and our int8 and dynamic exports."""
    network = Network(shape, 1e-3, 0.0, seed=0)
    series = np.random.default_rng(0).normal(size=(ROWS + shape.steps - 1, shape.inputs)).astype(np.float32)
    windows, weights = series[np.arange(ROWS)[:, None] + np.arange(shape.steps)], network.weights()
    exports = [ours(step_graph(weights, shape.steps, level), windows) for level in ("int8", "dynamic")]
    rivals = [usual_tflite(shape, weights, windows), *onnx_runs(shape, weights, windows), *exports]
    expected = network.predict(windows)
    print(
        "RMS errors, in spreads:",
        *(f"{np.sqrt(np.mean((own() - expected) ** 2)) / expected.std():.1e}" for own in rivals),
    )
    usual, onnx_float, onnx_int8, int8, dynamic = np.array(fastest(*rivals, rounds=15)) * 1e6 / ROWS
    return [usual, min(onnx_float, onnx_int8), int8, dynamic]


def training_times(shape: Shape) -> list[float]:
    """Seconds for the same batches, compiling included."""
    rng = np.random.default_rng(0)
    windows, targets = (
        rng.normal(size=(TRAINED_ROWS, shape.steps, shape.inputs)).astype(np.float32),
        rng.normal(size=TRAINED_ROWS),
    )

    def default_fit() -> None:
        model = plain_keras(shape)
        model.compile("adam", "mse")
        model.fit(windows, targets, BATCH, EPOCHS, verbose=0)

    def own() -> None:
        network = Network(shape, 1e-3, 0.1, seed=0)
        for _ in range(EPOCHS):
            for rows in rng.permutation(TRAINED_ROWS).reshape(-1, 50, BATCH):
                network.train(windows[rows], targets[rows])

    return fastest(default_fit, own, rounds=1)


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    lines, ratios = [], []
    for inputs, steps, hidden in SHAPES:
        shape = Shape("lstm", hidden, 1, inputs, steps)
        (usual, onnx, int8, dynamic), (fit, own) = prediction_times(shape), training_times(shape)
        ratios.append([usual / int8, onnx / min(int8, dynamic), fit / own])
        lines.append(
            [f"{inputs}x{steps}x{hidden}", *(round(float(n), 1) for n in (usual, onnx, int8, dynamic, fit, own))]
        )
    print(
        format_table(["Shape", "usual us", "onnxruntime us", "int8 us", "dynamic us", "Keras fit s", "ours s"], lines)
    )
    default, best, training = np.exp(np.log(ratios).mean(axis=0))
    print(f"Geometric means: default {default:.2f}, fastest {best:.2f}, training {training:.2f} times faster")


if __name__ == "__main__":
    main()
