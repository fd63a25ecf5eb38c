"""The viewer's read-only pages for work: the board, and one task with its iterations."""

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app import work
from agent_memory.core.errors import UserError
from agent_memory.server.errors import explain
from agent_memory.server.viewer.access import caller, with_store
from agent_memory.server.viewer.pages import number, parameter, project_choices, show
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team
from agent_memory.work.model import FAILURES_TO_ESCALATE, OPEN, Data

COLUMNS = ("pending", "in_progress", "blocked", "completed")
TASKS_PER_COLUMN = 12
TASKS_PER_PAGE = 60


@with_store
def board(request: Request, store: StoreContext) -> Response:
    """Show a column of tasks for each status, or with `status` one column, a page at a time."""
    only_status = parameter(request, "status")
    skip = 0
    status, problem = 200, None
    try:
        skip = number(parameter(request, "skip"), 0) if only_status else 0
        columns = _columns(request, store, only_status, skip)
    except UserError as error:  # shown under the filters, which keep their values
        columns = {}
        status, problem = explain(error, store.home)
    first: Data = next(iter(columns.values()), {"tasks": [], "more": 0, "counts": {}})
    total = skip + len(first["tasks"]) + first["more"]
    shown = [task for column in columns.values() for task in column["tasks"]]
    open_ids = [task["id"] for task in shown if task["status"] in OPEN]
    return show(
        request,
        store,
        "board.html",
        status,
        problem=problem,
        columns=columns,
        counts=first["counts"],
        escalated=work.stored_tasks(store, caller(request)).escalated(open_ids),
        readable_sessions=set(),  # a card is itself a link
        projects=project_choices(work.projects(store)),
        pages=(skip, TASKS_PER_PAGE, total) if only_status else None,
        **_shared_context(request, store, first),
    )


@with_store
def task(request: Request, store: StoreContext) -> Response:
    """Show one task with its iterations, and the tasks that it depends on."""
    shown = work.current_tasks(store, caller(request)).do(
        "show_task", {"task": request.path_params["id"]}
    )
    stored = work.stored_tasks(store, caller(request))
    return show(
        request,
        store,
        "task.html",
        needed=[stored.show_task({"task": id})["task"] for id in shown["task"]["depends_on"]],
        ending=_ending(shown),
        readable_sessions=_readable_sessions(store, shown),
        **_shared_context(request, store, shown),
        **shown,
    )


def _columns(
    request: Request, store: StoreContext, only_status: str | None, skip: int
) -> dict[str, Data]:
    tasks = work.current_tasks(store, caller(request))
    arguments = {
        "project": parameter(request, "project"),
        "limit": TASKS_PER_PAGE if only_status else TASKS_PER_COLUMN,
        "offset": skip,
    }
    return {
        status: tasks.do("list_tasks", arguments | {"status": status})
        for status in ([only_status] if only_status else COLUMNS)
    }


def _shared_context(request: Request, store: StoreContext, result: Data) -> Data:
    return {
        "failures": FAILURES_TO_ESCALATE,
        "team_notice": result.get("notice"),
        "is_in_team": bool(request.state.principal.member or joined_team(store)),
    }


def _ending(shown: Data) -> Data | None:
    """Return the event that closed a task, unless an iteration already says that it was done."""
    closing = (e for e in shown["events"][::-1] if e["action"] in ("complete_task", "cancel_task"))
    event: Data | None = next(closing, None)
    if not event or shown["task"]["status"] in OPEN:
        return None
    return None if event["details"].get("outcome") == "completed" else event


def _readable_sessions(store: StoreContext, shown: Data) -> set[str]:
    """Return those of a task's sessions that are stored here or on the team server."""
    named = {event["session"] for event in shown["events"] if event["session"]}
    with store.reading() as history:
        here = {each.name for each in history.sessions(f"name {history.sql.among}", list(named))}
    return here | {each["session"] for each in shown["iterations"] if each["turns"]}
