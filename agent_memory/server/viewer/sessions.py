"""The viewer's list of sessions, and the chart of activity above it."""

from collections import Counter, defaultdict
from dataclasses import replace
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
    """The number of messages on each day."""

    days: dict[date, Counter[str]]  # messages, by agent
    totals: Counter[str]
    peak: int  # the messages on the busiest day


@with_store
def sessions(request: Request, store: StoreContext) -> Response:
    """Show a page of sessions, newest first and grouped by day."""
    project, agent, day = (parameter(request, name) for name in ("project", "agent", "day"))
    start = number(parameter(request, "skip"), 0)
    service = SearchService(store)
    filters = Filters(project=project, agent=agent)
    with store.reading() as history:
        charted = service.recent(history, filters, limit=None, subagents=True)
        listed = service.recent(history, replace(filters, since=day, until=day), limit=None)
        shown = listed[start : start + SESSIONS_PER_PAGE]
        by_day = groupby(shown, lambda session: day_of(session.updated_at))
        return show(
            request,
            store,
            "sessions.html",
            history=history,
            pages=(start, SESSIONS_PER_PAGE, len(listed)),
            days=[(day, list(on_that_day)) for day, on_that_day in by_day],
            chart=_chart(history, charted, day_of(store.clock())) if charted else None,
            choices=filter_choices(history),
        )


def _chart(history: History, charted: list[SessionRow], today: date) -> Chart:
    """Count messages by day and agent. The chart ends today, unless it would then be empty."""
    latest = day_of(charted[0].updated_at)
    last = today if 0 <= (today - latest).days < CHART_DAYS else latest
    span = [last - timedelta(days=back) for back in reversed(range(CHART_DAYS))]
    agents = {session.id: session.agent for session in charted}
    day_at = cache(day_of)
    counts = defaultdict[date, Counter[str]](Counter)
    for session, at, messages in history.activity(charted, start_of(span[0])):
        counts[day_at(at)][agents[session]] += messages
    days = {day: counts[day] for day in span}
    peak = max(by_agent.total() for by_agent in days.values())
    return Chart(days=days, totals=sum(days.values(), Counter()), peak=peak)
