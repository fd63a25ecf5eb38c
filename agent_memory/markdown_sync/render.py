"""What sync tells people, programs and agents."""

from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import unified_diff
from itertools import groupby
from typing import Any, NamedTuple

from agent_memory.core.text import counted, one_line
from agent_memory.markdown_sync.service import Sync
from agent_memory.markdown_sync.states import FATES, PENDING, Item
from agent_memory.memory.model import Memory

UNSETTLED = (*PENDING, "conflict", "behind", *FATES)
_STATES = (*UNSETTLED, "synced", "skipped")
_DONE = {"new": "imported", "changed": "updated"}


class Line(NamedTuple):
    """Of one entry."""

    id: str
    file: str
    heading: str
    state: str
    memories: list[str]  # paths
    superseded_by: list[str]
    diff: str | None  # in a conflict, from memory to the file


class Report:
    def __init__(self, sync: Sync, found_as: Mapping[str, str] | None = None) -> None:
        """`found_as` is what an import has just returned."""
        self._sync = sync
        self._has_imported = found_as is not None
        items, missing = sync.survey()
        self.missing = sync.memories.visible(missing)
        self.lines = [self._line(item, (found_as or {}).get(item.entry.id)) for item in items]

    @property
    def retirable(self) -> list[Line]:
        return [line for line in self.lines if line.state in FATES]

    @property
    def retirable_files(self) -> list[str]:
        """Those of which memory has superseded every entry."""
        retirable = {line.id for line in self.retirable}
        return [file for file, ids in self._sync.found.files.items() if ids <= retirable]

    def as_json(self) -> dict[str, Any]:
        return {
            "root": str(self._sync.root),
            "counts": self._counts(),
            "entries": [line._asdict() for line in self.lines],
            "missing": [{"memory": each.path, "file": each.origin} for each in self.missing],
            "problems": [problem._asdict() for problem in self._sync.found.problems],
        }

    def summary(self) -> str:
        if not self.lines:
            places = ", ".join(self._sync.patterns) or "nothing"
            return one_line(
                f"No Markdown memory was found in {self._sync.root}. `sync.paths` in config.toml"
                f" says where to look: {places}."
            )
        files = counted(len(self._sync.found.files), "file")
        words = {"conflict": "in conflict", "synced": "unchanged"}
        counts = [(n, words.get(s) or self._word(s)) for s, n in self._counts().items() if n]
        states = ", ".join(f"{count:,} {word}" for count, word in counts)
        return f"{counted(len(self.lines), 'section')} in {files}: {states}."

    def details(self, *states: str) -> Iterator[str]:
        """The entries in those states, under their files. A diff is not yet safe to print."""
        chosen = (line for line in self.lines if line.state in states)
        for file, lines in groupby(chosen, lambda line: line.file):
            yield one_line(file)
            for line in lines:
                yield f"  {line.id}  {self._word(line.state):10}  {one_line(_described(line))}"
                yield from (f"      {each}" for each in (line.diff or "").splitlines())

    def retirement(self) -> Iterator[str]:
        yield from self.details(*FATES)
        yield from (one_line(f"All of {file} can go.") for file in self.retirable_files)

    def retirement_summary(self) -> str:
        if not self.retirable:
            return "Memory has superseded none of the files' sections."
        count = counted(len(self.retirable), "section")
        return f"Memory has superseded {count}, which the files can do without."

    def losses(self) -> Iterator[str]:
        for memory in self.missing:
            yield one_line(f"No longer in {memory.origin}, and kept: {memory.path}")

    def problems(self) -> Iterator[str]:
        return (
            one_line(f"Skipped {path}: it {error}") for path, error in self._sync.found.problems
        )

    def _word(self, state: str) -> str:
        return _DONE.get(state, state) if self._has_imported else state

    def _counts(self) -> dict[str, int]:
        counts = Counter(line.state for line in self.lines)
        return {state: counts[state] for state in _STATES}

    def _line(self, item: Item, found_as: str | None) -> Line:
        memories = self._sync.memories
        living = [h.memory for h in item.held if h.memory and h.fate != "deleted"]
        superseded = [h.memory for h in item.held if h.memory and h.fate == "superseded"]
        standings = memories.standings(superseded).values() if superseded else ()
        successors = [other for standing in standings for other in standing.superseded_by]
        diff = self._diff(item, successors) if item.state == "conflict" else None
        paths = [memory.path for memory in memories.visible(living)]
        entry, successor_paths = item.entry, [other.path for other in successors]
        state = found_as or item.state
        return Line(entry.id, entry.file, entry.heading, state, paths, successor_paths, diff)

    def _diff(self, item: Item, successors: list[Memory]) -> str:
        memories = self._sync.memories
        current = [h.memory for h in item.held if h.memory and h.fate in (None, "edited")]
        ours = "\n".join(memories.read(m.id).text for m in memories.visible(current) + successors)
        texts = ours.splitlines(), item.entry.text.splitlines()
        return "\n".join(unified_diff(*texts, "memory", "file", lineterm=""))


def _described(line: Line) -> str:
    heading = line.heading or "(no heading)"
    paths = () if line.state in PENDING else line.superseded_by or line.memories
    return f"{heading} (see {', '.join(paths)})" if paths else heading
