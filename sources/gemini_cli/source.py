"""Finds Gemini's sessions, and the directories that they ran in."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from pipeline.text import storable
from sources.files import base_folder, read_json_object, walk
from sources.gemini_cli.edits import EditParser
from sources.gemini_cli.wording import WORDING
from sources.subagents import is_short, namesakes
from sources.tailer import tail
from sources.values import directory_or_none, mapping

HEAD_BYTES = 4096

_CHAT = re.compile(r"([^/]+)/chats/(?:[^/]+/([^./][^/]*)|(session-[^/]*))\.jsonl?")
_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([\w.-]+)"')
_SHA256 = re.compile("[0-9a-f]{64}")


class _Chat(NamedTuple):
    """One file of a session."""

    path: str
    name: str  # less its extension; those of one session sort by time
    project: str  # its folder's name
    cwd: str

    @property
    def recency(self) -> tuple[bool, bool]:
        """A rank that is higher for newer layouts.

        Gemini moves to a newer layout by copying, and leaves the old file behind.
        """
        return self.path.endswith(".jsonl"), not _SHA256.fullmatch(self.project)


class GeminiCli:
    """The source for Gemini CLI's chat logs."""

    runtime = "gemini-cli"
    version = 3
    variables = ("GEMINI_CLI_HOME",)

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        home = base_folder(environ, "GEMINI_CLI_HOME", "")
        # The second is where it writes from inside its sandbox on macOS.
        self._bases = [home / ".gemini", home / ".cache/.gemini", *extra]
        self._ids: dict[str, str] = {}  # by path, so that a watcher opens each file for it once

    def roots(self) -> list[Path]:
        return [base / "tmp" for base in self._bases]

    def indexes(self) -> list[Path]:
        return [base / "projects.json" for base in self._bases]

    def discover(self) -> Iterator[Transcript]:
        unreadable: list[Transcript] = []
        by_id: dict[str, dict[str, _Chat]] = defaultdict(dict)  # and then by path
        ids = {}
        for chat in (chat for base in self._bases for chat in _chats(base, unreadable)):
            try:
                native_id = self._ids.get(chat.path) or _native_id(chat)
            except OSError as error:
                unreadable.append(Transcript(chat.path, chat.path, error=error))
                continue
            if native_id:
                ids[chat.path] = native_id
                by_id[native_id][chat.path] = chat
        self._ids = ids
        yield from unreadable
        for name, chats in by_id.items():
            apart = namesakes(name, chats, _parent)
            for native_id, paths in apart.items():
                yield _transcript(native_id, [chats[path] for path in paths], len(apart) > 1)

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        session = Session(self.runtime, transcript.native_id, transcript.revision or None)
        if parent := _parent(transcript.path):
            session.parent, session.relation = parent, "subagent"
            if transcript.has_namesakes or is_short(transcript.native_id):
                session.host, session.has_namesakes = parent, transcript.has_namesakes
        return tail(transcript.files, state, lambda out, saved: EditParser(session, out, saved))

    def recover(self, call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
        """Return the agent's messages in a stored call, and the person's in its stored result."""
        return WORDING.recover(call, result, failed)

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["gemini", "--resume", transcript.native_id]]


def _transcript(native_id: str, copies: list[_Chat], has_namesakes: bool) -> Transcript:
    """Return a session's transcript, with the newest layout of each of its files."""
    by_name: dict[str, _Chat] = {}
    for chat in copies:
        if chat.recency > by_name.setdefault(chat.name, chat).recency:
            by_name[chat.name] = chat
    chats = [by_name[name] for name in sorted(by_name)]
    paths = tuple(chat.path for chat in chats)
    # The directory is the revision, since an old session's may become known later.
    return Transcript(native_id, paths[-1], paths, chats[-1].cwd, has_namesakes=has_namesakes)


def _chats(base: Path, unreadable: list[Transcript]) -> Iterator[_Chat]:
    root = base / "tmp"
    directories: dict[str, str] | None = None
    for path in walk(root, 3, unreadable):
        if found := _CHAT.fullmatch(path, len(str(root)) + 1):
            directories = _directories(base) if directories is None else directories
            yield _Chat(path, found[2] or found[3], found[1], directories.get(found[1], ""))


def _directories(base: Path) -> dict[str, str]:
    """Return project directories by the name of their folder under `tmp/`.

    That name is a slug, or in older versions the path's hash.
    """
    projects: dict[str, str] = {}
    trusted: list[str] = []
    with suppress(OSError):
        listed = mapping(read_json_object(base / "projects.json").get("projects"))
        projects = {str(slug): path for path, slug in listed.items() if directory_or_none(path)}
        trusted = list(read_json_object(base / "trustedFolders.json"))
    for marker in base.glob("tmp/*/.project_root"):
        with suppress(OSError):
            if directory := directory_or_none(marker.read_text("utf-8-sig", "replace").strip()):
                projects[marker.parent.name] = directory
    known = [*trusted, *projects.values()]
    return {hashlib.sha256(each.encode()).hexdigest(): each for each in known} | projects


def _native_id(chat: _Chat) -> str | None:
    """Return a file's session id, or None while its header is being written.

    A file that has lost its header goes by its name.
    """
    with suppress(FileNotFoundError), open(chat.path, "rb") as file:
        head = file.read(HEAD_BYTES)
        if found := _SESSION_ID.search(head):
            return found[1].decode()
        if len(head) == HEAD_BYTES or b'"content"' in head:
            return chat.name
    return None


def _parent(path: str) -> str | None:
    folder = os.path.basename(os.path.dirname(path))
    return None if folder == "chats" else storable(folder)
