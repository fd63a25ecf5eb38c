"""Converts vectors to and from their stored form: int8 with a scale, and sign bits."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vectors = NDArray[np.float32]


def quantize(vector: ArrayLike, center: bytes | None) -> tuple[bytes, float, bytes]:
    """Return a vector's `signs`, `scale` and `data` columns."""
    floats = np.asarray(vector, np.float32)
    scale = float(np.abs(floats).max()) / 127 or 1.0
    data = np.rint(floats / scale).astype(np.int8).tobytes()
    return signs(floats, center) if center else b"", scale, data


def signs(vector: Vectors, center: bytes) -> bytes:
    """Return a vector's sign bits, padded to a multiple of 64.

    They are relative to the mean, or most bits would be the same for every text.
    """
    bits = np.packbits(vector > np.frombuffer(center, np.float32)).tobytes()
    return bits + bytes(-len(bits) % 8)


def restore(scales: Sequence[float], datas: Sequence[bytes]) -> Vectors:
    """Return the matrix of vectors that these `scale` and `data` columns stand for."""
    matrix = np.frombuffer(b"".join(datas), np.int8).reshape(len(datas), -1).astype(np.float32)
    return matrix * np.array(scales, np.float32)[:, None]
