"""The team server's PostgreSQL back end, with a schema for each space. Needs `psycopg`."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_memory.store.knowledge_postgres import PostgresDatabase
from agent_memory.store.storage import Storage
from pipeline.projects import ProjectTest
from sinks.history import History
from sinks.postgres.database import Postgres
from sinks.postgres.history import PostgresHistory
from sinks.postgres.replica import PostgresReplica
from sinks.postgres.statements import HistoryTables

ACCOUNTS = "accounts"  # the schema of the accounts, which is not a space


class PostgresBackend:
    """The `Backend` that keeps everything in one PostgreSQL database."""

    def __init__(self, url: str) -> None:
        self.postgres = Postgres(url)
        self.accounts = PostgresDatabase(self.postgres, ACCOUNTS)

    def spaces(self) -> list[str]:
        return [space for space in self.postgres.spaces() if space != ACCOUNTS]

    def store(self, space: str) -> Storage:
        return PostgresStorage(self.postgres, space)

    def replica(self, space: str) -> PostgresReplica:
        return PostgresReplica(HistoryTables(self.postgres, space))

    def scrub_knowledge(self, space: str) -> None:
        """Do nothing, since autovacuum frees removed rows."""

    def close(self) -> None:
        self.postgres.close()


class PostgresStorage:
    """The `Storage` of one space in PostgreSQL."""

    is_local = False
    generation = 1

    def __init__(self, postgres: Postgres, space: str) -> None:
        self.knowledge = PostgresDatabase(postgres, space)
        self._history = HistoryTables(postgres, space)

    @contextmanager
    def reading(self, hidden: ProjectTest | None) -> Iterator[History]:
        with self._history.reading() as sql:
            yield PostgresHistory(sql, hidden)

    def close(self) -> None:
        """Do nothing, since the connections belong to the pool."""
