"""The semantic side of a search. The model loads at the first query that needs it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.embedding.model import ModelUnavailableError, model_folder
from sinks.sqlite.index import MessageIndex

if TYPE_CHECKING:
    from pipeline.embedding.encoder import OnnxEncoder
    from sinks.sqlite.vectors import Match, VectorIndex, Vectors


@dataclass(frozen=True)
class Meaning:
    """One query's vector, and the index to try it on."""

    vector: "Vectors"
    vectors: "VectorIndex"
    index: MessageIndex

    def nearest(self, count: int) -> dict[int, "Match"]:
        return self.vectors.nearest(self.index.db, self.vector, count, self.index.selected())

    def of(self, turns: list[int]) -> dict[int, "Match"]:
        return self.vectors.score(self.index.db, self.vector, turns)


class Meanings:
    def __init__(self, models: Path) -> None:
        self._models = models
        self._encoder: tuple[str, OnnxEncoder] | None = None
        self._vectors: VectorIndex | None = None

    def of(self, query: str, index: MessageIndex) -> Meaning:
        """Raises ModelUnavailableError."""
        models = index.models()
        if not models:
            raise ModelUnavailableError("Nothing is embedded yet")
        # Only now: keyword search starts in half the time without numpy and onnxruntime.
        from pipeline.embedding.encoder import shared_encoder
        from sinks.sqlite.vectors import VectorIndex

        id, name, center = models[0]
        if self._encoder is None or self._encoder[0] != name:
            self._encoder = name, shared_encoder(model_folder(self._models, name))
        if self._vectors is None or (self._vectors.model, self._vectors.center) != (id, center):
            self._vectors = VectorIndex(id, center)
        return Meaning(self._encoder[1].encode_query(query), self._vectors, index)
