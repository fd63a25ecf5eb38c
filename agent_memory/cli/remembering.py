"""What the `memory` commands share: fetching first, and sending and reporting afterwards."""

import sys
from pathlib import Path

from agent_memory.cli import options
from agent_memory.cli.fresh import freshness, keep_fresh
from agent_memory.cli.search import AS_QUOTATION
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.text import one_line
from agent_memory.memory.markdown import read_markdown, read_text
from agent_memory.memory.model import (
    Memory,
    as_json,
)
from agent_memory.memory.service import Memories
from agent_memory.team.client.knowledge import conflicts
from agent_memory.team.client.refresh import is_kept_back

TO_RESOLVE = "`agent-memory memory resolve` shows both texts, and lets you choose."


def open_memories(fetch: bool = True) -> Memories:
    store = options.current_store()
    keep_fresh(store, fetch)
    return Memories(store, options.caller(store))


def remarks() -> dict[str, object]:
    """For JSON that quotes memories."""
    return {"notice": freshness().notice, **AS_QUOTATION}


def read_source(source: str) -> str:
    is_piped = source == "-"
    return read_text(sys.stdin.buffer, "The input") if is_piped else read_markdown(Path(source))


def report(memories: Memories, verb: str, changed: list[Memory], json: bool) -> None:
    freshness().send()
    disputed = {each.id for each in conflicts.in_conflict(memories)}
    changed = [each._replace(conflict=each.id in disputed) for each in changed]
    if json:
        standings = memories.standings(changed)
        described = [as_json(each, standings[each.id]) for each in changed]
        show_json({"memories": described, "notice": freshness().notice})
    else:
        show(*(one_line(f"{verb} {each.path}.") for each in changed))
    if any(each.conflict for each in changed):
        tell(f"This is in conflict with a change made elsewhere, and is not shared. {TO_RESOLVE}")
    elif verb not in ("Pinned", "Unpinned") and is_kept_back(memories.store, changed[0]):
        tell("This machine does not share its project, so the change stays here.")
