"""The list of sessions, and the chart of activity above it."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from functools import cache
from itertools import groupby
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.core.times import start_of
from agent_memory.recall.service import Filters, SearchService
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.pages import day_of, filter_choices, number, parameter, show
from agent_memory.store.context import StoreContext
from sinks.history import History
from sinks.rows import SessionRow

SESSIONS_PER_PAGE = 50
CHART_DAYS = 70


class Chart(NamedTuple):
    days: dict[date, Counter[str]]  # messages, by agent
    totals: Counter[str]
    peak: int


@with_store
def sessions(request: Request, store: StoreContext) -> Response:
    project, agent, day = (parameter(request, name) for name in ("project", "agent", "day"))
    start = number(parameter(request, "skip"), 0)
    with store.reading() as history:
        charted = SearchService(store).recent(
            history, Filters(project, agent), None, subagents=True
        )
        listed = SearchService(store).recent(
            history, Filters(project, agent, since=day, until=day), None
        )
        shown = listed[start : start + SESSIONS_PER_PAGE]
        by_day = groupby(shown, lambda session: day_of(session.updated_at))
        return show(
            request,
            store,
            "sessions.html",
            history=history,
            pages=(start, SESSIONS_PER_PAGE, len(listed)),
            days=[(day, list(those)) for day, those in by_day],
            chart=_chart(history, charted, day_of(store.clock())) if charted else None,
            choices=filter_choices(history),
        )


def _chart(history: History, charted: list[SessionRow], today: date) -> Chart:
    """It ends today, unless that would leave it empty."""
    latest = day_of(charted[0].updated_at)
    last = today if 0 <= (today - latest).days < CHART_DAYS else latest
    span = [last - timedelta(days=back) for back in reversed(range(CHART_DAYS))]
    agents, day_at = {session.id: session.agent for session in charted}, cache(day_of)
    counts = defaultdict[date, Counter[str]](Counter)
    for session, at, messages in history.activity(charted, start_of(span[0])):
        counts[day_at(at)][agents[session]] += messages
    days = {day: counts[day] for day in span}
    return Chart(days, sum(days.values(), Counter()), max(c.total() for c in days.values()))
