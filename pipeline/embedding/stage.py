"""The embed stage. Its queue is the sink's backlog, so keyword search never waits for it."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from pipeline.embedding.chunks import chunks
from pipeline.embedding.model import is_prepared, model_folder

MESSAGES_PER_ROUND = 128


class Unembedded(NamedTuple):
    """A message that waits to be embedded."""

    turn: int
    digest: int  # of the text, which may be replaced or forgotten while it is being embedded
    text: str


class Embedded(NamedTuple):
    """The vector of one chunk of a message."""

    message: Unembedded
    start: int  # of the chunk
    vector: Sequence[float]


class Backlog(Protocol):
    """A sink's queue of messages that have no vectors yet."""

    async def use_model(self, name: str) -> None:
        """Make the backlog every message that this model has not embedded."""

    async def size(self) -> int: ...

    async def newest(self, count: int) -> list[Unembedded]: ...

    async def store(self, embedded: Sequence[Embedded]) -> None: ...


async def embed_backlog(
    backlog: Backlog,
    models: Path,
    model: str,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    more: Callable[[], Awaitable[bool]] | None = None,
) -> int:
    """Embed until the backlog is empty and `more` gives up waiting. Returns the messages done.

    Raises ModelUnavailableError. Cancelling loses at most one batch of work.
    """
    # numpy comes with it, and an ingester with nothing to embed does without.
    from pipeline.embedding.child import embedder

    done = 0
    async with embedder(models, model) as running:
        await backlog.use_model(model)  # only now: a model that cannot run displaces nothing
        total = await backlog.size()
        on_progress(done, total)
        while True:
            messages = await backlog.newest(MESSAGES_PER_ROUND)
            if messages:
                pieces = [(each, at, text) for each in messages for at, text in chunks(each.text)]
                vectors = await running.encode([text for _, _, text in pieces])
                pairs = zip(pieces, vectors, strict=True)
                await backlog.store([Embedded(each, at, vector) for (each, at, _), vector in pairs])
                done += len(messages)
                on_progress(done, max(done, total))
            elif not (more and await more()):
                return done


def is_ready(models: Path, model: str) -> bool:
    """Return whether the model can run with no download."""
    return is_prepared(model_folder(models, model))
