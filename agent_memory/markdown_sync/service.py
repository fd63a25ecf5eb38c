"""The rules of sync, for the command and the tool alike."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from agent_memory.core.errors import UserError
from agent_memory.markdown_sync.entries import hashed, scan
from agent_memory.markdown_sync.states import FATES, PENDING, Item, Survey, survey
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


class Sync:
    """Between memory and the caller's checkout, whose files it reads once.

    Every write is decided inside its transaction, so two at once, or one that is killed and run
    again, make nothing twice.
    """

    def __init__(self, store: StoreContext, caller: Caller) -> None:
        if not (caller.directory and caller.project):
            raise UserError("`sync` reads a repository's files, so it has to be run in one.")
        self.memories = Memories(store, caller)
        self.root = Path(os.path.realpath(checkout_of(caller.directory) or caller.directory))
        self.patterns = store.config.sync.paths
        self._project = caller.project
        self._db = store.knowledge
        self.found = scan(self.root, self.patterns, Redactor(store.config.privacy.patterns))

    def survey(self) -> Survey:
        with self._db.reading() as sql:
            return survey(sql, self._project, storable(str(self.root)), self.found)

    def import_notes(self) -> dict[str, str]:
        """Returns the state that each entry that it wrote was in, by id."""
        done: dict[str, str] = {}
        is_left = any(map(_is_due, self.survey().items))
        while is_left:
            with self._db.writing() as sql:
                due = [i for i in self.survey().items if _is_due(i) and i.entry.id not in done]
                for item in due[:ENTRIES_PER_COMMIT]:
                    self._import(sql, item)
                    done[item.entry.id] = item.state
            if is_left := len(due) > ENTRIES_PER_COMMIT:
                time.sleep(_PAUSE_SECONDS)
        return {id: state for id, state in done.items() if state in PENDING}

    def resolve(self, ids: Sequence[str], keep: Side) -> None:
        """Keeping the file also brings back an entry that memory has changed or dropped."""
        with self._db.writing() as sql:
            for item in self._items(ids):
                if keep == "memory":
                    self._keep_memory(sql, item)
                elif item.state == "forgotten" and not self.memories.caller.is_person:
                    raise UserError("Only the person brings back what they forgot.", "forbidden")
                elif item.state != "synced":
                    self._writer(sql, item).take_file()

    def record(self, id: str, text: str, type: Type) -> Memory:
        """One piece of knowledge from an entry. The same text again is the same memory."""
        if not (text := self.memories.cleaned(text).strip()):
            raise UserError("`text` is empty.")
        with self._db.writing() as sql:
            item, written = self._open(id), hashed(text)
            made = [each for each in item.held if not each.holding.is_note]
            known = next((each for each in made if each.holding.written == written), None)
            if known and known.fate:
                raise UserError(f"That was recorded before, and has been {known.fate} since.")
            if not known and len(item.recorded) >= MAX_RECORDS:
                raise UserError(f"At most {MAX_RECORDS} memories come from one entry.", "too_large")
            return self._writer(sql, item).record(text, type, known)

    def finish(self, id: str) -> None:
        """An agent has recorded all that it will from an entry, which may be nothing."""
        with self._db.writing() as sql:
            item = self._open(id)
            if item.held and not item.recorded and item.state in PENDING:
                self._import(sql, item)  # or memory would go on saying what the file used to
                item = self._open(id)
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
        elif item.state not in FATES:
            raise UserError(f"{item.entry.id} is not in conflict: it is {item.state}.")

    def _open(self, id: str) -> Item:
        [item] = self._items([id])
        if not item.is_open:
            raise UserError(f"Nothing is recorded from {id}, since its state is {item.state}.")
        return item

    def _items(self, ids: Sequence[str]) -> list[Item]:
        items = {item.entry.id: item for item in self.survey().items}
        if unknown := [id for id in ids if id not in items]:
            raise UserError(
                f"No entry has the id {unknown[0][:40]!r}. An id changes with the entry's text;"
                " sync's `status` gives the present ones.",
                "not_found",
            )
        return [items[id] for id in dict.fromkeys(ids)]

    def _writer(self, sql: Sql, item: Item) -> Writer:
        return Writer(sql, self.memories, self._project, item)


def _is_due(item: Item) -> bool:
    """An entry that memory has dropped is still followed, or it would come back as a new one."""
    if item.state == "forgotten" and item.row and item.row.body != item.entry.hashes.body:
        return True
    return item.state in PENDING or (item.has_moved and item.state in (*FATES, "skipped"))
