"""Runs one search of tool calls and their results.

The index gives candidates that hold the query's words. They are then read, and scored by
`query.py`. A scan reads everything instead, and so reaches what the index leaves out.
"""

import heapq
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from agent_memory.core.times import local_time
from agent_memory.recall.search import Hit, Results, ScoreParts
from agent_memory.recall.snippets import SnippetSource, term_pattern
from agent_memory.recall.tools.query import TextMatch, ToolQuery, term_for
from pipeline.quotations import PLACEHOLDER_START
from sinks.history import History, ref_of
from sinks.index import Selection
from sinks.rows import ABANDONED, INHERITED, SessionRow
from sinks.tools.index import Term
from sinks.tools.uses import ToolUse, tool_turns, uses_of, with_texts

POOL = 120  # the candidates that are read, unless more hits are wanted
GOOD = 0.55  # a search is weak if no hit scores this
CLOSE = 0.75  # from here on, a text has the query nearly word for word
BETTER_BY = 0.15  # how much more than any message tool use must score, to be suggested
FAILURE_BONUS = 0.02
NO_COMMAND_FACTOR = 0.95  # so that where an error was met comes before where it is written
SAME_SESSION_FACTOR = 0.9  # for each better hit from the same session, up to a few
SCAN_SHARE = 0.5  # a scan scores only the texts that may hold this much of the query

_RAREST = 4
_FEW_WORDS = 4
_GLANCE = 3  # the candidates that are read to tell whether tool use matches better
_MAX_GLANCED_WORDS = 20  # a longer query is not a line of output
_MAX_TEXT = 20_000  # characters that are scored of a message


class _Found(NamedTuple):
    """A tool use that matches. Its output is not kept."""

    score: float
    use: ToolUse
    match: TextMatch
    is_in_output: bool


