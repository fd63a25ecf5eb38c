"""Parses our own formats into typed records: exports, the inbox and the team protocol.

A record is a `msgspec.Struct`. An error names the field and never quotes its value, because errors
are stored and shown without redaction.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from pipeline.errors import BadRecordError

Parsed = TypeVar("Parsed")

_EPOCH = datetime.fromtimestamp(0, UTC)
_YEAR_3000 = datetime(3000, 1, 1, tzinfo=UTC)


class Timestamp(int):
    """Unix milliseconds, which a record spells as an RFC 3339 time."""


class FieldError(BadRecordError):
    """A record has a missing or invalid field. `field` is the top-level field at fault."""

    def __init__(self, message: str, field: str) -> None:
        super().__init__(message)
        self.field = field


def parse(data: object, kind: type[Parsed]) -> Parsed:
    """Convert decoded JSON to a record. Unknown fields are ignored. Raises BadRecordError."""
    try:
        return msgspec.convert(data, kind, dec_hook=_decode)
    except msgspec.ValidationError as error:
        raise _to_error(str(error), kind) from None
    except UnicodeEncodeError:
        raise BadRecordError("a name or a choice is not valid Unicode") from None


def as_json(record: object) -> Any:
    """Convert a record to the lists and dictionaries of its JSON."""
    return msgspec.to_builtins(record, enc_hook=_encode)


def _decode(kind: type, value: object) -> Timestamp:
    if kind is not Timestamp:
        raise NotImplementedError(kind)
    try:
        moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ValueError("Expected an RFC 3339 time") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    if not _EPOCH < moment < _YEAR_3000:
        raise ValueError("Expected an RFC 3339 time")
    return Timestamp(round(moment.timestamp() * 1000))


def _encode(value: object) -> str:
    if not isinstance(value, Timestamp):
        raise NotImplementedError(type(value))
    moment = _EPOCH + timedelta(milliseconds=value)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _to_error(message: str, kind: type) -> BadRecordError:
    """Rewrite one of msgspec's messages so that it starts with the field and quotes no input."""
    found = re.fullmatch(r"(.*?)(?: - at `(?:key` in `)?\$\.?([^`]*)`)?", message, re.DOTALL)
    problem, path = (found[1], found[2] or "") if found else (message, "")
    if problem.startswith("Invalid"):  # which goes on to quote the value
        choices = _choices(inspect.type_info(kind), re.findall(r"[A-Za-z_]\w*", path))
        problem = f"Expected one of {', '.join(choices)}" if choices else "Not an allowed value"
    problem = problem[0].lower() + problem[1:]
    if path:
        return FieldError(f"`{path}`: {problem}", field=re.split(r"[.\[]", path)[0])
    if missing := re.search(r"missing required field `(.*)`", problem):
        return FieldError(problem, field=missing[1])
    return BadRecordError(problem)


def _choices(kind: inspect.Type, path: list[str]) -> list[str]:
    """Return the literal values that a field allows, given the names that lead to it."""
    if isinstance(kind, inspect.UnionType):
        return [choice for each in kind.types for choice in _choices(each, path)]
    if isinstance(kind, inspect.CollectionType):
        return _choices(kind.item_type, path)
    if isinstance(kind, inspect.StructType) and path:
        fields = (field for field in kind.fields if field.encode_name == path[0])
        return [choice for field in fields for choice in _choices(field.type, path[1:])]
    return list(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else []
