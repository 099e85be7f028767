"""Writing a TFLite graph of built-in ops, through LiteRT's own schema classes.

TensorFlow's converter has no way to store int8 weights that are computed with in float, which is the one small
form that every runtime loads and agrees on. The graphs here are a dozen ops, so they are written directly.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

Quantisation = Literal["dynamic", "int8", "float"]

_TYPES = {"float32": schema.TensorType.FLOAT32, "int8": schema.TensorType.INT8, "int32": schema.TensorType.INT32}
ALIGNMENT = 16  # 32-bit ARM faults on a misaligned load
MIN_QUANTISED = 1_024  # weights; the scales of a smaller matrix would take more room than it saves


class Tensor(NamedTuple):
    number: int
    shape: tuple[int, ...]


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    def Pack(self, builder: Any) -> Any:
        builder.Prep(ALIGNMENT, len(self.data))  # the schema asks for this, but its Python classes leave it out
        return super().Pack(builder)


class Graph:
    def __init__(self, quantisation: Quantisation) -> None:
        self._quantisation = quantisation
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._codes: dict[tuple[int, int], int] = {}
        self._buffers = [schema.BufferT()]

    def variable(self, *shape: int, name: str | None = None) -> Tensor:
        return self._add(shape, "float32", name=name)

    def constant(self, values: NDArray[Any], **quantised: Any) -> Tensor:
        self._buffers.append(_AlignedBuffer(data=np.frombuffer(values.tobytes(), np.uint8)))
        return self._add(values.shape, values.dtype.name, buffer=len(self._buffers) - 1, **quantised)

    def dense(self, x: Tensor, kernel: NDArray[Any], bias: NDArray[Any] | None = None) -> Tensor:
        """`x @ kernel + bias`, with the kernel stored as this graph's quantisation says."""
        rows, shape = kernel.T.astype(np.float32), (x.shape[0], kernel.shape[1])
        scales = np.maximum(np.abs(rows).max(axis=1), 1e-12) / 127
        whole = np.round(rows / scales[:, None]).astype(np.int8)
        offset = [] if bias is None else [self.constant(bias.astype(np.float32))]

        def connect(weights: Tensor, more: Sequence[Tensor], version: int) -> Tensor:
            options = schema.FullyConnectedOptionsT(asymmetricQuantizeInputs=version > 6)
            return self._apply("FULLY_CONNECTED", [x, weights, *(more or [Tensor(-1, ())])], [shape], options, version)[
                0
            ]

        if self._quantisation == "float" or rows.size < MIN_QUANTISED or (offset and self._quantisation == "dynamic"):
            return connect(self.constant(rows), offset, 1)
        if self._quantisation == "int8":
            stored = self.constant(whole, quantization=_scaled_by(scales))
            return connect(self._apply("DEQUANTIZE", [stored], [rows.shape], None, 5)[0], offset, 1)
        # tflite-runtime 2.14 takes only one scale for integer arithmetic, so each channel's own is applied after.
        product = connect(self.constant(whole, quantization=_scaled_by(np.ones(1))), [], 9)
        return self.multiply(product, self.constant(scales))

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return self._apply(
            "ADD", [first, second], [np.broadcast_shapes(first.shape, second.shape)], schema.AddOptionsT()
        )[0]

    def multiply(self, first: Tensor, second: Tensor) -> Tensor:
        return self._apply(
            "MUL", [first, second], [np.broadcast_shapes(first.shape, second.shape)], schema.MulOptionsT()
        )[0]

    def sigmoid(self, x: Tensor) -> Tensor:
        return self._apply("LOGISTIC", [x], [x.shape])[0]

    def tanh(self, x: Tensor) -> Tensor:
        return self._apply("TANH", [x], [x.shape])[0]

    def split(self, x: Tensor, parts: int, axis: int) -> list[Tensor]:
        if parts == 1:
            return [x]
        shape = tuple(size // parts if i == axis else size for i, size in enumerate(x.shape))
        along = self.constant(np.array(axis, np.int32))
        return self._apply("SPLIT", [along, x], [shape] * parts, schema.SplitOptionsT(numSplits=parts))

    def rows(self, x: Tensor, start: int, count: int) -> Tensor:
        bounds = [self.constant(np.array(own, np.int32)) for own in ([start, 0], [count, x.shape[1]])]
        return self._apply("SLICE", [x, *bounds], [(count, x.shape[1])])[0]

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        shape = (sum(part.shape[0] for part in parts), parts[0].shape[1])
        return self._apply("CONCATENATION", parts, [shape], schema.ConcatenationOptionsT(axis=0))[0]

    def serialise(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bytes:
        graph = schema.SubGraphT(self._tensors, _numbers(inputs), _numbers(outputs), self._operators)
        codes = [
            schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version)
            for code, version in self._codes
        ]
        builder = flatbuffers.Builder()
        builder.Finish(schema.ModelT(3, codes, [graph], buffers=self._buffers).Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _add(self, shape: Sequence[int], kind: str, **rest: Any) -> Tensor:
        self._tensors.append(schema.TensorT(list(shape), _TYPES[kind], **rest))
        return Tensor(len(self._tensors) - 1, tuple(shape))

    def _apply(
        self,
        name: str,
        inputs: Sequence[Tensor],
        shapes: Sequence[Sequence[int]],
        options: Any = None,
        version: int = 1,
    ) -> list[Tensor]:
        outputs = [self.variable(*shape) for shape in shapes]
        code = self._codes.setdefault((getattr(schema.BuiltinOperator, name), version), len(self._codes))
        kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T")) if options else 0
        self._operators.append(schema.OperatorT(code, _numbers(inputs), _numbers(outputs), kind, options))
        return outputs


def _numbers(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.number for tensor in tensors]


def _scaled_by(scales: NDArray[Any]) -> Any:
    return schema.QuantizationParametersT(scale=scales.astype(np.float32), zeroPoint=np.zeros(len(scales), np.int64))
