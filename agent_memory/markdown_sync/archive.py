"""Exports and imports sync's rows. Without them, the next sync would import everything again."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent_memory.core.times import rfc3339
from agent_memory.markdown_sync import tables
from agent_memory.markdown_sync.tables import Holding, Row
from agent_memory.memory.model import ID_PREFIX as MEMORY_PREFIX
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from pipeline.records import Timestamp, parse
from pipeline.redaction import Redactor

RECORD_TYPE = "sync"

_Hash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
_HashOrEmpty = Annotated[str, Meta(pattern=r"\A(?:[0-9a-f]{16})?\Z")]
_RowId = Annotated[str, Meta(pattern=rf"\A{tables.ID_PREFIX}_\w{{1,40}}\Z")]
_MemoryId = Annotated[str, Meta(pattern=rf"\A{MEMORY_PREFIX}_\w{{1,40}}\Z")]


class _HoldingRecord(Struct):
    """An exported `Holding`."""

    memory: _MemoryId
    source: _Hash
    written: _Hash
    is_note: bool | None = None

    def to_holding(self) -> Holding:
        return Holding(
            memory=self.memory, source=self.source, written=self.written, is_note=bool(self.is_note)
        )


class _RowRecord(Struct):
    """An exported `Row`."""

    id: _RowId
    project: Annotated[str, Meta(min_length=1)]
    file: _Hash
    heading: _Hash
    at: Timestamp
    body: _HashOrEmpty | None = None
    read: _HashOrEmpty | None = None
    earlier: tuple[_Hash, ...] = ()
    overruled: tuple[_Hash, ...] = ()
    holdings: tuple[_HoldingRecord, ...] = ()

    def to_row(self) -> Row:
        return Row(
            id=self.id,
            project=self.project,
            file=self.file,
            heading=self.heading,
            body=self.body,
            read=self.read,
            earlier=self.earlier,
            overruled=self.overruled,
            holdings=tuple(each.to_holding() for each in self.holdings),
            at=int(self.at),
        )


def records(sql: Sql) -> Iterator[dict[str, Any]]:
    """Yield an export record for every row."""
    for row in tables.select(sql, "1 = 1"):
        record = row._asdict()
        del record["checkout"]  # means nothing on another machine
        yield record | {
            "holdings": [each._asdict() for each in row.holdings],
            "at": rfc3339(row.at),
        }


def merge(sql: Sql, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
    """Import a record, and return whether it was stored. Of two with one id, the later wins."""
    row = parse(record, _RowRecord).to_row()
    if tables.select(sql, "id = ? AND at >= ?", row.id, row.at):
        return False
    tables.save(sql, row)
    return True


def redact(sql: Sql, redactor: Redactor) -> int:
    """Change nothing, since a row holds hashes and no text."""
    return 0


def plan_delete(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """Return no ids, since `forget` never deletes a row."""
    return {}


def forget(sql: Sql, ids: Collection[str]) -> None:
    """Delete nothing: the row is what keeps a forgotten entry from being imported again."""
