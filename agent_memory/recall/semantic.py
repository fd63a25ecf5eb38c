"""Embeds queries and memories for semantic search. The model loads when it is first needed."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

from agent_memory.core.home import Home
from agent_memory.memory.embedding import StoredVector, embed
from agent_memory.memory.word_index import unembedded
from agent_memory.store.knowledge import Database
from pipeline.embedding.chunks import condense
from pipeline.embedding.model import ModelUnavailableError
from sinks.index import Match, MessageIndex, Model

CHUNKS_PER_SEARCH = 4  # of memories that are not embedded yet; `ingest` does the rest


class Embedder(Protocol):
    """All that needs the model, numpy or a store's vectors in memory, here or in another process.

    A query's vector is its float32 values as bytes. Encoding raises ModelUnavailableError.
    """

    def encode_query(self, model: Model, text: str) -> bytes: ...

    def encode_passages(self, model: Model, texts: list[str]) -> list[StoredVector]: ...

    def nearest(
        self, model: Model, index: MessageIndex, query: bytes, count: int
    ) -> dict[int, Match]:
        """Return at least the `count` nearest selected messages, if there are that many."""

    def compare(
        self, model: Model, index: MessageIndex, query: bytes, turns: list[int]
    ) -> dict[int, Match]:
        """Return a match for each of these messages that has been embedded."""

    def memory_cosines(self, model: Model, db: Database, query: bytes) -> dict[int, float]:
        """Return the query's cosine with each memory, by the memory's number in its index."""

    def prepare(self, model: Model) -> None:
        """Start to load the model, if that can be done without waiting for it."""


@dataclass(frozen=True)
class QueryEmbedding:
    """One query's vector, and the messages to compare it with."""

    vector: bytes
    embedder: Embedder
    index: MessageIndex
    stored_model: Model

    @property
    def model(self) -> str:
        return self.stored_model.name

    def nearest(self, count: int) -> dict[int, Match]:
        """Return the best chunk of each of the turns that are nearest to the query."""
        return self.embedder.nearest(self.stored_model, self.index, self.vector, count)

    def compare(self, turns: list[int]) -> dict[int, Match]:
        """Return the best chunk of each of these turns that is embedded."""
        return self.embedder.compare(self.stored_model, self.index, self.vector, turns)


class EmbedderCache:
    """Keeps the embedding model and a store's vectors loaded between searches."""

    def __init__(self, home: Home, shares_model: bool) -> None:
        """With `shares_model`, both are in a process that others use too."""
        self._embedder: Embedder
        if shares_model:
            from agent_memory.recall.embedder_client import SharedEmbedder

            self._embedder = SharedEmbedder(home)
        else:
            from agent_memory.recall.embedder import LocalEmbedder

            self._embedder = LocalEmbedder(home.models)

    def prepare(self, index: MessageIndex) -> None:
        """Start to load the index's model for a search that is to come, if it has one."""
        for model in index.models()[:1]:
            self._embedder.prepare(model)

    def embed_query(self, query: str, index: MessageIndex) -> QueryEmbedding:
        """Embed a query with the index's model. Raises ModelUnavailableError."""
        model = _search_model(index)
        vector = self._embedder.encode_query(model, condense(query))
        return QueryEmbedding(vector, self._embedder, index, model)

    def memory_cosines(self, embedding: QueryEmbedding, db: Database) -> dict[int, float]:
        """Return the query's cosine with each memory, by the memory's number in its index."""
        with db.if_free():
            self.embed_memories(embedding.index, db, CHUNKS_PER_SEARCH)
        return self._embedder.memory_cosines(embedding.stored_model, db, embedding.vector)

    def embed_memories(self, index: MessageIndex, db: Database, max_chunks: int) -> int:
        """Embed waiting memories with the model that answers searches, and return how many."""
        model = _search_model(index)
        with db.reading() as sql:
            waiting = unembedded(sql, model.name, max_chunks)
        if not waiting:
            return 0
        encode = partial(self._embedder.encode_passages, model)
        return embed(db, model.name, encode, waiting, max_chunks)


def _search_model(index: MessageIndex) -> Model:
    models = index.models()
    if not models:
        raise ModelUnavailableError("Nothing is embedded yet")
    return models[0]
