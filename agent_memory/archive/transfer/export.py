"""`export`: writes history and knowledge together, salvaging them first if they are damaged."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from agent_memory.archive.transfer import records as history_records
from agent_memory.archive.damage import losses
from agent_memory.archive import subjects
from agent_memory.app.backup import check_target
from agent_memory.archive.backup_log import log_copy
from agent_memory.archive.integrity import damage_in_history_tables, damage_in_knowledge
from agent_memory.archive.damage.losses import DataLoss
from agent_memory.archive.damage.salvage import salvage_history
from agent_memory.archive.damage.salvage import salvage_knowledge
from agent_memory.core.errors import UserError
from agent_memory.core.text import to_json
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql, SqliteSql
from agent_memory.store.projects import hidden_projects
from pipeline.projects import ProjectTest
from sinks.history import History
from sinks.sqlite.files import atomic_path
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.pages import Pages
from sinks.sqlite.replacement import steady_pages


class Export:
    """One export of all that is readable and not `hidden`. Afterwards it says what was not."""

    def __init__(self, store: StoreContext, hidden: ProjectTest | None) -> None:
        self.damaged: list[Path] = []
        self.lost: list[DataLoss] = []
        self.warnings: list[str] = []
        self._store, self._hidden = store, hidden

    def write_file(self, target: Path, force: bool) -> None:
        if target.suffix in (".gz", ".zst", ".zip"):
            raise UserError(
                "An export is not compressed. Pipe it: agent-memory export | gzip > FILE"
            )
        check_target(target, force, self._store.home)
        with atomic_path(target) as partial:
            with partial.open("wb") as file:
                self.write(file)
            self.warnings += filter(None, [log_copy(self._store.home, target, "export")])

    def write(self, file: IO[bytes]) -> None:
        with self._history() as history:
            _write(history_records.records(history, self._hidden, self._note_damaged_turn), file)
        with self._knowledge() as sql:
            _write(subjects.records(sql, self._hidden), file)
        file.flush()

    def _note_damaged_turn(self, session: str, ref: str) -> None:
        if (path := self._store.home.history) not in self.damaged:
            self.damaged.append(path)
        self.lost.append(losses.lost_text(session, ref))

    @contextmanager
    def _history(self) -> Iterator[History]:
        path = self._store.home.history
        if not (path.exists() and damage_in_history_tables(path)):
            with self._store.reading() as history:
                yield history
            return
        with self._salvaging(path) as (pages, db):
            lost = losses.in_history(salvage_history(pages, db, lambda _: ()))
            hidden = history_records.hidden_sessions(history := SqliteHistory(db), self._hidden)
            self.lost += [loss for loss in lost if loss.session not in hidden]
            yield history

    @contextmanager
    def _knowledge(self) -> Iterator[Sql]:
        path = self._store.home.knowledge
        if not (path.exists() and damage_in_knowledge(path)):
            with self._store.knowledge.reading() as sql:
                yield sql
            return
        with self._salvaging(path) as (pages, db):
            lost = salvage_knowledge(pages, db)
            hidden = hidden_projects(sql := SqliteSql(db, self._store.clock), self._hidden)
            self.lost += [loss for loss in lost if loss.project not in hidden]
            yield sql

    @contextmanager
    def _salvaging(self, path: Path) -> Iterator[tuple[Pages, sqlite3.Connection]]:
        """Give the damaged pages, and a temporary database that not even a kill leaves behind."""
        self.damaged.append(path)
        self._store.storage.close()  # see `Pages`
        with (
            steady_pages(path, "DEFERRED") as (pages, _),
            closing(sqlite3.connect("", isolation_level=None)) as db,
        ):
            yield pages, db


def _write(records: Iterable[dict[str, object]], file: IO[bytes]) -> None:
    file.writelines(to_json(record).encode() + b"\n" for record in records)
