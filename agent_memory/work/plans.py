"""Plans: a task's steps, which may come after each other, and its dependencies on other tasks."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Sql
from agent_memory.work import tables
from agent_memory.work.actions import MAX_NAME, invalid_field
from agent_memory.work.model import STEP_STATUSES, Step

_ID = r"[\w.-]{1,40}"


def parse_steps(
    given: Sequence[Any], before: Sequence[Step] = (), max_title: int = MAX_NAME
) -> list[Step]:
    """Return the steps of a plan that is given as titles or objects, or raise if it is invalid.

    A step whose title is also in `before` keeps its status, unless it is given another.
    """
    statuses = {step.title: step.status for step in before}
    steps = [_parse_step(each, number, statuses, max_title) for number, each in enumerate(given, 1)]
    ids = [step.id for step in steps]
    if len(set(ids)) < len(ids):
        raise invalid_field(
            "steps", "steps with different ids; one that has none is given its number"
        )
    for step in steps:
        if not set(step.after) <= set(ids):
            raise invalid_field("after", f"ids of this plan's steps: {', '.join(ids)}", allowed=ids)
    try:
        TopologicalSorter({step.id: step.after for step in steps}).prepare()
    except CycleError as error:
        raise _cycle_error("Steps", error.args[1][::-1], "after") from None
    return steps


def next_steps(steps: Sequence[Step]) -> list[Step]:
    """Return the pending steps that wait for no other pending step."""
    pending = {step.id for step in steps if step.status == "pending"}
    return [step for step in steps if step.id in pending and pending.isdisjoint(step.after)]


def check_dependencies(sql: Sql, id: str) -> None:
    """Raise if a stored task depends on itself, directly or through others."""
    if cycle := tables.cycle_through(sql, id):
        raise _cycle_error("Tasks", cycle, "depends_on")


def _cycle_error(what: str, cycle: Sequence[str], field: str) -> UserError:
    return UserError(
        f"{what} would wait for each other: {' after '.join(cycle)}."
        f" Take one of these out of `{field}`.",
        "dependency_cycle",
        cycle=list(cycle),
    )


def _parse_step(given: Any, number: int, statuses: dict[str, str], max_title: int) -> Step:
    if isinstance(given, str):
        given = {"title": given}
    if not isinstance(given, dict) or not given.keys() <= set(Step._fields):
        raise invalid_field("steps", f"titles, or objects with {', '.join(Step._fields)}")
    title = given.get("title")
    after = given.get("after") or []
    if not (isinstance(title, str) and title.strip() and len(title) <= max_title):
        raise invalid_field(
            "steps", f"steps that each have a title of at most {max_title} characters"
        )
    status = given.get("status") or statuses.get(title, "pending")
    if status not in STEP_STATUSES:
        raise invalid_field("steps", f"steps whose status is one of {', '.join(STEP_STATUSES)}")
    if not isinstance(after, list):
        raise invalid_field("after", "a list of steps' ids")
    id = number if given.get("id") in (None, "") else given["id"]
    return Step(_parse_id(id), title, status, list(dict.fromkeys(map(_parse_id, after))))


def _parse_id(given: object) -> str:
    """Return a step's id, which must be one word because it is shown outside quotation."""
    id = str(given).strip() if type(given) in (str, int) else ""
    if not re.fullmatch(_ID, id):
        raise invalid_field(
            "steps", "steps whose ids are one word of at most 40 characters, with no secret"
        )
    return id
