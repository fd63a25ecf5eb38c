"""The semantic side of a search. The model loads at the first query that needs it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from agent_memory.memory.word_index import unembedded
from agent_memory.store.knowledge import Database
from pipeline.embedding.model import ModelUnavailableError, model_folder
from sinks.index import Match, MessageIndex, Model, VectorSearch

if TYPE_CHECKING:
    from agent_memory.memory.vectors import MemoryVectors
    from pipeline.embedding.encoder import OnnxEncoder
    from sinks.sqlite.vectors import Vectors

CHUNKS_PER_SEARCH = 4  # of memories that are not embedded yet; `ingest` does the rest


@dataclass(frozen=True)
class QueryEmbedding:
    """One query's vector, and the index to try it on."""

    vector: "Vectors"
    vectors: VectorSearch
    index: MessageIndex
    model: str

    def nearest(self, count: int) -> dict[int, Match]:
        return self.vectors.nearest(self.vector, count)

    def of(self, turns: list[int]) -> dict[int, Match]:
        return self.vectors.score(self.vector, turns)


class EmbedderCache:
    def __init__(self, models: Path) -> None:
        self._models = models
        self._encoder: tuple[str, OnnxEncoder] | None = None
        self._vectors: VectorSearch | None = None
        self._memories: MemoryVectors | None = None

    def of(self, query: str, index: MessageIndex) -> QueryEmbedding:
        """Raises ModelUnavailableError."""
        model = _model(index)
        self._vectors = index.nearness(model, self._vectors)
        return QueryEmbedding(
            self._encoder_of(model.name).encode_query(query), self._vectors, index, model.name
        )

    def of_memories(self, meaning: QueryEmbedding, db: Database) -> dict[int, float]:
        """The query's cosine with each, by its number in memory's index."""
        from agent_memory.memory.vectors import MemoryVectors

        name = _model(meaning.index).name
        with db.if_free():
            self.embed_memories(meaning.index, db, CHUNKS_PER_SEARCH)
        if self._memories is None or self._memories.model != name:
            self._memories = MemoryVectors(name)
        with db.reading() as sql:
            return self._memories.cosines(sql, meaning.vector)

    def embed_memories(self, index: MessageIndex, db: Database, most_chunks: int) -> int:
        """With the model that answers searches. Returns how many."""
        name = _model(index).name
        with db.reading() as sql:
            if not (waiting := unembedded(sql, name, most_chunks)):
                return 0
        from agent_memory.memory.vectors import embed

        return embed(db, name, self._encoder_of(name), waiting, most_chunks)

    def _encoder_of(self, name: str) -> "OnnxEncoder":
        # Only now: keyword search starts in half the time without numpy and onnxruntime.
        from pipeline.embedding.encoder import shared_encoder

        if self._encoder is None or self._encoder[0] != name:
            self._encoder = name, shared_encoder(model_folder(self._models, name))
        return self._encoder[1]


def _model(index: MessageIndex) -> Model:
    if not (models := index.models()):
        raise ModelUnavailableError("Nothing is embedded yet")
    return models[0]
