"""Opens a folder's two databases so that they apply every recorded `forget` before a read."""

from agent_memory.core.home import Home
from agent_memory.store.forget_guard import ForgetGuard
from agent_memory.store.knowledge import Sql
from agent_memory.store.storage import SqliteStorage
from pipeline.clock import Clock, now
from sinks.sqlite.removal.removal_log import RemovalRecord


def open_storage(home: Home, clock: Clock = now, is_local: bool = True) -> SqliteStorage:
    """Open history and knowledge. `is_local` is false for a space of a team server."""
    return SqliteStorage(home, clock, _apply_marks, is_local)


def open_knowledge(home: Home) -> ForgetGuard:
    """Open knowledge alone."""
    return ForgetGuard(home, _apply_marks)


def _apply_marks(sql: Sql, home: Home, records: list[RemovalRecord]) -> bool:
    from agent_memory.archive.forget.knowledge_marks import apply_marks  # which hooks rarely need

    return apply_marks(sql, home, records)
