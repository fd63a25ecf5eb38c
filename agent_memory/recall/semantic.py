"""Embeds queries and memories for semantic search. The model loads when it is first needed."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from agent_memory.core.home import Home
from agent_memory.memory.word_index import unembedded
from agent_memory.store.knowledge import Database
from pipeline.embedding.chunks import condense
from pipeline.embedding.model import ModelUnavailableError, model_folder
from sinks.index import Match, MessageIndex, Model, VectorSearch

if TYPE_CHECKING:
    from agent_memory.memory.vectors import Encoder, MemoryVectors
    from sinks.quantization import Vectors

CHUNKS_PER_SEARCH = 4  # of memories that are not embedded yet; `ingest` does the rest


@dataclass(frozen=True)
class QueryEmbedding:
    """One query's vector, and the stored vectors to compare it with."""

    vector: "Vectors"
    vectors: VectorSearch
    index: MessageIndex
    model: str

    def nearest(self, count: int) -> dict[int, Match]:
        """Return the best chunk of each of the turns that are nearest to the query."""
        return self.vectors.nearest(self.vector, count)

    def compare(self, turns: list[int]) -> dict[int, Match]:
        """Return the best chunk of each of these turns that is embedded."""
        return self.vectors.score(self.vector, turns)


class EmbedderCache:
    """Keeps the embedding model and a store's vectors loaded between searches."""

    def __init__(self, home: Home, shares_model: bool) -> None:
        """With `shares_model`, the model runs in a process that others use too."""
        self._home = home
        self._shares_model = shares_model
        self._encoder: Encoder | None = None
        self._encoder_name: str | None = None
        self._vectors: VectorSearch | None = None
        self._memories: MemoryVectors | None = None

    def embed_query(self, query: str, index: MessageIndex) -> QueryEmbedding:
        """Embed a query with the index's model. Raises ModelUnavailableError."""
        model = _search_model(index)
        self._vectors = index.vector_search(model, self._vectors)
        vector = self._load_encoder(model.name).encode_query(condense(query))
        return QueryEmbedding(vector=vector, vectors=self._vectors, index=index, model=model.name)

    def memory_cosines(self, embedding: QueryEmbedding, db: Database) -> dict[int, float]:
        """Return the query's cosine with each memory, by the memory's number in its index."""
        from agent_memory.memory.vectors import MemoryVectors

        name = _search_model(embedding.index).name
        with db.if_free():
            self.embed_memories(embedding.index, db, CHUNKS_PER_SEARCH)
        if self._memories is None or self._memories.model != name:
            self._memories = MemoryVectors(name)
        with db.reading() as sql:
            return self._memories.cosines(sql, embedding.vector)

    def embed_memories(self, index: MessageIndex, db: Database, max_chunks: int) -> int:
        """Embed waiting memories with the model that answers searches, and return how many."""
        name = _search_model(index).name
        with db.reading() as sql:
            waiting = unembedded(sql, name, max_chunks)
        if not waiting:
            return 0
        from agent_memory.memory.vectors import embed

        return embed(db, name, self._load_encoder(name), waiting, max_chunks)

    def _load_encoder(self, name: str) -> "Encoder":
        if self._encoder is None or self._encoder_name != name:
            self._encoder = self._new_encoder(model_folder(self._home.models, name))
            self._encoder_name = name
        return self._encoder

    def _new_encoder(self, folder: Path) -> "Encoder":
        # Imported late: keyword search starts in half the time without numpy and onnxruntime.
        if self._shares_model:
            from agent_memory.recall.encoder_client import EncoderClient

            return EncoderClient(folder, self._home.sockets)
        from pipeline.embedding.encoder import shared_encoder

        return shared_encoder(folder)


def _search_model(index: MessageIndex) -> Model:
    models = index.models()
    if not models:
        raise ModelUnavailableError("Nothing is embedded yet")
    return models[0]
