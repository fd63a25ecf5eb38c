"""Synthetic vectors for a large history, which the real model would take too long to embed."""

import random
from pathlib import Path

import anyio
import numpy as np
from numpy.typing import NDArray

from agent_memory.memory.embedding import StoredVector
from benchmarks.product import Product
from pipeline.embedding.chunks import chunks
from pipeline.embedding.model import DEFAULT_MODEL, model_folder
from pipeline.embedding.stage import Embedded
from sinks.quantization import quantize
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import open_connection

REAL_VECTORS = 300
MESSAGES_PER_BATCH = 5000


class SyntheticVectors:
    """Makes noisy mixes of real vectors, so that they are distributed like the model's own."""

    def __init__(self, models: Path, messages: list[str], seed: int) -> None:
        from pipeline.embedding.encoder import OnnxEncoder  # not every system has it

        encoder = OnnxEncoder(model_folder(models, DEFAULT_MODEL))
        self._real = encoder.encode_passages(sample_chunks(messages, REAL_VECTORS, seed))
        self._random = np.random.default_rng(seed)

    def fill(self, product: Product) -> None:
        """Empty the store's backlog, with a vector for each chunk."""
        anyio.run(self._fill, product.store.history)

    def encode(self, texts: list[str]) -> list[StoredVector]:
        """Return a random vector for each text, in place of a real encoder."""
        return [quantize(vector, None)[1:] for vector in self.draw(len(texts))]

    async def _fill(self, store: Path) -> None:
        async with open_connection(store) as db:
            backlog = SqliteBacklog(db)
            await backlog.use_model(DEFAULT_MODEL)
            while messages := await backlog.newest(MESSAGES_PER_BATCH):
                places = [(each, start) for each in messages for start, _ in chunks(each.text)]
                pairs = zip(places, self.draw(len(places)), strict=True)
                await backlog.store([Embedded(*place, vector) for place, vector in pairs])

    def draw(self, count: int) -> NDArray[np.float32]:
        """Return `count` new vectors of unit length."""
        one, other = self._random.choice(self._real, (2, count))
        share = self._random.random((count, 1), np.float32)
        noise = self._random.standard_normal(one.shape, np.float32) * self._real.std(axis=0) / 2
        mixed = share * one + (1 - share) * other + noise
        return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)


def sample_chunks(messages: list[str], count: int, seed: int) -> list[str]:
    """Return up to `count` of the messages' chunks, chosen at random."""
    all_chunks = [text for message in messages for _, text in chunks(message)]
    return random.Random(seed).sample(all_chunks, min(count, len(all_chunks)))
