"""Runs a prepared model on the CPU, without torch."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from weakref import WeakValueDictionary

# onnxruntime reports to Microsoft unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from pipeline.embedding.model import GRAPH, TOKENIZER, ModelUnavailableError, Prefixes
from pipeline.text import storable

# About one per physical core, within bounds that suit work done in the background.
THREADS = min(max((os.cpu_count() or 1) // 2, 2), 8)
BATCH_TOKENS = 256  # short texts gain from a batch, but a larger one no longer fits in the cache


class OnnxEncoder:
    """Turns texts into unit vectors. Safe to share between threads.

    Each batch runs on one thread, so no thread waits for another. A batch holds texts of about the
    same length, so little of it is padding. A traced graph takes one text at a time, because it is
    quantised as a whole, and a text's vector must not depend on its neighbours.
    """

    def __init__(self, folder: Path) -> None:
        try:
            self._prefixes = Prefixes.read(folder)
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            self._session = _open_session(folder / GRAPH)
        except Exception as error:  # neither library has a narrower base class
            cause = f"{folder} is missing or damaged; delete it to have it made again ({error})"
            raise ModelUnavailableError.because(folder.name, cause) from error
        self._takes_batches = "lengths" in (each.name for each in self._session.get_inputs())

    def encode_query(self, text: str) -> NDArray[np.float32]:
        vector: NDArray[np.float32] = self._run([self._tokenize(self._prefixes.query + text)])[0]
        return vector

    def encode_passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a matrix with one row for each text, in order."""
        if not texts:
            return np.empty((0, len(self.encode_query(""))), np.float32)
        passages = [self._tokenize(self._prefixes.passage + text) for text in texts]
        order = sorted(range(len(passages)), key=lambda number: -len(passages[number]))
        batches = self._batches([passages[number] for number in order])
        with ThreadPoolExecutor(THREADS) as pool:
            vectors = np.concatenate(list(pool.map(self._run, batches)))
        return vectors[np.argsort(order)]

    def _tokenize(self, text: str) -> list[int]:
        # JSON and command lines can carry lone surrogates, which the tokenizer refuses.
        tokens: list[int] = self._tokenizer.encode(storable(text)).ids
        return tokens or [0]  # a model without special tokens has none for a blank text

    def _batches(self, longest_first: list[list[int]]) -> Iterator[list[list[int]]]:
        start = 0
        while start < len(longest_first):
            size = max(1, BATCH_TOKENS // len(longest_first[start])) if self._takes_batches else 1
            yield longest_first[start : start + size]
            start += size

    def _run(self, batch: list[list[int]]) -> NDArray[np.float32]:
        """Return the vectors of tokenized texts, of which the first is the longest."""
        padded = [tokens + [0] * (len(batch[0]) - len(tokens)) for tokens in batch]
        inputs = {"tokens": np.array(padded, np.int64)}
        if self._takes_batches:
            inputs["lengths"] = np.array([len(tokens) for tokens in batch], np.int64)
        (vectors,) = self._session.run(None, inputs)
        return np.atleast_2d(vectors)


_loaded: WeakValueDictionary[Path, OnnxEncoder] = WeakValueDictionary()
_loading = threading.Lock()


def shared_encoder(folder: Path) -> OnnxEncoder:
    """Return the folder's encoder, which is loaded once while anything in the process holds it."""
    with _loading:
        encoder = _loaded[folder] = _loaded.get(folder) or OnnxEncoder(folder)
        return encoder


def _open_session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # no thread pool, so nothing spins between queries
    options.log_severity_level = 4  # errors are raised; they need not be printed too
    # The export has already optimised the graph.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )
