"""The `Embedder` of MCP servers, which share one process for the model and the store's vectors.

The first to need the process starts it. See `embedder_process` for the other end.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

from agent_memory.core.home import Home
from agent_memory.memory.embedding import StoredVector
from agent_memory.recall.embedder import LocalEmbedder
from agent_memory.runtime.shared_process import Connection, connect
from agent_memory.store.knowledge import Database
from pipeline.embedding.model import GRAPH, model_folder
from sinks.index import Match, MessageIndex, Model, Selection

Answer = TypeVar("Answer")

_PROGRAM = "agent_memory.recall.embedder_process"


class SharedEmbedder:
    """Asks the shared process, for one thread at a time. `semantic.Embedder` has the contract.

    If that process gives no answer, as in a sandbox, the work is done in this one. Any error is
    then met here, and the process is asked again only if there was one.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._connection: Connection | None = None
        self._local = LocalEmbedder(home.models)
        self._is_local = False

    def __del__(self) -> None:
        self._disconnect()

    def encode_query(self, model: Model, text: str) -> bytes:
        answer: bytes | None = self._ask("encode_query", model, text)
        return self._or_here(answer, partial(self._local.encode_query, model, text))

    def encode_passages(self, model: Model, texts: list[str]) -> list[StoredVector]:
        answer = self._ask("encode_passages", model, texts)
        return self._or_here(answer, partial(self._local.encode_passages, model, texts))

    def nearest(
        self, model: Model, index: MessageIndex, query: bytes, count: int
    ) -> dict[int, Match]:
        answer = _matches(self._ask("nearest", model, _plain(index.selection), query, count))
        return self._or_here(answer, partial(self._local.nearest, model, index, query, count))

    def compare(
        self, model: Model, index: MessageIndex, query: bytes, turns: list[int]
    ) -> dict[int, Match]:
        answer = _matches(self._ask("compare", model, query, turns))
        return self._or_here(answer, partial(self._local.compare, model, index, query, turns))

    def memory_cosines(self, model: Model, db: Database, query: bytes) -> dict[int, float]:
        answer = self._ask("memory_cosines", model, query)
        return self._or_here(answer, partial(self._local.memory_cosines, model, db, query))

    def prepare(self, model: Model) -> None:
        with suppress(OSError):
            self._connect(model)

    def _or_here(self, answer: Answer | None, compute: Callable[[], Answer]) -> Answer:
        if answer is None:
            answer = compute()
            self._is_local = True
            self._disconnect()
        return answer

    def _ask(self, method: str, model: Model, *arguments: object) -> Any:
        """Return the shared process's answer, or None if it gives none."""
        if self._is_local:
            return None
        for _ in range(2):  # the process may have ended since the last request
            try:
                connection = self._connect(model)
                connection.send((method, tuple(model), arguments))
                return connection.receive()
            except TimeoutError:
                if self._connection:
                    self._connection.retire_process()
                self._disconnect()
                break
            except (EOFError, OSError):
                self._disconnect()
        return None

    def _connect(self, model: Model) -> Connection:
        if self._connection is None:
            home = self._home
            # A model that was prepared again gets a process of its own.
            prepared = (model_folder(home.models, model.name) / GRAPH).stat().st_mtime_ns
            folder = str(home.folder.absolute())
            self._connection = connect(home.sockets, _PROGRAM, folder, variant=prepared)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _plain(selection: Selection) -> dict[str, object]:
    """Return a selection's fields as values that can be sent."""
    values = {each.name: getattr(selection, each.name) for each in fields(selection)}
    return {
        name: value if isinstance(value, str | int | None) else list(value)
        for name, value in values.items()
    }


def _matches(answer: dict[int, tuple[float, int]] | None) -> dict[int, Match] | None:
    return None if answer is None else {turn: Match(*each) for turn, each in answer.items()}
