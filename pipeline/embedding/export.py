"""Turns a sentence-transformers model into a prepared folder. For child processes only."""

import fcntl
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from onnxruntime.quantization import quantize_dynamic
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from pipeline.embedding.encoder import OnnxEncoder
from pipeline.embedding.model import GRAPH, TOKENIZER, Prefixes, is_prepared
from pipeline.embedding.pretrained import load, prefixes_of

# Of unlike lengths, to expose a graph that only fits the text it was traced with.
SAMPLES = (
    "Why does the login test fail?",
    "Retry the upload with exponential backoff, and give up after the fifth attempt.",
    "The migration in db/schema.py adds an index on `created_at`, so the query is fast. " * 6,
)
MIN_COSINE = 0.95


def prepare(folder: Path, name: str) -> None:
    """Make `folder` appear whole or not at all, however many try and whenever they are killed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_prepared(folder):
            return
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)  # left by an export that was killed
        draft.mkdir()
        try:
            _export(name, draft)
            for file in draft.iterdir():
                with file.open("rb") as written:
                    os.fsync(written)
            shutil.rmtree(folder, ignore_errors=True)  # one that has lost a file
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _export(name: str, folder: Path) -> None:
    model = load(name, "cpu", download=True)
    prefixes = prefixes_of(model, name)
    prefixes.write(folder)
    _write_tokenizer(model, folder / TOKENIZER)
    with TemporaryDirectory(dir=folder) as scratch:
        traced = Path(scratch, GRAPH)
        _trace(model, traced)
        _quantise(traced, folder / GRAPH)
    _check(OnnxEncoder(folder), model, prefixes)


def _write_tokenizer(model: SentenceTransformer, path: Path) -> None:
    tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.enable_truncation(model.max_seq_length)
    tokenizer.save(str(path), pretty=False)


class _TokensToVector(torch.nn.Module):
    """The model's whole chain of modules, for one unpadded text."""

    def __init__(self, model: SentenceTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        features = self.model({"input_ids": tokens, "attention_mask": torch.ones_like(tokens)})
        vector = features["sentence_embedding"][0, : self.model.truncate_dim]
        return torch.nn.functional.normalize(vector, dim=0)


def _trace(model: SentenceTransformer, path: Path) -> None:
    # The default attention exports with a costly guard against fully padded rows.
    model.transformers_model.set_attn_implementation("eager")
    torch.onnx.export(
        _TokensToVector(model).eval(),
        (model.preprocess([SAMPLES[0]])["input_ids"],),
        str(path),
        input_names=["tokens"],
        dynamic_axes={"tokens": {1: "length"}},
        opset_version=17,
        dynamo=False,  # the newer exporter needs onnxscript
    )


def _quantise(traced: Path, path: Path) -> None:
    quantize_dynamic(
        traced,
        path,
        per_channel=True,
        # Seven-bit weights: with eight, sums overflow on x86 processors that lack VNNI.
        reduce_range=True,
    )


def _check(encoder: OnnxEncoder, model: SentenceTransformer, prefixes: Prefixes) -> None:
    ours = [*map(encoder.encode_query, SAMPLES), *encoder.encode_passages(SAMPLES)]
    theirs = [
        *model.encode_query(SAMPLES, prompt=prefixes.query, normalize_embeddings=True),
        *model.encode_document(SAMPLES, prompt=prefixes.passage, normalize_embeddings=True),
    ]
    cosine = np.vecdot(ours, theirs).min()
    if not cosine >= MIN_COSINE:
        raise ValueError(f"its ONNX export disagrees with the original (cosine {cosine:.2f})")
