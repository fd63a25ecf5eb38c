"""Keeps apart the sub-agents of different sessions that have the same short id.

A source's choice of which one has the plain id changes as files come and go. What is stored
decides here: a sub-agent keeps the id that it first had, and a namesake is `<id>@<host>`.

Earlier versions stored namesakes as one session. That stays with the sub-agent whose turns open it,
and loses the other's turns when the other's file is read, whether or not it may be stored.
"""

import sqlite3
from collections.abc import Iterator, Sequence

from pipeline.model import Batch, Session, TurnMark, qualified_id
from sinks.rows import (
    ABANDONED,
    FORGOTTEN,
    POSITIONAL,
    SELECT_FORGOTTEN,
    SELECT_SESSIONS,
    SELECT_TURNS,
    ForgetRule,
    SessionRow,
    TurnRow,
)
from sinks.sqlite import fulltext
from sinks.sqlite.edits import edit_session
from sinks.sqlite.session_turns import blank

_MOVED = 0  # the key of the tombstone that a namesake's turn leaves, which no turn matches


class _Arriving:
    """The turns of a batch, by which stored ones are recognized."""

    def __init__(self, batch: Batch) -> None:
        self.marks = batch.withheld or [TurnMark.of(turn) for turn in batch.turns]
        self._times = {mark.key: mark.at for mark in self.marks}
        self._digests = {mark.digest for mark in self.marks}

    def has(self, turn: TurnRow) -> bool:
        """Return whether a stored turn is among them. Namesakes share keys that count records."""
        if turn.flags & POSITIONAL:
            return turn.digest in self._digests
        return turn.key in self._times and self._times[turn.key] in (None, turn.at)


def settle_ids(db: sqlite3.Connection, batches: Sequence[Batch]) -> None:
    """Give each batch of a sub-agent with a short id the native id under which it is stored."""
    settled: dict[tuple[str, str], str] = {}  # by the agent and the qualified id
    taken: set[str] = set()
    for batch in batches:
        session = batch.session
        if not (host := session.host):
            continue
        if session.parent and session.parent != host:  # another sub-agent of the same host
            parent = qualified_id(session.parent, host)
            known = parent if _is_known(db, f"{session.agent}:{parent}") else session.parent
            session.parent = settled.get((session.agent, parent), known)
        if batch.withheld:
            continue
        qualified = qualified_id(session.own_id, host)
        if (session.agent, qualified) not in settled:
            is_plain = _has_plain_id(db, batch, taken)
            settled[session.agent, qualified] = session.own_id if is_plain else qualified
        session.native_id = settled[session.agent, qualified]
        taken.add(session.id)


def _has_plain_id(db: sqlite3.Connection, batch: Batch, taken: set[str]) -> bool:
    """Return whether the plain id is this batch's. Earlier batches of the commit have `taken`."""
    session = batch.session
    name = _plain_name(session)
    if _is_known(db, qualified_id(name, session.host or "")):
        return False
    is_opening = batch.restart and batch.turns
    if not (stored := _stored(db, name)):
        if not _is_known(db, name):
            return session.id == name and name not in taken
        # It was forgotten. Only one that shows itself to be another sub-agent is stored.
        sql = "SELECT 1 FROM forgotten WHERE key = ?"
        return not is_opening or any(db.execute(sql, (t.key,)).fetchone() for t in batch.turns)
    if name in taken:
        return False
    is_same_parent = stored.parent in (None, f"{session.agent}:{session.parent}")
    turns = _turns(db, stored) if is_opening else []
    if not turns:
        return is_same_parent
    if _opens(_Arriving(batch), turns, is_same_parent):
        return True
    return is_same_parent and not (session.has_namesakes and batch.reparsed)


def _opens(arriving: _Arriving, turns: list[TurnRow], is_same_parent: bool) -> bool:
    """Return whether a stored session begins with arriving turns."""
    live = [turn for turn in turns if not turn.flags & ABANDONED] or turns
    if live[0].flags & POSITIONAL and not is_same_parent:  # two may be given the same task
        return all(map(arriving.has, live))
    return arriving.has(live[0])


