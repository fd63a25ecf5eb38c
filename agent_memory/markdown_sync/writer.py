"""Stores the memories that a Markdown entry becomes, and the row that records the entry."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from agent_memory.markdown_sync import tables
from agent_memory.markdown_sync.entries import HEADING_SEPARATOR, hash_text
from agent_memory.markdown_sync.states import Item
from agent_memory.markdown_sync.tables import HeldMemory, Holding, Row
from agent_memory.memory import tables as memory_tables
from agent_memory.memory.markdown import summary
from agent_memory.memory.model import Link, Memory, Type, folder_of
from agent_memory.memory.paths import file_name
from agent_memory.memory.service import Memories, Metadata
from agent_memory.store import change_log
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project

FOLDER = "synced"
ACTION = "sync"  # in a memory's history
_NAME_CHARS = 40
_BODIES_REMEMBERED = 20


class Writer:
    """Changes one entry's memories and its row, within the caller's transaction."""

    def __init__(self, sql: Sql, memories: Memories, project: str, item: Item) -> None:
        self._sql = sql
        self._memories = memories
        self._item = item
        self._entry = item.entry
        hashes = item.entry.hashes
        self._body = hashes.body
        self._row = item.row or Row(
            id=new_id(tables.ID_PREFIX), project=project, file=hashes.file, heading=hashes.heading
        )
        self._folder = f"{folder_of(project)}/{FOLDER}"

    def take_file(self) -> None:
        """Save the entry as a note, in place of the memories made from its earlier text."""
        item = self._item
        if item.note and item.note.memory_change in (None, "edited"):
            note = self._rewrite(item.note)
        else:
            title = (
                self._entry.heading.rpartition(HEADING_SEPARATOR)[2]
                or PurePosixPath(self._entry.file).stem
            )
            note = self._create(title, self._entry.text, "note")
        kept = [each for each in item.recorded if not each.memory_change]
        self._supersede(note.id, [each for each in item.held if each not in (item.note, *kept)])
        holdings = (self._holding(note, is_note=True), *(each.holding for each in kept))
        self._save(self._current_row()._replace(holdings=holdings, overruled=(), read=None))

    def keep_memory(self) -> None:
        """Leave the memories as they are, and record that the file's text was overruled."""
        row = self._row
        overruled = (*row.overruled, *filter(None, [row.body]), self._body)
        self._save(self._current_row()._replace(overruled=_latest_unique(overruled)))

    def follow(self) -> None:
        """Record that the entry has moved. Its note takes the new heading, unless edited."""
        row = self._current_row()
        note = self._item.note
        if note and not note.memory_change and note.holding.source == self._body:
            retitled = self._holding(self._rewrite(note), is_note=True)
            row = row._replace(holdings=tuple(retitled if h.is_note else h for h in row.holdings))
        self._save(row)

    def record(self, text: str, type: Type, known: HeldMemory | None) -> Memory:
        """Save a memory that an agent made from the entry, or set the type of `known`.

        `known` is one of the entry's memories that already has the same text.
        """
        if known and known.memory:
            memory = self._memories.edit(known.memory.id, str, Metadata(type), action=ACTION)
        else:
            memory = self._create(summary(text), text, type)
        others = [holding for holding in self._row.holdings if holding.memory != memory.id]
        self._save(self._row._replace(holdings=(*others, self._holding(memory, is_note=False))))
        return memory

    def finish(self) -> None:
        """Replace the note and any earlier records with the memories that an agent recorded."""
        item = self._item
        row = self._current_row()._replace(read=self._body)
        if successors := [each for each in item.recorded if each.memory_change in (None, "edited")]:
            former = [
                each for each in item.held if each not in item.recorded and not each.memory_change
            ]
            # The note says the same as they do. Superseded, it would return if they were forgotten.
            redundant = [
                each for each in former if each.holding.is_note and self._is_in_folder(each)
            ]
            for note in redundant:
                self._memories.delete(note.holding.memory)
            for successor in successors:
                self._supersede(successor.holding.memory, [h for h in former if h not in redundant])
            row = row._replace(holdings=tuple(h.holding for h in item.held if h not in former))
        self._save(row)

    def _create(self, title: str, text: str, type: Type) -> Memory:
        if shared := self._from_another_clone(text, type):
            return shared
        path = self._free_path(file_name(title.lower())[:_NAME_CHARS].strip(".-"))
        return self._memories.create(
            path, text, Metadata(type), origin=self._entry.file, action=ACTION
        )

    def _from_another_clone(self, text: str, type: Type) -> Memory | None:
        """Return the same memory if another machine has synced it, so it is not made twice."""
        where = f"""project = ? AND origin = ? AND type = ? AND {memory_tables.IS_CURRENT}
                    AND id IN ({change_log.REPLICATED_IDS}) AND summary = ?
                    AND NOT EXISTS (SELECT 1 FROM sync_ledger
                                    WHERE holdings LIKE '%' || memories.id || '%')"""
        if not change_log.is_anything_replicated(self._sql):
            return None
        text = self._memories.sanitize(text)
        parameters = self._row.project, self._entry.file, type, summary(text)
        alike = memory_tables.select(self._sql, where, *parameters)
        return next(
            (each for each in alike if memory_tables.latest(self._sql, each).text == text), None
        )

    def _free_path(self, name: str) -> str:
        """Return an unused path. A deleted memory's is avoided: its history would continue."""
        folder = self._folder
        for path in (f"{folder}/{name}.md", f"{folder}/{name}-{self._entry.id[:4]}.md"):
            is_allowed = self._memories.sanitize(path) == path  # a name may look like a secret
            if is_allowed and not self._memories.lookup(path, deleted=True):
                return path
        return f"{folder}/{new_id('entry')}.md"

    def _is_in_folder(self, held: HeldMemory) -> bool:
        """Return whether a memory is still in the synced folder. One moved out is kept."""
        return bool(held.memory and held.memory.path.startswith(f"{self._folder}/"))

    def _rewrite(self, note: HeldMemory) -> Memory:
        text = self._entry.text
        return self._memories.edit(note.holding.memory, lambda _: text, action=ACTION)

    def _supersede(self, successor: str, former: Sequence[HeldMemory]) -> None:
        current = [each.holding.memory for each in former if each.memory_change in (None, "edited")]
        if links := [Link("supersedes", id) for id in current]:
            self._memories.edit(successor, str, Metadata(links=links), action=ACTION)

    def _holding(self, memory: Memory, is_note: bool) -> Holding:
        written = hash_text(memory_tables.latest(self._sql, memory).text)
        return Holding(memory.id, self._body, written, is_note)

    def _current_row(self) -> Row:
        """Return the entry's row, with the hashes of the entry as it is now."""
        row = self._row._replace(**self._entry.hashes._asdict())
        if self._row.body == self._body:
            return row
        earlier = (*row.earlier, *filter(None, [self._row.body]))
        return row._replace(earlier=_latest_unique(earlier), checkout=self._item.checkout)

    def _save(self, row: Row) -> None:
        if row.file != self._row.file:
            for holding in row.holdings:
                tables.set_origin(self._sql, holding.memory, self._entry.file)
        if not self._item.row:
            record_project(self._sql, row.project, self._memories.caller.directory)
        tables.save(self._sql, row._replace(at=self._sql.now()))


def _latest_unique(bodies: Sequence[str]) -> tuple[str, ...]:
    """Return the most recent hashes, each once, oldest first."""
    return tuple(dict.fromkeys(reversed(bodies)))[:_BODIES_REMEMBERED][::-1]
