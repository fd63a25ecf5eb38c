"""From an app's own lines to the store as they arrive, by the way that captured turns take."""

import io
import select
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import IO, Any

import anyio

from agent_memory.archive.transfer.intake import Outcome
from agent_memory.archive.transfer.intake import store
from agent_memory.archive.transfer.intake import take_lines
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
    """Holds nothing open between commits, so a pipe may outlive the config and even the store."""

    def __init__(self, home: Home, path: str = "") -> None:
        """`path` is that of the file, if there is one, for `capture.exclude_paths`."""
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
        """Commits whenever the writer pauses, so an interruption loses only what it was sending."""
        self._on_problem = on_problem
        lines: IO[bytes] = io.BufferedReader(_Pausing(file, self._commit), BUFFER_BYTES)
        for size, problems in take_lines(lines, name, self._take):
            # A repaired line is stored, so it is no reason for the app to try again.
            self.outcome.problems += [each for each in problems if not each.endswith(REPAIRED)]
            for problem in problems:
                on_problem(problem)
            self._waiting_bytes += size
            if self._waiting_bytes >= QUEUE_BYTES:
                self._commit()
        self._commit()

    def add(self, records: Iterable[Record]) -> None:
        """All of them or, if one raises BadRecordError, none."""
        for record in records:
            self._take(record)
        self._commit()

    def _take(self, record: Record) -> None:
        line = read_line(record)
        told = line.session
        session = self._waiting.setdefault(told.id, Session(told.agent, told.native_id))
        line.add_to(session, self._recorders[told.id], now())

    def _commit(self) -> None:
        batches = [self._recorders[id].batch(session) for id, session in self._waiting.items()]
        self._waiting, self._waiting_bytes = {}, 0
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
                if (verdict := policy.verdict(origin)) == Verdict.ADMIT:
                    checkouts.place_effects(batch)
                    admitted.append(batch)
                    self._admitted.add(session.id)
                elif verdict == Verdict.HOLD:
                    if problem := self.outcome.hold(origin):
                        self._on_problem(problem)
                else:
                    self.excluded.add(session.id)
            self.outcome.turns += await store(admitted, Redactor(config.privacy.patterns), sink)
        self.outcome.sessions = len(self._admitted)

    def _locate(self, session: Session, stored_cwd: str | None, projects: Projects) -> None:
        """A session belongs to the first directory that it named."""
        cwd = stored_cwd or self._directories.get(session.id) or session.cwd
        session.cwd = self._directories[session.id] = cwd
        if cwd:
            session.project, session.aliases = projects.resolve(cwd)


class _Pausing(io.RawIOBase):
    """Says when a read is about to wait for the writer."""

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
