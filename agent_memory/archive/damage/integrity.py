"""Looks for damage in a store's two databases. A check returns the first problem, or None."""

from collections.abc import Iterator
from pathlib import Path

from agent_memory.core.home import Home
from agent_memory.store.migrations import MIGRATIONS as KNOWLEDGE_STEPS
from sinks.sqlite.migrations import MIGRATIONS as HISTORY_STEPS
from sinks.sqlite.repair.indexes import missing_index
from sinks.sqlite.repair.integrity import (
    INVALID_HISTORY,
    find_damage,
    in_full_text_indexes,
    in_turns,
    invalid_rows,
)


def _is_not_json(*columns: str) -> str:
    return " OR ".join(f"NOT json_valid({column})" for column in columns)


# For some of knowledge's tables, a condition that only a damaged row meets. SQLite does not
# notice when the last page of a long row is zeroed, and that page holds the last column.
INVALID_KNOWLEDGE = {
    "anchor_sightings": _is_not_json("symbol", "lookalikes"),
    "memory_conflicts": _is_not_json("copy"),
    "memory_versions": f"{_is_not_json('links')} OR instr(CAST(text AS BLOB), zeroblob(64))",
    "sync_ledger": _is_not_json("earlier", "overruled", "holdings"),
    "task_events": _is_not_json("details"),
    "task_requests": _is_not_json("result"),
    "tasks": _is_not_json("steps", "blockers"),
}


def damage_in_history(path: Path) -> str | None:
    """Check a history database's pages, indexes, rows and turns."""
    checks = [missing_index, invalid_rows(INVALID_HISTORY), in_turns, in_full_text_indexes]
    return find_damage(path, HISTORY_STEPS, checks)


def damage_in_history_tables(path: Path) -> str | None:
    """Check only what reading every session needs. Turns are checked as they are read."""
    return find_damage(path, HISTORY_STEPS, [invalid_rows(INVALID_HISTORY)])


def damage_in_knowledge(path: Path) -> str | None:
    """Check a knowledge database's pages, rows and full-text index."""
    checks = [invalid_rows(INVALID_KNOWLEDGE), in_full_text_indexes]
    return find_damage(path, KNOWLEDGE_STEPS, checks)


def damage_in_knowledge_tables(path: Path) -> str | None:
    """Check only what reading all knowledge needs, which takes no write lock."""
    return find_damage(path, KNOWLEDGE_STEPS, [invalid_rows(INVALID_KNOWLEDGE)])


def damaged_files(home: Home) -> Iterator[tuple[Path, str]]:
    """Yield each damaged database of a store and its spaces, with its first problem."""
    for store in [home, *spaces_of(home)]:
        if store.history.exists() and (problem := damage_in_history(store.history)):
            yield store.history, problem
        if store.knowledge.exists() and (problem := damage_in_knowledge(store.knowledge)):
            yield store.knowledge, problem


def spaces_of(home: Home) -> list[Home]:
    """List the spaces that a team server keeps in this folder. Any other store has none."""
    return [Home(folder) for folder in sorted(home.spaces.glob("*/"))]
