"""Joins the chunks in which Grok writes a prompt, a reply or a thought.

The last may always grow.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pipeline.kinds import Kind
from pipeline.model import Turn
from pipeline.quotations import without_pastes
from sources.lines import Record
from sources.recorder import Recorder
from sources.values import (
    mapping,
    text_or_none,
)

Streamed = Literal["user", "assistant", "thinking"]

_CHUNKS: dict[str, Streamed] = {
    "user_message_chunk": "user",
    "agent_message_chunk": "assistant",
    "agent_thought_chunk": "thinking",
}
_INJECTED = re.compile(r"<(fork-context|resume-context)>.*?(</\1>|\Z)", re.DOTALL)
_USER_QUERY = re.compile(
    r"\A(The user sent a message while you were working:\s*)?"
    r"<user_query>(?:(.*)</user_query>|(.*))",
    re.DOTALL,
)


class Chunk(NamedTuple):
    """One piece of a streamed turn."""

    text: str
    is_all: bool  # it shows the prompt as typed; any further chunks are its expansion


@dataclass(slots=True)
class Stream:
    """A turn that may get more chunks. Its text is not saved, but read again from `offset`."""

    group: str  # a chunk joins the turn only if it has the same
    offset: int
    key: int
    kind: Kind
    at: int | None
    inherited: bool
    chunks: int = 0


class Streams:
    """Joins chunks into turns. One of each kind may be open, since their chunks interleave."""

    def __init__(self, out: Recorder, saved: dict[Streamed, Any]) -> None:
        self.out = out
        self.open = {name: Stream(**fields) for name, fields in saved.items()}
        self._chunks: dict[Streamed, list[Chunk]] = {}
        self._growing: dict[Streamed, Turn] = {}  # in this batch; `flush` gives them their text

    def resume(self, reread: Callable[[int], Iterator[Record]]) -> None:
        """Read the chunks of the open turns again, since their text is not saved."""
        for name, stream in self.open.items():
            updates = (mapping(params_of(record).get("update")) for record in reread(stream.offset))
            chunks = [chunk_of(update) for update in updates if streamed_kind(update) == name]
            self._chunks[name] = chunks[-stream.chunks :]  # a spliced line may hold earlier ones

    def continues(self, name: Streamed, group: str) -> bool:
        return name in self.open and self.open[name].group == group

    def begin(self, name: Streamed, stream: Stream) -> None:
        self.close(name)
        self.open[name], self._chunks[name] = stream, []

    def extend(self, name: Streamed, chunk: Chunk) -> None:
        stream = self.open[name]
        stream.chunks += 1
        self._chunks[name].append(chunk)
        # A turn takes its place with its first visible text, wherever the batches end.
        if name not in self._growing and self._text(name).strip():
            turn = self._growing[name] = self.out.turn(stream.key, stream.kind, "")
            turn.at, turn.inherited = stream.at, stream.inherited
            self.out.changes.append(turn)

    def flush(self) -> None:
        """Give the open turns of this batch the text that they have so far."""
        for name, turn in self._growing.items():
            turn.text = self._text(name)
        self._growing.clear()

    def close(self, *names: Streamed) -> None:
        """End these turns or, given none, all."""
        for name in names or list(self.open):
            if turn := self._growing.pop(name, None):
                turn.text = self._text(name)
            self.open.pop(name, None)

    def _text(self, name: Streamed) -> str:
        texts = []
        for chunk in self._chunks[name]:
            texts.append(chunk.text)
            if chunk.is_all:
                break
        text = "".join(texts)
        return without_pastes(_clean(text) if name == "user" else text)


def params_of(record: Record) -> Record:
    """Return a record's parameters. The oldest lines have no envelope around them."""
    return mapping(record.get("params", record))


def streamed_kind(update: Record) -> Streamed | None:
    """Return the kind of turn that an update is a chunk of, or None if it is no chunk."""
    return _CHUNKS.get(text_or_none(update.get("sessionUpdate")) or "")


def chunk_of(update: Record) -> Chunk:
    content = mapping(update.get("content"))
    meta = mapping(content.get("_meta"))
    if command := text_or_none(meta.get("bash_command")):
        return Chunk("!" + command, is_all=True)
    if shown := text_or_none(meta.get("displayText")):
        return Chunk(shown, is_all=True)
    return Chunk(text_or_none(content.get("text")) or "", is_all=False)


def _clean(prompt: str) -> str:
    prompt = _INJECTED.sub("", prompt).strip()
    wrapped = _USER_QUERY.match(prompt)
    return (wrapped[2] or wrapped[3] or "").strip() if wrapped else prompt
