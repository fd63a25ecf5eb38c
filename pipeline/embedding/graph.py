"""Converts a sentence-transformers model to a tokenizer and an ONNX graph."""

from collections.abc import Iterator
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer

from pipeline.embedding import architectures
from pipeline.embedding.model import GRAPH, WEIGHTS


def tokenizer_of(model: SentenceTransformer) -> Tokenizer:
    """Return a tokenizer that tokenizes and truncates one text as the model does."""
    if isinstance(model[0], StaticEmbedding):
        tokenizer = Tokenizer.from_str(model.tokenizer.to_str())
        tokenizer.post_processor = None  # these models use no special tokens
    else:
        tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
        tokenizer.enable_truncation(model.max_seq_length)
    tokenizer.no_padding()
    return tokenizer


def graphs_of(model: SentenceTransformer, tokens: list[int], scratch: Path) -> Iterator[Path]:
    """Yield graphs that compute the model, from the fastest to the most exact, on demand."""
    if written := architectures.graph_of(model):
        onnx.save(written.to_onnx(), scratch / "written.onnx", save_as_external_data=True)
        yield scratch / "written.onnx"
    exact = _trace(model, tokens, scratch / "exact.onnx")
    yield _quantise(exact, scratch / "int8.onnx", excluded=[])
    yield _quantise(exact, scratch / "mixed.onnx", excluded=_narrowing_layers(exact))
    yield exact


def optimise(graph: Path, folder: Path) -> None:
    """Write `graph` into `folder` with its steps fused, so that no reader waits for that."""
    options = onnxruntime.SessionOptions()
    # The one level above this would tie the result to this processor.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / GRAPH)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", WEIGHTS
    )
    onnxruntime.InferenceSession(
        graph,
        options,
        providers=["CPUExecutionProvider"],
        # These two kernels are slower than the plain steps they would replace.
        disabled_optimizers=["SkipLayerNormFusion", "BiasGeluFusion"],
    )


class _TokensToVector(torch.nn.Module):  # type: ignore[misc]
    """The model's whole chain of modules, for one unpadded text."""

    def __init__(self, model: SentenceTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        if isinstance(self.model[0], StaticEmbedding):
            features = {"input_ids": tokens[0], "offsets": torch.tensor([0])}
        else:
            features = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        vector = self.model(features)["sentence_embedding"][0, : self.model.truncate_dim]
        return torch.nn.functional.normalize(vector, dim=0)


def _trace(model: SentenceTransformer, tokens: list[int], path: Path) -> Path:
    if model.transformers_model is not None:
        # The default attention exports with a costly guard against rows that are all padding.
        model.transformers_model.set_attn_implementation("eager")
    torch.onnx.export(
        _TokensToVector(model).eval(),
        (torch.tensor([tokens]),),
        str(path),
        input_names=["tokens"],
        dynamic_axes={"tokens": {1: "length"}},
        opset_version=17,
        dynamo=False,  # the newer exporter needs onnxscript
    )
    return path


def _quantise(exact: Path, path: Path, excluded: list[str]) -> Path:
    quantize_dynamic(
        exact,
        path,
        per_channel=True,
        reduce_range=True,  # seven-bit weights: with eight, sums saturate on x86 without VNNI
        nodes_to_exclude=excluded,
        use_external_data_format=True,  # a single file holds 2 GB at most
    )
    return path


def _narrowing_layers(path: Path) -> list[str]:
    """Return the layer that ends each feed-forward block.

    In some models, outliers swamp its input, so it quantises badly.
    """
    graph = onnx.load(path, load_external_data=False).graph
    tall = {w.name for w in graph.initializer if len(w.dims) == 2 and w.dims[0] > w.dims[1]}
    return [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in tall]
