"""Builds sessions to store in a space directly, and inspects what the space then holds."""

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
    """Return a turn whose ref is its position. By default, user and assistant alternate."""
    return TurnRow(
        id=0,
        session=0,
        position=position,
        key=key or 0,
        ref=position & TURN_MASK,
        kind=kind or ("user" if position % 2 else "assistant"),
        at=at or 1000 * position,
        flags=flags,
        digest=digest(text),
        call=call,
        text=text,
        branch=branch,
    )


def session(id, *turns, agent="codex", project=SHOP, effects=(), **fields):
    """Return a copy of a session. Each of `turns` is a text, or a row made by `turn`."""
    name = f"{agent}:{id}"
    rows = [turn(n, each) if isinstance(each, str) else each for n, each in enumerate(turns, 1)]
    for row in rows:
        row.key = row.key or digest(f"{name} {row.position}")
    last = max((row.position for row in rows), default=0)
    fields = {"started_at": 1000, "updated_at": 1000 * last, "last_position": last, **fields}
    row = SessionRow(
        id=0, name=name, agent=agent, native_id=id, tag=session_tag(name), project=project, **fields
    )
    return SessionCopy(row, rows, effects)


def vector_of(text, length=16):
    """Return a random unit vector that depends only on the text."""
    vector = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(length, np.float32)
    return vector / np.linalg.norm(vector)


def embedded(messages, length=16):
    """Return a made-up embedding for each chunk of the messages."""
    return [
        Embedded(message, start, vector_of(text, length))
        for message in messages
        for start, text in chunks(message.text)
    ]


class Space:
    """One space of a back end, with short ways to write to it and read it."""

    def __init__(self, backend, name="team"):
        self.backend = backend
        self.name = name
        self.replica = backend.replica(name)

    def receive(self, *copies, author="ana"):
        return self.replica.receive(author, copies)

    @contextmanager
    def reading(self):
        with closing(self.backend.store(self.name)) as store, store.reading(None) as history:
            yield history

    def turns(self):
        """Return each session's turns as JSON, by the session's name."""
        with self.reading() as history:
            return turns_by_session(history)

    def texts(self):
        """Return the texts of each session's turns, by the session's name."""
        return {name: [each["text"] for each in turns] for name, turns in self.turns().items()}

    def scores(self, *terms, count=100, **selection):
        """Return the keyword score of each matching text, best first."""
        with self.reading() as history:
            index = history.index(Selection(**selection))
            scores = index.keywords.with_any(terms, count)
            texts = index.texts(scores)
        return {texts[turn]: scores[turn] for turn in sorted(scores, key=lambda t: -scores[t])}

    def nearest(self, text, count=1, length=16, **selection):
        """Return the stored texts that are nearest to a text, nearest first."""
        with self.reading() as history:
            index = history.index(Selection(**selection))
            search = index.vector_search(index.models()[0], None)
            found = search.nearest(vector_of(text, length), count)
            texts = index.texts(found)
        return [texts[turn] for turn in sorted(found, key=lambda t: -found[t].cosine)][:count]

    def embed(self, model="model", length=16):
        """Embed the whole backlog, and return the texts that were waiting."""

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
        """Return the number of rows in a table."""
        with self.reading() as history:
            [(count,)] = history.sql.rows(f"SELECT count(*) FROM {table}")
        return count
