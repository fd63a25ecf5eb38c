"""Copying a team from SQLite into PostgreSQL. Only the `postgres` extra can import it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing

from agent_memory.core.errors import UserError
from agent_memory.memory.tables import reindex
from agent_memory.store.knowledge import Database, Sql, placeholders
from agent_memory.store.migrations import SCRIPTS, m005_server, m006_team
from agent_memory.team.server.backend import Backend, SqliteBackend
from agent_memory.team.server.postgres import PostgresBackend
from sinks.sqlite_to_postgres import move_history

_MADE_AGAIN = {"memory_index", "memory_vectors"}


def _tables_of(scripts: Iterable[str]) -> set[str]:
    return {name for script in scripts for name in re.findall(r"CREATE TABLE (\w+)", script)}


# The file that has the accounts has the memory of the server's owner too, which is not the team's.
_ACCOUNT_TABLES = _tables_of([m005_server.SQL, m006_team.SQL]) | {"withdrawn_authors"}
_SPACE_TABLES = _tables_of(SCRIPTS) - _MADE_AGAIN


def move_team(
    source: SqliteBackend, target: PostgresBackend, on_progress: Callable[[int, int], None]
) -> Counter[str]:
    """Members go last. Until then nobody can write there, so an interrupted move can start over."""
    moved = Counter(member=_count(source.accounts, "members"))
    if not moved["member"]:
        raise UserError("This store has no team to move. Is AGENT_MEMORY_HOME the server's?")
    if _count(target.accounts, "members"):
        raise UserError("That database already has a team. Move into an empty one.", "exists")
    for space in source.spaces():
        # Of an earlier try, after which the server went on in SQLite.
        for author, name in _sessions(target, space) - _sessions(source, space):
            target.replica(space).remove(author, [name])
        done = move_history(source.home_of(space).history, target.replica(space), on_progress)
        moved.update(session=done.sessions, turn=done.turns)
        theirs, ours = source.store(space).knowledge, target.store(space).knowledge
        with theirs.reading() as old, ours.writing() as new:
            _copy(old, new, _SPACE_TABLES)
            reindex(new)
        theirs.close()
        moved.update(memory=_count(ours, "memory_index"), anchor=_count(ours, "anchors"))
        moved.update(task=_count(ours, "tasks"))
    with source.accounts.reading() as old, target.accounts.writing() as new:
        _copy(old, new, _ACCOUNT_TABLES)
    return moved


def _sessions(backend: Backend, space: str) -> set[tuple[str, str]]:
    with closing(backend.store(space)) as store, store.reading(None) as history:
        return {(session.author or "", session.name) for session in history.sessions()}


def _copy(old: Sql, new: Sql, tables: Iterable[str]) -> None:
    for table in tables:
        new.run(f"DELETE FROM {table}")
        for row in old.rows(f"SELECT * FROM {table}"):
            new.run(f"INSERT INTO {table} VALUES {placeholders(len(row))}", *row)


def _count(db: Database, table: str) -> int:
    with db.reading() as sql:
        return int(sql.rows(f"SELECT count(*) FROM {table}")[0][0])
