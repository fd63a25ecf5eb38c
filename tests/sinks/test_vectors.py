"""SQLite's embedding backlog and vector search."""

from contextlib import closing

import numpy as np
import pytest

from agent_memory.core.home import Home
from pipeline.embedding.stage import Embedded
from pipeline.model import Batch, Session, Turn
from sinks.index import Selection
from sinks.sqlite import vectors
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.writer import SqliteSink

pytestmark = pytest.mark.anyio

COUNT = 1200


@pytest.fixture
async def db(monkeypatch):
    """A connection to a history of `COUNT` messages, with a small shortlist."""
    monkeypatch.setattr(vectors, "SHORTLIST", 150)
    async with open_connection(Home().history) as db:
        await store_turns(db, *(Turn(n, "user", f"message {n}", at=n + 1) for n in range(COUNT)))
        yield db


@pytest.fixture
def points():
    """Vectors that are clustered and off-center, as real embeddings are. Row n is for turn n."""
    rng = np.random.default_rng(1)
    made = 3 + rng.normal(size=(40, 96))[rng.integers(40, size=COUNT + 1)]
    made += 0.5 * rng.normal(size=made.shape)
    return (made / np.linalg.norm(made, axis=1, keepdims=True)).astype(np.float32)


async def store_turns(db, *turns):
    await SqliteSink(db).commit([Batch(Session("agent", "one"), list(turns))], [])


async def embed(backlog, points, count=COUNT):
    """Store a row of `points` as the vector of each of the newest `count` waiting messages."""
    for _ in range(0, count, 100):
        await backlog.store([Embedded(m, 0, points[m.turn]) for m in await backlog.newest(100)])


def models_with_vectors():
    with closing(connect(Home().history)) as reader:
        return SqliteHistory(reader).index(Selection()).models()


async def test_the_shortlist_finds_what_a_full_scan_would(db, points):
    backlog = SqliteBacklog(db)
    await backlog.use_model("model")
    await embed(backlog, points)
    [(model, _, center)] = models_with_vectors()
    index = vectors.VectorIndex(model, center)
    found = 0
    with closing(connect(Home().history)) as reader:
        index.nearest(reader, points[0], 10, None)  # which loads the sign bits
        rows_read = []
        reader.row_factory = lambda _, row: rows_read.append(row) or row
        for query in points[1:31]:
            rows_read.clear()
            matches = index.nearest(reader, query, 10, None)
            shortlist = {turn for turn, *_ in rows_read}
            assert len(shortlist) == 150
            scored = index.score(reader, query, list(shortlist))
            assert list(matches) == sorted(scored, key=lambda turn: -scored[turn].cosine)[:10]
            found += len(shortlist & set(np.argsort(-points[1:] @ query)[:10] + 1))
        few = index.nearest(reader, points[1], 10, [5, 700])
    assert found >= 295
    assert few.keys() == {5, 700}
    assert few[5].cosine == pytest.approx(points[5] @ points[1], abs=0.01)


async def test_the_backlog_is_newest_first_and_a_stale_vector_is_not_stored(db, points):
    backlog = SqliteBacklog(db)
    await backlog.use_model("model")
    [message] = await backlog.newest(1)
    assert message.text == f"message {COUNT - 1}"
    await store_turns(db, Turn(COUNT - 1, "user", "it grew meanwhile"))
    await backlog.store([Embedded(message, 0, points[0])])
    assert (models_with_vectors(), await backlog.size()) == ([], COUNT)


async def test_the_old_model_answers_until_the_new_one_has_caught_up(db, points):
    backlog = SqliteBacklog(db)
    await backlog.use_model("old")
    await embed(backlog, points)
    assert not await backlog.needs("old", is_prepared=True)
    await backlog.use_model("new")
    await embed(backlog, points[:, :64], COUNT // 2)
    assert [model.name for model in models_with_vectors()] == ["old", "new"]
    await embed(backlog, points[:, :64], COUNT // 2)
    assert [model.name for model in models_with_vectors()] == ["new"]


async def test_switching_back_keeps_the_vectors_that_there_are(db, points):
    backlog = SqliteBacklog(db)
    await backlog.use_model("old")
    await embed(backlog, points)
    await backlog.use_model("new")
    await embed(backlog, points, 100)
    await backlog.use_model("old")
    assert ([model.name for model in models_with_vectors()], await backlog.size()) == (["old"], 0)
