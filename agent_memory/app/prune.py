"""`prune`: drops the text of old tool results, and gives their space back."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from agent_memory.core.home import Home
from agent_memory.core.times import parse_span
from pipeline.clock import now
from sinks.sqlite import prune
from sinks.sqlite.database import connect


class PrunePlan(NamedTuple):
    """The tool results that a prune would drop."""

    before: int
    turns: int
    text_bytes: int  # before compression


class PruneResult(NamedTuple):
    """How many tool results were dropped, and by how much the store's files shrank."""

    turns: int
    bytes_freed: int


def plan_prune(home: Home, older_than: str) -> PrunePlan:
    """Count the tool results that are older than an age or a date."""
    before, _ = parse_span(older_than, now())
    with closing(connect(home.history)) as db:
        turns, text_bytes = prune.prunable(db, before)
    return PrunePlan(before=before, turns=turns, text_bytes=text_bytes)


def execute_prune(
    home: Home, plan: PrunePlan, on_progress: Callable[[int, int], None]
) -> PruneResult:
    """Drop the tool results from before the plan's time."""
    with closing(connect(home.history)) as db:
        size = home.store_bytes()
        turns = prune.prune(db, plan.before, on_progress)
        return PruneResult(turns=turns, bytes_freed=max(0, size - home.store_bytes()))
