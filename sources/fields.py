"""Reading the fields of our own formats, in which a wrong one is an error that names it.

A reason never quotes the record, since it is stored and shown without redaction.
"""

from typing import Any

from pipeline.errors import BadRecordError
from sources.lines import Record
from sources.values import from_rfc3339


def text_field(record: Record, name: str) -> str | None:
    value = record.get(name)
    if value is None or isinstance(value, str):
        return value
    raise BadRecordError(f"`{name}` is not a string")


def flag_field(record: Record, name: str) -> bool | None:
    value = record.get(name)
    if value is None or isinstance(value, bool):
        return value
    raise BadRecordError(f"`{name}` is not true or false")


def choice_field(record: Record, name: str, allowed: tuple[Any, ...]) -> Any:
    if record.get(name) not in allowed:
        raise BadRecordError(f"`{name}` is not one of {', '.join(filter(None, allowed))}")
    return record.get(name)


def time_field(record: Record, name: str) -> int | None:
    at = from_rfc3339(written := record.get(name))
    if written not in (None, "") and at is None:
        raise BadRecordError(f"`{name}` is not an RFC 3339 time")
    return at


def objects_field(record: Record, name: str) -> list[dict[str, Any]]:
    listed = record.get(name) or []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise BadRecordError(f"`{name}` is not a list of objects")
    return listed
