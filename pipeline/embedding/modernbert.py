"""Builds the ONNX graph of a ModernBERT model, such as the default one, from its weights.

A traced graph takes longer to make and to run, and is less exact. Its attention is dozens of small
steps, and it quantises a whole text with one scale. Here attention is one step, and each token has
a scale of its own. So a text's vector does not depend on the other texts of its batch.
"""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from sentence_transformers import SentenceTransformer

from pipeline.embedding.model import MAX_TOKENS

_RUNTIME = "com.microsoft"  # the domain of onnxruntime's own operators
_WEIGHT_LIMIT = 63  # seven bits: with eight, sums saturate on x86 without VNNI
_ZERO_POINT = np.uint8(128)
_MASKED = np.float32(-1e4)

Value = str | NDArray[Any] | np.generic  # the name of a step's output, or a constant


def can_build(model: SentenceTransformer) -> bool:
    """Return whether the model is a plain ModernBERT whose vector is that of its first token."""
    modules = [type(module).__name__ for module in model]
    if modules not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        return False
    config = model.transformers_model.config
    return (
        config.model_type == "modernbert"
        and model[1].pooling_mode == "cls"
        and model.truncate_dim is None
        and config.hidden_activation in ("gelu", "silu")
        and not (config.attention_bias or config.mlp_bias or config.norm_bias)
    )


def build(model: SentenceTransformer, path: Path) -> Path:
    """Write a graph from padded `tokens` and each text's number of them, `lengths`, to vectors."""
    onnx.save(_ModernBert(model.transformers_model).to_onnx(), path, save_as_external_data=True)
    return path


