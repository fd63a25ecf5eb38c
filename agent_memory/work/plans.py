"""A plan is a list of steps, each of which may come after others."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from agent_memory.core.errors import UserError
from agent_memory.work.actions import MAX_NAME, invalid
from agent_memory.work.model import STEP_STATUSES, Step

_ID = r"[\w.-]{1,40}"


def planned(
    given: Sequence[Any], before: Sequence[Step] = (), longest: int = MAX_NAME
) -> list[Step]:
    """A step that keeps its title keeps its status, unless it is given another."""
    statuses = {step.title: step.status for step in before}
    steps = [_step(each, number, statuses, longest) for number, each in enumerate(given, 1)]
    ids = [step.id for step in steps]
    if len(set(ids)) < len(ids):
        raise invalid("steps", "steps with different ids; one that has none is given its number")
    for step in steps:
        if not set(step.after) <= set(ids):
            raise invalid("after", f"ids of this plan's steps: {', '.join(ids)}", allowed=ids)
    try:
        TopologicalSorter({step.id: step.after for step in steps}).prepare()
    except CycleError as error:
        raise cycle_error("Steps", error.args[1][::-1], "after") from None
    return steps


def next_steps(steps: Sequence[Step]) -> list[Step]:
    """Those that are pending, and wait for none that is."""
    pending = {step.id for step in steps if step.status == "pending"}
    return [step for step in steps if step.id in pending and pending.isdisjoint(step.after)]


def cycle_error(what: str, cycle: Sequence[str], field: str) -> UserError:
    return UserError(
        f"{what} would wait for each other: {' after '.join(cycle)}."
        f" Take one of these out of `{field}`.",
        "dependency_cycle",
        cycle=list(cycle),
    )


def _step(given: Any, number: int, statuses: dict[str, str], longest: int) -> Step:
    if isinstance(given, str):
        given = {"title": given}
    if not isinstance(given, dict) or not given.keys() <= set(Step._fields):
        raise invalid("steps", f"titles, or objects with {', '.join(Step._fields)}")
    title, after = given.get("title"), given.get("after") or []
    if not (isinstance(title, str) and title.strip() and len(title) <= longest):
        raise invalid("steps", f"steps that each have a title of at most {longest} characters")
    status = given.get("status") or statuses.get(title, "pending")
    if status not in STEP_STATUSES:
        raise invalid("steps", f"steps whose status is one of {', '.join(STEP_STATUSES)}")
    if not isinstance(after, list):
        raise invalid("after", "a list of steps' ids")
    id = number if given.get("id") in (None, "") else given["id"]
    return Step(_id(id), title, status, list(dict.fromkeys(map(_id, after))))


def _id(given: object) -> str:
    """It is shown outside quotation, so it is one word."""
    if type(given) not in (str, int) or not re.fullmatch(_ID, id := str(given).strip()):
        raise invalid(
            "steps", "steps whose ids are one word of at most 40 characters, with no secret"
        )
    return id