class ToolSearch:
    """Searches the tool use that a selection allows."""

    def __init__(self, history: History, selection: Selection) -> None:
        self._history = history
        self._selection = selection
        self._index = history.tool_index()
        self._notice: str | None = None

    def run(self, text: str, limit: int, scan_seconds: float = 0) -> Results:
        """Return the best `limit` hits. With `scan_seconds`, read everything for up to so long."""
        query = ToolQuery(text, self._index.count)
        found = []
        if query.stable:
            pool = max(POOL, limit)
            unindexed = self._scanned(scan_seconds) if scan_seconds else self._unindexed()
            likely = (
                use
                for use in unindexed
                if query.share_within(f"{use.call_text}\n{use.output}") >= SCAN_SHARE
            )
            found = heapq.nlargest(pool, self._score(query, likely), key=_best_first)
            found += self._score(query, self._read(self._candidates(query, pool)))
        hits = self._hits(query, found, limit)
        is_weak = not hits or max(hit.parts.score for hit in hits) < GOOD
        return Results(
            mode="keyword",
            hits=hits,
            highlight=term_pattern(query.stable),
            notice=self._notice,
            weak=is_weak,
            suggestion="scan" if is_weak and query.stable and not scan_seconds else None,
        )

    def matches_better(self, text: str, messages: Results) -> bool:
        """Return whether some tool use has a query clearly more exactly than these hits do."""
        query = ToolQuery(text)
        if not 0 < len(query.stable) <= _MAX_GLANCED_WORDS:
            return False
        needed = max(GOOD if messages.weak else CLOSE, _best_score(query, messages) + BETTER_BY)
        if needed > 1:
            return False
        terms = list(map(term_for, query.stable))
        attempts: list[Sequence[Term]] = [terms]
        # An error that comes again may name something else.
        if len(terms) > _FEW_WORDS and needed < 1 - 1 / len(terms):
            attempts += combinations(terms, len(terms) - 1)
        found = (self._index.containing(some, self._selection, _GLANCE) for some in attempts)
        turns = next(filter(None, found), [])
        return any(each.match.score >= needed for each in self._score(query, self._read(turns)))

    def _candidates(self, query: ToolQuery, pool: int) -> list[int]:
        """Return entries with all of the query's words, and then ones with ever fewer."""
        known = [word for word, count in query.counts.items() if count]
        stable = [word for word in query.stable if word in known]
        rarest = stable[:_RAREST]
        attempts: list[tuple[Sequence[str], bool, int]] = [
            (known, False, pool // 2),
            (stable, True, pool // 2),
            (stable, False, pool),
        ]
        for size in range(len(rarest), 0, -1):
            attempts += [(some, False, pool // 4) for some in combinations(rarest, size)]
        turns: dict[int, None] = {}
        for some, failed, count in attempts:
            if some and len(turns) < pool:
                terms = list(map(term_for, some))
                turns |= dict.fromkeys(
                    self._index.containing(terms, self._selection, count, failed)
                )
        return list(turns)

    def _read(self, turns: list[int]) -> Iterator[ToolUse]:
        """Yield the tool uses of entries. A call may have got its result since it was indexed."""
        history = self._history
        rows = {row.id: row for row in tool_turns(history, f"id {history.sql.among}", turns)}
        for call in [row for row in rows.values() if row.kind == "tool_call"]:
            if result := history.effects.result_of(call):
                rows[result.id] = result
        return with_texts(history, uses_of(history, rows.values()))

    def _unindexed(self) -> Iterator[ToolUse]:
        uses = uses_of(self._history, self._index.unindexed(self._selection))
        return with_texts(self._history, uses, only_indexed=True)

    def _scanned(self, seconds: float) -> Iterator[ToolUse]:
        """Yield every selected tool use, from the newest session back, until time runs out."""
        deadline = time.monotonic() + seconds
        for session in self._history.sessions_in(self._selection):
            if time.monotonic() > deadline:
                day = local_time(session.updated_at, "%Y-%m-%d")
                self._notice = f"The scan ran out of time at {day}. Filter it to reach further."
                return
            turns = self._index.turns_in(session, self._selection)
            yield from with_texts(self._history, uses_of(self._history, turns))

    def _score(self, query: ToolQuery, uses: Iterable[ToolUse]) -> Iterator[_Found]:
        for use in uses:
            match = query.match(f"{use.call_text}\n{use.output}")
            if not match.score or _is_our_own(use):
                continue
            score = match.score * (1 if use.command or use.failed else NO_COMMAND_FACTOR)
            line = match.line.partition("\n")[0]
            is_in_output = line not in use.call_text
            yield _Found(
                score=score + FAILURE_BONUS * use.failed,
                use=use._replace(call_text=use.call_text[:1000], output=""),
                match=match if is_in_output else match._replace(line=line),
                is_in_output=is_in_output,
            )

    def _hits(self, query: ToolQuery, found: list[_Found], limit: int) -> list[Hit]:
        """Return the best hits, with one for a fork's copies and for a session's repeats."""
        sessions = self._history.sessions_by_id({each.use.turn.session for each in found})
        found = [each for each in found if each.use.turn.session in sessions]
        found.sort(key=lambda each: bool(sessions[each.use.turn.session].parent))
        found.sort(key=_best_first, reverse=True)
        seen: set[tuple[int, int | str]] = set()
        from_session = Counter[int]()
        ranked = []
        for each in found:
            turn = each.use.turn
            marks: set[tuple[int, int | str]] = {
                (turn.key, turn.digest),
                (turn.session, each.match.line),
            }
            if seen.isdisjoint(marks):
                factor = SAME_SESSION_FACTOR ** min(from_session[turn.session], 3)
                ranked.append(each._replace(score=each.score * factor))
                from_session[turn.session] += 1
            seen |= marks
        best = heapq.nlargest(limit, ranked, key=_best_first)
        return [self._hit(query, each, sessions[each.use.turn.session]) for each in best]

    def _hit(self, query: ToolQuery, found: _Found, session: SessionRow) -> Hit:
        from agent_memory.recall.tools.steps import facts_of  # a plain search does not need it

        use = found.use
        turn = use.turn if found.is_in_output else use.call or use.turn
        return Hit(
            ref=ref_of(session, turn),
            session=session,
            kind=turn.kind,
            at=turn.at,
            source=SnippetSource(found.match.line, term_pattern(query.stable)),
            score=round(found.score, 4),
            abandoned=bool(turn.flags & ABANDONED),
            inherited=bool(turn.flags & INHERITED),
            copy_key=(turn.key, turn.digest),
            parts=ScoreParts(found.match.score),
            use=facts_of(self._history, session, use),
        )


def merge_tool_results(stores: Sequence[Results], limit: int) -> Results:
    """Return the best hits of several stores. The first store's copy of a turn is shown."""
    by_turn = {hit.copy_key: hit for results in reversed(stores) for hit in results.hits}
    hits = sorted(by_turn.values(), key=lambda hit: (-hit.score, -hit.at))[:limit]
    is_weak = all(results.weak for results in stores)
    return replace(
        stores[0],
        hits=hits,
        notice=_join(results.notice for results in stores),
        weak=is_weak,
        suggestion=stores[0].suggestion if is_weak else None,
    )


def with_tool_results(text: str, messages: Results, tools: Results, limit: int) -> Results:
    """Return messages, memories and tool use as one ranking.

    Messages are scored against each other, so the tool hits are placed against the best of them:
    above it if they have the query more exactly, and well below it if they are guesses.
    """
    top = max((hit.score for hit in messages.ranked), default=1)
    best_message = 0 if messages.weak else max(GOOD, _best_score(ToolQuery(text), messages))
    scale = top / (max(best_message, GOOD) + 0.05) * (0.5 if tools.weak and best_message else 1)
    placed = [replace(hit, score=round(hit.score * scale, 4)) for hit in tools.hits]
    is_weak = messages.weak and tools.weak
    return replace(
        messages,
        hits=[*messages.hits, *placed],
        weak=is_weak,
        notice=_join([messages.notice, tools.notice]),
        suggestion=tools.suggestion if is_weak else None,
    ).top(limit)


def _join(notices: Iterable[str | None]) -> str | None:
    """Join notices, leaving out one that is part of an earlier one."""
    joined = ""
    for notice in notices:
        if notice and notice not in joined:
            joined += f" {notice}"
    return joined.strip() or None


def _best_score(query: ToolQuery, messages: Results) -> float:
    """Return how exactly the leading messages and memories have a query."""
    texts = (
        hit.source.text[:_MAX_TEXT] if isinstance(hit, Hit) else hit.snippet
        for hit in messages.ranked[:_GLANCE]
    )
    return max((query.match(text).score for text in texts), default=0)


def _best_first(found: _Found) -> tuple[float, int]:
    """Order by score, and then by time: what followed an error's last time is likeliest its fix."""
    return round(found.score, 3), found.use.turn.at


def _is_our_own(use: ToolUse) -> bool:
    """Return whether a call is one of ours, such as an earlier search for the same words."""
    if use.output.startswith(PLACEHOLDER_START):
        return True
    if not (use.call and ("agent-memory" in use.call_text or "agent_memory" in use.call_text)):
        return False
    from sinks.calls import stored_call
    from sources.own_calls import is_own_call  # slow to import

    call = stored_call(use.call, use.call_text)
    return bool(call and is_own_call(*call))
