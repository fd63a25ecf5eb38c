"""Reads sessions and turns, with SQL that runs on both SQLite and PostgreSQL."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pipeline.clock import MINUTE
from pipeline.kinds import KINDS, MESSAGE_KINDS, Kind
from pipeline.projects import ProjectTest
from pipeline.refs import format_ref, parse_ref
from pipeline.text import digest
from sinks.dialect import SqlReader
from sinks.effects import Effects
from sinks.rows import (
    ABANDONED,
    FORGOTTEN,
    INHERITED,
    PRUNED,
    PRUNED_TEXT,
    SELECT_SESSIONS,
    SELECT_TURNS,
    SessionRow,
    TurnRow,
    original_of,
)

if TYPE_CHECKING:
    from sinks.index import MessageIndex, Selection
    from sinks.tools.index import ToolIndex

Place = tuple[str | None, str | None]  # a session's project and directory

DAMAGED_TEXT = "[damaged: this turn cannot be read. Run `agent-memory repair`.]"
# What `repair` stores for a text that it could not get back. The turn keeps its digest.
LOST_TEXT = "[lost: this turn's text was damaged.]"
# Ends a very long turn on a team server, where it has the digest of the whole text.
CUT = "\n[The rest of this turn is only on the machine that captured it.]"

_LOST = LOST_TEXT.encode()
_CUT = CUT.encode()
_NOT_FORGOTTEN = f"flags & {FORGOTTEN} = 0"
_MESSAGES_FOR_A_TITLE = 12
_LAST_CHARACTER = "\U0010ffff"


class History(ABC):
    """Read access to a store's sessions and turns.

    Sessions of `hidden` projects are treated as if they were not stored.
    """

    def __init__(self, sql: SqlReader, hidden: ProjectTest | None, listed: str) -> None:
        """Read through `sql`. Only sessions that meet the SQL condition `listed` are listed."""
        self.sql = sql
        self.hidden = hidden
        self.effects = Effects(sql)
        self._listed = listed

    @abstractmethod
    def index(self, selection: "Selection") -> "MessageIndex":
        """Return the search index over the selected messages."""

    @abstractmethod
    def tool_index(self) -> "ToolIndex":
        """Return the index of tool calls and their results."""

    @abstractmethod
    def aliases(self) -> dict[str, str]:
        """Return the project of each directory that this machine has seen."""

    @abstractmethod
    def _message(self, turn: int) -> tuple[str, bytes]:
        """Return a message's branch and its stored text, which is empty if it cannot be read."""

    def _newest_first(self, where: str, *parameters: object) -> Iterable[tuple[Any, ...]]:
        sql = f"{SELECT_SESSIONS} WHERE {where} ORDER BY updated_at DESC NULLS LAST, name"
        return self.sql.rows(sql, *parameters)

    def sessions(self, where: str = "TRUE", *parameters: object) -> Iterator[SessionRow]:
        """Yield the visible sessions that meet a condition, newest first.

        Rows are read as they are needed. `where` must be valid in both databases.
        """
        for row in self._newest_first(f"({where}) AND {self._listed}", *parameters):
            session = SessionRow(*row)
            if (
                self._is_visible(session.project, session.cwd)
                and session.id not in self.hidden_sessions
            ):
                yield session

    def sessions_in(self, selection: "Selection") -> Iterator[SessionRow]:
        """Yield the sessions that a selection's `sessions`, `places` and `agent` allow."""
        where, parameters = selection.on_sessions(self.sql)
        return self.sessions(where or "TRUE", *parameters)

    def places(self) -> list[Place]:
        """Return each project and directory with a visible session, most recent first.

        This is much cheaper than listing the sessions.
        """
        return list(dict.fromkeys((project, cwd) for _, project, cwd in self._origins()))

    def agents_and_projects(self) -> set[tuple[str, str | None]]:
        """Return each pair of an agent and a project that has a visible session."""
        return {(agent, project) for agent, project, _ in self._origins()}

    def _origins(self) -> list[tuple[Any, ...]]:
        """Return each visible combination of agent, project and directory, most recent first."""
        return [
            (agent, project, cwd)
            for agent, project, cwd in self._all_origins()
            if self._is_visible(project, cwd)
        ]

    def _all_origins(self) -> Iterable[tuple[Any, ...]]:
        sql = f"""SELECT agent, project, cwd FROM sessions WHERE {self._listed}
                  GROUP BY 2, 3, 1 ORDER BY max(updated_at) DESC NULLS LAST"""
        return self.sql.rows(sql)

    def _is_visible(self, project: str | None, cwd: str | None) -> bool:
        return not (self.hidden and self.hidden(project, cwd))

    @cached_property
    def hidden_sessions(self) -> set[int]:
        """The ids of sessions that are hidden although their project and directory are not.

        Such a session has no directory yet, or is a sub-agent or fork of a hidden session.
        """
        if not self.hidden:
            return set()
        sql = """SELECT id, name, parent, project, cwd FROM sessions
                 WHERE cwd IS NULL OR parent IS NOT NULL OR name IN (SELECT parent FROM sessions)"""
        rows = list(self.sql.rows(sql))
        names = {name for _, name, *_ in rows}
        children = defaultdict(list)
        hidden = []
        for id, name, parent, project, cwd in rows:
            children[parent].append((id, name))
            runs_where_parent_does = cwd is None and parent in names
            if self.hidden(project, cwd, None if cwd or runs_where_parent_does else name):
                hidden.append((id, name))
        for _, name in hidden:  # the list grows as it is walked, a generation at a time
            hidden += children.pop(name, [])
        return {id for id, _ in hidden}

    def directories(self) -> dict[str, str | None]:
        """Return the directory in which each project's latest session began, even a hidden one."""
        sql = """SELECT project, cwd FROM sessions WHERE project != ''
                 GROUP BY 1, 2 ORDER BY max(started_at) NULLS FIRST"""
        return dict(self.sql.rows(sql))

    def sessions_by_id(self, ids: Iterable[int]) -> dict[int, SessionRow]:
        """Return the visible sessions among these ids, by id."""
        return {each.id: each for each in self.sessions(f"id {self.sql.among}", list(ids))}

    def with_parents(self, ids: Iterable[int]) -> set[int]:
        """Return those of these sessions' ids that are of forks or sub-agents."""
        sql = f"SELECT id FROM sessions WHERE id {self.sql.among} AND parent != ''"
        return {id for (id,) in self.sql.rows(sql, list(ids))}

    def parent_of(self, session: SessionRow) -> SessionRow | None:
        """Return the session that this is a sub-agent or fork of, if that is visible."""
        return next(self.sessions("name = ?", session.parent), None)

    def children_of(self, session: SessionRow) -> list[SessionRow]:
        """Return a session's sub-agents and forks, in the order in which they began."""
        children = self.sessions("parent = ?", session.name)
        return sorted(children, key=lambda child: child.started_at or 0)

    def with_subagents(self, sessions: Iterable[SessionRow]) -> list[SessionRow]:
        """Return the sessions and their sub-agents at any depth, even those with no message."""
        family = {session.name: session for session in sessions}
        sql = f"""{SELECT_SESSIONS} WHERE parent {self.sql.among} AND relation = 'subagent'
                  ORDER BY started_at NULLS FIRST, name"""
        parents = list(family)
        while parents:
            children = (SessionRow(*row) for row in self.sql.rows(sql, parents))
            new = {child.name: child for child in children if child.name not in family}
            family |= new
            parents = list(new)
        return list(family.values())

    def sessions_named(self, prefix: str) -> list[SessionRow]:
        """Return the sessions whose name or native id starts with a prefix.

        In `agent:id`, either part may be cut short. An exact match wins over a prefix match.
        """
        agent, colon, native_id = prefix.partition(":")
        where = "name BETWEEN ? AND ? OR native_id BETWEEN ? AND ?"
        starts = [prefix, prefix]
        if colon:
            where += " OR agent BETWEEN ? AND ? AND native_id BETWEEN ? AND ?"
            starts += [agent, native_id]
        bounds = [bound for start in starts for bound in _prefix_range(start)]
        found = list(self.sessions(where, *bounds))
        exact = [each for each in found if each.native_id in (prefix, native_id)]
        return [each for each in exact if each.name == prefix] or exact or found

    def short_name(self, session: SessionRow) -> str:
        """Return the session's name, cut at the first dash at which it is still unique."""
        sql = "SELECT 1 FROM sessions WHERE name BETWEEN ? AND ? AND id != ? LIMIT 1"
        for end in range(len(session.agent) + 9, len(session.name) - 12):
            prefix = session.name[:end]
            if session.name[end] == "-" and not any(
                self.sql.rows(sql, *_prefix_range(prefix), session.id)
            ):
                return prefix
        return session.name

    def turns_cited(self, ref: str) -> list[tuple[SessionRow, TurnRow]]:
        """Return the turn that a ref cites, with its session.

        There is more than one only if two hashes collide.
        """
        tag, part = parse_ref(ref) or (None, None)

        def found_in(sessions: Iterable[SessionRow]) -> list[tuple[SessionRow, TurnRow]]:
            cited = f"ref = ? AND {_NOT_FORGOTTEN}"
            return [(each, turn) for each in sessions for turn in self._turns(each, cited, part)]

        if found := found_in(self.sessions("tag = ?", tag)):
            return found
        # The turns of a set-aside copy may have been merged into the session itself.
        tagged = [name for (name,) in self.sql.rows("SELECT name FROM sessions WHERE tag = ?", tag)]
        originals = [original_of(name) for name in tagged if original_of(name) != name]
        return found_in(each for name in originals for each in self.sessions("name = ?", name))

    def _turns(self, session: SessionRow, rest: str, *parameters: object) -> Iterator[TurnRow]:
        sql = f"{SELECT_TURNS} WHERE session = ? AND {rest}"
        return (TurnRow(*row) for row in self.sql.rows(sql, session.id, *parameters))

    def outline(self, session: SessionRow, kinds: Collection[Kind] = KINDS) -> list[TurnRow]:
        """Return a session's turns in order, without their text."""
        turns = list(self._turns(session, f"{_NOT_FORGOTTEN} ORDER BY position"))
        # Not every format marks a fork's copies, and the parent may be captured after it.
        sql = "SELECT key, digest FROM turns JOIN sessions ON sessions.id = session WHERE name = ?"
        of_parent = set(self.sql.rows(sql, session.parent))
        is_copying = True
        for turn in turns:
            is_copying &= bool(turn.flags & INHERITED) or (turn.key, turn.digest) in of_parent
            if is_copying and session.parent:
                turn.flags |= INHERITED
            elif not session.parent:
                turn.flags &= ~INHERITED
        return [turn for turn in turns if turn.kind in kinds]

    def turns_around(self, session: SessionRow, position: int, reach: int) -> list[TurnRow]:
        """Return up to `reach` turns before a position and `reach` from it on, without text."""
        if session.parent:  # what is inherited is known only from the start
            turns = self.outline(session)
            place = bisect_left(turns, position, key=lambda turn: turn.position)
            return turns[max(0, place - reach) : place + reach]
        turns = []
        for side, order in (("<", "DESC"), (">=", "ASC")):
            rest = f"position {side} ? AND {_NOT_FORGOTTEN} ORDER BY position {order} LIMIT ?"
            turns += self._turns(session, rest, position, reach)
        for turn in turns:
            turn.flags &= ~INHERITED
        return sorted(turns, key=lambda turn: turn.position)

    def turns_before(self, session: SessionRow, turn: int, count: int) -> list[TurnRow]:
        """Return up to `count` turns before the one with this id, nearest first, without text."""
        rest = f"""position < (SELECT position FROM turns WHERE id = ?) AND {_NOT_FORGOTTEN}
                   ORDER BY position DESC LIMIT ?"""
        return list(self._turns(session, rest, turn, count))

    def refs_during(self, session: SessionRow, first: int, last: int | None) -> list[int]:
        """Return the refs of the turns from time `first` to time `last`, in order."""
        sql = f"""SELECT ref FROM turns WHERE session = ? AND at BETWEEN ? AND coalesce(?, at)
                  AND {_NOT_FORGOTTEN} ORDER BY position"""
        return [ref for (ref,) in self.sql.rows(sql, session.id, first, last)]

    def turn_count(self, session: SessionRow, first: int, last: int) -> int:
        """Return the number of turns from position `first` to position `last`."""
        return self._count(session, f"position BETWEEN ? AND ? AND {_NOT_FORGOTTEN}", first, last)

    def message_count(self, session: SessionRow) -> int:
        return self._count(session, self.sql.is_message)

    def _count(self, session: SessionRow, where: str, *parameters: object) -> int:
        sql = f"SELECT count(*) FROM turns WHERE session = ? AND {where}"
        [(count,)] = self.sql.rows(sql, session.id, *parameters)
        return int(count)

    def messages_back(
        self, session: SessionRow, kind: Kind, before: TurnRow | None = None
    ) -> Iterator[TurnRow]:
        """Yield the messages of one kind before a turn, or before the end, newest first.

        Abandoned messages are included only if `before` is itself abandoned.
        """
        rest = f"""position < ? AND {self.sql.is_message} AND {self.sql.kind} = ? AND flags & ? = 0
                   ORDER BY position DESC"""
        end = before.position if before else session.last_position + 1
        excluded = ABANDONED & ~(before.flags if before else 0)
        return self._turns(session, rest, end, kind, excluded)

    def texts(self, turns: Iterable[TurnRow]) -> Iterator[tuple[TurnRow, str]]:
        """Yield each turn with its text, or with `DAMAGED_TEXT` if that is not what was stored."""
        block = 0
        unpacked = b""
        for turn in turns:
            if turn.flags & (FORGOTTEN | PRUNED):
                yield turn, PRUNED_TEXT if turn.flags & PRUNED else ""
            elif turn.kind in MESSAGE_KINDS:
                turn.branch, stored = self._message(turn.id)
                yield turn, verify_text(stored, turn.digest)
            else:
                from sinks import blocks  # a search or a start hook never loads zstandard

                if turn.block != block:
                    block = turn.block
                    unpacked = blocks.unpack(self._block(turn.block))
                yield turn, blocks.text_of(turn, unpacked)

    def _block(self, id: int) -> bytes:
        """Return a block's compressed data, which is empty if it is missing."""
        rows = list(self.sql.rows("SELECT data FROM blocks WHERE id = ?", id))
        return rows[0][0] if rows else b""

    def title(self, session: SessionRow) -> str:
        """Return the agent's title for a session, or else the subject of its first messages.

        Those are read each time, because a message may since have been forgotten.
        """
        from sinks import titles  # a start hook shows no title

        if session.title and titles.says_something(session.title):
            return session.title
        first = f"{self.sql.is_message} ORDER BY position LIMIT {_MESSAGES_FOR_A_TITLE}"
        opening = self.texts(list(self._turns(session, first)))
        return titles.title_from((turn.kind, text) for turn, text in opening)

    def activity(self, sessions: Iterable[SessionRow], since: int) -> list[tuple[int, int, int]]:
        """Return (session id, start of a quarter of an hour, number of messages in it) rows.

        A day in any time zone is a whole number of such quarters. Turns that a fork inherited are
        not counted.
        """
        sql = f"""SELECT session, at / {15 * MINUTE} * {15 * MINUTE}, count(*) FROM turns
                  WHERE at >= ? AND session {self.sql.among} AND {self.sql.is_message}
                  AND flags & {INHERITED} = 0 GROUP BY 1, 2"""
        ids = [session.id for session in sessions if (session.updated_at or 0) >= since]
        return list(self.sql.rows(sql, since, ids))


def verify_text(stored: bytes, expected_digest: int) -> str:
    """Return the stored text, or `DAMAGED_TEXT` if it is not what was written."""
    if digest(stored) == expected_digest or stored == _LOST or stored.endswith(_CUT):
        return stored.decode(errors="replace")
    return DAMAGED_TEXT


def _prefix_range(prefix: str) -> tuple[str, str]:
    """Return the bounds between which lie all texts that start with a prefix."""
    return prefix, prefix + _LAST_CHARACTER


def ref_of(session: SessionRow, turn: TurnRow) -> str:
    """Return the ref that cites a turn."""
    return format_ref(session.tag, turn.ref)