def inherited_rules(db: sqlite3.Connection, batches: Sequence[Batch]) -> list[ForgetRule]:
    """Return rules that keep from namesakes what was forgotten under the plain id."""
    return [rule for batch in batches for rule in _inherited_rules(db, batch.session)]


def _inherited_rules(db: sqlite3.Connection, session: Session) -> Iterator[ForgetRule]:
    name = _plain_name(session)
    if name == session.id:
        return
    for rule in map(ForgetRule._make, db.execute(f"{SELECT_FORGOTTEN} WHERE session = ?", (name,))):
        if not rule.is_whole_session:
            yield rule._replace(session=session.id)
    stored = _stored(db, name)
    for turn in _turns(db, stored) if stored else ():
        if turn.flags & FORGOTTEN and turn.flags & POSITIONAL:
            yield ForgetRule(session.id, digest=turn.digest)
        elif turn.flags & FORGOTTEN:
            yield ForgetRule(key=turn.key, since=turn.at, until=turn.at + 1)


def separate(db: sqlite3.Connection, batches: Sequence[Batch]) -> bool:
    """Remove these batches' turns from their namesakes' sessions. Return whether there were any."""
    removed = False
    for batch in batches:
        session = batch.session
        name = _plain_name(session)
        may_be_merged = batch.withheld or (batch.reparsed and session.id != name)
        if not (may_be_merged and (stored := _stored(db, name))):
            continue
        arriving = _Arriving(batch)
        turns = _turns(db, stored)
        is_at_home = stored.parent == f"{session.agent}:{session.parent}"
        is_at_home &= session.cwd in (None, stored.cwd)
        if batch.withheld and is_at_home and turns and _opens(arriving, turns, True):
            continue  # its own session, which was stored before the project was excluded
        is_whole = bool(turns) and bool(batch.withheld) and _opens(arriving, turns, False)
        if strays := {turn.id for turn in turns if _is_stray(turn, arriving, is_whole)}:
            _remove(db, stored, strays)
            removed = True
    if removed:
        fulltext.optimize(db)
    return removed


def _is_stray(turn: TurnRow, arriving: _Arriving, is_whole: bool) -> bool:
    """Return whether a turn is a namesake's. One with no id may only be saying the same words."""
    is_doubtful = turn.flags & POSITIONAL and not (turn.flags & ABANDONED or is_whole)
    return arriving.has(turn) and not (is_doubtful or turn.flags & FORGOTTEN)


def _remove(db: sqlite3.Connection, session: SessionRow, ids: set[int]) -> None:
    """Leave tombstones for these turns, which a team's server is sent as any other change."""

    def edit(turns: list[TurnRow]) -> None:
        for turn in turns:
            if turn.id in ids:
                turn.flags &= ~POSITIONAL
                turn.key = _MOVED
                blank(turn)

    edit_session(db, session.id, edit)
    db.execute(
        f"""UPDATE sessions SET (started_at, updated_at) = (
                SELECT coalesce(min(at), started_at), coalesce(max(at), updated_at) FROM turns
                WHERE session = ?1 AND key != {_MOVED}
            ) WHERE id = ?1""",
        (session.id,),
    )


def _plain_name(session: Session) -> str:
    return f"{session.agent}:{session.own_id}"


def _is_known(db: sqlite3.Connection, name: str) -> bool:
    """Return whether a session is stored, or has been forgotten."""
    sql = """SELECT 1 FROM sessions WHERE name = ?1
             UNION ALL SELECT 1 FROM forgotten WHERE key IS NULL AND session = ?1"""
    return bool(db.execute(sql, (name,)).fetchall())


def _stored(db: sqlite3.Connection, name: str) -> SessionRow | None:
    rows = db.execute(f"{SELECT_SESSIONS} WHERE name = ?", (name,)).fetchall()
    return SessionRow(*rows[0]) if rows else None


def _turns(db: sqlite3.Connection, session: SessionRow) -> list[TurnRow]:
    sql = f"{SELECT_TURNS} WHERE session = ? AND key != {_MOVED} ORDER BY position"
    return [TurnRow(*row) for row in db.execute(sql, (session.id,))]
