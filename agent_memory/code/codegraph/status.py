"""Reads `codegraph status`, the only sign of a bad index: queries answer regardless."""

import os
import shlex
from typing import Any

from agent_memory.code.codegraph.results import Problem
from agent_memory.core.text import format_count


def index_problem(status: dict[str, Any], checkout: str) -> Problem | None:
    """Return what is wrong with the checkout's index, given the JSON of `codegraph status`."""

    def advise(command: str) -> str:
        return f"Run `codegraph {command} {shlex.quote(checkout)}`."

    if not status["initialized"]:
        return Problem("no_index", f"codegraph has no index of {checkout}", advise("init"))
    # codegraph takes the nearest index above, which for a nested worktree is another branch's.
    indexed = status["projectPath"]
    if os.path.realpath(indexed) != checkout:
        detail = f"codegraph's nearest index is of {indexed}, not of {checkout}"
        return Problem("wrong_index", detail, advise("init"))
    index = status["index"]
    if index["state"] not in ("complete", None) or not status["lastIndexed"]:
        detail = "codegraph's index is empty, or its indexing has not finished"
        return Problem("incomplete_index", detail, advise("index"))
    if index["pendingRefs"]:
        detail = f"codegraph has {format_count(index['pendingRefs'], 'reference')} left to resolve"
        return Problem("incomplete_index", detail, advise("sync"))
    if index["reindexRecommended"]:
        return Problem("stale_index", "codegraph's index is from an older version", advise("index"))
    if changed := sum(status["pendingChanges"].values()):
        detail = f"codegraph's index is behind by {format_count(changed, 'changed file')}"
        return Problem("stale_index", detail, advise("sync"))
    return None
