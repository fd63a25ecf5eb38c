"""Passes one session's stored turns, effects and title through a redaction."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

from pipeline.kinds import Kind
from sinks.rows import FORGOTTEN, PRUNED, SELECT_TURNS, TurnRow
from sinks.sqlite.edits import edit_session, next_seq
from sinks.sqlite.history import SqliteHistory

TURNS_AT_ONCE = 200

Text = tuple[Kind, str]  # a title counts as a user's, and an effect as a tool call's
Rewrite = Callable[[list[Text]], list[str]]


def stored_texts(db: sqlite3.Connection, session: int) -> Iterator[list[Text]]:
    """Yield all of a session's texts, some at a time."""
    sql = f"{SELECT_TURNS} WHERE session = ? AND NOT flags & {FORGOTTEN | PRUNED} ORDER BY position"
    with closing(db.execute(sql, (session,))) as rows:
        turns = SqliteHistory(db).texts(TurnRow(*row) for row in rows)
        while portion := list(islice(turns, TURNS_AT_ONCE)):
            yield [(turn.kind, text) for turn, text in portion]
    yield [("tool_call", target) for target in _targets(db, session).values()]
    yield [("user", _title(db, session))]


def would_change(texts: list[Text], rewrite: Rewrite) -> bool:
    """Return whether a rewrite would change any of the texts."""
    return rewrite(texts) != [text for _, text in texts]


def rewrite_session(db: sqlite3.Connection, session: int, rewrite: Rewrite) -> int:
    """Rewrite a session in the caller's transaction. Return how many turns and titles changed."""

    def edit(turns: list[TurnRow]) -> None:
        turns = [turn for turn in turns if not turn.flags & PRUNED]
        for turn, text in zip(turns, rewrite([(t.kind, t.text) for t in turns]), strict=True):
            turn.text = text

    changed = edit_session(db, session, edit)
    targets = _targets(db, session)
    rewritten = rewrite([("tool_call", target) for target in targets.values()])
    for row, target in zip(targets, rewritten, strict=True):
        if target != targets[row]:
            seq = next_seq(db)
            sql = "UPDATE OR REPLACE effects SET target = ?, seq = ? WHERE rowid = ?"
            db.execute(sql, (target, seq, row))
            db.execute("UPDATE sessions SET seq = ? WHERE id = ?", (seq, session))
    old_title = _title(db, session)
    [title] = rewrite([("user", old_title)])
    if title != old_title:
        sql = "UPDATE sessions SET title = ?, seq = ? WHERE id = ?"
        changed += db.execute(sql, (title, next_seq(db), session)).rowcount
    return changed


def _targets(db: sqlite3.Connection, session: int) -> dict[int, str]:
    """Return the target of each of a session's effects, by rowid."""
    sql = "SELECT effects.rowid, target FROM turns JOIN effects ON turn = id WHERE session = ?"
    return dict(db.execute(sql, (session,)))


def _title(db: sqlite3.Connection, session: int) -> str:
    row = db.execute("SELECT title FROM sessions WHERE id = ?", (session,)).fetchone()
    [title] = row or [None]
    return title or ""
