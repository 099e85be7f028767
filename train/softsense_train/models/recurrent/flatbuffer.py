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
SCHEMA_VERSION = 3
FILE_IDENTIFIER = b"TFL3"
PER_CHANNEL_DEQUANTIZE_VERSION = 5  # the version of that op which takes a scale for each row
INTEGER_FULLY_CONNECTED_VERSION = 9  # the version of that op which quantises its input asymmetrically
ALIGNMENT = 16  # bytes; 32-bit ARM faults on a misaligned load
MIN_QUANTISED_WEIGHTS = 1_024  # the scales of a smaller matrix would take more room than it saves
INT8_MAX = 127
MIN_WEIGHT_RANGE = 1e-12  # keeps the scale of a row of zeros above zero


class Tensor(NamedTuple):
    """A handle on one of a graph's tensors."""

    number: int
    shape: tuple[int, ...]


NO_TENSOR = Tensor(-1, ())  # stands for an optional input that is left out


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    def Pack(self, builder: Any) -> Any:
        builder.Prep(ALIGNMENT, len(self.data))  # the schema asks for this, but its Python classes leave it out
        return super().Pack(builder)


class Graph:
    """A TFLite graph being built. Each method adds tensors and ops to it, and gives the tensor of the result."""

    def __init__(self, quantisation: Quantisation) -> None:
        self._quantisation = quantisation
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._opcode_numbers: dict[tuple[int, int], int] = {}  # for each built-in code and version that is used
        self._buffers = [schema.BufferT()]  # the schema reserves the first, empty, for the tensors that hold no data

    def variable(self, *shape: int, name: str | None = None) -> Tensor:
        return self._add_tensor(shape, "float32", name=name)

    def constant(self, values: NDArray[Any], **quantised: Any) -> Tensor:
        self._buffers.append(_AlignedBuffer(data=np.frombuffer(values.tobytes(), np.uint8)))
        return self._add_tensor(values.shape, values.dtype.name, buffer=len(self._buffers) - 1, **quantised)

    def dense(self, x: Tensor, kernel: NDArray[Any], bias: NDArray[Any] | None = None) -> Tensor:
        """Add `x @ kernel + bias`, with the (inputs, outputs) kernel stored as this graph's quantisation says."""
        weights = kernel.T.astype(np.float32)  # TFLite keeps one row for each output
        bias_tensor = NO_TENSOR if bias is None else self.constant(bias.astype(np.float32))
        too_small = weights.size < MIN_QUANTISED_WEIGHTS
        # The dynamic form below is scaled after the product, which leaves no place for a bias.
        if self._quantisation == "float" or too_small or (self._quantisation == "dynamic" and bias is not None):
            return self._fully_connected(x, self.constant(weights), bias_tensor)

        scales = np.maximum(np.abs(weights).max(axis=1), MIN_WEIGHT_RANGE) / INT8_MAX
        integers = np.round(weights / scales[:, None]).astype(np.int8)
        if self._quantisation == "int8":
            stored = self.constant(integers, quantization=_scaled_by(scales))
            restored = self._apply("DEQUANTIZE", [stored], weights.shape, version=PER_CHANNEL_DEQUANTIZE_VERSION)
            return self._fully_connected(x, restored, bias_tensor)
        # tflite-runtime 2.14 takes only one scale for integer arithmetic, so each output's scale is applied after.
        stored = self.constant(integers, quantization=_scaled_by(np.ones(1)))
        product = self._fully_connected(x, stored, NO_TENSOR, in_integers=True)
        return self.multiply(product, self.constant(scales))

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        shape = np.broadcast_shapes(first.shape, second.shape)
        return self._apply("ADD", [first, second], shape, schema.AddOptionsT())

    def multiply(self, first: Tensor, second: Tensor) -> Tensor:
        shape = np.broadcast_shapes(first.shape, second.shape)
        return self._apply("MUL", [first, second], shape, schema.MulOptionsT())

    def sigmoid(self, x: Tensor) -> Tensor:
        return self._apply("LOGISTIC", [x], x.shape)

    def tanh(self, x: Tensor) -> Tensor:
        return self._apply("TANH", [x], x.shape)

    def split(self, x: Tensor, parts: int, axis: int) -> list[Tensor]:
        """Cut a tensor into equal parts along an axis."""
        if parts == 1:
            return [x]
        shape = list(x.shape)
        shape[axis] //= parts
        axis_tensor = self.constant(np.array(axis, np.int32))
        outputs = [self.variable(*shape) for _ in range(parts)]
        self._add_operator("SPLIT", [axis_tensor, x], outputs, schema.SplitOptionsT(numSplits=parts))
        return outputs

    def rows(self, x: Tensor, start: int, count: int) -> Tensor:
        """Take `x[start : start + count]` of a matrix."""
        shape = (count, x.shape[1])
        begin = self.constant(np.array([start, 0], np.int32))
        size = self.constant(np.array(shape, np.int32))
        return self._apply("SLICE", [x, begin, size], shape)

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        """Join matrices, one under another."""
        shape = (sum(part.shape[0] for part in parts), parts[0].shape[1])
        return self._apply("CONCATENATION", parts, shape, schema.ConcatenationOptionsT(axis=0))

    def serialise(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bytes:
        """Give the content of a .tflite file."""
        graph = schema.SubGraphT(
            tensors=self._tensors, inputs=_numbers(inputs), outputs=_numbers(outputs), operators=self._operators
        )
        codes = [
            schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version)
            for code, version in self._opcode_numbers
        ]
        model = schema.ModelT(version=SCHEMA_VERSION, operatorCodes=codes, subgraphs=[graph], buffers=self._buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), FILE_IDENTIFIER)
        return bytes(builder.Output())

    def _fully_connected(self, x: Tensor, weights: Tensor, bias: Tensor, *, in_integers: bool = False) -> Tensor:
        options = schema.FullyConnectedOptionsT(asymmetricQuantizeInputs=in_integers)
        version = INTEGER_FULLY_CONNECTED_VERSION if in_integers else 1
        return self._apply("FULLY_CONNECTED", [x, weights, bias], (x.shape[0], weights.shape[0]), options, version)

    def _apply(
        self, name: str, inputs: Sequence[Tensor], shape: Sequence[int], options: Any = None, version: int = 1
    ) -> Tensor:
        """Add an op that has one output, of this shape."""
        output = self.variable(*shape)
        self._add_operator(name, inputs, [output], options, version)
        return output

    def _add_tensor(self, shape: Sequence[int], dtype: str, **fields: Any) -> Tensor:
        self._tensors.append(schema.TensorT(list(shape), _TYPES[dtype], **fields))
        return Tensor(len(self._tensors) - 1, tuple(shape))

    def _add_operator(
        self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], options: Any, version: int = 1
    ) -> None:
        opcode = (getattr(schema.BuiltinOperator, name), version)
        options_name = type(options).__name__.removesuffix("T") if options else "NONE"
        operator = schema.OperatorT(
            opcodeIndex=self._opcode_numbers.setdefault(opcode, len(self._opcode_numbers)),
            inputs=_numbers(inputs),
            outputs=_numbers(outputs),
            builtinOptionsType=getattr(schema.BuiltinOptions, options_name),
            builtinOptions=options,
        )
        self._operators.append(operator)


def _numbers(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.number for tensor in tensors]


def _scaled_by(scales: NDArray[Any]) -> Any:
    return schema.QuantizationParametersT(scale=scales.astype(np.float32), zeroPoint=np.zeros(len(scales), np.int64))
