"""`Sync`: imports entries as notes, resolves conflicts, and stores what an agent records."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.markdown_sync.entries import Entry, hash_text, scan
from agent_memory.markdown_sync.states import MEMORY_CHANGES, PENDING, Comparison, Item, compare
from agent_memory.markdown_sync.writer import Writer
from agent_memory.memory.model import Memory, Type
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from pipeline.projects import checkout_of
from pipeline.redaction import Redactor
from pipeline.text import storable

ENTRIES_PER_COMMIT = 250
_PAUSE_SECONDS = 0.15  # between commits: a writer that waits for the lock tries it every 0.1
MAX_RECORDS = 20  # from one entry

Side = Literal["file", "memory"]


class EarlierRecord(NamedTuple):
    """A memory that an agent has recorded from an entry before."""

    type: Type
    text: str
    is_from_present_text: bool


class UnreadEntry(NamedTuple):
    """The next entry for an agent to record knowledge from."""

    entry: Entry
    earlier_records: list[EarlierRecord]
    remaining: int  # how many entries are unread, including this one


class Sync:
    """Compares and imports the caller's checkout, whose files it reads once.

    Every write is decided inside its transaction. So two syncs at once, or one that is killed and
    run again, make nothing twice.
    """

    def __init__(self, store: StoreContext, caller: Caller) -> None:
        if not (caller.directory and caller.project):
            raise UserError("`sync` reads a repository's files, so it has to be run in one.")
        self.memories = Memories(store, caller)
        self.root = Path(os.path.realpath(checkout_of(caller.directory) or caller.directory))
        self.patterns = store.config.sync.paths
        self._project = caller.project
        self._db = store.knowledge
        self.scan = scan(self.root, self.patterns, Redactor(store.config.privacy.patterns))

    def compare(self) -> Comparison:
        """Return the state of every entry, against memory as it is now."""
        with self._db.reading() as sql:
            return compare(sql, self._project, storable(str(self.root)), self.scan)

    def import_notes(self) -> dict[str, str]:
        """Import every pending entry, and return the state that each was in, by its id."""
        done: dict[str, str] = {}
        has_more = any(map(_needs_import, self.compare().items))
        while has_more:
            with self._db.writing() as sql:
                due = [
                    item
                    for item in self.compare().items
                    if _needs_import(item) and item.entry.id not in done
                ]
                for item in due[:ENTRIES_PER_COMMIT]:
                    self._import(sql, item)
                    done[item.entry.id] = item.state
            has_more = len(due) > ENTRIES_PER_COMMIT
            if has_more:
                time.sleep(_PAUSE_SECONDS)
        return {id: state for id, state in done.items() if state in PENDING}

    def next_unread(self) -> UnreadEntry | None:
        """Return the first entry that no agent has finished recording from, if there is one."""
        unread = [item for item in self.compare().items if item.is_unread]
        if not unread:
            return None
        item = unread[0]
        records = [
            EarlierRecord(held.memory.type, held.text, is_from_present_text=held in item.recorded)
            for held in item.held
            if held.memory and not held.holding.is_note and not held.memory_change
            if self.memories.visible([held.memory])
        ]
        return UnreadEntry(item.entry, earlier_records=records, remaining=len(unread))

    def resolve(self, ids: Sequence[str], keep: Side) -> None:
        """Keep the file's text or memory's for each of these entries.

        Keeping the file also brings back an entry whose memory was changed or deleted.
        """
        with self._db.writing() as sql:
            for item in self._find_items(ids):
                if keep == "memory":
                    self._keep_memory(sql, item)
                elif item.state == "forgotten" and not self.memories.caller.is_person:
                    raise UserError("Only the person brings back what they forgot.", "forbidden")
                elif item.state != "synced":
                    self._writer(sql, item).take_file()

    def record(self, id: str, text: str, type: Type) -> Memory:
        """Make a memory from part of an entry. The same text again gives the same memory."""
        text = self.memories.sanitize(text).strip()
        if not text:
            raise UserError("`text` is empty.")
        with self._db.writing() as sql:
            item = self._open_item(id)
            written = hash_text(text)
            records = [each for each in item.held if not each.holding.is_note]
            known = next((each for each in records if each.holding.written == written), None)
            if known and known.memory_change:
                raise UserError(
                    f"That was recorded before, and has been {known.memory_change} since."
                )
            if not known and len(item.recorded) >= MAX_RECORDS:
                raise UserError(f"At most {MAX_RECORDS} memories come from one entry.", "too_large")
            return self._writer(sql, item).record(text, type, known)

    def finish(self, id: str) -> None:
        """Mark an entry as read, once an agent has recorded all that it will, if anything."""
        with self._db.writing() as sql:
            item = self._open_item(id)
            if item.held and not item.recorded and item.state in PENDING:
                self._import(sql, item)  # or memory would go on saying what the file used to
                item = self._open_item(id)
            self._writer(sql, item).finish()

    def _import(self, sql: Sql, item: Item) -> None:
        writer = self._writer(sql, item)
        if item.state in ("new", "changed"):
            writer.take_file()
        else:
            writer.follow()

    def _keep_memory(self, sql: Sql, item: Item) -> None:
        if item.state == "conflict":
            self._writer(sql, item).keep_memory()
        elif item.state not in MEMORY_CHANGES:
            raise UserError(f"{item.entry.id} is not in conflict: it is {item.state}.")

    def _open_item(self, id: str) -> Item:
        [item] = self._find_items([id])
        if not item.is_open:
            raise UserError(f"Nothing is recorded from {id}, since its state is {item.state}.")
        return item

    def _find_items(self, ids: Sequence[str]) -> list[Item]:
        items = {item.entry.id: item for item in self.compare().items}
        if unknown := [id for id in ids if id not in items]:
            raise UserError(
                f"No entry has the id {unknown[0][:40]!r}. An id changes with the entry's text;"
                " sync's `status` gives the present ones.",
                "not_found",
            )
        return [items[id] for id in dict.fromkeys(ids)]

    def _writer(self, sql: Sql, item: Item) -> Writer:
        return Writer(sql, self.memories, self._project, item)


def _needs_import(item: Item) -> bool:
    """Return whether an import has to write anything for this entry.

    The row of an entry that memory has dropped is still kept up to date, or the entry would come
    back as a new one.
    """
    if item.state == "forgotten" and item.row and item.row.body != item.entry.hashes.body:
        return True
    return item.state in PENDING or (item.has_moved and item.state in (*MEMORY_CHANGES, "skipped"))
