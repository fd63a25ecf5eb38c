"""The use cases of `sync`, which imports a repository's Markdown memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from agent_memory.app.team_sync import Notify, synced_with_notice
from agent_memory.code.attachments import attach_to_code
from agent_memory.markdown_sync.render import Report
from agent_memory.markdown_sync.service import Side, Sync, UnreadEntry
from agent_memory.memory.model import Memory, Type
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext


class RecordedMemory(NamedTuple):
    """A memory that an agent made from an entry."""

    memory: Memory
    anchor_sentence: str  # says what code it was attached to; empty if none


class SyncActions:
    """What a caller can do with the Markdown memory of their repository.

    Each action fetches the team's changes first and sends its own afterwards. If that fails,
    `notify` is given a sentence that says why.
    """

    def __init__(self, store: StoreContext, caller: Caller, notify: Notify) -> None:
        self._store = store
        self._caller = caller
        self._notify = notify

    def status(self) -> Report:
        """Compare the files with memory, and write nothing."""
        with self._open_sync() as sync:
            return Report(sync)

    def import_notes(self) -> Report:
        """Make or update a note for each section that is new, changed or moved."""
        with self._open_sync() as sync:
            return Report(sync, imported=sync.import_notes())

    def resolve(self, ids: Sequence[str], keep: Side) -> Report:
        """Keep the file's text or memory's for each of these entries."""
        with self._open_sync() as sync:
            sync.resolve(ids, keep)
            return Report(sync)

    def next_entry(self, finished_id: str | None = None) -> UnreadEntry | Report:
        """Return the next entry for an agent to read, or a report if none is left.

        `finished_id` is an entry that the agent has finished with, which is first marked as read.
        """
        with self._open_sync() as sync:
            if finished_id is not None:
                sync.finish(finished_id)
            return sync.next_unread() or Report(sync)

    def record(self, id: str, text: str, type: Type, code_refs: Sequence[str]) -> RecordedMemory:
        """Make a memory from an entry and attach it to some code, in one transaction."""
        with (
            self._open_sync() as sync,
            attach_to_code(self._store, self._caller, code_refs) as attach,
        ):
            memory = sync.record(id, text, type)
            return RecordedMemory(memory, anchor_sentence=attach(memory.id))

    @contextmanager
    def _open_sync(self) -> Iterator[Sync]:
        with synced_with_notice(self._store, self._notify):
            yield Sync(self._store, self._caller)
