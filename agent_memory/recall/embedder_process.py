"""The process that holds the embedding model and a store's vectors for all its MCP servers.

It is `python -m agent_memory.recall.embedder_process STORE_FOLDER`. It keeps no text, and answers
only with ids and numbers: each server reads the messages itself, as far as its caller may see them.
It ends with its last client, or when it has been idle.
"""

import select
import socket
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn

from agent_memory.core.home import Home
from agent_memory.recall.embedder import LocalEmbedder
from agent_memory.runtime.memory_release import return_memory
from agent_memory.runtime.shared_process import Connection, Listener
from agent_memory.store.storage import SqliteStorage
from pipeline.clock import now
from sinks.history import History
from sinks.index import Match, Model, Selection

IDLE_SECONDS = 600


class Answers:
    """Runs the methods of `Embedder` on this process's own connections to the store."""

    def __init__(self, home: Home) -> None:
        self._models = home.models
        self._storage = SqliteStorage(home, now, _leave_removals, is_local=True)
        self._storage.mapped_bytes = 0  # or all the vectors become resident, to save 3 ms a search
        self._generation = -1
        self._embedder = LocalEmbedder(home.models)

    def load(self) -> None:
        """Load the model and the vectors before the first request, by searching once."""
        with suppress(Exception), self._storage.reading(None) as history:  # a request will meet it
            model = history.index(Selection()).models()[0]
            query = self._run(history, "encode_query", model, "")
            self._run(history, "nearest", model, {}, query, 1)
            self._run(history, "memory_cosines", model, query)

    def answer(self, method: str, model: tuple[Any, ...], arguments: tuple[Any, ...]) -> object:
        """Return a method's result, or None on an error, which the client then meets itself."""
        with suppress(Exception), self._storage.reading(None) as history:
            return self._run(history, method, Model(*model), *arguments)
        return None

    def close(self) -> None:
        self._storage.close()

    def _run(self, history: History, method: str, model: Model, *arguments: Any) -> object:
        if self._generation != self._storage.generation:  # the database was replaced
            self._generation = self._storage.generation
            self._embedder = LocalEmbedder(self._models)
        embedder = self._embedder
        match method, arguments:
            case "encode_query", (text,):
                return embedder.encode_query(model, text)
            case "encode_passages", (texts,):
                return embedder.encode_passages(model, texts)
            case "nearest", (selection, query, count):
                index = history.index(Selection(**selection))
                return _plain(embedder.nearest(model, index, query, count))
            case "compare", (query, turns):
                return _plain(embedder.compare(model, history.index(Selection()), query, turns))
            case "memory_cosines", (query,):
                return embedder.memory_cosines(model, self._storage.knowledge, query)
        return None


def _plain(matches: dict[int, Match]) -> dict[int, tuple[float, int]]:
    """Return matches as values that can be sent."""
    return {turn: (each.cosine, each.start) for turn, each in matches.items()}


def _leave_removals(*_: object) -> NoReturn:
    """Refuse to read knowledge that has a `forget` to apply. The client's own reading does that."""
    raise RuntimeError("A removal is pending.")


def serve(listener: Listener, answers: Answers, idle_seconds: float) -> None:
    """Answer requests until the last client has gone, or none has asked for `idle_seconds`."""
    clients: list[Connection] = []
    while ready := _readable([listener, *clients], idle_seconds):
        if listener in ready:
            if not (accepted := listener.accept()):
                return
            clients.append(Connection(accepted))
        for client in [each for each in clients if each in ready]:
            try:
                client.send(answers.answer(*client.receive()))
            except (EOFError, OSError):
                clients.remove(client)
                client.close()
        if not clients:
            return


def _readable(ends: list[Listener | Connection], seconds: float) -> list[Listener | Connection]:
    return select.select(ends, [], [], seconds)[0]


def main() -> None:
    """Load what searches need, and serve it."""
    answers = Answers(Home(Path(sys.argv[1])))
    answers.load()
    return_memory()  # reading the tokenizer can free over 100 MB
    with closing(Listener(socket.socket(fileno=0))) as listener, closing(answers):
        serve(listener, answers, IDLE_SECONDS)


if __name__ == "__main__":
    main()
