"""Reading sessions and turns. Needs no daemon, and never blocks the ingester."""

import json
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from pipeline.clock import MINUTE
from pipeline.kinds import KINDS, MESSAGE_KINDS, Kind
from pipeline.projects import ProjectTest
from pipeline.refs import format_ref, parse_ref
from sinks.sqlite.rows import (
    ABANDONED,
    EACH,
    FORGOTTEN,
    INHERITED,
    IS_MESSAGE,
    PRUNED,
    PRUNED_TEXT,
    SELECT_SESSIONS,
    SELECT_TURNS,
    SessionRow,
    TurnRow,
)

# A file with only bookkeeping, or a child known only from its parent's word, is no session yet.
HAS_MESSAGES = f"EXISTS (SELECT 1 FROM turns WHERE session = sessions.id AND {IS_MESSAGE})"


class History:
    """The store's sessions, less those of `hidden` projects, which it behaves as if it lacked."""

    def __init__(
        self, db: sqlite3.Connection, hidden: ProjectTest | None = None, silent: bool = False
    ) -> None:
        """With `silent`, it has the sessions with no message too."""
        self.db = db
        self.hidden = hidden
        self._listed = "1" if silent else HAS_MESSAGES

    def sessions(self, where: str = "1", *parameters: object) -> Iterator[SessionRow]:
        """Newest first."""
        sql = f"{SELECT_SESSIONS} WHERE ({where}) AND {self._listed} ORDER BY updated_at DESC, name"
        for row in self.db.execute(sql, parameters):
            session = SessionRow(*row)
            if not (self.hidden and self.hidden(session.project, session.cwd)):
                yield session

    def agents_and_projects(self) -> set[tuple[str, str | None]]:
        """Those of its sessions, at a fraction of the cost of listing them."""
        sql = f"SELECT DISTINCT agent, project, cwd FROM sessions WHERE {self._listed}"
        return {
            (agent, project)
            for agent, project, cwd in self.db.execute(sql)
            if not (self.hidden and self.hidden(project, cwd))
        }

    def sessions_by_id(self, ids: Iterable[int]) -> dict[int, SessionRow]:
        return {each.id: each for each in self.sessions(f"id IN {EACH}", json.dumps(list(ids)))}

    def parent_of(self, session: SessionRow) -> SessionRow | None:
        return next(self.sessions("name = ?", session.parent), None)

    def children_of(self, session: SessionRow) -> list[SessionRow]:
        """Its sub-agents and forks, in the order that they began."""
        children = self.sessions("parent = ?", session.name)
        return sorted(children, key=lambda child: child.started_at or 0)

    def sessions_named(self, prefix: str) -> list[SessionRow]:
        """Those whose id, or native id, starts so. Either part of an id may be cut short."""
        agent, colon, native_id = prefix.partition(":")
        found = list(
            self.sessions(
                "instr(name, ?1) = 1 OR instr(native_id, ?1) = 1"
                " OR ?2 AND instr(agent, ?3) = 1 AND instr(native_id, ?4) = 1",
                *(prefix, bool(colon), agent, native_id),
            )
        )
        exact = [each for each in found if each.native_id in (prefix, native_id)]
        return [each for each in exact if each.name == prefix] or exact or found

    def short_name(self, session: SessionRow) -> str:
        """The session's id, cut at the first dash where that leaves it unique."""
        sql = "SELECT 1 FROM sessions WHERE name >= ?1 AND name < ?1 || x'ff' AND id != ?2"
        for end in range(len(session.agent) + 9, len(session.name) - 12):
            prefix = session.name[:end]
            if (
                session.name[end] == "-"
                and not self.db.execute(sql, (prefix, session.id)).fetchone()
            ):
                return prefix
        return session.name

    def turns_cited(self, ref: str) -> list[tuple[SessionRow, TurnRow]]:
        """One at most, but for a hash collision."""
        tag, part = parse_ref(ref) or (None, None)
        sql = f"{SELECT_TURNS} WHERE session = ? AND ref = ? AND NOT flags & {FORGOTTEN}"
        return [
            (session, TurnRow(*row))
            for session in self.sessions("tag = ?", tag)
            for row in self.db.execute(sql, (session.id, part))
        ]

    def outline(self, session: SessionRow, kinds: Collection[Kind] = KINDS) -> list[TurnRow]:
        """A session's turns in order, without their text."""
        sql = f"{SELECT_TURNS} WHERE session = ? AND NOT flags & {FORGOTTEN} ORDER BY position"
        turns = [TurnRow(*row) for row in self.db.execute(sql, (session.id,))]
        # Not every format marks a fork's copies, and the parent may be captured after it.
        sql = "SELECT key, digest FROM turns JOIN sessions ON sessions.id = session WHERE name = ?"
        of_parent = set(self.db.execute(sql, (session.parent,)))
        is_copying = True
        for turn in turns:
            is_copying &= bool(turn.flags & INHERITED) or (turn.key, turn.digest) in of_parent
            if is_copying and session.parent:
                turn.flags |= INHERITED
            elif not session.parent:
                turn.flags &= ~INHERITED
        return [turn for turn in turns if turn.kind in kinds]

    def stretch(self, session: SessionRow, position: int, reach: int) -> list[TurnRow]:
        """The outline near a position: so many turns before it, and so many from it on."""
        if session.parent:  # what is inherited is known only from the start
            turns = self.outline(session)
            place = bisect_left(turns, position, key=lambda turn: turn.position)
            return turns[max(0, place - reach) : place + reach]
        turns = []
        for side, order in (("<", "DESC"), (">=", "ASC")):
            sql = f"""{SELECT_TURNS} WHERE session = ? AND position {side} ?
                      AND NOT flags & {FORGOTTEN} ORDER BY position {order} LIMIT ?"""
            turns += [TurnRow(*row) for row in self.db.execute(sql, (session.id, position, reach))]
        for turn in turns:
            turn.flags &= ~INHERITED
        return sorted(turns, key=lambda turn: turn.position)

    def turn_count(self, session: SessionRow, first: int, last: int) -> int:
        """From one position to another."""
        sql = f"""SELECT count(*) FROM turns
                  WHERE session = ? AND position BETWEEN ? AND ? AND NOT flags & {FORGOTTEN}"""
        return int(self.db.execute(sql, (session.id, first, last)).fetchone()[0])

    def messages_back(
        self, session: SessionRow, kind: Kind, before: TurnRow | None = None
    ) -> Iterator[TurnRow]:
        """Newest first. Abandoned ones count only on the way back from an abandoned turn."""
        sql = f"""{SELECT_TURNS} WHERE session = ? AND position < ? AND {IS_MESSAGE}
                  AND +kind = ? AND NOT flags & ? ORDER BY position DESC"""
        end = before.position if before else session.last_position + 1
        excluded = ABANDONED & ~(before.flags if before else 0)
        return (TurnRow(*row) for row in self.db.execute(sql, (session.id, end, kind, excluded)))

    def texts(self, turns: Iterable[TurnRow]) -> Iterator[tuple[TurnRow, str]]:
        block, unpacked = 0, b""
        for turn in turns:
            if turn.flags & (FORGOTTEN | PRUNED):
                yield turn, PRUNED_TEXT if turn.flags & PRUNED else ""
            elif turn.kind in MESSAGE_KINDS:
                sql = "SELECT branch, text FROM messages WHERE turn = ?"
                turn.branch, text = self.db.execute(sql, (turn.id,)).fetchone()
                yield turn, text
            else:
                from sinks.sqlite import blocks  # a search or a start hook never loads zstandard

                if turn.block != block:
                    sql = "SELECT data FROM blocks WHERE id = ?"
                    block = turn.block
                    unpacked = blocks.unpack(self.db.execute(sql, (block,)).fetchone()[0])
                yield turn, blocks.text_of(turn, unpacked)

    def title(self, session: SessionRow) -> str:
        """The agent's title, else the start of the first message, which may since be forgotten."""
        if session.title:
            return session.title
        sql = f"""SELECT substr(text, 1, 400) FROM turns JOIN messages ON turn = id
                  WHERE session = ? AND {IS_MESSAGE} ORDER BY position LIMIT 1"""
        first = self.db.execute(sql, (session.id,)).fetchone()
        said = " ".join(first[0].split()) if first else ""
        return said if len(said) <= 100 else f"{said[:99].rstrip()}…"

    def aliases(self) -> dict[str, str]:
        return dict(self.db.execute("SELECT directory, project FROM aliases"))

    def message_count(self, session: SessionRow) -> int:
        sql = f"SELECT count(*) FROM turns WHERE session = ? AND {IS_MESSAGE}"
        return int(self.db.execute(sql, (session.id,)).fetchone()[0])

    def activity(self, sessions: Iterable[SessionRow], since: int) -> list[tuple[int, int, int]]:
        """A session, the start of a quarter of an hour, and the messages written in it.

        Every time zone's days are made of such quarters. A fork's copies do not count.
        """
        sql = f"""SELECT session, at / ?1 * ?1, count(*) FROM turns
                  WHERE at >= ?2 AND session IN {EACH} AND {IS_MESSAGE} AND NOT flags & {INHERITED}
                  GROUP BY 1, 2"""
        ids = [session.id for session in sessions if (session.updated_at or 0) >= since]
        return self.db.execute(sql, (15 * MINUTE, since, json.dumps(ids))).fetchall()


def all_sessions(db: sqlite3.Connection) -> list[SessionRow]:
    """Those with no message too, which `History` does not list."""
    return [SessionRow(*row) for row in db.execute(f"{SELECT_SESSIONS} ORDER BY started_at, name")]


def with_subagents(db: sqlite3.Connection, sessions: Iterable[SessionRow]) -> list[SessionRow]:
    children = defaultdict(list)
    for session in all_sessions(db):
        if session.relation == "subagent":
            children[session.parent].append(session)
    family = {session.name: session for session in sessions}
    waiting = list(family)
    while waiting:
        new = [child for child in children[waiting.pop()] if child.name not in family]
        family |= {child.name: child for child in new}
        waiting += [child.name for child in new]
    return list(family.values())


def ref_of(session: SessionRow, turn: TurnRow) -> str:
    return format_ref(session.tag, turn.ref)
