"""The `recap` use case: what was done on this machine in a stretch of time."""

from dataclasses import replace
from datetime import timedelta

from agent_memory.core.errors import UserError
from agent_memory.core.times import day_of, parse_range, parse_span, rfc3339, start_of
from agent_memory.recall.recap import Period, Recap, recap_of
from agent_memory.recall.service import Filters, SearchService
from agent_memory.store.context import StoreContext


def recap(store: StoreContext, when: str | None, filters: Filters) -> Recap:
    """Recap the time that `when` names, or else the filters' `since` and `until`.

    With no time at all, it recaps the latest day on which a session was active. A teammate's
    sessions are never included.
    """
    service = SearchService(store)
    now = store.clock()
    with store.reading() as history:
        if when or filters.since or filters.until:
            period = _period(when, filters, now)
        else:
            latest = [each.updated_at for each in service.recent(history, filters, 1)]
            day = day_of(min([now, *filter(None, latest)]))
            period = Period(start_of(day), start_of(day + timedelta(days=1)))
        during = replace(filters, since=rfc3339(period.since), until=rfc3339(period.until - 1))
        return recap_of(history, service.recent(history, during, None), period)


def _period(when: str | None, filters: Filters, now: int) -> Period:
    """Return the period that was asked for. One with no end, such as `7d`, runs until now."""
    if when and (filters.since or filters.until):
        raise UserError("Give the time either by itself, or with since and until.")
    if when:
        start, end = parse_span(when, now)
        is_instant = end - start <= 1
        return Period(start, max(start, now) + 1 if is_instant else end)
    since, until = parse_range(filters.since, filters.until, now)
    return Period(since or 1, until or max(since or 0, now) + 1)
