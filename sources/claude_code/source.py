"""Finds Claude Code's transcripts: a JSONL file per session or sub-agent, under `projects/`."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

from pipeline.model import Batch, Session, qualified_id
from pipeline.protocols import Transcript
from pipeline.text import digest
from sources.claude_code import embedded, wording
from sources.claude_code.parser import RecordParser
from sources.files import base_folder, walk
from sources.tailer import first_record, tail
from sources.values import from_rfc3339, text_or_none

_SUBAGENT = "agent-"
_SIDE_REQUESTS = ("agent-acompact-", "agent-aprompt_suggestion-")
# An earlier transcript of a session, which Claude Code renamed instead of overwriting it.
_SET_ASIDE = re.compile(r"\.orphaned-.*\.jsonl\Z|\.jsonl\.superseded-.*")
_SHORT_ID = re.compile(r"agent-\w{1,12}\.")


class ClaudeCode:
    """The source for Claude Code's transcripts."""

    runtime = "claude-code"
    version = 3
    variables = ("CLAUDE_CONFIG_DIR",)

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._bases = [base_folder(environ, "CLAUDE_CONFIG_DIR", ".claude"), *extra]

    def roots(self) -> list[Path]:
        return [base / "projects" for base in self._bases]

    def indexes(self) -> list[Path]:
        return []

    def discover(self) -> Iterator[Transcript]:
        unreadable: list[Transcript] = []
        files = defaultdict(list)
        for root in self.roots():
            for path in walk(root, 6, unreadable):
                *folders, name = path[len(str(root)) + 1 :].split(os.sep)
                name = _SET_ASIDE.sub(".jsonl", name)
                in_place = folders[1:] in ([], ["sessions"]) or name.startswith(_SUBAGENT)
                is_side_file = not folders or name.startswith((".", *_SIDE_REQUESTS))
                if in_place and name.endswith(".jsonl") and not is_side_file:
                    files[name.removesuffix(".jsonl").removeprefix(_SUBAGENT)].append(path)
        yield from unreadable
        for native_id, paths in files.items():
            paths.sort(key=_is_current)
            if len(paths) > 1 and _has_short_id(paths[0]):
                yield from _namesakes(native_id, paths)
            else:
                yield Transcript(native_id, paths[-1], tuple(paths))

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        session = Session(self.runtime, transcript.native_id)
        if os.path.basename(transcript.path).startswith(_SUBAGENT):
            session.relation = "subagent"
        files = transcript.files
        if _has_short_id(transcript.path):
            session.host = session.parent = next(filter(None, map(_owner, files)), None)
            session.has_namesakes = transcript.has_namesakes
        paths = sorted(files, key=_reading_order) if len(files) > 1 else files
        return tail(paths, state, lambda out, saved: RecordParser(session, out, saved))

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["claude", "--resume", transcript.native_id]]

    def recover(self, call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
        """Return the agent's messages in a stored call, and the person's in its stored result."""
        return embedded.recover(call, result, failed)

    def reclassify(self, text: str) -> bool:
        """Return whether a stored `user` turn is really machine text."""
        return wording.is_machine_text(text)


def _has_short_id(path: str) -> bool:
    """Return whether a file is a sub-agent's, with an id that another session may use too."""
    return bool(_SHORT_ID.match(os.path.basename(path)))


def _owner(path: str) -> str | None:
    """Return the id of the session that started a sub-agent."""
    return text_or_none(first_record(path, "sessionId").get("sessionId"))


def _namesakes(short_id: str, paths: list[str]) -> Iterator[Transcript]:
    """Yield a transcript for each session that has a sub-agent with this id.

    The oldest has the id as it is. A file that cannot be read, or is still empty, stands alone.
    """
    by_owner = defaultdict(list)
    started_at: dict[str, float] = {}
    for path in paths:
        try:
            owner, at = _owner(path), _reading_order(path)[1]
        except OSError:
            owner, at = None, math.inf
        owner = owner or f"{digest(os.fsencode(path)):x}"
        by_owner[owner].append(path)
        started_at[owner] = min(at, started_at.get(owner, at))
    oldest = min(by_owner, key=lambda owner: (started_at[owner], owner))
    for owner, files in by_owner.items():
        native_id = short_id if owner == oldest else qualified_id(short_id, owner)
        yield Transcript(native_id, files[-1], tuple(files), has_namesakes=len(by_owner) > 1)


def _is_current(path: str) -> bool:
    return not _SET_ASIDE.search(os.path.basename(path))


def _reading_order(path: str) -> tuple[bool, float]:
    """Put set-aside copies first, since they no longer grow, and otherwise the oldest first."""
    started_at = from_rfc3339(first_record(path, "timestamp").get("timestamp"))
    return _is_current(path), started_at or math.inf
