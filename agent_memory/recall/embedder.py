"""The `Embedder` that holds the model and a store's vectors in this process."""

from pathlib import Path
from typing import TYPE_CHECKING

from agent_memory.memory.embedding import StoredVector
from agent_memory.store.knowledge import Database
from pipeline.embedding.model import model_folder
from sinks.index import Match, MessageIndex, Model, VectorSearch

# Methods import these: a store with nothing embedded is searched in half the time without them.
if TYPE_CHECKING:
    from agent_memory.memory.vectors import MemoryVectors
    from pipeline.embedding.encoder import OnnxEncoder
    from sinks.quantization import Vectors


class LocalEmbedder:
    """Loads each part when it is first needed. `semantic.Embedder` says what the methods do."""

    def __init__(self, models: Path) -> None:
        self._models = models
        self._encoder: OnnxEncoder | None = None
        self._encoder_name: str | None = None
        self._vectors: VectorSearch | None = None
        self._memories: MemoryVectors | None = None

    def encode_query(self, model: Model, text: str) -> bytes:
        return self._load_encoder(model.name).encode_query(text).tobytes()

    def encode_passages(self, model: Model, texts: list[str]) -> list[StoredVector]:
        from sinks.quantization import quantize

        vectors = self._load_encoder(model.name).encode_passages(texts)
        return [quantize(vector, None)[1:] for vector in vectors]

    def nearest(
        self, model: Model, index: MessageIndex, query: bytes, count: int
    ) -> dict[int, Match]:
        self._vectors = index.vector_search(model, self._vectors)
        return self._vectors.nearest(_vector(query), count)

    def compare(
        self, model: Model, index: MessageIndex, query: bytes, turns: list[int]
    ) -> dict[int, Match]:
        self._vectors = index.vector_search(model, self._vectors)
        return self._vectors.score(_vector(query), turns)

    def memory_cosines(self, model: Model, db: Database, query: bytes) -> dict[int, float]:
        from agent_memory.memory.vectors import MemoryVectors

        if self._memories is None or self._memories.model != model.name:
            self._memories = MemoryVectors(model.name)
        with db.reading() as sql:
            return self._memories.cosines(sql, _vector(query))

    def prepare(self, model: Model) -> None:
        """Do nothing, as the caller would have to wait."""

    def _load_encoder(self, name: str) -> "OnnxEncoder":
        from pipeline.embedding.encoder import shared_encoder

        if self._encoder is None or self._encoder_name != name:
            self._encoder = shared_encoder(model_folder(self._models, name))
            self._encoder_name = name
        return self._encoder


def _vector(query: bytes) -> "Vectors":
    import numpy as np

    return np.frombuffer(query, np.float32)
