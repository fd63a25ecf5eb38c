"""Sessions to give a space directly, and ways to look at what it then holds."""

import zlib
from contextlib import closing, contextmanager

import anyio
import numpy as np

from pipeline.embedding.chunks import chunks
from pipeline.embedding.stage import Embedded
from pipeline.refs import TURN_MASK, session_tag
from pipeline.text import digest
from sinks.copies import SessionCopy
from sinks.index import Selection
from sinks.rows import SessionRow, TurnRow
from tests.support import turns_by_session

SHOP = "git.example.com/acme/shop"


def turn(position, text, kind=None, *, key=None, at=None, flags=0, call=0, branch="main"):
    """Its ref is its position."""
    kind = kind or ("user" if position % 2 else "assistant")
    facts = position, key or 0, position & TURN_MASK, kind, at or 1000 * position, flags
    return TurnRow(0, 0, *facts, digest(text), 0, 0, 0, call, 0, text, branch)


def session(id, *turns, agent="codex", project=SHOP, effects=(), **facts):
    """Each turn is a text or a `turn`."""
    name = f"{agent}:{id}"
    rows = [turn(n, each) if isinstance(each, str) else each for n, each in enumerate(turns, 1)]
    for row in rows:
        row.key = row.key or digest(f"{name} {row.position}")
    last = max((row.position for row in rows), default=0)
    facts = {"started_at": 1000, "updated_at": 1000 * last, "last_position": last, **facts}
    row = SessionRow(0, name, agent, id, session_tag(name), project=project, **facts)
    return SessionCopy(row, rows, effects)


def vector_of(text, length=16):
    vector = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(length, np.float32)
    return vector / np.linalg.norm(vector)


def embedded(messages, length=16):
    return [
        Embedded(message, start, vector_of(text, length))
        for message in messages
        for start, text in chunks(message.text)
    ]


class Space:
    def __init__(self, backend, name="team"):
        self.backend, self.name, self.replica = backend, name, backend.replica(name)

    def receive(self, *copies, author="ana"):
        return self.replica.receive(author, copies)

    @contextmanager
    def reading(self):
        with closing(self.backend.store(self.name)) as store, store.reading(None) as history:
            yield history

    def turns(self):
        with self.reading() as history:
            return turns_by_session(history)

    def texts(self):
        return {name: [each["text"] for each in turns] for name, turns in self.turns().items()}

    def scores(self, *terms, count=100, **selection):
        """By text, the best first."""
        with self.reading() as history:
            index = history.index(Selection(**selection))
            scores = index.keywords.with_any(terms, count)
            texts = index.texts(scores)
        return {texts[turn]: scores[turn] for turn in sorted(scores, key=lambda t: -scores[t])}

    def nearest(self, text, count=1, length=16, **selection):
        """Texts, the nearest first."""
        with self.reading() as history:
            index = history.index(Selection(**selection))
            nearness = index.nearness(index.models()[0], None)
            found = nearness.nearest(vector_of(text, length), count)
            texts = index.texts(found)
        return [texts[turn] for turn in sorted(found, key=lambda t: -found[t].cosine)][:count]

    def embed(self, model="model", length=16):
        """Returns the texts that were waiting."""

        async def drain():
            async with self.replica.backlog() as backlog:
                await backlog.use_model(model)
                done = []
                while messages := await backlog.newest(500):
                    await backlog.store(embedded(messages, length))
                    done += [message.text for message in messages]
                assert await backlog.size() == 0
                return done

        return anyio.run(drain)

    def count(self, table):
        with self.reading() as history:
            [(count,)] = history.sql.rows(f"SELECT count(*) FROM {table}")
        return count
