"""The work board, and one task with its iterations. Agents and the command line change them."""

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.server.viewer.access import caller, with_store
from agent_memory.server.viewer.pages import number, parameter, project_choices, show
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import known_projects
from agent_memory.work.model import FAILURES_TO_ESCALATE
from agent_memory.work.service import Work

COLUMNS = ("pending", "in_progress", "blocked", "completed")
TASKS_PER_COLUMN = 12
TASKS_PER_PAGE = 60


@with_store
def board(request: Request, store: StoreContext) -> Response:
    """With `status`, only that column, a page at a time."""
    work, only = Work(store, caller(request)), parameter(request, "status")
    skip = number(parameter(request, "skip"), 0) if only else 0
    asked = {
        "project": parameter(request, "project"),
        "limit": TASKS_PER_PAGE if only else TASKS_PER_COLUMN,
        "offset": skip,
    }
    columns = {
        status: work.do("list_tasks", asked | {"status": status})
        for status in ([only] if only else COLUMNS)
    }
    with store.knowledge.reading() as sql:
        projects = project_choices(known_projects(sql))
    first = next(iter(columns.values()))
    return show(
        request,
        store,
        "board.html",
        columns=columns,
        counts=first["counts"],
        projects=projects,
        pages=(skip, TASKS_PER_PAGE, skip + len(first["tasks"]) + first["more"]) if only else None,
    )


@with_store
def task(request: Request, store: StoreContext) -> Response:
    work = Work(store, caller(request))
    shown = work.do("show_task", {"task": request.path_params["id"]})
    needed = [work.do("show_task", {"task": id})["task"] for id in shown["task"]["depends_on"]]
    return show(request, store, "task.html", needed=needed, failures=FAILURES_TO_ESCALATE, **shown)
