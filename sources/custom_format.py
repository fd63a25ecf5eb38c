"""Validates one line of the custom agents' format, which docs/guide/custom-agents.md defines."""

import os
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from pipeline.errors import BadRecordError
from pipeline.kinds import KINDS, Kind
from pipeline.model import Session
from pipeline.records import FieldError, Timestamp, parse
from sources.custom import AGENT_NAME, FORMAT_VERSION, Line
from sources.lines import Record
from sources.registry import SOURCES

MAX_ID = 200

_Parsed = TypeVar("_Parsed")

# What each field must be, in the words of an error message.
_EXPECTED = {
    "v": f'a format version, as in "v": {FORMAT_VERSION}',
    "agent": "1 to 40 of a-z, 0-9, - and _, starting with a letter",
    "kind": f"one of {', '.join(KINDS)}",
    "at": "an RFC 3339 time",
    "failed": "true or false",
    "files": "a list of paths",
    **dict.fromkeys(("text", "tool", "title", "branch", "cwd"), "a string"),
    **dict.fromkeys(
        ("session", "id", "parent", "call"),
        f"an integer, or 1 to {MAX_ID} printable characters with no space at either end",
    ),
}


class _Version(Struct):
    """The field that is read first, because a newer version may change all the others."""

    v: int = 0


class _Common(Struct):
    """The fields of every kind of line."""

    agent: Annotated[str, Meta(pattern=rf"\A{AGENT_NAME.pattern}\Z")]
    session: str | int
    id: str | int
    kind: Kind
    at: Timestamp | None = None
    cwd: str = ""
    branch: str = ""
    title: str | None = None
    parent: str | int | None = None
    arguments: Any = None
    failed: bool = False
    files: list[Annotated[str, Meta(min_length=1)]] = []


class _Call(Struct):
    """The further fields of a tool call."""

    tool: str


class _Result(Struct):
    """The further fields of a tool result."""

    text: str
    call: str | int | None = None


class _Message(Struct):
    """The further fields of any other kind of line."""

    text: str


def parse_record(record: Record) -> Line:
    """Return the turn that a decoded line describes. Raises BadRecordError."""
    fields = {name: value for name, value in record.items() if value is not None}
    if fields.get("at") == "":
        del fields["at"]
    _check_version(_parse(fields, _Version).v)
    common = _parse(fields, _Common)
    session = _session(common)
    id = call = _id("id", common.id)
    if common.kind == "tool_call":
        text = _parse(fields, _Call).tool
    elif common.kind == "tool_result":
        result = _parse(fields, _Result)
        text = result.text
        if result.call is not None:
            call = _id("call", result.call)
    else:
        text = _parse(fields, _Message).text
        if common.files:
            raise BadRecordError("`files` belongs on a tool_call or a tool_result")
    return Line(
        session=session,
        id=id,
        kind=common.kind,
        text=text,
        arguments=common.arguments,
        call=call,
        failed=common.failed,
        files=common.files,
        at=None if common.at is None else int(common.at),
        branch=common.branch or None,
    )


def _parse(fields: Record, kind: type[_Parsed]) -> _Parsed:
    """Parse a record, and word any error for the person who wrote the app."""
    try:
        return parse(fields, kind)
    except FieldError as error:
        if error.field not in fields:
            raise BadRecordError(f"`{error.field}` is missing") from None
        raise _invalid(error.field) from None


def _invalid(field: str) -> BadRecordError:
    return BadRecordError(f"`{field}` is not {_EXPECTED[field]}")


def _check_version(version: int) -> None:
    if version < 1:
        raise _invalid("v")
    if version > FORMAT_VERSION:
        raise BadRecordError(
            f"`v` is newer than format version {FORMAT_VERSION}; upgrade agent-memory"
        )


def _session(common: _Common) -> Session:
    if common.agent in SOURCES:
        raise BadRecordError("`agent` is the name of a built-in runtime; use your app's own")
    if common.cwd and (not os.path.isabs(common.cwd) or "\0" in common.cwd):
        raise BadRecordError("`cwd` is not an absolute path")
    return Session(
        agent=common.agent,
        native_id=_id("session", common.session),
        cwd=os.path.normpath(common.cwd) if common.cwd else None,
        title=common.title,
        parent=None if common.parent is None else _id("parent", common.parent),
    )


def _id(field: str, value: str | int) -> str:
    """Return an id as a string, so that 7 and "7" are the same."""
    id = str(value)
    if not 0 < len(id) <= MAX_ID or not id.isprintable() or id != id.strip():
        raise _invalid(field)
    return id
