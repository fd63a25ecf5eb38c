"""Reads Antigravity's summaries and history, for each conversation's directory and title."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import orjson

from pipeline.clock import MINUTE
from pipeline.protocols import Transcript
from pipeline.text import digest
from sources.databases import FileCache, files_of, unreadable_transcript
from sources.files import records_in
from sources.snapshot import Columns, optional, snapshot
from sources.values import block_texts, directory_or_none, from_epoch, text_or_none

_COLUMNS = ("conversation_id", "workspace_uris", "title", "parent_conversation_id", "nesting_depth")


class Entry(NamedTuple):
    """What the indexes say about one conversation."""

    cwd: str | None = None
    title: str | None = None
    parent: str | None = None
    is_nested: bool = False


@dataclass(slots=True)
class _Index:
    """What one file holds."""

    entries: dict[str, Entry] = field(default_factory=dict)
    # A first prompt names no conversation. By its digest: when and where it was typed.
    openings: dict[int, list[tuple[int, str]]] = field(default_factory=lambda: defaultdict(list))
    size: int = 0  # in rows or prompts


class Indexes:
    """The summary databases and prompt histories, cached until they change."""

    def __init__(self, bases: Sequence[Path]) -> None:
        self._databases = [base / "conversation_summaries.db" for base in bases]
        self._histories = [base / "history.jsonl" for base in bases]
        self._cache = FileCache(_read)
        self._indexes = {path: _Index() for path in (*self._databases, *self._histories)}

    def files(self) -> list[Path]:
        return [*(file for each in self._databases for file in files_of(each)), *self._histories]

    def refresh(self) -> list[Transcript]:
        """Read the files that changed, and return those that could not be read.

        An unreadable file keeps its earlier entries.
        """
        unreadable = []
        for path in self._indexes:
            try:
                self._indexes[path] = self._cache.get(path) or _Index()
            except (OSError, sqlite3.Error) as error:
                unreadable.append(unreadable_transcript(path, error))
        return unreadable

    def entry(self, native_id: str | None) -> Entry:
        """Return what is known of a conversation. The summaries take priority over the history."""
        found = [i.entries[native_id] for i in self._indexes.values() if native_id in i.entries]
        cwd = next((entry.cwd for entry in found if entry.cwd), None)
        return found[0]._replace(cwd=cwd) if found else Entry()

    def revision(self, native_id: str) -> str:
        """Return a value that changes when the indexes may know more about a conversation."""
        if (entry := self.entry(native_id)).cwd:
            return repr(entry)
        return repr((entry, [index.size for index in self._indexes.values()]))

    def typed_in(self, prompt: int, at: int) -> str | None:
        """Return the directory in which a first prompt was typed, if only one matches."""
        typed = (
            each for index in self._indexes.values() for each in index.openings.get(prompt, ())
        )
        folders = {folder for when, folder in typed if abs(when - at) <= MINUTE}
        return folders.pop() if len(folders) == 1 else None


def _read(path: Path) -> _Index:
    return _read_summaries(path) if path.suffix == ".db" else _read_history(path)


def _read_summaries(database: Path) -> _Index:
    with snapshot(str(database), _summaries) as copy:
        rows = copy.execute("SELECT * FROM summaries").fetchall()
    return _Index(
        {
            str(id): Entry(_folder(uris), text_or_none(title), text_or_none(parent), bool(depth))
            for id, uris, title, parent, depth in rows
        },
        size=len(rows),
    )


def _summaries(columns: Columns) -> dict[str, str]:
    has = columns("conversation_summaries")
    wanted = ", ".join(f"{optional(has, name)} AS {name}" for name in _COLUMNS)
    source = "FROM live.conversation_summaries" if has else "WHERE 0"  # a new file has no table yet
    return {"summaries": f"SELECT {wanted} {source}"}


def _folder(uris: Any) -> str | None:
    try:
        places = [urlsplit(uri) for uri in block_texts(orjson.loads(uris))]
    except ValueError:
        return None
    paths = (unquote(place.path) for place in places if place.scheme == "file")
    return next(filter(directory_or_none, paths), None)


def _read_history(path: Path) -> _Index:
    index = _Index()
    for prompt in records_in(path):
        if folder := directory_or_none(prompt.get("workspace")):
            index.size += 1
            if id := text_or_none(prompt.get("conversationId")):
                index.entries.setdefault(id, Entry(folder))
            elif at := from_epoch(prompt.get("timestamp")):
                index.openings[digest(str(prompt.get("display")).strip())].append((at, folder))
    return index
