"""The embed stage. Its queue is the sink's backlog, so keyword search never waits for it."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from pipeline.embedding.chunks import chunks, condense
from pipeline.embedding.gpu import choose_device
from pipeline.embedding.model import ModelUnavailableError, is_prepared, model_folder
from pipeline.narration import is_narration

MESSAGES_PER_ROUND = 128
CHUNKS_REMEMBERED = 10_000  # so that a repeated one is embedded once; about 25 MB


class Unembedded(NamedTuple):
    """A message that waits to be embedded."""

    turn: int
    digest: int  # of the text, which may be replaced or forgotten while it is being embedded
    text: str
    kind: str


class Embedded(NamedTuple):
    """The vector of one chunk of a message."""

    message: Unembedded
    start: int  # of the chunk
    vector: Sequence[float]


class Backlog(Protocol):
    """A sink's queue of messages that have no vectors yet."""

    async def model_in_use(self) -> str | None:
        """Return the name of the model that embedded last, if any has."""

    async def use_model(self, name: str) -> None:
        """Make the backlog every message that this model has not embedded."""

    async def size(self) -> int: ...

    async def newest(self, count: int) -> list[Unembedded]: ...

    async def store(self, embedded: Sequence[Embedded], skipped: Sequence[Unembedded] = ()) -> None:
        """Store vectors, and take their messages and the skipped ones out of the backlog."""


async def embed_backlog(
    backlog: Backlog,
    models: Path,
    model: str,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    more: Callable[[], Awaitable[bool]] | None = None,
    device: str = "auto",
) -> int:
    """Embed until the backlog is empty and `more` gives up waiting. Returns the messages done.

    Raises ModelUnavailableError, but first lets the store's earlier model empty the backlog, if
    that can run. Cancelling loses at most one batch of work.
    """
    try:
        return await _embed(backlog, models, model, on_progress, more, device)
    except ModelUnavailableError:
        earlier = await backlog.model_in_use()
        if earlier and earlier != model and is_ready(models, earlier) and await backlog.size():
            await _embed(backlog, models, earlier, on_progress, None, device)
        raise


async def _embed(
    backlog: Backlog,
    models: Path,
    model: str,
    on_progress: Callable[[int, int], None],
    more: Callable[[], Awaitable[bool]] | None,
    device: str,
) -> int:
    # numpy comes with it, and an ingester with nothing to embed does without.
    from pipeline.embedding.child import embedder

    done = total = 0
    chosen = "cpu"
    known: dict[str, Sequence[float]] = {}
    async with embedder(models, model) as running:
        await backlog.use_model(model)  # only now: a model that cannot run displaces nothing
        while True:
            if done >= total:  # at the start, and whenever more may have been added
                waiting = await backlog.size()
                total = done + waiting
                on_progress(done, total)
                if chosen == "cpu":
                    chosen = choose_device(device, waiting)
            messages = await backlog.newest(MESSAGES_PER_ROUND)
            if messages:
                useful = [each for each in messages if not is_narration(each.kind, each.text)]
                pieces = [(m, at, condense(text)) for m in useful for at, text in chunks(m.text)]
                if len(known) > CHUNKS_REMEMBERED:
                    known.clear()
                new = list(dict.fromkeys(text for _, _, text in pieces if text not in known))
                vectors = await running.encode(new, chosen, may_fall_back=device == "auto")
                known.update(zip(new, vectors, strict=True))
                embedded = [Embedded(message, at, known[text]) for message, at, text in pieces]
                await backlog.store(embedded, [each for each in messages if each not in useful])
                done += len(messages)
                on_progress(done, max(done, total))
            elif chosen not in ("cpu", device):
                return done  # a GPU that was chosen for a large backlog is not kept for a trickle
            elif not (more and await more()):
                return done


def is_ready(models: Path, model: str) -> bool:
    """Return whether the model can run with no download."""
    return is_prepared(model_folder(models, model))
