"""The viewer's list of sessions, and the chart of activity above it."""

from collections import Counter
from datetime import date, timedelta
from itertools import groupby, islice
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.core.errors import UserError
from agent_memory.core.times import parse_span
from agent_memory.recall.service import unknown_project
from agent_memory.recall.session_list import SessionList
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.pages import day_of, filter_choices, number, parameter, show
from agent_memory.store.context import StoreContext
from pipeline.text import digest

SESSIONS_PER_PAGE = 50
CHART_SPAN = timedelta(weeks=10)

_ONE_DAY = timedelta(days=1)


class Chart(NamedTuple):
    """The number of messages on each day."""

    days: dict[date, Counter[str]]  # messages, by agent
    totals: Counter[str]
    peak: int  # the messages on the busiest day
    earlier: date | None  # the last day of the chart before this one
    later: date | None


@with_store
def sessions(request: Request, store: StoreContext) -> Response:
    """Show a page of sessions, newest first and grouped by day.

    An open page sends its version as `seen`, and gets 204 while its sessions have not changed.
    """
    now = store.clock()
    problem = day = chart_end = None
    try:
        day, chart_end = (_day_in_parameter(request, name, now) for name in ("day", "to"))
    except UserError as error:  # shown above the list, so that the filters stay
        problem = str(error)
    project, agent = parameter(request, "project"), parameter(request, "agent")
    skip = number(parameter(request, "skip"), 0)
    with store.reading() as history:
        found = SessionList(store, history, project, agent)
        if project and found.is_unknown_project:
            problem = str(unknown_project(history, project))
        listed = found.active_on(day) if day else found.newest_first()
        page = list(islice(listed, skip, skip + SESSIONS_PER_PAGE + 1))
        states = [(each.id, each.seq, each.title, store.state(each)) for each in page]
        version = f"{digest(repr((day_of(now), states))):x}"
        if parameter(request, "seen") == version:
            return Response(status_code=204)
        by_day = groupby(page[:SESSIONS_PER_PAGE], lambda each: day or day_of(each.updated_at))
        return show(
            request,
            store,
            "sessions.html",
            400 if problem else 200,
            history=history,
            problem=problem,
            version=version,
            chosen_day=day,
            days=[(heading, list(on_that_day)) for heading, on_that_day in by_day],
            newer=max(0, skip - SESSIONS_PER_PAGE) if skip else None,
            older=skip + SESSIONS_PER_PAGE if len(page) > SESSIONS_PER_PAGE else None,
            chart=_chart(found, day_of(now), chart_end, day),
            choices=filter_choices(history),
        )


def _day_in_parameter(request: Request, name: str, now: int) -> date | None:
    given = parameter(request, name)
    return day_of(parse_span(given, now)[0]) if given else None


def _chart(found: SessionList, today: date, last: date | None, chosen: date | None) -> Chart | None:
    """Count messages by day and agent, for the weeks up to `last`.

    Without `last`, the chart ends today, unless it would then be empty or lack the chosen day.
    """
    latest = found.last_day_before(today + _ONE_DAY)
    if latest is None:
        return None
    newest = today if today - latest < CHART_SPAN else latest
    if last is None:
        last = chosen + CHART_SPAN / 2 if chosen and newest - chosen >= CHART_SPAN else newest
    first = last - CHART_SPAN + _ONE_DAY
    days = found.messages_by_day(first, last)
    return Chart(
        days=days,
        totals=sum(days.values(), Counter()),
        peak=max(by_agent.total() for by_agent in days.values()),
        earlier=found.last_day_before(first),
        later=min(last + CHART_SPAN, newest) if last < newest else None,
    )
