"""Finds Cursor's transcripts, and the directory that each belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

from pipeline.discovery import file_signature
from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sources.cursor.messages import MessageParser
from sources.cursor.plain import read_plain
from sources.files import home_folder, modified_time, read_json_object, size_of, subfolders, walk
from sources.subagents import is_short, namesakes
from sources.tailer import tail
from sources.values import directory_or_none

_TRANSCRIPTS = "/agent-transcripts/"
_TRUSTED = "/.workspace-trusted"
_LAYOUT = re.compile(
    r"(?:(?P<parent>[^/]+)/subagents/|(?P<folder>[^/]+)/)?(?P<id>[^/.][^/]*)\.(?:jsonl|txt)"
)
_NOT_ALPHANUMERIC = re.compile("[^A-Za-z0-9]")


class Cursor:
    """The source for Cursor's transcripts."""

    runtime = "cursor"
    version = 3
    variables = ()

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._bases = [home_folder(environ) / ".cursor", *extra]

    def roots(self) -> list[Path]:
        return [base / "projects" for base in self._bases]

    def indexes(self) -> list[Path]:
        return []

    def discover(self) -> Iterator[Transcript]:
        unreadable: list[Transcript] = []
        copies, trust = defaultdict(list), defaultdict(list)
        for root in self.roots():
            for project in subfolders(root, unreadable):
                trusted = file_signature(project + _TRUSTED)
                for path in walk(project + _TRANSCRIPTS, 2, unreadable):
                    if found := _layout(path):
                        copies[found["id"]].append(path)
                        trust[found["id"]].append(trusted)
        yield from unreadable
        for name, named in copies.items():
            apart = namesakes(name, named, _parent_folder)
            for native_id, paths in apart.items():
                path, revision = _best_copy(paths), repr(trust[name])
                yield Transcript(
                    native_id, path, tuple(paths), revision, has_namesakes=len(apart) > 1
                )

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        """Read from the start every time, since Cursor may rewrite any part of a file."""
        path = _best_copy(transcript.files)  # another copy may have grown since the discovery
        workspaces = map(_workspace, dict.fromkeys([path, *transcript.files]))
        session = Session(self.runtime, transcript.native_id, next(filter(None, workspaces), None))
        if parent := next(filter(None, map(_parent_folder, transcript.files)), None):
            session.parent, session.relation = parent, "subagent"
            if transcript.has_namesakes or is_short(transcript.native_id):
                session.host, session.has_namesakes = parent, transcript.has_namesakes
        modified_at = modified_time(path)
        if path.endswith(".txt"):
            return read_plain(path, session, modified_at)
        return tail([path], None, lambda out, _: MessageParser(session, out, modified_at))

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["agent", "--resume", transcript.native_id]]


def _layout(path: str) -> re.Match[str] | None:
    found = _LAYOUT.fullmatch(path.rpartition(_TRANSCRIPTS)[2])
    return found if found and found["folder"] in (None, found["id"]) else None


def _parent_folder(path: str) -> str | None:
    """Return a sub-agent's parent. A chat's own id under its `subagents/` is only a copy of it."""
    found = _layout(path)
    return found["parent"] if found and found["parent"] != found["id"] else None


def _best_copy(copies: Sequence[str]) -> str:
    """Choose among a chat's files: not empty, in the newer format, in its own place, largest."""

    def rank(path: str) -> tuple[bool, bool, bool, int]:
        size = size_of(path)
        return size > 0, path.endswith(".jsonl"), Path(path).parent.name != "subagents", size

    return max(copies, key=rank) if len(copies) > 1 else copies[0]


def _workspace(path: str) -> str | None:
    project = path.rpartition(_TRANSCRIPTS)[0]
    if trusted := directory_or_none(read_json_object(project + _TRUSTED).get("workspacePath")):
        return trusted
    matches = {os.path.realpath(each): each for each in _folders_named(os.path.basename(project))}
    return matches.popitem()[1] if len(matches) == 1 else None


def _folders_named(slug: str, within: str = "/") -> Iterator[str]:
    """Yield the existing folders that have this slug.

    A slug cannot be decoded, so this follows every folder that could lead to it.
    """
    for folder in subfolders(within, []):
        spellings = _slugs(folder)
        if slug in spellings:
            yield folder
        # A link that adds nothing to the slug could be followed round for ever.
        may_loop = spellings[1] == _slugs(within)[1] and os.path.islink(folder)
        if not may_loop and any(f"{slug}-".startswith(f"{each}-") for each in spellings):
            yield from _folders_named(slug, folder)


def _slugs(folder: str) -> tuple[str, str]:
    """Return a folder's two slugs: with a dash for each symbol, and with one for each run."""
    words = _NOT_ALPHANUMERIC.split(folder[1:])
    return "-".join(words), "-".join(filter(None, words))
