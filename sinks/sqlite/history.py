"""Reads history from a SQLite file. Reading needs no daemon, and never blocks capture."""

import json
import sqlite3
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pipeline.projects import ProjectTest
from sinks.history import History
from sinks.rows import EACH, IS_MESSAGE, SELECT_SESSIONS, SessionRow
from sinks.sqlite.database import suppress_damage

if TYPE_CHECKING:
    from sinks.index import MessageIndex, Selection
    from sinks.tools.index import ToolIndex

# A session is not listed until it has a message. Before that, its transcript may hold only
# bookkeeping, or it may be a sub-agent that only its parent has mentioned.
HAS_MESSAGES = f"EXISTS (SELECT 1 FROM turns WHERE session = sessions.id AND {IS_MESSAGE})"


class SqliteReader:
    """The `SqlReader` for SQLite."""

    among = f"IN {EACH}"
    is_message = IS_MESSAGE
    kind = "+kind"  # or each new value has the statement prepared again, for the partial index
    position_of = "instr"
    arrival = "effects.rowid"

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def rows(self, sql: str, *parameters: object) -> Iterable[tuple[Any, ...]]:
        values = [json.dumps(each) if isinstance(each, list) else each for each in parameters]
        return self.db.execute(sql, values)


class SqliteHistory(History):
    """History as one SQLite connection sees it."""

    def __init__(
        self, db: sqlite3.Connection, hidden: ProjectTest | None = None, silent: bool = False
    ) -> None:
        """Read through `db`. With `silent`, sessions that have no message are listed too."""
        super().__init__(SqliteReader(db), hidden, "TRUE" if silent else HAS_MESSAGES)
        self.db = db

    def index(self, selection: "Selection") -> "MessageIndex":
        from sinks.sqlite.index import SqliteIndex  # hooks do not search

        return SqliteIndex(SqliteReader(self.db), selection)

    def tool_index(self) -> "ToolIndex":
        from sinks.sqlite.tool_index import SqliteToolIndex  # few hooks need it

        return SqliteToolIndex(self.db)

    def aliases(self) -> dict[str, str]:
        return dict(self.db.execute("SELECT directory, project FROM aliases"))

    def _message(self, turn: int) -> tuple[str, bytes]:
        sql = "SELECT CAST(branch AS BLOB), CAST(text AS BLOB) FROM messages WHERE turn = ?"
        with suppress_damage():
            for branch, text in self.db.execute(sql, (turn,)):
                return (branch or b"").decode(errors="replace"), text or b""
        return "", b""

    def _block(self, id: int) -> bytes:
        with suppress_damage():
            return super()._block(id)
        return b""


def connection_of(history: History) -> sqlite3.Connection:
    """Return a local history's connection, for tables that only SQLite has, such as `cursors`."""
    assert isinstance(history, SqliteHistory)
    return history.db


def all_sessions(db: sqlite3.Connection) -> list[SessionRow]:
    """Return every stored session, oldest first, including hidden ones and any with no message."""
    return [SessionRow(*row) for row in db.execute(f"{SELECT_SESSIONS} ORDER BY started_at, name")]
