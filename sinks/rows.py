"""The `sessions`, `turns` and `forgotten` tables, as objects."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from pipeline.kinds import Kind, Relation
from pipeline.text import digest

# A turn's flags.
POSITIONAL = 1
FAILED = 2
ABANDONED = 4
INHERITED = 8
FORGOTTEN = 16  # the row stays, without its text, so that the turn is recognised if it comes again
PRUNED = 32  # likewise

PRUNED_TEXT = "[pruned]"
SET_ASIDE = ".orphaned-"  # in the name of a session; see set_aside.py
MAX_TARGET = 500  # characters of an effect's command or path; its turn has them all

# As the partial index `messages_in_order` spells it, which is how SQLite knows to use it.
IS_MESSAGE = "kind IN ('user', 'assistant') AND NOT flags & 16"


# These two are no dataclasses, because importing those would slow the start hook by a tenth.
class SessionRow:
    __slots__ = (  # noqa: RUF023 (in the order of the columns)
        "id", "name", "agent", "native_id", "tag", "cwd", "project", "branch", "title", "parent",
        "relation", "started_at", "updated_at", "ended", "last_position", "aligned_to",
        "aligning_until", "seq", "author",
    )  # fmt: skip

    def __init__(
        self,
        id: int,
        name: str,
        agent: str,
        native_id: str,
        tag: str,
        cwd: str | None = None,
        project: str | None = None,
        branch: str | None = None,
        title: str | None = None,
        parent: str | None = None,
        relation: Relation | None = None,
        started_at: int | None = None,
        updated_at: int | None = None,
        ended: int = 0,
        last_position: int = 0,
        aligned_to: int = 0,
        aligning_until: int = 0,
        seq: int = 0,
        author: str | None = None,
    ) -> None:
        self.id, self.name, self.agent, self.native_id, self.tag = id, name, agent, native_id, tag
        self.cwd, self.project, self.branch, self.title = cwd, project, branch, title
        self.parent, self.relation = parent, relation
        self.started_at, self.updated_at, self.ended = started_at, updated_at, ended
        self.last_position, self.seq, self.author = last_position, seq, author
        self.aligned_to, self.aligning_until = aligned_to, aligning_until

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SessionRow) and session_values(self) == session_values(other)


TURN_COLUMNS = (
    "id", "session", "position", "key", "ref", "kind", "at", "flags", "digest", "block", "start",
    "size", "call", "seq",
)  # fmt: skip


class TurnRow:
    __slots__ = (*TURN_COLUMNS, "text", "branch")

    def __init__(
        self,
        id: int,
        session: int,
        position: int,
        key: int,
        ref: int,
        kind: Kind,
        at: int,
        flags: int,
        digest: int,
        block: int,
        start: int,
        size: int,
        call: int,
        seq: int,
        text: str = "",  # where it has been loaded or is to be written
        branch: str = "",
    ) -> None:
        self.id, self.session, self.position, self.key, self.ref = id, session, position, key, ref
        self.kind, self.at, self.flags, self.digest = kind, at, flags, digest
        self.block, self.start, self.size, self.call, self.seq = block, start, size, call, seq
        self.text, self.branch = text, branch


def original_of(name: str) -> str:
    """Return the session that this one is a set-aside copy of, or else its own name."""
    return name.partition(SET_ASIDE)[0]


@lru_cache
def hashed_project(project: str) -> str:
    """Return what stands for a project in a mark, which must not give its name away."""
    return project if project.startswith("#") else f"#{digest(project):016x}"


class ForgetRule(NamedTuple):
    """Turns that must not be stored again. None matches anything."""

    session: str | None = None
    project: str | None = None  # as `hashed_project` gives it; in older marks, as it is
    key: int | None = None
    digest: int | None = None
    since: int | None = None
    until: int | None = None

    @property
    def is_whole_session(self) -> bool:
        return self.session is not None and self == ForgetRule(self.session)

    def applies_to(self, session: SessionRow) -> bool:
        projects = (None, session.project, session.project and hashed_project(session.project))
        sessions = (None, session.name, original_of(session.name))
        return self.session in sessions and self.project in projects

    def covers(self, turn: TurnRow) -> bool:
        return (
            self.key in (None, turn.key)
            and self.digest in (None, turn.digest)
            and (self.since is None or self.since <= turn.at)
            and (self.until is None or turn.at < self.until)
        )


class ForgetRules:
    """Many `ForgetRule`, most of which name a key or a session."""

    def __init__(self, rules: Iterable[ForgetRule]) -> None:
        self._by_name: dict[int | str | None, list[ForgetRule]] = {}
        for rule in rules:
            name = rule.session if rule.key is None else rule.key
            self._by_name.setdefault(name, []).append(rule)
        self._general: dict[tuple[str, str | None], list[ForgetRule]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def without_key(self, session: SessionRow) -> list[ForgetRule]:
        """Return the rules that apply to a session and name no key."""
        if (place := (session.name, session.project)) not in self._general:
            names = {session.name, original_of(session.name), None}
            rules = (rule for name in names for rule in self._by_name.get(name, ()))
            self._general[place] = [rule for rule in rules if rule.applies_to(session)]
        return self._general[place]

    def cover(self, session: SessionRow, turn: TurnRow) -> bool:
        by_key = (rule for rule in self._by_name.get(turn.key, ()) if rule.applies_to(session))
        return any(rule.covers(turn) for rule in (*by_key, *self.without_key(session)))


SESSION_COLUMNS = SessionRow.__slots__
EFFECT_COLUMNS = ("turn", "action", "target", "failed", "project", "seq")
session_values = attrgetter(*SESSION_COLUMNS)
turn_values = attrgetter(*TURN_COLUMNS)
SELECT_SESSIONS = f"SELECT {', '.join(SESSION_COLUMNS)} FROM sessions"
SELECT_TURNS = f"SELECT {', '.join(TURN_COLUMNS)} FROM turns"
SELECT_FORGOTTEN = f"SELECT {', '.join(ForgetRule._fields)} FROM forgotten"

# `column IN {EACH}` takes any number of values, as one JSON array.
EACH = "(SELECT value FROM json_each(?))"
