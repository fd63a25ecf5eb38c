"""Whether an index can be believed. Only `codegraph status` tells: queries answer regardless."""

import os
import shlex
from typing import Any

from agent_memory.code.codegraph.results import Problem
from agent_memory.core.text import counted


def index_problem(status: dict[str, Any], checkout: str) -> Problem | None:
    def run(command: str) -> str:
        return f"Run `codegraph {command} {shlex.quote(checkout)}`."

    if not status["initialized"]:
        return Problem("no_index", f"codegraph has no index of {checkout}", run("init"))
    # It takes the nearest index above, which for a nested worktree is that of another branch.
    if os.path.realpath(indexed := status["projectPath"]) != checkout:
        detail = f"codegraph's nearest index is of {indexed}, not of {checkout}"
        return Problem("wrong_index", detail, run("init"))
    index = status["index"]
    if index["state"] not in ("complete", None) or not status["lastIndexed"]:
        detail = "codegraph's index is empty, or its indexing has not finished"
        return Problem("incomplete_index", detail, run("index"))
    if index["pendingRefs"]:
        detail = f"codegraph has {counted(index['pendingRefs'], 'reference')} left to resolve"
        return Problem("incomplete_index", detail, run("sync"))
    if index["reindexRecommended"]:
        return Problem("stale_index", "codegraph's index is from an older version", run("index"))
    if changed := sum(status["pendingChanges"].values()):
        detail = f"codegraph's index is behind by {counted(changed, 'changed file')}"
        return Problem("stale_index", detail, run("sync"))
    return None
