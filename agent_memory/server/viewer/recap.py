"""The viewer's recap page: what was asked, concluded and changed in a stretch of time."""

from datetime import timedelta

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app import recap as use_case
from agent_memory.core.errors import UserError
from agent_memory.core.times import day_of
from agent_memory.recall import recap_render
from agent_memory.recall.service import Filters
from agent_memory.recall.session_list import SessionList
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.pages import filter_choices, parameter, show
from agent_memory.store.context import StoreContext


@with_store
def recap(request: Request, store: StoreContext) -> Response:
    """Show the recap of the time that `when` names, or else of the latest day with a session."""
    filters = Filters(project=parameter(request, "project"), agent=parameter(request, "agent"))
    found = problem = earlier = later = None
    try:
        found = use_case.recap(store, parameter(request, "when"), filters)
    except UserError as error:  # shown on this page, so that what was typed stays
        problem = str(error)
    with store.reading() as history:
        if found:
            sessions = SessionList(store, history, filters.project, filters.agent)
            earlier = sessions.last_day_before(day_of(found.period.since))
            newest = next(sessions.newest_first(), None)
            if newest and found.period.until <= (newest.updated_at or 0):
                later = day_of(found.period.until - 1) + timedelta(days=1)
        return show(
            request,
            store,
            "recap.html",
            400 if problem else 200,
            recap=found,
            problem=problem,
            earlier=earlier,
            later=later,
            words=recap_render,
            choices=filter_choices(history),
        )
