"""A machine's position in a space's log of changes to memories and anchors."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import Json
from pipeline.records import parse


class _CursorFields(Struct):
    """The fields of a request that give the machine's cursor."""

    after: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    mark: str | None = None


class Cursor(NamedTuple):
    """The number and the random mark of the last change that a machine has pulled."""

    seq: int
    mark: str

    @classmethod
    def parse(cls, request: Json) -> "Cursor":
        """Return a request's cursor. Raises BadRecordError."""
        fields = parse(request, _CursorFields)
        return cls(fields.after, fields.mark or "")

    def is_valid_in(self, sql: Sql) -> bool:
        """Return whether the change is this store's, which it may not be after a restore."""
        return mark_of(sql, self.seq) == self.mark


def mark_of(sql: Sql, seq: int) -> str | None:
    """Return the random mark of a change: empty before the first, and None if there is none."""
    found = sql.rows("SELECT mark FROM knowledge_changes WHERE seq = ?", seq)
    if not found:
        return None if seq else ""
    [(mark,)] = found
    return str(mark)


def has_changed(sql: Sql, id: str, after: int) -> bool:
    """Return whether a memory or an anchor has a change later than that one."""
    select = "SELECT 1 FROM knowledge_changes WHERE id = ? AND seq > ? LIMIT 1"
    return bool(sql.rows(select, id, after))
