"""Parses an uploaded batch of sessions. One invalid field refuses the whole batch."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from agent_memory.core.errors import UserError
from agent_memory.team.protocol import MAX_BATCH_SESSIONS, MAX_BATCH_TURNS, Json
from pipeline.calls import LAYOUT_PATTERN
from pipeline.clock import now
from pipeline.kinds import Action, Kind, Relation
from pipeline.records import as_json, parse
from pipeline.refs import TURN_MASK
from sinks.copies import SessionCopy
from sinks.rows import MAX_TARGET, PRUNED
from sinks.sqlite.session_copies import PORTION_CHARS
from sources.custom import AGENT_NAME
from sources.values import YEAR_3000

MAX_BATCH_CHARS = 2 * PORTION_CHARS
MAX_NAME_CHARS = 500  # of an id or a project, which are indexed
MAX_LABEL_CHARS = 100_000  # of a title, a branch or a directory

_Hash = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
_Ref = Annotated[int, Meta(ge=0, le=TURN_MASK)]
_Position = Annotated[int, Meta(ge=0, lt=1 << 30)]
_Time = Annotated[int, Meta(ge=0, lt=YEAR_3000)]
_Flags = Annotated[int, Meta(ge=0, lt=2 * PRUNED)]
_Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARS, pattern=r"\A[^\x00]*\Z")]
_Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARS)]
_Layout = Annotated[str, Meta(pattern=LAYOUT_PATTERN)]
_Target = Annotated[str, Meta(max_length=4 * MAX_TARGET)]  # redaction may have lengthened it


class _Turn(Struct, array_like=True, forbid_unknown_fields=True):
    """A turn, which is sent as an array of these fields."""

    position: _Position
    key: _Hash
    ref: _Ref
    kind: Kind
    at: _Time
    flags: _Flags
    digest: _Hash
    call: _Hash
    branch: _Label
    text: str


class _Effect(Struct, array_like=True, forbid_unknown_fields=True):
    """What a tool call did, which is sent as an array of these fields."""

    ref: _Ref
    action: Action
    target: _Target
    failed: bool | None
    project: _Name | None


class _Session(Struct):
    """A session, with those of its turns and effects that are in this batch."""

    agent: Annotated[str, Meta(pattern=rf"\A{AGENT_NAME.pattern}\Z")]
    native_id: _Name
    cwd: _Label | None
    project: _Name
    branch: _Label | None
    title: _Label | None
    parent: _Name | None
    relation: Relation | None
    started_at: _Time | None
    updated_at: _Time | None
    ended: Annotated[int, Meta(ge=0, le=1)] | bool
    last_position: _Position
    turns: list[_Turn]
    effects: list[_Effect]
    layouts: list[tuple[_Ref, _Layout]] = []  # of the tool calls that have one


class _Batch(Struct):
    sessions: list[_Session] | None = None


class _SessionOutline(Struct):
    """A session's lists, unchecked, so that a batch is measured before it is validated."""

    turns: list[Any] | None = None
    effects: list[Any] | None = None
    layouts: list[Any] | None = None


class _BatchOutline(Struct):
    sessions: list[_SessionOutline] | None = None


def parse_batch(request: Json) -> list[SessionCopy]:
    """Return the sessions of an upload. Raises BadRecordError, or UserError if it is too large."""
    _check_counts(parse(request, _BatchOutline).sessions or [])
    sessions = parse(request, _Batch).sessions or []
    if sum(len(turn.text) for session in sessions for turn in session.turns) > MAX_BATCH_CHARS:
        raise UserError(f"A batch has at most {MAX_BATCH_CHARS:,} characters.", "too_large")
    return [_to_copy(session) for session in sessions]


def _check_counts(sessions: list[_SessionOutline]) -> None:
    turns = sum(len(session.turns or []) for session in sessions)
    effects = sum(len(session.effects or []) for session in sessions)
    layouts = sum(len(session.layouts or []) for session in sessions)
    if len(sessions) > MAX_BATCH_SESSIONS or max(turns, effects, layouts) > MAX_BATCH_TURNS:
        raise UserError(
            f"A batch has at most {MAX_BATCH_SESSIONS:,} sessions and {MAX_BATCH_TURNS:,} turns.",
            "too_large",
        )


def _to_copy(session: _Session) -> SessionCopy:
    if session.updated_at:  # a time from a wrong clock would stay the latest in everyone's lists
        session.updated_at = min(session.updated_at, now())
    session.ended = int(session.ended)
    return SessionCopy.from_json(as_json(session) | {"author": None})
