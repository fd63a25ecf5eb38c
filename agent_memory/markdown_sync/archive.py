"""The ledger in `export` and `import`: without it, the next sync would import everything again."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from agent_memory.core.times import rfc3339
from agent_memory.markdown_sync import tables
from agent_memory.markdown_sync.tables import Holding, Row
from agent_memory.memory.model import ID_PREFIX as MEMORY_PREFIX
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from sources.fields import flag_field, text_field, time_field

RECORD_TYPE = "sync"

_HASH = "[0-9a-f]{16}"


def records(sql: Sql) -> Iterator[dict[str, Any]]:
    for row in tables.select(sql, "1 = 1"):
        record = row._asdict()
        del record["checkout"]  # means nothing on another machine
        yield record | {
            "holdings": [each._asdict() for each in row.holdings],
            "at": rfc3339(row.at),
        }


def merge(sql: Sql, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
    """Of two rows with one id, the later stands."""
    project, at = text_field(record, "project"), time_field(record, "at")
    if not project or at is None:
        raise BadRecordError("it needs a `project` and an `at`")
    row = Row(
        _checked(record.get("id"), "id", rf"{tables.ID_PREFIX}_\w{{1,40}}"),
        project,
        _checked(record.get("file"), "file"),
        _checked(record.get("heading"), "heading"),
        text_field(record, "body") and _checked(record["body"], "body"),
        text_field(record, "read") and _checked(record["read"], "read"),
        tuple(_checked(each, "earlier") for each in _list(record, "earlier")),
        tuple(_checked(each, "overruled") for each in _list(record, "overruled")),
        tuple(map(_holding, _list(record, "holdings"))),
        at=at,
    )
    if tables.select(sql, "id = ? AND at >= ?", row.id, at):
        return False
    tables.save(sql, row)
    return True


def redact(sql: Sql, redactor: Redactor) -> int:
    """It holds no text."""
    return 0


def doomed(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    return {}


def forget(sql: Sql, ids: Collection[str]) -> None:
    """A row stays when its memory is forgotten: it is what keeps the entry from coming back."""


def _holding(record: object) -> Holding:
    if not isinstance(record, dict):
        raise BadRecordError("`holdings` is not a list of objects")
    return Holding(
        _checked(record.get("memory"), "memory", rf"{MEMORY_PREFIX}_\w{{1,40}}"),
        _checked(record.get("source"), "source"),
        _checked(record.get("written"), "written"),
        bool(flag_field(record, "is_note")),
    )


def _list(record: dict[str, Any], name: str) -> list[Any]:
    if not isinstance(items := record.get(name, []), list):
        raise BadRecordError(f"`{name}` is not a list")
    return items


def _checked(value: object, name: str, shape: str = _HASH) -> str:
    if not isinstance(value, str) or not re.fullmatch(shape, value):
        raise BadRecordError(f"`{name}` is not as `export` writes it")
    return value
