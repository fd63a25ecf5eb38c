"""Finds the tasks whose plan or checkpoints hold a query's words.

Tasks are few and short, so they are read as they are, and no index keeps a copy of their text.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent_memory.core.query import Query
from agent_memory.recall.snippets import SnippetSource, term_pattern
from agent_memory.store.knowledge import Sql, placeholders
from sinks.tokenizer import normalize_text

MAX_TASKS = 3
_MIN_SHARE = 0.5  # of the query's weight, that a task's title and one of its texts must hold
_STEM_CHARS = 3  # a text without a term's first letters is not tried with its pattern


class TaskHit(NamedTuple):
    """A task that a search found, with the text of it that matches best."""

    id: str
    project: str
    title: str
    status: str
    at: int
    part: str  # "plan", "checkpoint 2", or the action that wrote the text
    text: str

    @property
    def label(self) -> str:
        return f"task ({self.status}; {self.part})"

    def snippet(self, highlight: re.Pattern[str]) -> str:
        return SnippetSource(self.text, highlight).snippet()

    def quotation(self, highlight: re.Pattern[str]) -> str:
        """Return the title, and a snippet of the text."""
        return f"{self.title}: {self.snippet(highlight)}" if self.text else self.title


def find_tasks(
    sql: Sql, query: Query, projects: Sequence[str], since: int | None, until: int | None
) -> list[TaskHit]:
    """Return the best few tasks that match most of a query, each once."""
    texts = [
        each
        for each in _texts(sql, projects)
        if (since or 0) <= each.at and (until is None or each.at < until)
    ]
    terms = list(dict.fromkeys([*query.terms, *query.phrases]))
    if not (texts and terms):
        return []
    whole = [f"{each.title}\n{each.text}" for each in texts]
    lowered = [normalize_text(text).lower() for text in whole]
    holders = {term: _holding(term, whole, lowered) for term in terms}
    weights = {term: math.log(1 + len(texts) / max(1, len(holders[term]))) for term in terms}
    total = sum(weights.values())
    matches = []
    for number in set().union(*holders.values()):
        share = sum(weights[term] for term in terms if number in holders[term]) / total
        if share >= _MIN_SHARE and all(number in holders[phrase] for phrase in query.phrases):
            matches.append((share, texts[number].at, number))
    best: dict[str, TaskHit] = {}
    for *_, number in sorted(matches, reverse=True):
        best.setdefault(texts[number].id, texts[number])
    return list(best.values())[:MAX_TASKS]


def _holding(term: str, texts: list[str], lowered: list[str]) -> set[int]:
    """Return the numbers of the texts that hold a term."""
    start = term.split()[0][:_STEM_CHARS].lower()
    likely = [number for number, text in enumerate(lowered) if start in text]
    if not likely:
        return set()
    pattern = term_pattern([term])
    return {number for number in likely if pattern.search(texts[number])}


def _texts(sql: Sql, projects: Sequence[str]) -> Iterator[TaskHit]:
    """Yield each task's plan, its checkpoints, and the reasons and reports in its audit trail."""
    task = "id, project, title, status"
    where = f"project IN {placeholders(len(projects))}"
    plans = f"SELECT {task}, updated_at, goal, steps FROM tasks WHERE {where}"
    for *facts, goal, steps in sql.rows(plans, *projects):
        titles = [title for _, title, *_ in json.loads(steps)]
        yield TaskHit._make([*facts, "plan", _join(goal, *titles)])
    iterations = f"""SELECT {task}, coalesce(ended_at, started_at), number, summary, tests,
                     next_action FROM tasks JOIN task_iterations ON task = id WHERE {where}"""
    for *facts, number, summary, tests, next_action in sql.rows(iterations, *projects):
        if text := _join(summary, tests, next_action):
            yield TaskHit._make([*facts, f"checkpoint {number}", text])
    events = f"""SELECT {task}, at, action, details FROM tasks JOIN task_events ON task = id
                 WHERE {where} AND action IN ('block_task', 'cancel_task', 'complete_task')"""
    for *facts, action, details in sql.rows(events, *projects):
        if text := _join(*map(json.loads(details).get, ("reason", "summary", "tests"))):
            yield TaskHit._make([*facts, action, text])


def _join(*texts: str | None) -> str:
    return " · ".join(filter(None, texts))
