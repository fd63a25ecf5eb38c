"""The rows of the `sessions`, `turns` and `forgotten` tables. Hooks load this, so keep it light."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from pipeline.kinds import Kind, Relation
from pipeline.text import digest

# A turn's flags.
POSITIONAL = 1  # its key only counts records, so another turn may come to have the same key
FAILED = 2  # a tool's result that reports an error
ABANDONED = 4  # the conversation was rewound to before it
INHERITED = 8  # a fork's copy of its parent's turn
FORGOTTEN = 16  # the row stays, without its text, so that the turn is recognised if it comes again
PRUNED = 32  # a tool's result whose text `prune` removed; its row stays too

PRUNED_TEXT = "[pruned]"
SET_ASIDE = ".orphaned-"  # marks the name of a set-aside copy; see sqlite/set_aside.py
MAX_TARGET = 500  # characters kept of an effect's command or path; its turn has the whole text

# As the partial index `messages_in_order` spells it, which is how SQLite knows to use it.
IS_MESSAGE = "kind IN ('user', 'assistant') AND NOT flags & 16"


# The rows are not dataclasses, because importing `dataclasses` slows the start hook by a tenth.
class SessionRow:
    """A row of `sessions`. The columns are explained in sqlite/migrations.py."""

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
        self.id = id
        self.name = name
        self.agent = agent
        self.native_id = native_id
        self.tag = tag
        self.cwd = cwd
        self.project = project
        self.branch = branch
        self.title = title
        self.parent = parent
        self.relation = relation
        self.started_at = started_at
        self.updated_at = updated_at
        self.ended = ended
        self.last_position = last_position
        self.seq = seq
        self.author = author
        self.aligned_to = aligned_to
        self.aligning_until = aligning_until

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SessionRow) and session_values(self) == session_values(other)


TURN_COLUMNS = (
    "id", "session", "position", "key", "ref", "kind", "at", "flags", "digest", "block", "start",
    "size", "call", "seq", "layout",
)  # fmt: skip


class TurnRow:
    """A row of `turns`. The columns are explained in sqlite/migrations.py.

    `text` and `branch` are stored elsewhere, and are empty until they are loaded or set.
    """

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
        block: int = 0,
        start: int = 0,
        size: int = 0,
        call: int = 0,
        seq: int = 0,
        layout: str = "",
        text: str = "",
        branch: str = "",
    ) -> None:
        self.id = id
        self.session = session
        self.position = position
        self.key = key
        self.ref = ref
        self.kind = kind
        self.at = at
        self.flags = flags
        self.digest = digest
        self.block = block
        self.start = start
        self.size = size
        self.call = call
        self.seq = seq
        self.layout = layout
        self.text = text
        self.branch = branch


def original_of(name: str) -> str:
    """Return the name of the session that this is a set-aside copy of, or else the same name."""
    return name.partition(SET_ASIDE)[0]


@lru_cache
def hashed_project(project: str) -> str:
    """Return the hash that stands for a project in a rule, which must not reveal its name."""
    return project if project.startswith("#") else f"#{digest(project):016x}"


class ForgetRule(NamedTuple):
    """A pattern for turns that must not be stored again. A field that is None matches anything."""

    session: str | None = None
    project: str | None = None  # from `hashed_project`; older rules have the plain name
    key: int | None = None
    digest: int | None = None
    since: int | None = None
    until: int | None = None

    @property
    def is_whole_session(self) -> bool:
        """Whether the rule names a session and nothing else."""
        return self.session is not None and self == ForgetRule(self.session)

    def applies_to(self, session: SessionRow) -> bool:
        """Return whether a session matches the rule's `session` and `project`."""
        projects = (None, session.project, session.project and hashed_project(session.project))
        sessions = (None, session.name, original_of(session.name))
        return self.session in sessions and self.project in projects

    def covers(self, turn: TurnRow) -> bool:
        """Return whether a turn matches the rule's `key`, `digest` and range of time."""
        return (
            self.key in (None, turn.key)
            and self.digest in (None, turn.digest)
            and (self.since is None or self.since <= turn.at)
            and (self.until is None or turn.at < self.until)
        )


class ForgetRules:
    """A set of rules, indexed by the key, the session or the project that most of them name."""

    def __init__(self, rules: Iterable[ForgetRule]) -> None:
        self._by_name: dict[int | str | None, list[ForgetRule]] = {}
        for rule in rules:
            name = (rule.session or rule.project) if rule.key is None else rule.key
            self._by_name.setdefault(name, []).append(rule)
        self._general: dict[tuple[str, str | None], list[ForgetRule]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def without_key(self, session: SessionRow) -> list[ForgetRule]:
        """Return the rules that apply to a session and name no key."""
        place = (session.name, session.project)
        if place not in self._general:
            names = {session.name, original_of(session.name), session.project, None}
            names.add(session.project and hashed_project(session.project))
            rules = (rule for name in names for rule in self._by_name.get(name, ()))
            self._general[place] = [rule for rule in rules if rule.applies_to(session)]
        return self._general[place]

    def cover(self, session: SessionRow, turn: TurnRow) -> bool:
        """Return whether any rule forgets this turn of this session."""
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
