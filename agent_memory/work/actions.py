"""The actions and their arguments. The tool's schema and the command's flags are made from this."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from agent_memory.core.config import MAX_LEASE_SECONDS
from agent_memory.core.errors import UserError
from agent_memory.work.model import PRIORITIES, REPORTED_OUTCOMES, STATUSES, Data
from agent_memory.work.texts import tidied

MAX_NAME = 200
MAX_TEXT = 4000
MAX_ITEMS = 100


class Argument(NamedTuple):
    help: str
    kind: Literal["text", "number", "flag", "ids", "steps"] = "text"
    least: int = 0
    most: int = MAX_NAME  # a number's value, or a text's length
    choices: tuple[str, ...] = ()


ARGUMENTS = {
    "task": Argument("Its id. By default, the one that you hold"),
    "title": Argument("One line"),
    "goal": Argument("What done looks like", most=MAX_TEXT),
    "priority": Argument("By default, normal", choices=PRIORITIES),
    "depends_on": Argument("Ids of tasks that come first", "ids"),
    "steps": Argument("The whole plan: titles, or {id, title, status, after: [ids]}", "steps"),
    "step": Argument("A step's id"),
    "outcome": Argument("By default partial; completed ticks the step", choices=REPORTED_OUTCOMES),
    "summary": Argument("What was tried, and what came of it", most=MAX_TEXT),
    "tests": Argument("The test result", most=MAX_TEXT),
    "next_action": Argument("What whoever goes on should do first", most=MAX_TEXT),
    "reason": Argument("Why", most=MAX_TEXT),
    "project": Argument("A name or remote. By default, this one", most=MAX_TEXT),
    "status": Argument("By default, open", choices=("open", *STATUSES, "all")),
    "limit": Argument("By default, 50", "number", 1, 10_000),
    "offset": Argument("How many to skip", "number", 0, 2**31 - 1),
    "lease_seconds": Argument("How long it lasts, unless renewed", "number", 1, MAX_LEASE_SECONDS),
    "version": Argument("Refuse unless the task is at this version", "number", 0, 2**31 - 1),
    "epoch": Argument("Refuse unless this is the live lease's epoch", "number", 0, 2**31 - 1),
    "idempotency_key": Argument("A retry with the same key returns the first result"),
    "force": Argument("Whoever holds the task. Only for the person", "flag"),
}


class Action(NamedTuple):
    help: str
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    reads_only: bool = False

    @property
    def arguments(self) -> tuple[str, ...]:
        return (*self.needs, *self.takes)


_PLAN = ("goal", "priority", "depends_on", "steps")
_FENCE = ("task", "version", "epoch", "idempotency_key")
_REPORT = ("tests", "next_action")

ACTIONS = {
    "create_task": Action("Add a task", ("title",), (*_PLAN, "project", "idempotency_key")),
    "update_plan": Action(
        "Change a task's plan or details", (), ("title", *_PLAN, *_FENCE, "force")
    ),
    "list_tasks": Action("Show the board", (), ("status", "project", "limit", "offset"), True),
    "show_task": Action("Show a task with its whole history", (), ("task",), True),
    "resume_work": Action("Show the brief. It claims nothing", (), ("task", "project"), True),
    "claim_task": Action("Take the lease on a task", ("task",), ("lease_seconds", *_FENCE[1:])),
    "heartbeat": Action("Renew your lease", (), ("lease_seconds", *_FENCE)),
    "start_iteration": Action("Begin an attempt", (), ("step", "summary", *_FENCE)),
    "checkpoint_iteration": Action(
        "End the attempt, and record it", ("summary",), ("outcome", *_REPORT, "step", *_FENCE)
    ),
    "abandon_iteration": Action("Give the attempt up", (), ("reason", *_REPORT, *_FENCE)),
    "block_task": Action("Record what stands in the way", ("reason",), (*_FENCE, "force")),
    "unblock_task": Action("Clear a task's blockers", (), ("reason", *_FENCE, "force")),
    "release_task": Action("Give the lease back", (), ("reason", *_FENCE, "force")),
    "complete_task": Action("Finish a task", (), ("summary", "tests", *_FENCE)),
    "cancel_task": Action("Drop a task", (), ("reason", *_FENCE, "force")),
}

# For hooks, on behalf of a session. Neither the tool nor the command offers them.
SESSION_ACTIONS = {
    "session_status": Action("What it holds, and when it last saved anything", reads_only=True),
    "renew_session": Action("Renew its leases"),
    "end_session": Action("Let its leases expire now"),
}


def action_named(name: str) -> Action:
    if action := (ACTIONS | SESSION_ACTIONS).get(name):
        return action
    raise unknown_action(name)


def unknown_action(name: object) -> UserError:
    problem = f"No action {str(name)[:40]!r}" if name else "Name an action"
    code = "unknown_action" if name else "missing_field"
    return UserError(f"{problem}. There are: {', '.join(ACTIONS)}.", code, allowed=list(ACTIONS))


def checked(name: str, given: Mapping[str, Any]) -> Data:
    """Without those that are null or blank, which is how models leave an option out."""
    action = action_named(name)
    arguments = {key: value for key, value in given.items() if not _is_blank(value)}
    allowed = list(action.arguments)
    takes = f"It takes: {', '.join(allowed)}."
    for key, value in list(arguments.items()):
        if key in allowed:
            _check(key, value)
        elif value == []:
            del arguments[key]
        else:
            message = f"{name} has no argument {key[:40]!r}. {takes}"
            raise UserError(message, "unknown_field", field=key[:40], allowed=allowed)
    for key in action.needs:
        if key not in arguments:
            message = f"{name} needs `{key}`. {takes}"
            raise UserError(message, "missing_field", field=key, allowed=allowed)
    return arguments


def invalid(field: str, expected: str, **details: object) -> UserError:
    return UserError(f"`{field}` must be {expected}.", "invalid_field", field=field, **details)


def _is_blank(value: object) -> bool:
    return value is None or value is False or (isinstance(value, str) and not tidied(value))


def _check(name: str, value: Any) -> None:
    _, kind, least, most, choices = ARGUMENTS[name]
    if choices and value not in choices:
        raise invalid(name, f"one of {', '.join(choices)}", allowed=list(choices))
    if kind == "text" and not (isinstance(value, str) and len(value) <= most):
        raise invalid(name, f"text of at most {most:,} characters")
    if kind == "number" and not (type(value) is int and least <= value <= most):
        raise invalid(name, f"a whole number from {least} to {most:,}")
    if kind == "flag" and value is not True:
        raise invalid(name, "true or false")
    if kind in ("ids", "steps") and not (isinstance(value, list) and len(value) <= MAX_ITEMS):
        raise invalid(name, f"a list of at most {MAX_ITEMS}")
    if kind == "ids" and not all(isinstance(each, str) for each in value):
        raise invalid(name, "a list of tasks' ids")
