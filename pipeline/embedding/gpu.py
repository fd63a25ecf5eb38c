"""Runs a model on a GPU, with sentence-transformers itself."""

import importlib.util
import platform
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Encode = Callable[[Sequence[str]], NDArray[np.float32]]


def likely_device() -> str | None:
    """Return the GPU device that torch probably has, or None.

    It guesses, because importing torch costs seconds and hundreds of megabytes.
    """
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "mps"
    has_driver = Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()  # the latter in WSL
    return "cuda" if has_driver and _torch_has_cuda() else None


def on_device(name: str, device: str, fallback: Encode) -> Encode:
    """Return a function that encodes on `device`, and uses `fallback` when that fails."""
    try:
        from pipeline.embedding.pretrained import load, prefixes_of

        model = load(name, device, download=False)
    except Exception:
        return fallback
    prefix = prefixes_of(model, name).passage

    def encode(texts: Sequence[str]) -> NDArray[np.float32]:
        if not texts:
            return fallback(texts)
        try:
            vectors = model.encode_document(texts, prompt=prefix, normalize_embeddings=True)
        except Exception:  # out of memory, or an operation that the device lacks
            return fallback(texts)
        return np.asarray(vectors, np.float32)

    return encode


def _torch_has_cuda() -> bool:
    torch = importlib.util.find_spec("torch")
    folders = (torch and torch.submodule_search_locations) or []
    return any(Path(folder, "lib", "libtorch_cuda.so").exists() for folder in folders)
