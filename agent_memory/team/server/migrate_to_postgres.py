"""Copies a team's accounts and spaces from SQLite to PostgreSQL. Needs the `postgres` extra."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing

from agent_memory.core.errors import UserError
from agent_memory.memory.tables import reindex
from agent_memory.store.knowledge import Database, Sql, TemporaryDatabase, placeholders
from agent_memory.team.server.backend import Backend, SqliteBackend
from agent_memory.team.server.postgres import PostgresBackend
from sinks.sqlite_to_postgres import move_history

# These are not copied: reindexing and embedding fill them again.
_DERIVED_TABLES = {"memory_index", "memory_vectors"}


# The accounts' file also holds the memory of the server's owner, which is not the team's. Only
# these tables are copied from it.
_ACCOUNT_TABLES = (
    "client_readings",
    "clients",
    "grants",
    "member_keys",
    "members",
    "saved_openings",
    "served_addresses",
    "shares",
    "sign_in_links",
    "sign_ins",
    "tokens",
    "untended_spaces",
    "withdrawn_authors",
)


def move_team(
    source: SqliteBackend, target: PostgresBackend, on_progress: Callable[[int, int], None]
) -> Counter[str]:
    """Copy the whole team, and return how many members, sessions and so on were copied.

    The accounts go last. Until then nobody can write to the target, so an interrupted move can
    start over.
    """
    moved = Counter(member=_count(source.accounts, "members"))
    if not moved["member"]:
        raise UserError("This store has no team to move. Is AGENT_MEMORY_HOME the server's?")
    if _count(target.accounts, "members"):
        raise UserError("That database already has a team. Move into an empty one.", "exists")
    for space in source.spaces():
        # An earlier attempt may have copied sessions that have since been removed from SQLite.
        for author, name in _sessions(target, space) - _sessions(source, space):
            target.replica(space).remove(author, [name])
        history = move_history(source.home_of(space).history, target.replica(space), on_progress)
        moved.update(session=history.sessions, turn=history.turns)
        moved.update(_move_knowledge(source.store(space).knowledge, target.store(space).knowledge))
    with source.accounts.reading() as old, target.accounts.writing() as new:
        _copy(old, new, _ACCOUNT_TABLES)
    return moved


def _move_knowledge(source: Database, target: Database) -> dict[str, int]:
    """Copy one space's knowledge, and return how many memories, anchors and tasks it has."""
    with closing(source), source.reading() as old, target.writing() as new:
        _copy(old, new, _knowledge_tables() - _DERIVED_TABLES)
        reindex(new)
    return {
        "memory": _count(target, "memory_index"),
        "anchor": _count(target, "anchors"),
        "task": _count(target, "tasks"),
    }


def _knowledge_tables() -> set[str]:
    """Return the tables that the migrations create, other than full-text indexes."""
    query = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    with closing(TemporaryDatabase()) as empty, empty.reading() as sql:
        return {name for (name,) in sql.rows(query)}


def _sessions(backend: Backend, space: str) -> set[tuple[str, str]]:
    """Return the author and name of each session in a space."""
    with closing(backend.store(space)) as store, store.reading(None) as history:
        return {(session.author or "", session.name) for session in history.sessions()}


def _copy(old: Sql, new: Sql, tables: Iterable[str]) -> None:
    """Replace the rows of these tables in `new` with those in `old`."""
    for table in tables:
        new.run(f"DELETE FROM {table}")
        for row in old.rows(f"SELECT * FROM {table}"):
            new.run(f"INSERT INTO {table} VALUES {placeholders(len(row))}", *row)


def _count(db: Database, table: str) -> int:
    with db.reading() as sql:
        [(count,)] = sql.rows(f"SELECT count(*) FROM {table}")
    return int(count)
