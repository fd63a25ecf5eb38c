"""The architectures whose graphs are written from their weights: RoBERTa and ModernBERT."""

from typing import Any

import numpy as np
from sentence_transformers import SentenceTransformer

from pipeline.embedding.int8_graph import RUNTIME, EncoderGraph
from pipeline.embedding.model import MAX_TOKENS


def graph_of(model: SentenceTransformer) -> EncoderGraph | None:
    """Return the model's graph, if it is a plain encoder whose vector is its first token's."""
    modules = [type(module).__name__ for module in model]
    if modules not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        return None
    if model[1].pooling_mode != "cls" or model.truncate_dim is not None:
        return None
    transformer = model.transformers_model
    for architecture in (Roberta, ModernBert):
        if architecture.supports(transformer.config):
            return architecture(transformer)
    return None


class Roberta(EncoderGraph):
    """The architecture of the default model."""

    @staticmethod
    def supports(config: Any) -> bool:
        return bool(config.model_type == "roberta" and config.hidden_act == "gelu")

    def first_tokens(self) -> str:
        rows = self._embeddings()
        mask = self.mask(MAX_TOKENS)
        for number in range(self.config.num_hidden_layers):
            rows = self._feed_forward(self._attention(rows, mask, number), number)
        return rows

    def _embeddings(self) -> str:
        words, positions, kinds = (
            self.weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        places = positions[self.config.pad_token_id + 1 :] + kinds[0]  # as RoBERTa numbers them
        texts = self.step("Add", self.look_up(words), self.step("Gather", places, self.positions))
        return self._norm(self.by_token(texts), "embeddings.LayerNorm")

    def _attention(self, rows: str, mask: str, number: int) -> str:
        layer = f"encoder.layer.{number}.attention"
        parts = self._dense(rows, *(f"{layer}.self.{part}" for part in ("query", "key", "value")))
        rows, gathered = self.attend(rows, [self.by_text(part) for part in parts], mask, number)
        return self._output(rows, gathered, layer)

    def _feed_forward(self, rows: str, number: int) -> str:
        layer = f"encoder.layer.{number}"
        inner = self.step("Gelu", *self._dense(rows, f"{layer}.intermediate.dense"), domain=RUNTIME)
        return self._output(rows, inner, layer)

    def _output(self, rows: str, result: str, block: str) -> str:
        """Project a block's result, add it to the block's input, and normalise the sum."""
        total = self.step("Add", rows, *self._dense(result, f"{block}.output.dense"))
        return self._norm(total, f"{block}.output.LayerNorm")

    def _dense(self, rows: str, *names: str) -> list[str]:
        products = self.linear(rows, *(self.weights[f"{name}.weight"] for name in names))
        return [
            self.step("Add", product, self.weights[f"{name}.bias"])
            for product, name in zip(products, names, strict=True)
        ]

    def _norm(self, rows: str, name: str) -> str:
        inputs = (rows, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])
        return self.step("LayerNormalization", *inputs, epsilon=self.config.layer_norm_eps)


class ModernBert(EncoderGraph):
    """The architecture of the Granite R2 models, such as the multilingual one."""

    @staticmethod
    def supports(config: Any) -> bool:
        return (
            config.model_type == "modernbert"
            and config.hidden_activation in ("gelu", "silu")
            and not (config.attention_bias or config.mlp_bias or config.norm_bias)
        )

    def first_tokens(self) -> str:
        reaches = {"full_attention": MAX_TOKENS, "sliding_attention": self.config.sliding_window}
        kinds = dict.fromkeys(self.config.layer_types)
        masks = {kind: self.mask(reaches[kind]) for kind in kinds}
        rotations = {kind: self._rotation(kind) for kind in kinds}
        words = self.look_up(self.weights["embeddings.tok_embeddings.weight"])
        rows = self._norm(self.by_token(words), "embeddings.norm")
        for number, kind in enumerate(self.config.layer_types):
            rows = self._attention(rows, masks[kind], rotations[kind], number)
            rows = self._feed_forward(rows, number)
        return self._norm(rows, "final_norm")

    def _attention(self, rows: str, mask: str, rotation: list[str], number: int) -> str:
        layer = f"layers.{number}"
        normal = self._norm(rows, f"{layer}.attn_norm") if number else rows
        parts = self.linear(normal, *np.split(self.weights[f"{layer}.attn.Wqkv.weight"], 3))
        queries, keys, values = map(self.by_text, parts)
        queries, keys = (
            self.step("RotaryEmbedding", each, *rotation, domain=RUNTIME)
            for each in (queries, keys)
        )
        rows, gathered = self.attend(rows, [queries, keys, values], mask, number)
        [projected] = self.linear(gathered, self.weights[f"{layer}.attn.Wo.weight"])
        return self.step("Add", rows, projected)

    def _feed_forward(self, rows: str, number: int) -> str:
        layer = f"layers.{number}"
        widening = np.split(self.weights[f"{layer}.mlp.Wi.weight"], 2)
        inner, gate = self.linear(self._norm(rows, f"{layer}.mlp_norm"), *widening)
        if self.config.hidden_activation == "gelu":
            inner = self.step("Gelu", inner, domain=RUNTIME)
        else:
            inner = self.step("QuickGelu", inner, domain=RUNTIME, alpha=1.0)  # which is SiLU
        gated = self.step("Mul", inner, gate)
        return self.step("Add", rows, *self.linear(gated, self.weights[f"{layer}.mlp.Wo.weight"]))

    def _norm(self, rows: str, name: str) -> str:
        weight = self.weights[f"{name}.weight"]
        return self.step("LayerNormalization", rows, weight, epsilon=self.config.norm_eps)

    def _rotation(self, kind: str) -> list[str]:
        """Return what RotaryEmbedding needs for a kind of layer: a start, cosines and sines."""
        size = self.width // self.config.num_attention_heads
        speeds = self.config.rope_parameters[kind]["rope_theta"] ** (-np.arange(0, size, 2) / size)
        angles = np.outer(np.arange(MAX_TOKENS), speeds).astype(np.float32)
        return [self.constant(each) for each in (np.array([0]), np.cos(angles), np.sin(angles))]
