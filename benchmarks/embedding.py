"""Compares our encoder with sentence-transformers on the same chunks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.processes import BenchmarkError
from benchmarks.vectors import sample_chunks
from pipeline.embedding import gpu
from pipeline.embedding.model import DEFAULT_MODEL, Prefixes, model_folder

CHUNKS = 512
WARM_UP_CHUNKS = 8


@dataclass(frozen=True)
class _Timing:
    """The vectors that an encoder made, and the wall and CPU seconds that it took."""

    wall: float
    cpu: float
    vectors: NDArray[np.float32]

    @property
    def rate(self) -> float:
        return len(self.vectors) / self.wall

    def cosine(self, other: "_Timing") -> float:
        """Return the mean cosine similarity between these vectors and the other's."""
        lengths = np.linalg.norm(self.vectors, axis=1) * np.linalg.norm(other.vectors, axis=1)
        return float(np.mean(np.vecdot(self.vectors, other.vectors) / lengths))


def run(bench: Bench) -> Result:
    """Measure both encoders' speed and agreement, on the CPU and on a GPU if there is one."""
    from sentence_transformers.util import get_device_name  # torch, which no other section needs

    from pipeline.embedding.encoder import OnnxEncoder  # not every system has it
    from pipeline.embedding.pretrained import load

    folder = model_folder(bench.models, DEFAULT_MODEL)
    texts = sample_chunks(bench.ingested.messages(), CHUNKS, bench.seed)
    model = load(DEFAULT_MODEL, "cpu", download=True)
    prefix = Prefixes.read(folder).passage
    ours = _time_encoder(OnnxEncoder(folder).encode_passages, texts)
    theirs = _time_encoder(model.encode, [prefix + text for text in texts])
    figures = [
        Figure("`SentenceTransformer.encode`", theirs.rate, "chunks/s"),
        Figure("Ours, on the CPU", ours.rate, "chunks/s"),
        Figure("Speed-up in wall time", theirs.wall / ours.wall, "×", at_least=3),
        Figure("Speed-up in CPU time", theirs.cpu / ours.cpu, "×", at_least=3),
        Figure("Mean cosine between the two", ours.cosine(theirs), at_least=0.99),
    ]
    basis = f"{bench.label}. {len(texts)} chunks, {DEFAULT_MODEL}"
    device = get_device_name()
    if device == "cpu":
        return Result(figures, f"{basis}. No GPU was present, so embedding on one is unmeasured")
    on_gpu = _time_encoder(gpu.on_device(DEFAULT_MODEL, device, fallback=_fail_on_fallback), texts)
    figures += [
        Figure(f"Ours, on {device}", on_gpu.rate, "chunks/s"),
        Figure(f"Mean cosine on {device}", on_gpu.cosine(theirs), at_least=0.99),
    ]
    return Result(figures, basis)


def _time_encoder(encode: Callable[[list[str]], NDArray[np.float32]], texts: list[str]) -> _Timing:
    encode(texts[:WARM_UP_CHUNKS])
    wall = time.perf_counter()
    cpu = time.process_time()
    vectors = encode(texts)
    return _Timing(time.perf_counter() - wall, time.process_time() - cpu, vectors)


def _fail_on_fallback(_: Sequence[str]) -> NDArray[np.float32]:
    raise BenchmarkError("The encoder fell back from the GPU to the CPU.")
