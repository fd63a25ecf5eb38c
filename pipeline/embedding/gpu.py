"""Chooses the device that embeds, and runs a model on a GPU with sentence-transformers itself."""

import importlib.util
import platform
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.embedding.model import ModelUnavailableError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Encode = Callable[[Sequence[str]], "NDArray[np.float32]"]

# Loading torch takes over ten seconds and half a gigabyte. The CPU needs a minute for this many.
MIN_MESSAGES = 5000
BATCH_TEXTS = 32  # with the limit on a text's tokens, this bounds the GPU's memory


def choose_device(setting: str, waiting: int) -> str:
    """Return the device for a backlog of `waiting` messages, given `embedding.device`."""
    if setting != "auto":
        return setting
    return (waiting >= MIN_MESSAGES and likely_device()) or "cpu"


def likely_device() -> str | None:
    """Return the GPU device that torch probably has, or None.

    It guesses, because importing torch costs seconds and hundreds of megabytes.
    """
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "mps"
    has_driver = Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()  # the latter in WSL
    return "cuda" if has_driver and _torch_has_cuda() else None


def on_device(name: str, device: str, fallback: Encode | None) -> Encode:
    """Return a function that encodes on `device`, and uses `fallback` when that fails.

    Without a fallback, a failure raises ModelUnavailableError.
    """

    def instead(error: Exception) -> Encode:
        if fallback is None:
            cause = f"embedding.device in config.toml is {device}, which fails: {error}"
            raise ModelUnavailableError.because(name, cause) from error
        return fallback

    try:
        import torch

        from pipeline.embedding.pretrained import load, prefixes_of

        model = load(name, device, download=False)
    except Exception as error:
        return instead(error)
    prefix = prefixes_of(model, name).passage

    def encode(texts: Sequence[str]) -> "NDArray[np.float32]":
        try:
            vectors: NDArray[np.float32] = model.encode_document(
                texts, prompt=prefix, batch_size=BATCH_TEXTS, normalize_embeddings=True
            )
        except Exception as error:  # out of memory, or an operation that the device lacks
            return instead(error)(texts)
        if device == "mps":  # which would keep a buffer for each length of batch
            torch.mps.empty_cache()
        return vectors

    return encode


def _torch_has_cuda() -> bool:
    torch = importlib.util.find_spec("torch")
    folders = (torch and torch.submodule_search_locations) or []
    return any(Path(folder, "lib", "libtorch_cuda.so").exists() for folder in folders)
