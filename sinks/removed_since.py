"""Says whether a team's space has lost any history since some moment. It has no removal log."""

from typing import NamedTuple

from pipeline.text import digest
from sinks.dialect import SqlReader
from sinks.rows import FORGOTTEN


class HistoryMark(NamedTuple):
    """How far a space's history had come at one moment."""

    seq: int
    last_turn: int
    last_session: int
    sessions: int  # a short digest that describes those up to the last


def history_mark(sql: SqlReader) -> HistoryMark:
    """Return the mark of the present."""
    [(seq, last_turn, last_session)] = sql.rows(
        "SELECT seq, last_turn, (SELECT coalesce(max(id), 0) FROM sessions) FROM counters"
    )
    return HistoryMark(seq, last_turn, last_session, _describe_sessions(sql, last_session))


def has_lost_history(sql: SqlReader, mark: HistoryMark) -> bool:
    """Return whether a session or a turn that was stored at the mark has been removed."""
    if mark.sessions != _describe_sessions(sql, mark.last_session):
        return True
    query = "SELECT id FROM sessions WHERE seq > ? AND id <= ?"
    changed = [id for (id,) in sql.rows(query, mark.seq, mark.last_session)]
    query = (
        f"SELECT id FROM turns WHERE session {sql.among} AND seq > ? AND flags & {FORGOTTEN} > 0"
    )
    return bool(changed) and any(
        id <= mark.last_turn for (id,) in sql.rows(query, changed, mark.seq)
    )


def _describe_sessions(sql: SqlReader, last: int) -> int:
    """Describe the sessions up to an id. The last one's name counts, as its id can be reused."""
    [(count,)] = sql.rows("SELECT count(*) FROM sessions WHERE id <= ?", last)
    names = [name for (name,) in sql.rows("SELECT name FROM sessions WHERE id = ?", last)]
    return digest(repr((count, names))) & 0xFFFFFFFFFFFF
