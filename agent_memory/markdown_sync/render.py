"""Renders the state of a repository's Markdown memory, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import unified_diff
from itertools import groupby
from typing import Any, NamedTuple

from agent_memory.core.text import format_count, one_line
from agent_memory.markdown_sync.service import Sync, UnreadEntry
from agent_memory.markdown_sync.states import MEMORY_CHANGES, PENDING, Item
from agent_memory.memory.model import Memory

OUT_OF_SYNC = (*PENDING, "conflict", "behind", *MEMORY_CHANGES)
_STATES = (*OUT_OF_SYNC, "synced", "skipped")
_AFTER_IMPORT = {"new": "imported", "changed": "updated"}


class EntryStatus(NamedTuple):
    """One entry's line in a report."""

    id: str
    file: str
    heading: str
    state: str
    memories: list[str]  # paths
    superseded_by: list[str]
    diff: str | None  # in a conflict, from memory to the file


class Report:
    """The state of every entry, at the time that the report is made."""

    def __init__(self, sync: Sync, imported: Mapping[str, str] | None = None) -> None:
        """`imported` is what `Sync.import_notes` has just returned, if it was run."""
        self._sync = sync
        self._has_imported = imported is not None
        items, missing = sync.compare()
        self.missing = sync.memories.visible(missing)
        self.lines = [self._line(item, (imported or {}).get(item.entry.id)) for item in items]

    @property
    def has_conflicts(self) -> bool:
        return any(line.state == "conflict" for line in self.lines)

    @property
    def has_problems(self) -> bool:
        """Whether any file was skipped."""
        return bool(self._sync.scan.problems)

    @property
    def retirable(self) -> list[EntryStatus]:
        """The entries that memory has superseded, which can be removed from the files."""
        return [line for line in self.lines if line.state in MEMORY_CHANGES]

    @property
    def retirable_files(self) -> list[str]:
        """The files in which memory has superseded every entry."""
        retirable = {line.id for line in self.retirable}
        return [file for file, ids in self._sync.scan.files.items() if ids <= retirable]

    def as_json(self) -> dict[str, Any]:
        return {
            "root": str(self._sync.root),
            "counts": self._counts(),
            "entries": [line._asdict() for line in self.lines],
            "missing": [{"memory": each.path, "file": each.origin} for each in self.missing],
            "problems": [problem._asdict() for problem in self._sync.scan.problems],
        }

    def summary(self) -> str:
        """Return one sentence that counts the entries in each state."""
        if not self.lines:
            places = ", ".join(self._sync.patterns) or "nothing"
            return one_line(
                f"No Markdown memory was found in {self._sync.root}. `sync.paths` in config.toml"
                f" says where to look: {places}."
            )
        files = format_count(len(self._sync.scan.files), "file")
        words = {"conflict": "in conflict", "synced": "unchanged"}
        states = ", ".join(
            f"{count:,} {words.get(state) or self._state_word(state)}"
            for state, count in self._counts().items()
            if count
        )
        return f"{format_count(len(self.lines), 'section')} in {files}: {states}."

    def details(self, *states: str) -> Iterator[str]:
        """Yield the entries in these states, under their files.

        A diff may hold control characters, which the caller must escape.
        """
        chosen = (line for line in self.lines if line.state in states)
        for file, lines in groupby(chosen, lambda line: line.file):
            yield one_line(file)
            for line in lines:
                yield f"  {line.id}  {self._state_word(line.state):10}  {one_line(_describe(line))}"
                yield from (f"      {each}" for each in (line.diff or "").splitlines())

    def retirement(self) -> Iterator[str]:
        """Yield the entries that can be removed, and then the files that can be."""
        yield from self.details(*MEMORY_CHANGES)
        yield from (one_line(f"All of {file} can go.") for file in self.retirable_files)

    def retirement_summary(self) -> str:
        if not self.retirable:
            return "Memory has superseded none of the files' sections."
        count = format_count(len(self.retirable), "section")
        return f"Memory has superseded {count}, which the files can do without."

    def missing_lines(self) -> Iterator[str]:
        """Yield a line for each memory whose entry is no longer in the files."""
        for memory in self.missing:
            yield one_line(f"No longer in {memory.origin}, and kept: {memory.path}")

    def problems(self) -> Iterator[str]:
        """Yield a line for each file that was skipped."""
        return (one_line(f"Skipped {path}: it {error}") for path, error in self._sync.scan.problems)

    def _state_word(self, state: str) -> str:
        return _AFTER_IMPORT.get(state, state) if self._has_imported else state

    def _counts(self) -> dict[str, int]:
        counts = Counter(line.state for line in self.lines)
        return {state: counts[state] for state in _STATES}

    def _line(self, item: Item, state_before_import: str | None) -> EntryStatus:
        memories = self._sync.memories
        undeleted = [
            held.memory for held in item.held if held.memory and held.memory_change != "deleted"
        ]
        superseded = [
            held.memory for held in item.held if held.memory and held.memory_change == "superseded"
        ]
        link_statuses = memories.link_statuses(superseded).values() if superseded else ()
        successors = [other for link_status in link_statuses for other in link_status.superseded_by]
        diff = self._diff(item, successors) if item.state == "conflict" else None
        return EntryStatus(
            id=item.entry.id,
            file=item.entry.file,
            heading=item.entry.heading,
            state=state_before_import or item.state,
            memories=[memory.path for memory in memories.visible(undeleted)],
            superseded_by=[successor.path for successor in successors],
            diff=diff,
        )

    def _diff(self, item: Item, successors: list[Memory]) -> str:
        memories = self._sync.memories
        current = [
            held.memory
            for held in item.held
            if held.memory and held.memory_change in (None, "edited")
        ]
        texts = [memories.read(each.id).text for each in memories.visible(current) + successors]
        memory_lines = "\n".join(texts).splitlines()
        file_lines = item.entry.text.splitlines()
        return "\n".join(unified_diff(memory_lines, file_lines, "memory", "file", lineterm=""))


def unread_entry_lines(unread: UnreadEntry) -> list[str]:
    """Return an entry's text for an agent to read, with what was recorded from it before."""
    lines = [one_line(f"From {unread.entry.file}:"), unread.entry.text]
    for record in unread.earlier_records:
        when = "already" if record.is_from_present_text else "from its earlier text"
        lines.append(f"Recorded {when} ({record.type}): {record.text}")
    return lines


def _describe(line: EntryStatus) -> str:
    heading = line.heading or "(no heading)"
    paths = () if line.state in PENDING else line.superseded_by or line.memories
    return f"{heading} (see {', '.join(paths)})" if paths else heading
