"""Any app's sessions, in a JSONL format of our own. docs/custom-agents.md defines it."""

import os
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.errors import BadRecordError
from pipeline.kinds import KINDS, Kind
from pipeline.model import Batch, Effect, Session
from pipeline.protocols import Transcript
from pipeline.text import digest
from sources.fields import choice_field, flag_field, text_field, time_field
from sources.files import modified_time, walk
from sources.lines import Record
from sources.recorder import Recorder
from sources.tailer import Parser, tail

FORMAT_VERSION = 1
INBOX = "inbox"
MAX_ID = 200
AGENT_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
OTHER_SESSION = "skipped: not the file's first session; give each its own file, or use `record`"
_INBOX_DEPTH = 3


class Custom:
    runtime = "custom"
    version = 2
    variables = ()

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._roots = [Path(environ["AGENT_MEMORY_HOME"], INBOX), *extra]

    def roots(self) -> list[Path]:
        return self._roots

    def indexes(self) -> list[Path]:
        return []

    def discover(self) -> Iterator[Transcript]:
        """A file is known by its path, since only its lines say which session it holds."""
        unreadable: list[Transcript] = []
        paths = (path for root in self._roots for path in walk(root, _INBOX_DEPTH, unreadable))
        for path in dict.fromkeys(paths):
            if path.endswith(".jsonl") and not os.path.basename(path).startswith("."):
                yield Transcript(path, path, (path,))
        yield from unreadable

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        nobody = Session(self.runtime, transcript.native_id)  # until a line says whose file it is
        modified_at = modified_time(transcript.path)

        def parser(out: Recorder, saved: dict[str, Any]) -> _Parser:
            return _Parser(nobody, out, _State(**saved), modified_at)

        with closing(tail(transcript.files, state, parser)) as batches:
            # A file is never the whole session, so what it lacks has not been undone.
            yield from (replace(batch, restart=False) for batch in batches)

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return []


@dataclass(frozen=True, slots=True)
class Line:
    """One turn, and what it says about its session."""

    session: Session
    id: str
    kind: Kind
    text: str  # for a call, the tool's name
    arguments: Any
    call: str
    failed: bool
    files: list[str]
    at: int | None
    branch: str | None

    def add_to(self, session: Session, out: Recorder, default_time: int) -> None:
        told = self.session
        if told.cwd and not session.cwd:
            session.cwd = told.cwd
        session.title = told.title or session.title
        if told.parent and told.parent != told.native_id:
            session.parent, session.relation = told.parent, "subagent"
        out.at, out.branch = self.at or default_time, self.branch
        key = self._key(self.kind, self.id)
        if self.kind == "tool_call":
            out.add_call(key, self.call, self.text, self.arguments)
        elif self.kind == "tool_result":
            out.add_result(key, self.call, self.text, self.failed)
        else:
            out.add(key, self.kind, self.text)
        out.changes += [Effect(self._key("tool_call", self.call), "edit", f) for f in self.files]

    def _key(self, kind: Kind, id: str) -> int:
        # Apps count from 1, and turns with one key are copies of each other in any session.
        return digest(f"{self.session.id}\n{kind}\n{id}")


def read_line(record: Record) -> Line:
    """Raises BadRecordError. Keys that the format does not have are ignored."""
    _check_version(record.get("v"))
    session = Session(
        _agent(record),
        _id(record, "session"),
        _cwd(record),
        title=text_field(record, "title"),
        parent=_optional_id(record, "parent"),
    )
    id, kind = _id(record, "id"), choice_field(record, "kind", KINDS)
    needed = "tool" if kind == "tool_call" else "text"
    if (text := text_field(record, needed)) is None:
        raise BadRecordError(f"`{needed}` is missing")
    return Line(
        session,
        id,
        kind,
        text,
        record.get("arguments"),
        (kind == "tool_result" and _optional_id(record, "call")) or id,
        bool(flag_field(record, "failed")),
        _files(record, kind),
        time_field(record, "at"),
        text_field(record, "branch") or None,
    )


def _check_version(version: Any) -> None:
    if type(version) is not int or version < 1:
        raise BadRecordError(f'`v` is not a format version, as in "v": {FORMAT_VERSION}')
    if version > FORMAT_VERSION:
        raise BadRecordError(
            f"`v` is newer than format version {FORMAT_VERSION}; upgrade agent-memory"
        )


def _agent(record: Record) -> str:
    from sources.registry import SOURCES  # which imports this module

    name = text_field(record, "agent") or ""
    if not AGENT_NAME.fullmatch(name):
        raise BadRecordError("`agent` is not 1 to 40 of a-z, 0-9, - and _, starting with a letter")
    if name in SOURCES:
        raise BadRecordError("`agent` is the name of a built-in runtime; use your app's own")
    return name


def _id(record: Record, name: str) -> str:
    if (id := _optional_id(record, name)) is None:
        raise BadRecordError(f"`{name}` is missing")
    return id


def _optional_id(record: Record, name: str) -> str | None:
    if (value := record.get(name)) is None:
        return None
    id = str(value) if type(value) in (str, int) else ""
    if not 0 < len(id) <= MAX_ID or not id.isprintable() or id != id.strip():
        raise BadRecordError(
            f"`{name}` is not an integer, or 1 to {MAX_ID} printable characters"
            " with no space at either end"
        )
    return id


def _cwd(record: Record) -> str | None:
    cwd = text_field(record, "cwd")
    if cwd and (not os.path.isabs(cwd) or "\0" in cwd):
        raise BadRecordError("`cwd` is not an absolute path")
    return os.path.normpath(cwd) if cwd else None


def _files(record: Record, kind: Kind) -> list[str]:
    if (files := record.get("files")) is None:
        return []
    if not isinstance(files, list) or not all(file and isinstance(file, str) for file in files):
        raise BadRecordError("`files` is not a list of paths")
    if files and kind not in ("tool_call", "tool_result"):
        raise BadRecordError("`files` belongs on a tool_call or a tool_result")
    return files


@dataclass(slots=True)
class _State:
    session: str = ""  # the id of the one that the file holds
    has_cwd: bool = False


class _Parser(Parser):
    state: _State

    def __init__(self, nobody: Session, out: Recorder, state: _State, modified_at: int) -> None:
        agent, _, native_id = state.session.partition(":")
        super().__init__(Session(agent, native_id) if agent else nobody, out)
        self.state = state
        self.modified_at = modified_at

    def feed(self, record: Record) -> None:
        try:
            line = read_line(record)
        except BadRecordError as error:
            self.out.skipped[error.reason] += 1
            return
        state, told = self.state, line.session
        if not state.session:
            # The file's name may have been another session's, whose directory this must not take.
            state.session, self.session = told.id, Session(told.agent, told.native_id, cwd="")
        if told.id != state.session:
            self.out.skipped[OTHER_SESSION] += 1
            return
        if state.has_cwd:
            told.cwd = None
        state.has_cwd |= bool(told.cwd)
        line.add_to(self.session, self.out, self.modified_at)
