"""A session's rows, as they travel to a team server and back.

The machine that captured a session has aligned it, so a copy is stored as it comes. A turn is
known by its session's name and its ref, so storing a copy twice changes nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pipeline.kinds import Action
from pipeline.refs import session_tag
from sinks.rows import SessionRow, TurnRow

SESSION_FACTS = (
    "agent", "native_id", "cwd", "project", "branch", "title", "parent", "relation", "started_at",
    "updated_at", "ended", "last_position", "author",
)  # fmt: skip
TURN_FACTS = ("position", "key", "ref", "kind", "at", "flags", "digest", "call", "branch", "text")


class EffectCopy(NamedTuple):
    ref: int  # of the tool call
    action: Action
    target: str
    failed: bool | None
    project: str | None


class SessionCopy(NamedTuple):
    """With some of its turns, and all the effects of those. The rows' ids mean nothing."""

    session: SessionRow
    turns: Sequence[TurnRow] = ()
    effects: Sequence[EffectCopy] = ()

    def as_json(self) -> dict[str, Any]:
        return {
            **session_json(self.session),
            "turns": [[getattr(turn, name) for name in TURN_FACTS] for turn in self.turns],
            "effects": list(map(list, self.effects)),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "SessionCopy":
        """It checks nothing."""
        turns = [
            TurnRow(
                0, 0, position, key, ref, kind, at, flags, digest, 0, 0, 0, call, 0, text, branch
            )
            for position, key, ref, kind, at, flags, digest, call, branch, text in data["turns"]
        ]
        effects = list(map(EffectCopy._make, data["effects"]))
        return cls(session_from(data), turns, effects)


def session_json(session: SessionRow) -> dict[str, Any]:
    return {name: getattr(session, name) for name in SESSION_FACTS}


def session_from(data: dict[str, Any]) -> SessionRow:
    name, facts = f"{data['agent']}:{data['native_id']}", {n: data[n] for n in SESSION_FACTS}
    return SessionRow(0, name, tag=session_tag(name), **facts)
