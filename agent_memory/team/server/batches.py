"""What a batch of sessions must be like. One that is not is refused whole."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, StrictBool, ValidationError

from agent_memory.core.errors import UserError
from agent_memory.team.protocol import MAX_BATCH_SESSIONS, MAX_BATCH_TURNS, Json
from pipeline.clock import now
from pipeline.errors import BadRecordError
from pipeline.kinds import Action, Kind, Relation
from pipeline.refs import TURN_MASK
from sinks.copies import SessionCopy
from sinks.rows import MAX_TARGET, PRUNED
from sinks.sqlite.session_copies import PORTION_CHARS
from sources.custom import AGENT_NAME
from sources.fields import objects_field
from sources.values import YEAR_3000

MAX_BATCH_CHARS = 2 * PORTION_CHARS
MAX_NAME_CHARS = 500  # of what is indexed: an id, a project
MAX_LABEL_CHARS = 100_000  # of a title, a branch or a directory

_Hash = Annotated[int, Field(strict=True, ge=0, lt=1 << 63)]
_Ref = Annotated[int, Field(strict=True, ge=0, le=TURN_MASK)]
_Position = Annotated[int, Field(strict=True, ge=0, lt=1 << 30)]
_Time = Annotated[int, Field(strict=True, ge=0, lt=YEAR_3000)]
_Flags = Annotated[int, Field(strict=True, ge=0, lt=2 * PRUNED)]
_Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS, pattern=r"^[^\x00]*$")]
_Label = Annotated[str, Field(max_length=MAX_LABEL_CHARS)]
_Target = Annotated[str, Field(max_length=4 * MAX_TARGET)]  # redaction may have lengthened it


class _Session(BaseModel):
    agent: Annotated[str, Field(pattern=f"^{AGENT_NAME.pattern}$")]
    native_id: _Name
    cwd: _Label | None
    project: _Name
    branch: _Label | None
    title: _Label | None
    parent: _Name | None
    relation: Relation | None
    started_at: _Time | None
    updated_at: _Time | None
    ended: Annotated[int, Field(ge=0, le=1)]
    last_position: _Position
    turns: Annotated[
        list[tuple[_Position, _Hash, _Ref, Kind, _Time, _Flags, _Hash, _Hash, _Label, str]],
        Field(fail_fast=True),
    ]
    effects: Annotated[
        list[tuple[_Ref, Action, _Target, StrictBool | None, _Name | None]], Field(fail_fast=True)
    ]


def copies_in(request: Json) -> list[SessionCopy]:
    sessions = objects_field(request, "sessions")
    if len(sessions) > MAX_BATCH_SESSIONS or any(
        sum(_length(session.get(listed)) for session in sessions) > MAX_BATCH_TURNS
        for listed in ("turns", "effects")
    ):
        raise UserError(
            f"A batch has at most {MAX_BATCH_SESSIONS:,} sessions and {MAX_BATCH_TURNS:,} turns.",
            "too_large",
        )
    try:
        checked = [_Session.model_validate(session) for session in sessions]
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = ".".join(map(str, fault["loc"]))
        raise BadRecordError(f"`{place}` of a session is wrong ({fault['msg']})") from None
    if sum(len(turn[-1]) for session in checked for turn in session.turns) > MAX_BATCH_CHARS:
        raise UserError(f"A batch has at most {MAX_BATCH_CHARS:,} characters.", "too_large")
    for session in checked:  # one from a wrong clock would stay the latest in everyone's lists
        session.updated_at = session.updated_at and min(session.updated_at, now())
    return [SessionCopy.from_json(dict(session, author=None)) for session in checked]


def _length(listed: Any) -> int:
    return len(listed) if isinstance(listed, list) else 0
