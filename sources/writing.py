"""The session that `restore` gives to an agent's writer, and what every writer must provide."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import orjson

from pipeline.calls import ToolCall
from pipeline.protocols import Source
from sources.common_tools import Operation, ToolTable, as_call
from sources.lines import Record
from sources.restore_marks import FIELD, mark_ends

Role = Literal["user", "assistant", "note", "summary"]


@dataclass(slots=True)
class Message:
    """Text in the conversation.

    A `note` goes to the model in the person's role, but the person did not say it. A `summary`
    replaces everything before it in the model's context.
    """

    role: Role
    text: str
    at: int
    marks: list[Record] = field(default_factory=list)  # see restore_marks.py


@dataclass(slots=True)
class Call:
    """A tool call that the agent can take as its own, with its result."""

    id: str
    tool: str
    arguments: Any  # an object, or text if the writer `takes_text_calls`
    at: int
    marks: list[Record]
    output: str
    failed: bool
    ended_at: int
    result_marks: list[Record]


Step = Message | list[Call]  # the calls in a list were made together


@dataclass(frozen=True)
class Draft:
    """A session that is ready to be written."""

    native_id: str
    cwd: str
    branch: str | None
    title: str | None
    steps: list[Step]  # the first is a message in the person's role
    parent: str | None  # the name of the session that it is a fork of
    last_key: int  # of the last turn that was stored, which need not be among the steps
    now: int

    @property
    def started_at(self) -> int:
        return start_of(self.steps[0])

    def with_marks(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield a transcript's records, with the marks that are the whole session's."""
        return mark_ends(records, self.native_id, self.parent, self.last_key)

    def lines(self, records: Iterable[Record]) -> Iterator[bytes]:
        """Yield a transcript's records as lines, with the session's marks."""
        return map(json_line, self.with_marks(records))


class NewFile(NamedTuple):
    """A file of a session."""

    path: Path
    content: Iterable[bytes]
    is_read: bool = True  # the agent's source has it among the transcript's files


class WriteError(Exception):
    """A session could not be given to its agent. The message says why."""


class Writer(ABC):
    """Writes sessions for one agent."""

    context_tokens: ClassVar[int]  # of its usual model
    largest_context_tokens: ClassVar[int]
    tools: ClassVar[ToolTable]
    summary_start: ClassVar[tuple[str, ...]] = ()  # how its summaries of a conversation begin
    is_summary_start_unique: ClassVar[bool] = True  # else it counts only in its own sessions
    keeps_last_reply: ClassVar[str | None] = None  # in a summary that does not cover that reply
    id_pattern: ClassVar[re.Pattern[str]] = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]{0,99}")
    needs_directory: ClassVar[bool] = True  # it resumes a session only where that ran
    takes_text_calls: ClassVar[bool] = False

    def __init__(self, source: Source, environ: Mapping[str, str]) -> None:
        self.source = source
        self.environ = environ

    def new_id(self, suffix: str) -> str:
        """Return an unused id for a session, which ends with these hexadecimal digits."""
        return new_uuid()[: -len(suffix)] + suffix

    def call_for(self, operation: Operation) -> ToolCall | None:
        """Return the agent's own call for an operation, if it has one."""
        return as_call(operation, self.tools)

    @abstractmethod
    def destination(self, draft: Draft) -> Path:
        """Return the file in which the agent would find the session."""

    @abstractmethod
    def write(self, draft: Draft) -> None:
        """Give the agent the session, and check it. Raises WriteError or OSError."""


def marked(record: Record, marks: list[Record]) -> Record:
    """Return a record that capture takes for these turns, and for no others."""
    record[FIELD] = {"turns": marks}
    return record


def role_of(step: Step) -> Role:
    return step.role if isinstance(step, Message) else "assistant"


def start_of(step: Step) -> int:
    """Return the time at which a step began."""
    return step.at if isinstance(step, Message) else step[0].at


def marks_of(step: Step) -> list[Record]:
    """Return the marks of the turns that a step stands for, calls before results."""
    if isinstance(step, Message):
        return step.marks
    results = [mark for call in step for mark in call.result_marks]
    return [mark for call in step for mark in call.marks] + results


def in_context(steps: list[Step]) -> int:
    """Return the index of the first step that the model is given: the last summary, if any."""
    summaries = (n for n, step in enumerate(steps) if role_of(step) == "summary")
    return max(summaries, default=0)


def exchanges(steps: list[Step]) -> Iterator[list[Step]]:
    """Yield the steps in groups, each of which but the first starts with a prompt."""
    prompts = 0

    def number(step: Step) -> int:
        nonlocal prompts
        prompts += role_of(step) == "user"
        return prompts

    return (list(group) for _, group in groupby(steps, number))


def json_line(record: Record) -> bytes:
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def json_text(value: Any) -> str:
    return orjson.dumps(value).decode()


def new_uuid() -> str:
    return str(uuid.uuid4())


def timestamp(at: int) -> str:
    """Return a time as the agents write it, such as `2026-03-02T09:00:00.000Z`."""
    return f"{datetime.fromtimestamp(at // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{at % 1000:03}Z"
