"""Lists sessions a page at a time, and counts their messages by day.

Every message that is counted for a day belongs to a session in that day's list.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from itertools import takewhile

from agent_memory.core.times import day_of, start_of
from agent_memory.store.context import StoreContext
from sinks.history import History
from sinks.index import Selection
from sinks.rows import SessionRow


class SessionList:
    """The sessions of one project and agent, or of all. It reads only as many as are asked for."""

    def __init__(
        self, store: StoreContext, history: History, project: str | None, agent: str | None
    ) -> None:
        """`project` is a project's exact name, or else a pattern as a filter takes it."""
        self._history = history
        places = None
        if project:
            known, pattern = history.places(), store.projects_like(project)
            exact = [place for place in known if place[0] == project]
            places = exact or [place for place in known if pattern.match(*place)]
        self._selection = Selection(places=places, agent=agent)
        self.is_unknown_project = places == []

    def newest_first(self) -> Iterator[SessionRow]:
        """Yield the sessions, without the sub-agents that a stored parent leads to."""
        return (session for session in self._all() if not self._parent_of(session))

    def active_on(self, day: date) -> list[SessionRow]:
        """Return the sessions that, or whose sub-agents, have a message on a day, latest first."""
        latest_first = sorted(self._activity(day, day), key=_latest_first)
        active = {session.id: session for session, _, _ in latest_first}
        return list({top.id: top for top in map(self._top_of, active.values())}.values())

    def messages_by_day(self, first: date, last: date) -> dict[date, Counter[str]]:
        """Return each agent's number of messages, for every day from `first` to `last`."""
        day_at = cache(day_of)
        counts = defaultdict[date, Counter[str]](Counter)
        for session, at, messages in self._activity(first, last):
            counts[day_at(at)][session.agent] += messages
        days = (first + timedelta(days=offset) for offset in range((last - first).days + 1))
        return {day: counts[day] for day in days}

    def last_day_before(self, day: date) -> date | None:
        """Return the latest day before this one that a session reaches into, if there is one."""
        start = start_of(day)
        earlier = (each for each in self._all() if each.started_at and each.started_at < start)
        session = next(earlier, None)
        return day_of(min(session.updated_at or 0, start - 1)) if session else None

    def _all(self) -> Iterator[SessionRow]:
        return self._history.sessions_in(self._selection)

    def _activity(self, first: date, last: date) -> list[tuple[SessionRow, int, int]]:
        """Return rows of a session, the start of a quarter of an hour, and its messages then."""
        since, until = start_of(first), start_of(last + timedelta(days=1))
        recent = takewhile(lambda session: (session.updated_at or 0) >= since, self._all())
        sessions = {each.id: each for each in recent if (each.started_at or 0) < until}
        rows = self._history.activity(sessions.values(), since)
        return [(sessions[id], at, messages) for id, at, messages in rows if at < until]

    def _parent_of(self, session: SessionRow) -> SessionRow | None:
        return self._history.parent_of(session) if session.relation == "subagent" else None

    def _top_of(self, session: SessionRow) -> SessionRow:
        """Return the stored session that a sub-agent works for, through any others between."""
        seen = {session.id}
        while (parent := self._parent_of(session)) and parent.id not in seen:
            seen.add(parent.id)
            session = parent
        return session


def _latest_first(activity: tuple[SessionRow, int, int]) -> tuple[int, int]:
    """Order by the quarter of an hour, and within it by when the session last changed."""
    session, at, _ = activity
    return -at, -(session.updated_at or 0)
