"""Keeps and queries the index of tool use, in the ways that both back ends share.

The index has an entry for each tool use, under the id of its result, or of its call while there is
no result. An entry says only which words occur, so a search reads its candidates to rank them.

Turn ids only grow, and `counters.tools_indexed_to` says how far the index has come. A turn whose
text changes after that is listed in `stale_tool_turns` until `purge` has replaced its entry.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sinks.history import History
from sinks.index import Selection, all_of
from sinks.rows import FAILED, FORGOTTEN, SessionRow, TurnRow
from sinks.tools.uses import (
    IS_TOOL_TURN,
    TOOL_KINDS,
    EffectsByCall,
    tool_turns,
    uses_of,
    with_texts,
)

PORTION = 4000  # the turns that are indexed at once
MAX_STALE = 500  # more are not left waiting for a purge, because every search reads them

Entry = tuple[int, str]  # a turn's id, and the text to index


class Term(NamedTuple):
    """A word to look up, as `excerpts.words` gives it."""

    word: str
    is_prefix: bool = False


class ToolIndex(ABC):
    """The index of one history. Call the methods that write inside a transaction."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._sql = history.sql

    @abstractmethod
    def _run(self, sql: str, *parameters: object) -> None:
        """Run a statement that returns no rows."""

    @abstractmethod
    def _add(self, entries: list[Entry]) -> None:
        """Add entries, which are in the order of their ids."""

    @abstractmethod
    def _drop_stale(self) -> None:
        """Remove the entries of the stale turns."""

    @abstractmethod
    def _matching(self, terms: Sequence[Term]) -> tuple[str, str]:
        """Return a query for the entries (as `turn`) that have every term, and its parameter."""

    def update(self, added: Sequence[TurnRow] = (), effects: EffectsByCall | None = None) -> bool:
        """Index the next portion of new turns, and return whether any are left.

        If `added` is every turn that is new, with its text, they are not read again. Nor are the
        `effects` of any of them.
        """
        [(done, last)] = self._sql.rows("SELECT tools_indexed_to, last_turn FROM counters")
        reach = min(done + max(PORTION, len(added)), last)
        if done < reach:
            if len(added) == last - done:
                kept = [t for t in added if t.kind in TOOL_KINDS and not t.flags & FORGOTTEN]
                self._index(kept, effects)
            else:
                self._index(tool_turns(self._history, "id > ? AND id <= ?", done, reach))
            self._run("UPDATE counters SET tools_indexed_to = ?", reach)
        if len(self._stale(MAX_STALE + 1)) > MAX_STALE:
            self.purge()
        return bool(reach < last)

    def mark_changed(self, turns: Iterable[TurnRow]) -> None:
        """List turns as stale, with their calls and results. Call it before their rows change."""
        by_session: dict[int, list[TurnRow]] = {}
        for turn in turns:
            by_session.setdefault(turn.session, []).append(turn)
        sql = f"""INSERT INTO stale_tool_turns SELECT id FROM turns
                  WHERE session = ? AND (id {self._sql.among} OR call {self._sql.among})
                  AND id <= (SELECT tools_indexed_to FROM counters) ON CONFLICT DO NOTHING"""
        for session, changed in by_session.items():
            calls = [turn.call for turn in changed if turn.call]
            self._run(sql, session, [turn.id for turn in changed], calls)

    def mark_sessions_changed(self, sessions: Sequence[int]) -> None:
        """List every call and result of these sessions as stale."""
        sql = f"""INSERT INTO stale_tool_turns SELECT id FROM turns
                  WHERE session {self._sql.among} AND {IS_TOOL_TURN}
                  AND id <= (SELECT tools_indexed_to FROM counters) ON CONFLICT DO NOTHING"""
        self._run(sql, list(sessions))

    def purge(self) -> None:
        """Remove every word of the stale turns, and index those that still have text again."""
        if not self._stale(1):
            return
        self._drop_stale()
        while stale := self._stale(PORTION):
            self._index(tool_turns(self._history, f"id {self._sql.among}", stale))
            self._run(f"DELETE FROM stale_tool_turns WHERE turn {self._sql.among}", stale)

    def count(self, term: Term, at_most: int) -> int:
        """Return how many entries have a term, counting no further than `at_most`."""
        matching, query = self._matching([term])
        sql = f"SELECT count(*) FROM ({matching} LIMIT ?) AS found"
        [(count,)] = self._sql.rows(sql, query, at_most)
        return int(count)

    def containing(
        self, terms: Sequence[Term], selection: Selection, count: int, failed: bool = False
    ) -> list[int]:
        """Return the newest `count` selected entries with every term, or only failed ones."""
        matching, query = self._matching(terms)
        where, parameters = self._condition(selection)
        if failed:
            where += f" AND flags & {FAILED} != 0"
        sql = f"""SELECT id FROM ({matching}) AS found CROSS JOIN turns
                  WHERE id = turn AND {IS_TOOL_TURN} AND {where}
                  ORDER BY at DESC, id DESC LIMIT ?"""
        return [id for (id,) in self._sql.rows(sql, query, *parameters, count)]

    def unindexed(self, selection: Selection) -> list[TurnRow]:
        """Return the selected calls and results that have no entry yet, or a stale one."""
        where, parameters = self._condition(selection)
        [(done,)] = self._sql.rows("SELECT tools_indexed_to FROM counters")
        stale = "id IN (SELECT turn FROM stale_tool_turns)"
        return [
            *tool_turns(self._history, f"id > ? AND {where}", done, *parameters),
            *tool_turns(self._history, f"{stale} AND {where}", *parameters),
        ]

    def turns_in(self, session: SessionRow, selection: Selection) -> list[TurnRow]:
        """Return all of one session's selected calls and results, for a scan."""
        where, parameters = self._condition(replace(selection, sessions=[session.id], places=None))
        return tool_turns(self._history, f"session = ? AND {where}", session.id, *parameters)

    def _stale(self, count: int) -> list[int]:
        sql = "SELECT turn FROM stale_tool_turns ORDER BY turn LIMIT ?"
        return [turn for (turn,) in self._sql.rows(sql, count)]

    def _index(self, turns: list[TurnRow], effects: EffectsByCall | None = None) -> None:
        uses = with_texts(self._history, uses_of(self._history, turns, effects), only_indexed=True)
        if entries := sorted((use.turn.id, use.indexed_text()) for use in uses):
            self._add(entries)

    def _condition(self, selection: Selection) -> tuple[str, list[object]]:
        """Return a selection as a condition on `turns`. A call's branch is its session's."""
        of_session, parameters = selection.on_sessions(self._sql)
        tests = [of_session] if of_session else []
        if selection.branch is not None:
            tests.append("branch = ?")
            parameters.append(selection.branch)
        # Adding 0 keeps the planner from going through each session's turns.
        where = f"session + 0 IN (SELECT id FROM sessions WHERE {' AND '.join(tests) or 'TRUE'})"
        of_turn, values = all_of(
            {
                "at >= ?": selection.since,
                "at < ?": selection.until,
                f"NOT (id {self._sql.among})": list(selection.without_turns) or None,
            }
        )
        return f"{where} AND {of_turn or 'TRUE'}", [*parameters, *values]
