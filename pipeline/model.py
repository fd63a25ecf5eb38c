"""The records that sources produce and sinks store. Times are Unix milliseconds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from pipeline.calls import layout_after
from pipeline.kinds import Action, Kind, Relation
from pipeline.text import digest

MALFORMED = "skipped: unexpected shape"  # a reason in `Batch.skipped`, and a sign of drift


def embedded_key(origin: int, part: int) -> int:
    """Return the key of a message that was taken from the tool call or result with this key."""
    return digest(f"{origin}/message/{part}")


def part_keys(origin: int) -> set[int]:
    """Return the keys that the first 64 messages taken from one call or result can have."""
    return {embedded_key(origin, part) for part in range(64)}


def compaction_key(summary: int) -> int:
    """Return the key of the turn which says that the turn with this key is a summary."""
    return digest(f"{summary}/compacted")


def copy_suffix(origin: str) -> str:
    """Return how the id ends of every new session that `restore` makes from the one so named."""
    return f"{digest(origin) & 0xFFFFFFFF:08x}"


def qualified_id(short_id: str, host: str) -> str:
    """Return the native id of a sub-agent whose short id another session's sub-agent has."""
    return f"{short_id}@{host}"


class _Change(Struct, tag=True, array_like=True, gc=False):
    """The base of the changes in a batch.

    A backlog has millions, and msgspec makes them and passes them between processes several times
    faster than dataclasses. They hold no containers, so the garbage collector can ignore them.
    """


class Turn(_Change):
    """One thing said or done. A later turn with the same key replaces it."""

    key: int  # the digest of what identifies the turn; a fork's copy has its origin's key
    kind: Kind
    text: str
    at: int | None = None
    branch: str | None = None
    positional: bool = False  # the key counts records, so a rewrite may give it to another turn
    failed: bool = False
    abandoned: bool = False
    inherited: bool = False
    call: int = 0  # a tool call shares it with its result; 0 if the agent does not pair them
    ref: int | None = None  # only an imported or restored turn brings its own
    origin: int | None = None  # the key of the tool call or result that a message was taken from
    layout: str = ""  # where a tool call's name and arguments are in its text; see calls.py
    restored: bool = False  # `restore` wrote it to the transcript, from a store

    def rewrite(self, text: str) -> None:
        """Replace the text with a redaction of it, and keep the layout true."""
        if self.layout:
            self.layout = layout_after(self.layout, self.text, text)
        self.text = text


class TurnMark(NamedTuple):
    """Enough to recognize a stored turn, without its text."""

    key: int
    digest: int
    at: int | None

    @classmethod
    def of(cls, turn: Turn) -> "TurnMark":
        return cls(turn.key, digest(turn.text), turn.at)


class Effect(_Change):
    """What the tool call with this key did: edit a file, run a command or fetch from GitHub."""

    key: int
    action: Action
    target: str  # the pipeline makes a path relative to its checkout, and completes a bare `#12`
    failed: bool | None = None  # None leaves that to the call's result
    project: str | None = None  # of a file that is outside the session's own


class Rewind(_Change):
    """A change that marks the turn with this key, and every turn since, as undone."""

    key: int


class Inherit(_Change):
    """A change that marks every turn so far as a copy of the parent session's."""


class RestoredThrough(_Change):
    """A change that says a transcript stands for the stored turns up to the one with this key."""

    key: int


class SubagentCopy(_Change):
    """A change that says the turn with this key repeats a sub-agent's, and is forgotten with it."""

    key: int
    subagent: str  # its native id
    host: str  # as in `Session`
    at: int | None  # the time that both turns have


Change = Turn | Effect | Rewind | Inherit | RestoredThrough | SubagentCopy


@dataclass(slots=True)
class Session:
    """What a batch knows about its session. None leaves a stored value as it is."""

    agent: str
    native_id: str
    cwd: str | None = None  # empty if the one that earlier batches gave is not this session's
    remote: str | None = None
    title: str | None = None
    parent: str | None = None  # a native id
    relation: Relation | None = None
    subagents: list[str] = field(default_factory=list)  # native ids, for a child that names none
    project: str | None = None
    aliases: tuple[str, ...] = ()  # directories known to belong to `project`
    host: str | None = None  # the session within which a sub-agent's short id is unique
    has_namesakes: bool = False  # another host's files have that id too, or may have
    parent_agent: str | None = None  # if `restore` made it from another agent's session

    @property
    def own_id(self) -> str:
        """The id that the agent gave it. Keys are made from this, so they survive a renaming."""
        suffix = qualified_id("", self.host) if self.host else ""
        return self.native_id.removesuffix(suffix)

    @property
    def id(self) -> str:
        return f"{self.agent}:{self.native_id}"

    @property
    def parent_id(self) -> str | None:
        return f"{self.parent_agent or self.agent}:{self.parent}" if self.parent else None


@dataclass(slots=True)
class FormatStats:
    """Counts of a transcript's records, which show when its agent's format has changed."""

    version: str | None = None  # of the agent
    records: int = 0
    messages: int = 0  # one that grows may count more than once
    replies: int = 0  # the messages that are the assistant's
    context: int = 0
    unknown: dict[str, int] = field(default_factory=dict)  # records, by their kind


@dataclass(slots=True)
class Batch:
    """The next changes to one session, and its source's state after them."""

    session: Session
    changes: list[Change] = field(default_factory=list)
    restart: bool = False  # these begin at the session's first turn, which may be stored already
    final: bool = False  # the transcript has nothing more for now
    state: bytes | None = None  # offsets and keys, never text
    skipped: dict[str, int] = field(default_factory=dict)  # by reason, since the last restart
    census: FormatStats = field(default_factory=FormatStats)  # also since the last restart
    bytes_read: int = 0
    # What redaction removed. The sink removes it from the rest of the session, and never stores it.
    secrets: set[str] = field(default_factory=set, repr=False)
    are_turns_redacted: bool = False
    reparsed: bool = False  # another version of the source may have stored these records
    # The turns of a sub-agent that may not be stored. Such a batch only takes them from a namesake.
    withheld: list[TurnMark] = field(default_factory=list)

    @property
    def turns(self) -> list[Turn]:
        return [change for change in self.changes if type(change) is Turn]  # `isinstance` is slower

    @property
    def effects(self) -> list[Effect]:
        return [change for change in self.changes if type(change) is Effect]
