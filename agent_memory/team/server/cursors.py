"""How far a machine has followed a space's changes to memories and anchors."""

from typing import NamedTuple

from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import Json
from pipeline.errors import BadRecordError
from sources.fields import text_field


class Cursor(NamedTuple):
    seq: int
    mark: str

    @classmethod
    def parse(cls, request: Json) -> "Cursor":
        seq = request.get("after", 0)
        if type(seq) is not int or not 0 <= seq < 2**63:
            raise BadRecordError("`after` is not the number of a change")
        return cls(seq, text_field(request, "mark") or "")

    def is_of(self, sql: Sql) -> bool:
        """Return whether it is a place in this store, and not in one that this has replaced."""
        return mark_of(sql, self.seq) == self.mark


def mark_of(sql: Sql, seq: int) -> str | None:
    """Return the random mark of a change: empty before the first, and None if there is none."""
    found = sql.rows("SELECT mark FROM knowledge_changes WHERE seq = ?", seq)
    return found[0][0] if found else None if seq else ""


def has_changed(sql: Sql, id: str, after: int) -> bool:
    """Return whether a memory or an anchor has a change later than that one."""
    select = "SELECT 1 FROM knowledge_changes WHERE id = ? AND seq > ? LIMIT 1"
    return bool(sql.rows(select, id, after))
