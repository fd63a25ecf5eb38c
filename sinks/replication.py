"""What members' copies change in a server's history, whichever database holds it."""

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

_TEXTLESS = FORGOTTEN | PRUNED
_BLOCK = attrgetter("block")


class WritePlan:
    """The rows to write. Make it and write them in one transaction, with no other writer."""

    def __init__(
        self, sql: SqlReader, author: str, copies: Sequence[SessionCopy], seq: int
    ) -> None:
        self.refused: dict[str, Refusal] = {}
        self.sessions: list[SessionRow] = []
        self.turns: list[TurnRow] = []
        self.effects: list[tuple[Any, ...]] = []
        self.known: list[int] = []  # those of the turns that are stored already
        self.rewritten: list[tuple[TurnRow, TurnRow]] = []  # the old text of each is to go
        self.is_retitled = False
        self._sql, self._seq = sql, seq
        self._written: list[TurnRow] = []
        [(self.last_turn, last_session, last_block)] = sql.rows(
            """SELECT last_turn, (SELECT coalesce(max(id), 0) FROM sessions),
                   (SELECT coalesce(max(id), 0) FROM blocks) FROM counters"""
        )
        names = [copy.session.name for copy in copies]
        held = {session.name: session for session in sessions_called(sql, names)}
        query = f"SELECT session FROM withheld WHERE author = ? AND session {sql.among}"
        withheld = {name for (name,) in sql.rows(query, author, names)}
        for name, portions in _by_name(copies).items():
            before, session = held.get(name), shallow_copy(portions[-1].session)
            if before and before.author != author:
                self.refused[name] = "taken"
            elif name in withheld:
                self.refused[name] = "forgotten"
            else:
                session.id = before.id if before else (last_session := last_session + 1)
                session.author, session.seq = author, seq
                self._add(session, portions, before)
        self.messages = [turn for turn in self._written if turn.kind in MESSAGE_KINDS]
        others = (turn for turn in self._written if turn.kind not in MESSAGE_KINDS)
        self.blocks = blocks.pack(others, last_block)

    @property
    def stale_messages(self) -> list[TurnRow]:
        return [old for old, _ in self.rewritten if old.kind in MESSAGE_KINDS]

    def mended_blocks(self) -> Iterator[tuple[bytes, int]]:
        """The data of each that held a text which is to go, and its id."""
        stale = (old for old, _ in self.rewritten if old.kind not in MESSAGE_KINDS)
        for block, turns in groupby(sorted(stale, key=_BLOCK), _BLOCK):
            [(data,)] = self._sql.rows("SELECT data FROM blocks WHERE id = ?", block)
            yield blocks.without(turns, data), block

    def _add(
        self, session: SessionRow, portions: list[SessionCopy], held: SessionRow | None
    ) -> None:
        self.sessions.append(session)
        arriving = {turn.ref: shallow_copy(turn) for copy in portions for turn in copy.turns}
        before = {}
        if held:
            self.is_retitled |= held.title not in (None, "", session.title)
            query = f"{SELECT_TURNS} WHERE session = ? AND ref {self._sql.among}"
            rows = self._sql.rows(query, session.id, list(arriving))
            before = {turn.ref: turn for turn in starmap(TurnRow, rows)}
        calls = {}
        for ref, turn in arriving.items():
            if not ((old := before.get(ref)) and old.flags & FORGOTTEN):
                turn.session, turn.seq = session.id, self._seq
                self._place(turn, old)
                calls[ref] = 0 if turn.flags & FORGOTTEN else turn.id
        effects = {
            (calls[ref], action, target): (failed, project, self._seq)
            for copy in portions
            for ref, action, target, failed, project in copy.effects
            if calls.get(ref)
        }
        self.effects += [(*which, *facts) for which, facts in effects.items()]

    def _place(self, turn: TurnRow, old: TurnRow | None) -> None:
        self.turns.append(turn)
        if old:
            turn.id, turn.block, turn.start, turn.size = old.id, old.block, old.start, old.size
            self.known.append(old.id)
            if _says_the_same(old, turn):
                return
            if not old.flags & PRUNED:
                self.rewritten.append((old, turn))
        else:
            turn.id = self.last_turn = self.last_turn + 1
        turn.block = turn.start = turn.size = 0
        if not turn.flags & _TEXTLESS:
            self._written.append(turn)


def sessions_called(sql: SqlReader, names: Iterable[str]) -> list[SessionRow]:
    rows = sql.rows(f"{SELECT_SESSIONS} WHERE name {sql.among}", list(names))
    return list(starmap(SessionRow, rows))


def _by_name(copies: Iterable[SessionCopy]) -> dict[str, list[SessionCopy]]:
    portions: dict[str, list[SessionCopy]] = {}
    for copy in copies:
        portions.setdefault(copy.session.name, []).append(copy)
    return portions


def _says_the_same(old: TurnRow, new: TurnRow) -> bool:
    is_gone_or_back = (old.flags ^ new.flags) & _TEXTLESS
    return (old.digest, old.kind, old.at) == (new.digest, new.kind, new.at) and not is_gone_or_back


Refusal = Literal["taken", "forgotten"]  # it is another member's; its author has forgotten it


class Replica(Protocol):
    """Safe to share between threads. Each call is all or nothing, and on disk when it returns."""

    def receive(self, author: str, copies: Sequence[SessionCopy]) -> dict[str, Refusal]:
        """Returns the sessions that were left out, by name. A forgotten turn stays forgotten."""

    def sessions_of(self, author: str, project: str) -> list[str]:
        """Their names, even of those that have no message."""

    def remove(self, author: str, sessions: Collection[str], for_good: bool = False) -> int:
        """Those of the sessions that are the author's. Returns how many.

        With `for_good`, they are not taken from that author again.
        """

    def scrub(self) -> None:
        """Clear removed text from the files, as far as the database allows."""

    def backlog(self) -> AbstractAsyncContextManager[Backlog]: ...
