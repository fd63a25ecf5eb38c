"""The index of tool use in SQLite: the FTS5 table `tool_words`, which no other module writes."""

import sqlite3
from collections.abc import Sequence
from contextlib import nullcontext

from sinks.rows import TurnRow
from sinks.sqlite.database import suppress_damage, transaction
from sinks.sqlite.history import SqliteHistory
from sinks.tools.index import Entry, Term, ToolIndex
from sinks.tools.uses import EffectsByCall


class SqliteToolIndex(ToolIndex):
    """The `ToolIndex` of one connection."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(SqliteHistory(db))
        self._db = db

    def rebuild(self) -> None:
        """Empty the index and fill it from the stored turns."""
        self._run("INSERT INTO tool_words (tool_words) VALUES ('delete-all')")
        self._run("DELETE FROM stale_tool_turns")
        self._run("DELETE FROM fixed_errors")  # the next pass fills it
        self._run("UPDATE counters SET tools_indexed_to = 0")
        while self.update():
            pass

    def purge(self) -> None:
        with nullcontext() if self._db.in_transaction else transaction(self._db):
            super().purge()

    def _run(self, sql: str, *parameters: object) -> None:
        self._sql.rows(sql, *parameters)

    def _add(self, entries: list[Entry]) -> None:
        import orjson  # a search does not need it

        # One statement for them all, because the index writes a segment at the end of each.
        sql = (
            "INSERT INTO tool_words (rowid, text) SELECT CAST(key AS INT), value FROM json_each(?)"
        )
        self._run(sql, orjson.dumps({str(id): text for id, text in entries}).decode())

    def _drop_stale(self) -> None:
        # The index removes only the words that it is given, so it is first asked which it has.
        self._run(
            """CREATE VIRTUAL TABLE IF NOT EXISTS temp.tool_word_list
               USING fts5vocab (main, tool_words, instance)"""
        )
        sql = """SELECT doc, group_concat(term, ' ') FROM tool_word_list
                 WHERE doc IN (SELECT turn FROM stale_tool_turns) GROUP BY doc ORDER BY doc"""
        if entries := self._db.execute(sql).fetchall():
            sql = "INSERT INTO tool_words (tool_words, rowid, text) VALUES ('delete', ?, ?)"
            self._db.executemany(sql, entries)
            self._run("INSERT INTO tool_words (tool_words) VALUES ('optimize')")

    def _matching(self, terms: Sequence[Term]) -> tuple[str, str]:
        query = " ".join(f'"{term.word}"{"*" if term.is_prefix else ""}' for term in terms)
        return "SELECT rowid AS turn FROM tool_words WHERE tool_words MATCH ?", query


def index_new_turns(
    db: sqlite3.Connection, added: Sequence[TurnRow] = (), effects: EffectsByCall | None = None
) -> bool:
    """Run `ToolIndex.update` for capture, which a damaged index must not stop."""
    with suppress_damage():  # `doctor` reports it
        return SqliteToolIndex(db).update(added, effects)
    return False
