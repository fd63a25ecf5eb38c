"""Knowledge has the same tables and columns in SQLite and in PostgreSQL."""

from contextlib import closing

import pytest

from agent_memory.store.migrations import MIGRATIONS
from agent_memory.store.migrations.postgres import STEPS
from sinks.sqlite.database import connect_empty

# PostgreSQL's name and collation for each of SQLite's types.
POSTGRES_TYPES = {
    "INTEGER": ("bigint", None),
    "BIGINT": ("bigint", None),
    "REAL": ("double precision", None),
    "BLOB": ("bytea", None),
    "TEXT": ("text", "C"),
}


def sqlite_schema(steps):
    """Return the columns of the ordinary tables after these steps, and the full-text tables."""
    ordinary = """SELECT tables.name, columns.name, columns.type
                  FROM pragma_table_list AS tables, pragma_table_info(tables.name) AS columns
                  WHERE tables.type = 'table' AND tables.name NOT LIKE 'sqlite%'
                  ORDER BY tables.name, cid"""
    virtual = "SELECT name FROM pragma_table_list WHERE type = 'virtual'"
    with closing(connect_empty(steps)) as db:
        columns = [
            (table, column, *POSTGRES_TYPES[type]) for table, column, type in db.execute(ordinary)
        ]
        return columns, {name for (name,) in db.execute(virtual)}


def postgres_schema(db):
    """Return what `sqlite_schema` does, for the connection's current schema."""
    rows = db.execute(
        """SELECT table_name, column_name, data_type, collation_name
           FROM information_schema.columns
           JOIN information_schema.tables USING (table_catalog, table_schema, table_name)
           WHERE table_schema = current_schema() AND table_type = 'BASE TABLE'
           ORDER BY table_name, ordinal_position"""
    ).fetchall()
    full_text = {table for table, _, type, _ in rows if type == "tsvector"}
    return [(table, *rest) for table, *rest in rows if table not in full_text], full_text


def test_every_sqlite_step_has_a_postgres_twin():
    assert len(STEPS) == len(MIGRATIONS), "add it to agent_memory/store/migrations/postgres.py"


@pytest.mark.postgres
def test_both_back_ends_have_the_same_tables_and_columns_after_each_step(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as db:
        db.execute("CREATE SCHEMA compared; SET search_path = compared")
        for version, step in enumerate(STEPS, 1):
            db.execute(step)
            assert postgres_schema(db) == sqlite_schema(MIGRATIONS[:version]), f"step {version}"
