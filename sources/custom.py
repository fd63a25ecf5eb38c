"""Reads any app's sessions from JSONL files, in the format of docs/guide/custom-agents.md."""

import os
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.errors import BadRecordError
from pipeline.kinds import Kind
from pipeline.model import Batch, Effect, Session
from pipeline.protocols import Transcript
from pipeline.text import digest
from sources.files import modified_time, walk
from sources.lines import Record
from sources.recorder import Recorder
from sources.tailer import Parser, tail

FORMAT_VERSION = 1
INBOX = "inbox"
AGENT_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
OTHER_SESSION = "skipped: not the file's first session; give each its own file, or use `record`"
_INBOX_DEPTH = 3


class Custom:
    """The source for the inbox, and for other folders of custom agents' files."""

    runtime = "custom"
    version = 3
    variables = ()

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._roots = [Path(environ["AGENT_MEMORY_HOME"], INBOX), *extra]

    def roots(self) -> list[Path]:
        return self._roots

    def indexes(self) -> list[Path]:
        return []

    def discover(self) -> Iterator[Transcript]:
        """List the files. Each is known by its path, since only its lines name its session."""
        unreadable: list[Transcript] = []
        paths = (path for root in self._roots for path in walk(root, _INBOX_DEPTH, unreadable))
        for path in dict.fromkeys(paths):
            if path.endswith(".jsonl") and not os.path.basename(path).startswith("."):
                yield Transcript(path, path, (path,))
        yield from unreadable

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        placeholder = Session(
            self.runtime, transcript.native_id
        )  # until a line says whose file it is
        modified_at = modified_time(transcript.path)

        def parser(out: Recorder, saved: dict[str, Any]) -> _Parser:
            return _Parser(placeholder, out, _State(**saved), modified_at)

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
        """Record this turn in `out`, and update `session` with what the line says about it."""
        reported = self.session
        if reported.cwd and not session.cwd:
            session.cwd = reported.cwd
        session.title = reported.title or session.title
        if reported.parent and reported.parent != reported.native_id:
            session.parent, session.relation = reported.parent, "subagent"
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
    """Return the turn that a decoded line describes. Raises BadRecordError.

    Keys that the format does not have are ignored.
    """
    from sources.custom_format import parse_record  # it needs the registry of sources

    return parse_record(record)


@dataclass(slots=True)
class _State:
    session: str = ""  # the id of the one that the file holds
    has_cwd: bool = False


class _Parser(Parser):
    state: _State

    def __init__(
        self, placeholder: Session, out: Recorder, state: _State, modified_at: int
    ) -> None:
        agent, _, native_id = state.session.partition(":")
        super().__init__(Session(agent, native_id) if agent else placeholder, out)
        self.state = state
        self.modified_at = modified_at

    def feed(self, record: Record) -> None:
        try:
            line = read_line(record)
        except BadRecordError as error:
            self.out.skipped[error.reason] += 1
            return
        state, reported = self.state, line.session
        if not state.session:
            # The file's name may have been another session's, whose directory this must not take.
            state.session, self.session = (
                reported.id,
                Session(reported.agent, reported.native_id, cwd=""),
            )
        if reported.id != state.session:
            self.out.skipped[OTHER_SESSION] += 1
            return
        if state.has_cwd:
            reported.cwd = None
        state.has_cwd |= bool(reported.cwd)
        line.add_to(self.session, self.out, self.modified_at)
