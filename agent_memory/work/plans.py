"""Plans: a task's steps, which may come after each other, and its dependencies on other tasks."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any

from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Sql
from agent_memory.work import tables
from agent_memory.work.actions import MAX_ITEMS, MAX_NAME, invalid_field
from agent_memory.work.model import STEP_STATUSES, Data, Step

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


def revise(before: Sequence[Step], given: Sequence[Any]) -> list[Step]:
    """Return a plan after `update_plan`, which gives changes to some steps or else a whole plan."""
    if not _is_partial(before, given):
        return parse_steps(given, before)
    steps = {step.id: step._asdict() for step in before}
    for each in given:
        fields = _fields_of(each)
        step = _named_by(fields, before)
        if not (step or "title" in fields):
            among = ", ".join(steps) or "there are none yet"
            expected = f"steps that each have a title, or the id of one of the plan's: {among}"
            raise invalid_field("steps", expected, allowed=list(steps))
        unused = next(str(n) for n in count(len(steps) + 1) if str(n) not in steps)
        id = step.id if step else _parse_id(fields.get("id", unused))
        steps[id] = steps.get(id, {}) | fields | {"id": id}
    if len(steps) > MAX_ITEMS:
        raise invalid_field("steps", f"a plan of at most {MAX_ITEMS}")
    # Redaction may have made a stored title longer than a caller may give.
    longest = max([MAX_NAME, *(len(step.title) for step in before)])
    return parse_steps(list(steps.values()), max_title=longest)


def removed(before: Sequence[Step], given: Sequence[Any], after: Sequence[Step]) -> list[Step]:
    """Return the steps that a revision left out."""
    titles = {step.title for step in after}
    return [] if _is_partial(before, given) else [s for s in before if s.title not in titles]


def next_steps(steps: Sequence[Step]) -> list[Step]:
    """Return the pending steps that wait for no other pending step."""
    pending = {step.id for step in steps if step.status == "pending"}
    return [step for step in steps if step.id in pending and pending.isdisjoint(step.after)]


def check_dependencies(sql: Sql, id: str) -> None:
    """Raise if a stored task depends on itself, directly or through others."""
    if cycle := tables.cycle_through(sql, id):
        raise _cycle_error("Tasks", cycle, "depends_on")


def _is_partial(before: Sequence[Step], given: Sequence[Any]) -> bool:
    """Return whether some steps are changes to a plan, and not the whole of a new one.

    They are if one has no title, or if they are only some of the plan's own steps and one of them
    has a status or a new title.
    """
    changes = list(map(_fields_of, given))
    if any("title" not in fields for fields in changes):
        return True
    steps = [_named_by(fields, before) for fields in changes]
    return (
        len(changes) < len(before)
        and all(steps)
        and any(
            "status" in fields or fields["title"] not in (step.title for step in before)
            for fields in changes
        )
    )


def _fields_of(given: Any) -> Data:
    """Return the fields of a step that is given as a title or an object, less any blank ones."""
    fields = {"title": given} if isinstance(given, str) else given
    if not isinstance(fields, dict) or not fields.keys() <= set(Step._fields):
        raise invalid_field("steps", f"titles, or objects with {', '.join(Step._fields)}")
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _named_by(fields: Data, steps: Sequence[Step]) -> Step | None:
    """Return the step that has the given id or, if none is given, the given title."""
    if "id" in fields:
        return next((step for step in steps if step.id == _parse_id(fields["id"])), None)
    return next((step for step in steps if step.title == fields.get("title")), None)


def _cycle_error(what: str, cycle: Sequence[str], field: str) -> UserError:
    return UserError(
        f"{what} would wait for each other: {' after '.join(cycle)}."
        f" Take one of these out of `{field}`.",
        "dependency_cycle",
        cycle=list(cycle),
    )


def _parse_step(given: Any, number: int, statuses: dict[str, str], max_title: int) -> Step:
    given = _fields_of(given)
    title = given.get("title")
    after = given.get("after") or []
    if not (isinstance(title, str) and title.strip() and len(title) <= max_title):
        raise invalid_field(
            "steps", f"steps that each have a title of at most {max_title} characters"
        )
    status = given.get("status") or statuses.get(title, "pending")
    if status == "completed":  # the word for a task and for an iteration
        status = "done"
    if status not in STEP_STATUSES:
        raise invalid_field("steps", f"steps whose status is one of {', '.join(STEP_STATUSES)}")
    if not isinstance(after, list):
        raise invalid_field("after", "a list of steps' ids")
    id = _parse_id(given.get("id", number))
    return Step(id, title, status, list(dict.fromkeys(map(_parse_id, after))))


def _parse_id(given: object) -> str:
    """Return a step's id, which must be one word because it is shown outside quotation."""
    id = str(given).strip() if type(given) in (str, int) else ""
    if not re.fullmatch(_ID, id):
        raise invalid_field(
            "steps", "steps whose ids are one word of at most 40 characters, with no secret"
        )
    return id
