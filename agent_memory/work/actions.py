"""The table of actions and their arguments, and the validation of a request against it.

The tool's schema and the command's flags are generated from this table.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from agent_memory.core.config import MAX_LEASE_SECONDS
from agent_memory.core.errors import UserError
from agent_memory.work.model import PRIORITIES, REPORTED_OUTCOMES, STATUSES, Data
from agent_memory.work.texts import normalize

MAX_NAME = 200
MAX_TEXT = 4000
MAX_ITEMS = 100
_MAX_NUMBER = 2**31 - 1


class Argument(NamedTuple):
    """One argument, which means the same to every action that takes it."""

    help: str  # for the command line
    hint: str | None = None  # for the tool's schema, where the name alone does not say enough
    kind: Literal["text", "number", "flag", "ids", "steps"] = "text"
    minimum: int = 0
    maximum: int = MAX_NAME  # a number's value, or a text's length
    choices: tuple[str, ...] = ()


ARGUMENTS = {
    "task": Argument(
        "The task's id. The default is the task that you hold.",
        hint="Its id. Default: the one you hold or just created",
    ),
    "title": Argument("The task's title, in one line."),
    "goal": Argument(
        "What will be true once the task is done.", hint="What done looks like", maximum=MAX_TEXT
    ),
    "priority": Argument(
        "How urgent the task is. A new task is normal by default.", choices=PRIORITIES
    ),
    "depends_on": Argument(
        "The id of a task that must be finished first. Repeat it for several, or give '' for none.",
        hint="Ids of tasks that come first",
        kind="ids",
    ),
    "steps": Argument(
        'A step of the plan: a title, or JSON such as {"id": "b", "title": "…", "after": ["a"]}.'
        " Repeat it for each step. Together they replace the whole plan, but"
        ' {"id": "1", "status": "done"} changes only that step.',
        hint="The whole plan, or {id, status} to tick only those steps",
        kind="steps",
    ),
    "step": Argument("The id of the step that the attempt is about.", hint="A step's id"),
    "outcome": Argument(
        "How the attempt ended. The default is partial, and completed marks its step as done.",
        hint="By default partial; completed ticks the step",
        choices=REPORTED_OUTCOMES,
    ),
    "summary": Argument(
        "What the attempt is about or, when it ends, what came of it.",
        hint="What was tried, and what came of it",
        maximum=MAX_TEXT,
    ),
    "tests": Argument("The result of running the tests.", hint="Their result", maximum=MAX_TEXT),
    "next_action": Argument(
        "What whoever continues the task should do first.",
        hint="What whoever goes on should do first",
        maximum=MAX_TEXT,
    ),
    "reason": Argument("The reason, which is kept in the task's history.", maximum=MAX_TEXT),
    "project": Argument(
        "The project's name or remote. The default is the current project.",
        hint="A name or remote. By default, this one",
        maximum=MAX_TEXT,
    ),
    "status": Argument(
        "Show only tasks with this status. The default is open.",
        hint="For list_tasks",
        choices=("open", *STATUSES, "all"),
    ),
    "limit": Argument(
        "Show at most this many tasks. The default is 50.", kind="number", minimum=1, maximum=10_000
    ),
    "offset": Argument("Skip this many tasks first.", kind="number", maximum=_MAX_NUMBER),
    "lease_seconds": Argument(
        "How many seconds the lease lasts unless it is renewed.",
        kind="number",
        minimum=1,
        maximum=MAX_LEASE_SECONDS,
    ),
    "version": Argument(
        "Refuse the change unless the task is at this version.",
        hint="Optional: refuse at any other version",
        kind="number",
        maximum=_MAX_NUMBER,
    ),
    "epoch": Argument(
        "Refuse the change unless the live lease has this epoch.",
        hint="Optional: refuse at any other lease epoch",
        kind="number",
        maximum=_MAX_NUMBER,
    ),
    "idempotency_key": Argument(
        "A key of your choice. A retry with the same key returns the first result.",
        hint="A retry with the same key returns the first result",
    ),
    "force": Argument(
        "Make the change even if someone else holds the task. Agents cannot use this.", kind="flag"
    ),
}


class Action(NamedTuple):
    """One action, with the names of its arguments."""

    help: str
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    reads_only: bool = False

    @property
    def arguments(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)


_PLAN = ("goal", "priority", "depends_on", "steps")
_PRECONDITIONS = ("version", "epoch", "idempotency_key")
_TASK_WRITE = ("task", *_PRECONDITIONS)
_REPORT = ("tests", "next_action")

ACTIONS = {
    "create_task": Action(
        "Add a task.", required=("title",), optional=(*_PLAN, "project", "idempotency_key")
    ),
    "update_plan": Action(
        "Change a task's plan or details.", optional=("title", *_PLAN, *_TASK_WRITE, "force")
    ),
    "list_tasks": Action(
        "List a project's tasks.",
        optional=("status", "project", "limit", "offset"),
        reads_only=True,
    ),
    "show_task": Action("Show a task with its whole history.", optional=("task",), reads_only=True),
    "resume_work": Action(
        "Show where work stopped, without claiming anything.",
        optional=("task", "project"),
        reads_only=True,
    ),
    "claim_task": Action(
        "Take the lease on a task.", required=("task",), optional=("lease_seconds", *_PRECONDITIONS)
    ),
    "heartbeat": Action("Renew your lease on a task.", optional=("lease_seconds", *_TASK_WRITE)),
    "start_iteration": Action(
        "Begin an attempt at a task, and claim it if it is free.",
        optional=("step", "summary", *_TASK_WRITE),
    ),
    "checkpoint_iteration": Action(
        "Record an attempt and what came of it, and claim the task if it is free.",
        required=("summary",),
        optional=("outcome", *_REPORT, "step", *_TASK_WRITE),
    ),
    "abandon_iteration": Action(
        "Give up the running attempt, and keep the lease.",
        optional=("reason", *_REPORT, *_TASK_WRITE),
    ),
    "block_task": Action(
        "Record what stands in a task's way.",
        required=("reason",),
        optional=(*_TASK_WRITE, "force"),
    ),
    "unblock_task": Action("Clear a task's blockers.", optional=("reason", *_TASK_WRITE, "force")),
    "release_task": Action(
        "Give back the lease on a task.", optional=("reason", *_TASK_WRITE, "force")
    ),
    "complete_task": Action(
        "Mark a task as completed, if you hold it or it is free.",
        optional=("summary", "tests", *_TASK_WRITE),
    ),
    "cancel_task": Action("Mark a task as cancelled.", optional=("reason", *_TASK_WRITE, "force")),
}

# For hooks, on behalf of a session. Neither the tool nor the command offers them.
SESSION_ACTIONS = {
    "take_over_task": Action(
        "Take a provisional lease.", required=("task",), optional=("lease_seconds", "version")
    ),
    "session_status": Action("Show what a session holds, and when it last saved.", reads_only=True),
    "renew_session": Action("Renew a session's leases."),
    "end_session": Action("Make a session's leases expire now."),
}


def action_named(name: str) -> Action:
    """Return an action, or raise `unknown_action`."""
    if action := (ACTIONS | SESSION_ACTIONS).get(name):
        return action
    raise unknown_action(name)


def unknown_action(name: object) -> UserError:
    """Return the error for an action that is missing or does not exist."""
    problem = f"No action {str(name)[:40]!r}" if name else "Name an action"
    code = "unknown_action" if name else "missing_field"
    return UserError(f"{problem}. There are: {', '.join(ACTIONS)}.", code, allowed=list(ACTIONS))


def validate(name: str, given: Mapping[str, Any]) -> Data:
    """Return an action's arguments as its request, or raise an error that names the fault.

    Null and blank arguments are dropped, since that is how models leave an option out.
    """
    action = action_named(name)
    arguments = {key: value for key, value in given.items() if not _is_blank(value)}
    allowed = list(action.arguments)
    takes = f"It takes: {', '.join(allowed)}."
    for key, value in list(arguments.items()):
        if key in allowed:
            _validate_argument(key, value)
        elif value == []:
            del arguments[key]
        else:
            message = f"{name} has no argument {key[:40]!r}. {takes}"
            raise UserError(message, "unknown_field", field=key[:40], allowed=allowed)
    for key in action.required:
        if key not in arguments:
            message = f"{name} needs `{key}`. {takes}"
            raise UserError(message, "missing_field", field=key, allowed=allowed)
    return arguments


def invalid_field(field: str, expected: str, **details: object) -> UserError:
    """Return the error for an argument that is not what it must be."""
    return UserError(f"`{field}` must be {expected}.", "invalid_field", field=field, **details)


def _is_blank(value: object) -> bool:
    return value is None or value is False or (isinstance(value, str) and not normalize(value))


def _validate_argument(name: str, value: Any) -> None:
    argument = ARGUMENTS[name]
    kind = argument.kind
    choices = argument.choices
    if choices and value not in choices:
        raise invalid_field(name, f"one of {', '.join(choices)}", allowed=list(choices))
    if kind == "text" and not (isinstance(value, str) and len(value) <= argument.maximum):
        raise invalid_field(name, f"text of at most {argument.maximum:,} characters")
    if kind == "number" and not (
        type(value) is int and argument.minimum <= value <= argument.maximum
    ):
        raise invalid_field(name, f"a whole number from {argument.minimum} to {argument.maximum:,}")
    if kind == "flag" and value is not True:
        raise invalid_field(name, "true or false")
    if kind in ("ids", "steps") and not (isinstance(value, list) and len(value) <= MAX_ITEMS):
        raise invalid_field(name, f"a list of at most {MAX_ITEMS}")
    if kind == "ids" and not all(isinstance(each, str) for each in value):
        raise invalid_field(name, "a list of tasks' ids")
