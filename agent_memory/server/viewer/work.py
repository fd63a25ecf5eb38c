"""The viewer's read-only pages for work: the board, and one task with its iterations."""

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app import work
from agent_memory.server.viewer.access import caller, with_store
from agent_memory.server.viewer.pages import number, parameter, project_choices, show
from agent_memory.store.context import StoreContext
from agent_memory.work.model import FAILURES_TO_ESCALATE

COLUMNS = ("pending", "in_progress", "blocked", "completed")
TASKS_PER_COLUMN = 12
TASKS_PER_PAGE = 60


@with_store
def board(request: Request, store: StoreContext) -> Response:
    """Show a column of tasks for each status, or with `status` one column, a page at a time."""
    tasks = work.stored_tasks(store, caller(request))
    only_status = parameter(request, "status")
    skip = number(parameter(request, "skip"), 0) if only_status else 0
    arguments = {
        "project": parameter(request, "project"),
        "limit": TASKS_PER_PAGE if only_status else TASKS_PER_COLUMN,
        "offset": skip,
    }
    columns = {
        status: tasks.do("list_tasks", arguments | {"status": status})
        for status in ([only_status] if only_status else COLUMNS)
    }
    first = next(iter(columns.values()))
    total = skip + len(first["tasks"]) + first["more"]
    return show(
        request,
        store,
        "board.html",
        columns=columns,
        counts=first["counts"],
        projects=project_choices(work.projects(store)),
        pages=(skip, TASKS_PER_PAGE, total) if only_status else None,
    )


@with_store
def task(request: Request, store: StoreContext) -> Response:
    """Show one task with its iterations, and the tasks that it depends on."""
    tasks = work.stored_tasks(store, caller(request))
    shown = tasks.do("show_task", {"task": request.path_params["id"]})
    needed = [tasks.show_task({"task": id})["task"] for id in shown["task"]["depends_on"]]
    return show(request, store, "task.html", needed=needed, failures=FAILURES_TO_ESCALATE, **shown)
