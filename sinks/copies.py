"""A session's rows in the form in which they are sent to a team server and back.

The machine that captured a session has already aligned its turns, so a copy is stored as it comes.
A turn is identified by its session's name and its ref, so storing a copy twice changes nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pipeline.kinds import Action
from pipeline.refs import session_tag
from sinks.rows import SessionRow, TurnRow

SESSION_FIELDS = (
    "agent", "native_id", "cwd", "project", "branch", "title", "parent", "relation", "started_at",
    "updated_at", "ended", "last_position", "author",
)  # fmt: skip
TURN_FIELDS = ("position", "key", "ref", "kind", "at", "flags", "digest", "call", "branch", "text")


class EffectCopy(NamedTuple):
    """Something that a tool call did, such as editing a file."""

    ref: int  # of the tool call
    action: Action
    target: str
    failed: bool | None
    project: str | None


class SessionCopy(NamedTuple):
    """A session with some of its turns and all of their effects. The rows' ids mean nothing."""

    session: SessionRow
    turns: Sequence[TurnRow] = ()
    effects: Sequence[EffectCopy] = ()

    def as_json(self) -> dict[str, Any]:
        """Return the copy as JSON, with each turn and effect as an array."""
        return {
            **session_to_json(self.session),
            "turns": [[getattr(turn, name) for name in TURN_FIELDS] for turn in self.turns],
            # Apart from the turns, so that a version that has no layouts can still read those.
            "layouts": [[turn.ref, turn.layout] for turn in self.turns if turn.layout],
            "effects": list(map(list, self.effects)),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "SessionCopy":
        """Build a copy from what `as_json` returns. The data is not validated."""
        turns = [
            TurnRow(id=0, session=0, **dict(zip(TURN_FIELDS, values, strict=True)))
            for values in data["turns"]
        ]
        layouts = dict(data.get("layouts", ()))
        for turn in turns:
            turn.layout = layouts.get(turn.ref, "")
        effects = list(map(EffectCopy._make, data["effects"]))
        return cls(session_from_json(data), turns, effects)


def session_to_json(session: SessionRow) -> dict[str, Any]:
    """Return the fields of a session that mean the same in any store."""
    return {name: getattr(session, name) for name in SESSION_FIELDS}


def session_from_json(data: dict[str, Any]) -> SessionRow:
    """Build a session from what `session_to_json` returns. Its id is 0."""
    name = f"{data['agent']}:{data['native_id']}"
    fields = {field: data[field] for field in SESSION_FIELDS}
    return SessionRow(id=0, name=name, tag=session_tag(name), **fields)
