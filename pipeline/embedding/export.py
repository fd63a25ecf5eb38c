"""Makes a model's prepared folder. Slow to import: for child processes only."""

import fcntl
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipeline.embedding.encoder import OnnxEncoder
from pipeline.embedding.graph import graphs_of, optimise, tokenizer_of
from pipeline.embedding.model import TOKENIZER, is_prepared
from pipeline.embedding.pretrained import load, prefixes_of

# These differ in length, to expose a graph that only fits the text it was traced with.
SAMPLES = (
    "Why does the login test fail?",
    "Retry the upload with exponential backoff, and give up after the fifth attempt.",
    "The migration in db/schema.py adds an index on `created_at`, so the query is fast. " * 6,
)
MIN_COSINE = 0.99


def prepare(folder: Path, name: str) -> None:
    """Export a model to `folder` atomically, even if several processes try or one is killed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_prepared(folder):
            return
        draft = folder.with_name(".draft")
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
    """Fill `folder`, keeping the fastest graph that agrees with sentence-transformers."""
    model = load(name, "cpu", download=True)
    prefixes = prefixes_of(model, name)
    prefixes.write(folder)
    tokenizer = tokenizer_of(model)
    tokenizer.save(str(folder / TOKENIZER), pretty=False)
    expected = [
        *model.encode_query(SAMPLES, prompt=prefixes.query, normalize_embeddings=True),
        *model.encode_document(SAMPLES, prompt=prefixes.passage, normalize_embeddings=True),
    ]
    with TemporaryDirectory(dir=folder) as scratch:
        for graph in graphs_of(model, tokenizer.encode(SAMPLES[0]).ids, Path(scratch)):
            optimise(graph, folder)
            encoder = OnnxEncoder(folder)
            actual = [*map(encoder.encode_query, SAMPLES), *encoder.encode_passages(SAMPLES)]
            cosine = np.vecdot(actual, expected).min()
            if cosine >= MIN_COSINE:
                return
    raise ValueError(f"its ONNX export disagrees with the original (cosine {cosine:.3f})")
