"""The records of history in an export, as `import` reads them. Each subject has its own."""

from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from pipeline.calls import cut_call, layout_of
from pipeline.kinds import Action, Kind, Relation
from pipeline.records import Timestamp, parse
from sources.lines import Record

FORMAT = "agent-memory"
VERSION = 1

# A number below 2^63, as 16 hexadecimal digits. An empty string stands for none.
Hash = Annotated[str, Meta(pattern=r"\A([0-7][0-9a-f]{15})?\Z")]
# Only `true` sets a flag. Any other value is accepted, and leaves it unset.
Flag = Any

_TIME_FIELDS = ("at", "updated_at", "since", "until")

Parsed = TypeVar("Parsed")


class SessionRecord(Struct):
    """A session, which comes before its turns and before its forks and sub-agents."""

    id: str  # <runtime>:<native id>
    cwd: str | None = None
    project: str | None = None
    title: str | None = None
    parent: str | None = None
    relation: Relation | None = None
    updated_at: Timestamp | None = None
    ended: Flag = False


class EffectRecord(Struct):
    """A file that a tool call edited, a command that it ran, or something that it fetched."""

    action: Action
    target: str
    failed: bool | None = None
    project: str | None = None


class TurnRecord(Struct):
    """A turn of a session whose record came earlier."""

    session: str
    ref: str
    key: Hash
    kind: Kind
    at: Timestamp
    text: str
    branch: str | None = None
    call: Hash | None = None
    tool: str | None = None
    arguments: Any = None
    effects: list[EffectRecord] = []
    positional: Flag = False
    failed: Flag = False
    abandoned: Flag = False
    inherited: Flag = False

    def layout(self) -> str:
        """Return a tool call's layout. It has none if `tool` and `arguments` are not its `text`."""
        if self.kind != "tool_call" or self.tool is None:
            return ""
        layout = layout_of(self.tool, self.arguments)
        return layout if cut_call(self.text, layout) == (self.tool, self.arguments) else ""


class ForgottenRecord(Struct):
    """A rule that keeps a forgotten session or turn from being stored again."""

    session: str | None = None
    project: str | None = None
    key: Hash | None = None
    digest: Hash | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None


def parse_record(record: Record, kind: type[Parsed]) -> Parsed:
    """Convert one line of an export. An empty time, or empty `effects`, counts as left out."""
    fields = {
        name: value
        for name, value in record.items()
        if not (name in _TIME_FIELDS and value == "") and not (name == "effects" and not value)
    }
    return parse(fields, kind)


def format_hash(number: int | None) -> str | None:
    """Spell a hash in hexadecimal, since most readers of JSON would round it as a number."""
    return None if number is None else f"{number:016x}"


def parse_hash(digits: str | None) -> int | None:
    return int(digits, 16) if digits else None
