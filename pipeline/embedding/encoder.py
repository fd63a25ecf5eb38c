"""Runs a prepared model on the CPU, without torch."""

import os
import threading
from collections.abc import Sequence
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


class OnnxEncoder:
    """Turns texts into unit vectors. Safe to share between threads.

    Each text runs alone, on one thread. That wastes nothing on padding or on threads waiting for
    each other, and a text's vector cannot depend on its neighbours, as it would in a batch that
    is quantised as a whole.
    """

    def __init__(self, folder: Path) -> None:
        try:
            self._prefixes = Prefixes.read(folder)
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            self._session = _open_session(folder / GRAPH)
        except Exception as error:  # neither library has a narrower base class
            cause = f"{folder} is missing or damaged; delete it to have it made again ({error})"
            raise ModelUnavailableError.because(folder.name, cause) from error

    def encode_query(self, text: str) -> NDArray[np.float32]:
        return self._encode(self._prefixes.query + text)

    def encode_passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a matrix with one row for each text, in order."""
        if not texts:
            return np.empty((0, len(self._encode(""))), np.float32)
        passages = [self._prefixes.passage + text for text in texts]
        with ThreadPoolExecutor(THREADS) as pool:
            return np.stack(list(pool.map(self._encode, passages)))

    def _encode(self, text: str) -> NDArray[np.float32]:
        # JSON and command lines can carry lone surrogates, which the tokenizer refuses.
        tokens = self._tokenizer.encode(storable(text)).ids
        tokens = tokens or [0]  # a model without special tokens has none for a blank text
        vector: NDArray[np.float32]
        (vector,) = self._session.run(None, {"tokens": np.array([tokens], np.int64)})
        return vector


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
