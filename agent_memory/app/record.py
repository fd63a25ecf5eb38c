"""`record`: stores a custom agent's lines as they arrive, under the same rules as capture."""

import io
import select
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import IO, Any

import anyio

from agent_memory.archive.transfer.intake import Outcome, handle_lines, redact_and_store
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.store.privacy import configured_policy
from pipeline.capture import QUEUE_BYTES
from pipeline.checkouts import Checkouts
from pipeline.clock import now
from pipeline.model import Batch, Session
from pipeline.privacy.policy import Origin, Verdict
from pipeline.projects import Projects
from pipeline.redaction import Redactor
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink
from sources.custom import read_line
from sources.lines import REPAIRED, Record
from sources.recorder import Recorder
from sources.tailer import BUFFER_BYTES


class Recording:
    """Stores the turns of one file, pipe or list of records.

    It holds nothing open between commits, so a pipe may outlive the config and even the store.
    """

    def __init__(self, home: Home, path: str = "") -> None:
        """Start a recording. `path` names its file, if it has one, for `capture.exclude_paths`."""
        self.outcome = Outcome()
        self.excluded: set[str] = set()
        self._home = home
        self._path = path
        self._on_problem: Callable[[str], None] = lambda _: None
        self._admitted: set[str] = set()
        self._directories: dict[str, str | None] = {}  # the store has none for an excluded session
        self._recorders: defaultdict[str, Recorder] = defaultdict(Recorder)
        self._waiting: dict[str, Session] = {}
        self._waiting_bytes = 0

    def read(self, file: io.FileIO, name: str, on_problem: Callable[[str], None]) -> None:
        """Store a file's or a pipe's lines until it ends. `name` is what problems call it.

        This commits whenever the writer pauses, so an interruption loses only what was being sent.
        """
        self._on_problem = on_problem
        lines: IO[bytes] = io.BufferedReader(_PauseReportingFile(file, self._commit), BUFFER_BYTES)
        for line in handle_lines(lines, name, self._queue):
            for problem in line.problems:
                # A repaired line is stored, so it is no reason for the app to try again.
                if not problem.endswith(REPAIRED):
                    self.outcome.problems.append(problem)
                on_problem(problem)
            self._waiting_bytes += line.size
            if self._waiting_bytes >= QUEUE_BYTES:
                self._commit()
        self._commit()

    def add(self, records: Iterable[Record]) -> None:
        """Store all of these records or, if one raises BadRecordError, none."""
        for record in records:
            self._queue(record)
        self._commit()

    def _queue(self, record: Record) -> None:
        line = read_line(record)
        named = line.session
        session = self._waiting.setdefault(named.id, Session(named.agent, named.native_id))
        line.add_to(session, self._recorders[named.id], now())

    def _commit(self) -> None:
        batches = [self._recorders[id].batch(session) for id, session in self._waiting.items()]
        self._waiting = {}
        self._waiting_bytes = 0
        if batches:
            anyio.run(self._store, batches)

    async def _store(self, batches: list[Batch]) -> None:
        config = load_config(self._home.config)
        checkouts = Checkouts()
        async with open_connection(self._home.history) as connection:
            sink = SqliteSink(connection)
            policy = configured_policy(self._home, config)
            projects = Projects(await sink.aliases())
            started_in = await sink.directories([batch.session.id for batch in batches])
            admitted = []
            for batch in batches:
                session = batch.session
                self._locate(session, started_in.get(session.id), projects)
                origin = Origin(session.project, session.cwd, session.id, self._path)
                verdict = policy.verdict(origin)
                if verdict == Verdict.ADMIT:
                    checkouts.place_effects(batch)
                    admitted.append(batch)
                    self._admitted.add(session.id)
                elif verdict == Verdict.HOLD:
                    if problem := self.outcome.note_held_back(origin):
                        self._on_problem(problem)
                else:
                    self.excluded.add(session.id)
            self.outcome.turns += await redact_and_store(
                admitted, Redactor(config.privacy.patterns), sink
            )
        self.outcome.sessions = len(self._admitted)

    def _locate(self, session: Session, stored_cwd: str | None, projects: Projects) -> None:
        """Set a session's directory and project, from the first directory that it ever named."""
        cwd = stored_cwd or self._directories.get(session.id) or session.cwd
        session.cwd = self._directories[session.id] = cwd
        if cwd:
            session.project, session.aliases = projects.resolve(cwd)


class _PauseReportingFile(io.RawIOBase):
    """A file that calls `on_pause` when a read is about to wait for the writer."""

    def __init__(self, file: io.FileIO, on_pause: Callable[[], None]) -> None:
        self._file = file
        self._on_pause = on_pause

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if not select.select([self._file], [], [], 0)[0]:
            self._on_pause()
            select.select([self._file], [], [])  # or a non-blocking pipe would seem to have ended
        return self._file.readinto(buffer)
