"""Plans the writes that store members' sessions on a team server, for either back end."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from copy import copy as shallow_copy
from itertools import groupby, starmap
from operator import attrgetter
from typing import Any, Literal, Protocol

from pipeline.embedding.stage import Backlog
from pipeline.kinds import MESSAGE_KINDS
from sinks import blocks
from sinks.copies import SessionCopy
from sinks.dialect import SqlReader
from sinks.rows import FORGOTTEN, PRUNED, SELECT_SESSIONS, SELECT_TURNS, SessionRow, TurnRow

# Why a session was not stored: it is another member's, or its author has forgotten it.
Refusal = Literal["taken", "forgotten"]

_TEXTLESS = FORGOTTEN | PRUNED
_BLOCK = attrgetter("block")


class WritePlan:
    """The rows to write so that a server holds an author's copies of sessions.

    Make the plan and write its rows in one transaction, with no other writer.
    """

    def __init__(
        self, sql: SqlReader, author: str, copies: Sequence[SessionCopy], seq: int
    ) -> None:
        self.refused: dict[str, Refusal] = {}
        self.sessions: list[SessionRow] = []
        self.turns: list[TurnRow] = []
        self.effects: list[tuple[Any, ...]] = []
        self.known: list[int] = []  # the ids of the turns that are stored already
        self.rewritten: list[tuple[TurnRow, TurnRow]] = []  # old and new, where the text changes
        self.is_retitled = False
        self._sql = sql
        self._seq = seq
        self._written: list[TurnRow] = []
        [(self.last_turn, last_session, last_block)] = sql.rows(
            """SELECT last_turn, (SELECT coalesce(max(id), 0) FROM sessions),
                   (SELECT coalesce(max(id), 0) FROM blocks) FROM counters"""
        )
        names = [copy.session.name for copy in copies]
        stored = {session.name: session for session in sessions_by_name(sql, names)}
        query = f"SELECT session FROM withheld WHERE author = ? AND session {sql.among}"
        withheld = {name for (name,) in sql.rows(query, author, names)}
        for name, portions in _by_name(copies).items():
            before = stored.get(name)
            session = shallow_copy(portions[-1].session)
            if before and before.author != author:
                self.refused[name] = "taken"
            elif name in withheld:
                self.refused[name] = "forgotten"
            else:
                if before:
                    session.id = before.id
                else:
                    last_session += 1
                    session.id = last_session
                session.author = author
                session.seq = seq
                self._add_session(session, portions, before)
        self.messages = [turn for turn in self._written if turn.kind in MESSAGE_KINDS]
        others = (turn for turn in self._written if turn.kind not in MESSAGE_KINDS)
        self.blocks = blocks.pack(others, last_block)

    @property
    def stale_messages(self) -> list[TurnRow]:
        """The stored messages whose text is replaced or removed."""
        return [old for old, _ in self.rewritten if old.kind in MESSAGE_KINDS]

    @property
    def added(self) -> list[TurnRow]:
        """The turns that were not stored before."""
        known = set(self.known)
        return [turn for turn in self.turns if turn.id not in known]

    @property
    def stale_tool_turns(self) -> list[TurnRow]:
        """The stored turns, other than messages, whose text is replaced, removed or restored."""
        known = set(self.known)
        changed = [*(old for old, _ in self.rewritten), *self._written]
        return [turn for turn in changed if turn.id in known and turn.kind not in MESSAGE_KINDS]

    def erased_blocks(self) -> Iterator[tuple[bytes, int]]:
        """Yield the new data, and the id, of each block that held a replaced or removed text."""
        stale = (old for old, _ in self.rewritten if old.kind not in MESSAGE_KINDS)
        for block, turns in groupby(sorted(stale, key=_BLOCK), _BLOCK):
            [(data,)] = self._sql.rows("SELECT data FROM blocks WHERE id = ?", block)
            yield blocks.erase(turns, data), block

    def _add_session(
        self, session: SessionRow, portions: list[SessionCopy], stored: SessionRow | None
    ) -> None:
        """Plan the writes for one session. A turn that was forgotten stays forgotten."""
        self.sessions.append(session)
        arriving = {turn.ref: shallow_copy(turn) for copy in portions for turn in copy.turns}
        before = {}
        if stored:
            self.is_retitled |= stored.title not in (None, "", session.title)
            query = f"{SELECT_TURNS} WHERE session = ? AND ref {self._sql.among}"
            rows = self._sql.rows(query, session.id, list(arriving))
            before = {turn.ref: turn for turn in starmap(TurnRow, rows)}
        calls = {}
        for ref, turn in arriving.items():
            old = before.get(ref)
            if not (old and old.flags & FORGOTTEN):
                turn.session = session.id
                turn.seq = self._seq
                self._add_turn(turn, old)
                calls[ref] = 0 if turn.flags & FORGOTTEN else turn.id
        effects = {
            (calls[ref], action, target): (failed, project, self._seq)
            for copy in portions
            for ref, action, target, failed, project in copy.effects
            if calls.get(ref)
        }
        self.effects += [(*key, *values) for key, values in effects.items()]

    def _add_turn(self, turn: TurnRow, old: TurnRow | None) -> None:
        """Give a turn its id, and note whether its text has to be written."""
        self.turns.append(turn)
        if old:
            turn.id = old.id
            turn.block = old.block
            turn.start = old.start
            turn.size = old.size
            self.known.append(old.id)
            if _has_same_text(old, turn):
                return
            if not old.flags & PRUNED:
                self.rewritten.append((old, turn))
        else:
            turn.id = self.last_turn = self.last_turn + 1
        turn.block = turn.start = turn.size = 0
        if not turn.flags & _TEXTLESS:
            self._written.append(turn)


def sessions_by_name(sql: SqlReader, names: Iterable[str]) -> list[SessionRow]:
    """Return the stored sessions with these names, even those with no message."""
    rows = sql.rows(f"{SELECT_SESSIONS} WHERE name {sql.among}", list(names))
    return list(starmap(SessionRow, rows))


def _by_name(copies: Iterable[SessionCopy]) -> dict[str, list[SessionCopy]]:
    portions: dict[str, list[SessionCopy]] = {}
    for copy in copies:
        portions.setdefault(copy.session.name, []).append(copy)
    return portions


def _has_same_text(old: TurnRow, new: TurnRow) -> bool:
    if (old.flags ^ new.flags) & _TEXTLESS:  # the text was removed, or has come back
        return False
    return (old.digest, old.kind, old.at) == (new.digest, new.kind, new.at)


class Replica(Protocol):
    """The writer of one space's history on a team server.

    It is safe to share between threads. Each call is atomic, and is on disk when it returns.
    """

    def receive(self, author: str, copies: Sequence[SessionCopy]) -> dict[str, Refusal]:
        """Store an author's copies, and return why any session was refused, by its name.

        A turn that was forgotten stays forgotten.
        """

    def sessions_of(self, author: str, project: str) -> list[str]:
        """Return the names of an author's sessions in a project, even those with no message."""

    def remove(self, author: str, sessions: Collection[str], for_good: bool = False) -> int:
        """Remove the named sessions that are the author's, and return how many there were.

        With `for_good`, these sessions are refused if that author sends them again.
        """

    def index_tool_use(self) -> bool:
        """Index some of the tool use that an earlier version stored. Return whether any is left."""

    def scrub(self) -> None:
        """Clear removed text from the files, as far as the database allows."""

    def backlog(self) -> AbstractAsyncContextManager[Backlog]:
        """Open the list of messages that are waiting to be embedded."""
