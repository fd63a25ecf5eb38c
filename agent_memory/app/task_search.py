"""Adds to a search's results the tasks that match it."""

from contextlib import suppress
from dataclasses import replace

from agent_memory.core.query import parse_query
from agent_memory.core.times import parse_range
from agent_memory.recall.search import Results
from agent_memory.recall.service import Filters
from agent_memory.recall.task_hits import find_tasks
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import matching_projects
from sinks.errors import DamagedError


def with_tasks(store: StoreContext, results: Results, text: str, filters: Filters) -> Results:
    """Return the results with their tasks, unless a filter asks for something that no task has."""
    is_for_turns = any((filters.agent, filters.branch, filters.role, filters.session, filters.file))
    if is_for_turns or not store.knowledge.exists():
        return results
    now = store.clock()
    since, until = parse_range(filters.since, filters.until, now)
    patterns = store.projects_like(filters.project or "*")
    tasks = []
    with suppress(DamagedError), store.knowledge.reading() as sql:  # the notice already says so
        projects = matching_projects(sql, patterns, store.hidden)
        tasks = find_tasks(sql, parse_query(text, now), projects, since, until)
    if tasks and results.weak:  # beside an answer, guesses are of no use
        results = replace(results, hits=[], memories=(), weak=False, suggestion=None)
    return replace(results, tasks=tasks)
