"""Follows Claude Code's queue of prompts, to find those that no other record repeats.

A prompt typed while the agent works is written as an `enqueue`. It leaves the queue in one of
three ways. After `dequeue` it is written again as a prompt. After `popAll` it is back in the
editor, unsent. After `remove` the model has been given it, and only some versions write it again,
as an attachment. So a removed prompt is held until the conversation has moved on without a copy.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pipeline.text import digest
from sources.claude_code.wording import unwrap
from sources.lines import Record
from sources.values import block_texts, from_rfc3339

OPERATIONS = ("enqueue", "dequeue", "remove", "popAll")
_MAX_ENTRIES = 256
_MAX_RECORDS_IN_LINE = 8  # a damaged line may hold several


@dataclass(slots=True)
class Entry:
    """One queued prompt. Its text is read again from `offset` after a restart."""

    offset: int
    text_digest: int
    at: int
    number: int  # among those that were queued at the same time
    removed_at: int | None = None
    has_copy: bool = False


@dataclass(slots=True)
class PromptQueue:
    """The queue's saved state. Fields that start with an underscore are not saved."""

    entries: list[Entry] = field(default_factory=list)
    dequeued: int = 0  # how many have left whose prompts have not been seen yet
    last_at: int = 0
    last_offset: int = 0
    last_number: int = 0
    _texts: dict[int, str] = field(default_factory=dict)

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "PromptQueue":
        queue = cls(**saved)
        queue.entries = [Entry(**each) for each in saved.get("entries", ())]
        return queue

    def resume(self, reread: Callable[[int], Iterator[Record]]) -> None:
        """Read the text of each entry again."""
        for entry in self.entries:
            for record in islice(reread(entry.offset), _MAX_RECORDS_IN_LINE):
                if digest(text := _text_of(record)) == entry.text_digest:
                    self._texts[entry.text_digest] = text
                    break

    def apply(self, record: Record, offset: int) -> None:
        """Apply the operation in a `queue-operation` record."""
        operation, text = record["operation"], _text_of(record)
        at = from_rfc3339(record.get("timestamp")) or 0
        waiting = [each for each in self.entries if each.removed_at is None]
        named = [each for each in waiting if each.text_digest == digest(text)]
        if operation == "enqueue":
            self._enqueue(text, at, offset)
        elif operation == "dequeue":
            self.dequeued = min(self.dequeued + 1, len(waiting))
        elif operation == "popAll":
            self._drop(named[:1] or waiting)
        elif removed := named if text else waiting[self.dequeued :]:
            if record.get("reason") in (None, "absorbed_mid_turn") and not removed[0].has_copy:
                removed[0].removed_at = at
            else:
                self._drop(removed[:1])

    def _enqueue(self, text: str, at: int, offset: int) -> None:
        # An offset that goes back is in another file, which may be a copy of this one.
        is_simultaneous = at == self.last_at and offset > self.last_offset
        self.last_number = self.last_number + 1 if is_simultaneous else 0
        self.last_at, self.last_offset = at, offset
        self.entries.append(Entry(offset, digest(text), at, self.last_number))
        self._texts[digest(text)] = text
        self._drop(self.entries[:-_MAX_ENTRIES])

    def note_attachment(self, text: str) -> None:
        """Note an attachment that repeats a prompt, before or after its `remove`."""
        text_digest = digest(unwrap(text))
        same = [e for e in self.entries if e.text_digest == text_digest and not e.has_copy]
        # Pasted text may be abbreviated in the queue, and whole in the copy.
        for entry in (same or [e for e in self.entries if e.removed_at is not None])[:1]:
            entry.has_copy = True
            if entry.removed_at is not None:
                self._drop([entry])

    def note_prompt(self, text: str, at: int | None) -> None:
        """Note a `user` record's text, which may repeat one prompt or join several."""
        text_digest = digest(unwrap(text))
        same = [each for each in self.entries if each.text_digest == text_digest][:1]
        waiting = [each for each in self.entries if each.removed_at is None]
        if self.dequeued:
            delivered = [each for each in waiting if each.text_digest == text_digest][:1]
            delivered = delivered or waiting[: self.dequeued]
            self.dequeued -= len(delivered) or self.dequeued
            self._drop(delivered)
        elif same:
            self._drop(same)
        else:  # it did not have to wait, so those before it were lost when Claude Code ended
            self._drop([each for each in waiting if each.at < (at or 0)])

    def take_given(self, at: int | None) -> list[tuple[Entry, str]]:
        """Remove and return the prompts that the model had been given by this time, with no copy.

        Times are compared because queue records are written ahead of the conversation's.
        """
        given = [
            (each, self._texts.get(each.text_digest, ""))
            for each in self.entries
            if each.removed_at is not None and (at is None or each.removed_at <= at)
        ]
        self._drop([entry for entry, _ in given])
        return given

    def _drop(self, entries: list[Entry]) -> None:
        for entry in list(entries):
            self.entries.remove(entry)
            if all(each.text_digest != entry.text_digest for each in self.entries):
                self._texts.pop(entry.text_digest, None)
        self.dequeued = min(self.dequeued, len(self.entries))


def _text_of(record: Record) -> str:
    return "\n".join(filter(None, map(unwrap, block_texts(record.get("content")))))
