"""`reindex`: rebuilds the full-text indexes and the vectors from the store alone."""

from contextlib import closing
from typing import NamedTuple

import anyio

from agent_memory.app import ingest
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.memory import tables
from agent_memory.store.knowledge import SqliteDatabase
from sinks.sqlite.backlog import requeue_all_messages
from sinks.sqlite.database import connect
from sinks.sqlite.edits import reindex_messages


class ReindexResult(NamedTuple):
    """How many messages were indexed, and how many texts were embedded."""

    indexed: int
    embedded: int


def rebuild_indexes(
    home: Home, config: Config, observer: ingest.PassObserver, with_embedding: bool
) -> ReindexResult:
    """Rebuild the indexes, and queue every message to be embedded again."""
    with closing(connect(home.history)) as db:
        indexed = reindex_messages(db)
    if home.knowledge.exists():
        with closing(SqliteDatabase(home.knowledge)) as knowledge, knowledge.writing() as sql:
            tables.reindex(sql)
    anyio.run(requeue_all_messages, home.history)
    embedded = ingest.embed(home, config, observer) if with_embedding else 0
    return ReindexResult(indexed, embedded)