class _Graph:
    """An ONNX graph that is being written, one step after another."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (f"v{number}" for number in count())

    def step(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Add a step, and return the name of its output."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [next(self._names)], **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, value: NDArray[Any] | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self.constants[-1].name

    def linear(self, rows: str, *matrices: NDArray[np.float32]) -> list[str]:
        """Multiply rows by each matrix, transposed as torch keeps it, in 8-bit integers."""
        products, scales = self.unscaled_products(rows, *matrices)
        return [self.step("Mul", product, scales) for product in products]

    def unscaled_products(self, rows: str, *matrices: NDArray[np.float32]) -> tuple[list[str], str]:
        """Return the products of `linear`, and the column that they must still be multiplied by."""
        largest = self.step("ReduceMax", self.step("Abs", rows), np.array([1]), keepdims=0)
        scales = self.step("Div", self.step("Max", largest, np.float32(1e-9)), np.float32(127))
        zeros = self.step("Expand", _ZERO_POINT, self.step("Shape", scales))
        integers = self.step("QuantizeLinear", rows, scales, zeros, axis=0)
        products = []
        for matrix in matrices:
            weights, weight_scales = _quantise(matrix, _WEIGHT_LIMIT)
            inputs = (integers, weights.T, np.float32(1), weight_scales, _ZERO_POINT)
            products.append(self.step("MatMulIntegerToFloat", *inputs, domain=_RUNTIME))
        return products, self.step("Unsqueeze", scales, np.array([1]))


class _ModernBert(_Graph):
    """The steps of the model. Between them, a batch is a matrix with one row for each token."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self._config = transformer.config
        self._weights = {name: each.numpy() for name, each in transformer.state_dict().items()}
        self._width = self._config.hidden_size
        texts = self.step("Shape", "tokens", end=1)
        self._by_text = self.step("Concat", texts, np.array([-1, self._width]), axis=0)
        length = self.step("Squeeze", self.step("Shape", "tokens", start=1))
        positions = self.step("Range", np.int64(0), length, np.int64(1))
        self._rotations = {kind: self._rotation(kind) for kind in set(self._config.layer_types)}
        self._masks = self._attention_masks(positions)

    def to_onnx(self) -> onnx.ModelProto:
        rows = self._embeddings()
        for number in range(self._config.num_hidden_layers):
            rows = self._feed_forward(self._attention(rows, number), number)
        vectors = self.step("LpNormalization", self._norm(rows, "final_norm"), axis=1)
        inputs = [
            helper.make_tensor_value_info("tokens", TensorProto.INT64, ["texts", "length"]),
            helper.make_tensor_value_info("lengths", TensorProto.INT64, ["texts"]),
        ]
        output = helper.make_tensor_value_info(vectors, TensorProto.FLOAT, ["texts", self._width])
        graph = helper.make_graph(self.nodes, "modernbert", inputs, [output], self.constants)
        operators = [helper.make_opsetid("", 23), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=operators, ir_version=11)

    def _embeddings(self) -> str:
        # Each row's scale is left out, because the normalisation would undo it.
        table, _ = _quantise(self._weights["embeddings.tok_embeddings.weight"], 127)
        integers = self.step("Gather", table, self.step("Reshape", "tokens", np.array([-1])))
        return self._norm(self.step("Cast", integers, to=TensorProto.FLOAT), "embeddings.norm")

    def _attention(self, rows: str, number: int) -> str:
        """Add a layer's attention. The last layer keeps only each text's first token."""
        layer, kind = f"layers.{number}", self._config.layer_types[number]
        normal = self._norm(rows, f"{layer}.attn_norm") if number else rows
        parts = self.linear(normal, *np.split(self._weights[f"{layer}.attn.Wqkv.weight"], 3))
        queries, keys, values = (self.step("Reshape", part, self._by_text) for part in parts)
        queries, keys = (
            self.step("RotaryEmbedding", each, *self._rotations[kind], domain=_RUNTIME)
            for each in (queries, keys)
        )
        mask = self._masks[kind]
        if number == self._config.num_hidden_layers - 1:
            queries = self.step("Gather", queries, np.array([0]), axis=1)
            mask = self.step("Gather", mask, np.array([0]), axis=2)
            rows = self.step(
                "Gather", self.step("Reshape", rows, self._by_text), np.int64(0), axis=1
            )
        heads = self._config.num_attention_heads
        inputs = (queries, keys, values, mask)
        mixed = self.step("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads)
        mixed = self.step("Reshape", mixed, np.array([-1, self._width]))
        return self.step("Add", rows, *self.linear(mixed, self._weights[f"{layer}.attn.Wo.weight"]))

    def _feed_forward(self, rows: str, number: int) -> str:
        layer = f"layers.{number}"
        widening = np.split(self._weights[f"{layer}.mlp.Wi.weight"], 2)
        normal = self._norm(rows, f"{layer}.mlp_norm")
        (inner, gate), scales = self.unscaled_products(normal, *widening)
        inner = self.step("Mul", inner, scales)
        if self._config.hidden_activation == "gelu":
            inner = self.step("Gelu", inner, domain=_RUNTIME)
        else:
            inner = self.step("QuickGelu", inner, domain=_RUNTIME, alpha=1.0)  # which is SiLU
        gated = self.step("Mul", inner, gate)
        # The gate gets its scales last, when the rows are narrow again.
        [narrow], more = self.unscaled_products(gated, self._weights[f"{layer}.mlp.Wo.weight"])
        return self.step("Add", rows, self.step("Mul", narrow, self.step("Mul", scales, more)))

    def _norm(self, rows: str, name: str) -> str:
        weight = self._weights[f"{name}.weight"]
        return self.step("LayerNormalization", rows, weight, epsilon=self._config.norm_eps)

    def _rotation(self, kind: str) -> list[str]:
        """Return what RotaryEmbedding needs for a kind of layer: a start, cosines and sines."""
        size = self._width // self._config.num_attention_heads
        speeds = self._config.rope_parameters[kind]["rope_theta"] ** (-np.arange(0, size, 2) / size)
        angles = np.outer(np.arange(MAX_TOKENS), speeds).astype(np.float32)
        return [self.constant(each) for each in (np.array([0]), np.cos(angles), np.sin(angles))]

    def _attention_masks(self, positions: str) -> dict[str, str]:
        """Return what each kind of layer adds to its scores, to hide padding and distant tokens."""
        zero = np.float32(0)
        is_token = self.step(
            "Less", positions, self.step("Unsqueeze", "lengths", np.array([1, 2, 3]))
        )
        padding = self.step("Where", is_token, zero, _MASKED)
        offsets = self.step("Sub", positions, self.step("Unsqueeze", positions, np.array([1])))
        reaches = {"full_attention": MAX_TOKENS, "sliding_attention": self._config.sliding_window}
        masks = {}
        for kind, reach in reaches.items():
            is_near = self.step("LessOrEqual", self.step("Abs", offsets), np.int64(reach))
            masks[kind] = self.step("Add", padding, self.step("Where", is_near, zero, _MASKED))
        return masks


def _quantise(
    matrix: NDArray[np.float32], limit: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return a matrix as integers of at most `limit`, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / np.float32(limit)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales
