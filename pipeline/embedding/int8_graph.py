"""Writes an encoder's ONNX graph from its weights, with its products in 8-bit integers.

A traced graph takes longer to make and to run, and is less exact. Its attention is dozens of small
steps, and it quantises a whole text with one scale. Here attention is one step, and each token has
a scale of its own. So a text's vector does not depend on the other texts of its batch.
"""

from abc import ABC, abstractmethod
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

RUNTIME = "com.microsoft"  # the domain of onnxruntime's own operators
_MASKED = np.float32(-1e4)  # added to an attention score, it hides a token
_WEIGHT_LIMIT = 63  # seven bits: with eight, sums saturate on x86 without VNNI
_ZERO_POINT = np.uint8(128)

Value = str | NDArray[Any] | np.generic  # the name of a step's output, or a constant


class EncoderGraph(ABC):
    """A graph from padded `tokens` and each text's number of them, `lengths`, to unit vectors.

    A subclass adds the steps of one architecture. Between steps, a batch is a matrix with one row
    for each token. A text's vector is that of its first token.
    """

    def __init__(self, transformer: Any) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._names = (f"v{number}" for number in count())
        self.config = transformer.config
        self.weights = {name: each.numpy() for name, each in transformer.state_dict().items()}
        self.width: int = self.config.hidden_size
        texts = self.step("Shape", "tokens", end=1)
        self._by_text = self.step("Concat", texts, np.array([-1, self.width]), axis=0)
        length = self.step("Squeeze", self.step("Shape", "tokens", start=1))
        self.positions = self.step("Range", np.int64(0), length, np.int64(1))

    @staticmethod
    @abstractmethod
    def supports(config: Any) -> bool:
        """Return whether this class computes a model with this configuration."""

    @abstractmethod
    def first_tokens(self) -> str:
        """Add the model's steps, and return a matrix with the row of each text's first token."""

    def to_onnx(self) -> onnx.ModelProto:
        vectors = self.step("LpNormalization", self.first_tokens(), axis=1)
        inputs = [
            helper.make_tensor_value_info("tokens", TensorProto.INT64, ["texts", "length"]),
            helper.make_tensor_value_info("lengths", TensorProto.INT64, ["texts"]),
        ]
        output = helper.make_tensor_value_info(vectors, TensorProto.FLOAT, ["texts", self.width])
        graph = helper.make_graph(self._nodes, "encoder", inputs, [output], self._constants)
        operators = [helper.make_opsetid("", 23), helper.make_opsetid(RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=operators, ir_version=11)

    def step(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Add a step, and return the name of its output."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self._nodes.append(helper.make_node(operator, names, [next(self._names)], **attributes))
        return str(self._nodes[-1].output[0])

    def constant(self, value: NDArray[Any] | np.generic) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self._constants[-1].name

    def by_text(self, rows: str) -> str:
        """Reshape the rows of all tokens to one matrix for each text."""
        return self.step("Reshape", rows, self._by_text)

    def by_token(self, texts: str) -> str:
        """Reshape the texts' matrices to the rows of all tokens."""
        return self.step("Reshape", texts, np.array([-1, self.width]))

    def look_up(self, table: NDArray[np.float32]) -> str:
        """Return each token's row of a table, as one matrix for each text."""
        integers, scales = _quantise(table, 127)
        rows = self.step("Cast", self.step("Gather", integers, "tokens"), to=TensorProto.FLOAT)
        return self.step("Mul", rows, self.step("Gather", scales[:, None], "tokens"))

    def linear(self, rows: str, *matrices: NDArray[np.float32]) -> list[str]:
        """Multiply rows by each matrix, transposed as torch keeps it."""
        largest = self.step("ReduceMax", self.step("Abs", rows), np.array([1]), keepdims=0)
        scales = self.step("Div", self.step("Max", largest, np.float32(1e-9)), np.float32(127))
        zeros = self.step("Expand", _ZERO_POINT, self.step("Shape", scales))
        integers = self.step("QuantizeLinear", rows, scales, zeros, axis=0)
        column = self.step("Unsqueeze", scales, np.array([1]))
        products = []
        for matrix in matrices:
            weights, weight_scales = _quantise(matrix, _WEIGHT_LIMIT)
            inputs = (integers, weights.T, np.float32(1), weight_scales, _ZERO_POINT)
            product = self.step("MatMulIntegerToFloat", *inputs, domain=RUNTIME)
            products.append(self.step("Mul", product, column))
        return products

    def mask(self, reach: int) -> str:
        """Return what attention adds to its scores, to hide padding and tokens beyond `reach`."""
        zero = np.float32(0)
        lengths = self.step("Unsqueeze", "lengths", np.array([1, 2, 3]))
        padding = self.step("Where", self.step("Less", self.positions, lengths), zero, _MASKED)
        column = self.step("Unsqueeze", self.positions, np.array([1]))
        distances = self.step("Abs", self.step("Sub", self.positions, column))
        is_near = self.step("LessOrEqual", distances, np.int64(reach))
        return self.step("Add", padding, self.step("Where", is_near, zero, _MASKED))

    def attend(self, rows: str, parts: list[str], mask: str, layer: int) -> tuple[str, str]:
        """Return the rows, and what they gather by the queries, keys and values in `parts`.

        The last layer keeps only each text's first token.
        """
        queries, keys, values = parts
        if layer == self.config.num_hidden_layers - 1:
            queries = self.step("Gather", queries, np.array([0]), axis=1)
            mask = self.step("Gather", mask, np.array([0]), axis=2)
            rows = self.step("Gather", self.by_text(rows), np.int64(0), axis=1)
        heads = self.config.num_attention_heads
        inputs = (queries, keys, values, mask)
        gathered = self.step("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads)
        return rows, self.by_token(gathered)


def _quantise(
    matrix: NDArray[np.float32], limit: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return a matrix as integers of at most `limit`, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / np.float32(limit)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales
