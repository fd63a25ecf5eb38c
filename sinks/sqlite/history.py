"""History in a file. Reading needs no daemon, and never blocks the ingester."""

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

# A file with only bookkeeping, or a child known only from its parent's word, is no session yet.
HAS_MESSAGES = f"EXISTS (SELECT 1 FROM turns WHERE session = sessions.id AND {IS_MESSAGE})"


class SqliteReader:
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
    def __init__(
        self, db: sqlite3.Connection, hidden: ProjectTest | None = None, silent: bool = False
    ) -> None:
        """With `silent`, it has the sessions with no message too."""
        super().__init__(SqliteReader(db), hidden, "TRUE" if silent else HAS_MESSAGES)
        self.db = db

    def index(self, selection: "Selection") -> "MessageIndex":
        from sinks.sqlite.index import SqliteIndex  # hooks do not search

        return SqliteIndex(SqliteReader(self.db), selection)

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
    """For what only a machine's own store has, such as cursors and the change sequence."""
    assert isinstance(history, SqliteHistory)
    return history.db


def all_sessions(db: sqlite3.Connection) -> list[SessionRow]:
    """Those with no message too, which `History` does not list."""
    return [SessionRow(*row) for row in db.execute(f"{SELECT_SESSIONS} ORDER BY started_at, name")]
