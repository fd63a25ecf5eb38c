"""`repair`: builds a sound database in place of each damaged one, and keeps the original."""

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import anyio
from msgspec.structs import replace

from agent_memory.app.ingest import new_pass
from agent_memory.archive.backup_log import CopyKind, log_copy
from agent_memory.archive.damage import losses
from agent_memory.archive.damage.integrity import damage_in_history, damage_in_knowledge, spaces_of
from agent_memory.archive.damage.losses import DataLoss
from agent_memory.archive.damage.salvage import salvage_history, salvage_knowledge
from agent_memory.core import store_files
from agent_memory.core.config import Config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.times import local_time
from agent_memory.ingest.factory import configured_sources
from agent_memory.ingest.single_pass import POLL_SECONDS
from agent_memory.ingest.watcher_status import running_watcher
from agent_memory.runtime import locks
from pipeline.clock import now
from pipeline.model import Batch, Turn
from pipeline.redaction import Redactor
from pipeline.redaction.batches import redact_batches
from pipeline.redaction.repeats import Fingerprint, Repeats, fingerprint
from sinks.errors import StoreError
from sinks.sqlite.database import connect, open_unchanged
from sinks.sqlite.files import atomic_path
from sinks.sqlite.redaction.fingerprints import fingerprint_key, stored_fingerprints
from sinks.sqlite.repair.pages import Pages
from sinks.sqlite.repair.rebuild import HistoryLosses, rebuild_indexes
from sinks.sqlite.repair.replacement import replacing

# Given the new database and a test of a transcript's id, yields turns with their sessions' ids.
_ReadAgain = Callable[[sqlite3.Connection, Callable[[str], bool]], Iterable[tuple[str, Turn]]]


@dataclass
class RepairReport:
    """The report on one database that was damaged and has been replaced."""

    path: Path
    problem: str
    original: Path  # where the damaged file is kept
    lost: list[DataLoss] = field(default_factory=list)
    read_again: int = 0  # turns that came back from the agents' files
    warnings: list[str] = field(default_factory=list)


def repair_store(home: Home, config: Config) -> Iterator[RepairReport]:
    """Repair the store's databases one by one. Those that are sound are not changed."""
    for store in [home, *spaces_of(home)]:
        if store.knowledge.exists() and (problem := damage_in_knowledge(store.knowledge)):
            yield _repair_knowledge(home, store.knowledge, problem)
        if store.history.exists() and (problem := damage_in_history(store.history)):
            if store is home:
                yield _repair_own_history(home, config, problem)
            else:
                report, lost = _repair_history(home, store.history, problem, lambda *_: ())
                report.lost += losses.in_history(lost)
                yield report


def _repair_knowledge(home: Home, path: Path, problem: str) -> RepairReport:
    report = RepairReport(path, problem, _name_for_original(path))
    with _rebuilding(home, report, "knowledge", damage_in_knowledge) as (pages, db):
        report.lost += salvage_knowledge(pages, db)
    return report


def _repair_history(
    home: Home, path: Path, problem: str, read_again: _ReadAgain
) -> tuple[RepairReport, HistoryLosses]:
    report = RepairReport(path, problem, _name_for_original(path))
    with _rebuilding(home, report, "history", damage_in_history) as (pages, db):
        lost = salvage_history(pages, db, partial(read_again, db))
        rebuild_indexes(db)
    report.read_again = lost.texts_read_again
    return report, lost


def _repair_own_history(home: Home, config: Config, problem: str) -> RepairReport:
    """Repair this machine's history, and then capture the turns that it lost, if it lost any."""
    with _no_pass_running(home):
        read_again = partial(_read_again, home, config)
        report, lost = _repair_history(home, home.history, problem, read_again)
    if lost.turns or lost.descriptions or lost.rows:
        try:
            anyio.run(new_pass(home, config).capture)
        except EXPECTED_ERRORS as error:
            later = "Lost turns will be read again by the next `agent-memory ingest`"
            report.warnings.append(f"{later}, since this failed: {error_message(error, home)}")
        with closing(connect(home.history)) as db:
            report.read_again += _deduct_captured(db, lost)
    report.lost += losses.in_history(lost)
    return report


def _deduct_captured(db: sqlite3.Connection, lost: HistoryLosses) -> int:
    """Take what has been captured again off the losses, and return the number of turns."""
    sql = """SELECT name, count(*) FROM turns JOIN sessions ON sessions.id = session
             WHERE turns.id > ? GROUP BY name"""
    recovered = lost.turns & Counter(dict(db.execute(sql, (lost.last_turn,))))
    lost.turns -= recovered
    read = {id for (id,) in db.execute("SELECT id FROM cursors WHERE signature != ''")}
    lost.descriptions = [name for name in lost.descriptions if name not in read]
    return recovered.total()


@contextmanager
def _rebuilding(
    home: Home, report: RepairReport, kind: CopyKind, damage_in: Callable[[Path], str | None]
) -> Iterator[tuple[Pages, sqlite3.Connection]]:
    """Give the damaged pages and a database to fill, which takes their place if it is sound."""
    with replacing(report.path) as replacement:
        with closing(open_unchanged(replacement.partial)) as db:
            db.execute("PRAGMA secure_delete = ON")
            yield replacement.pages, db
            db.execute("PRAGMA journal_mode = WAL")
        if problem := damage_in(replacement.partial):
            raise StoreError(
                f"{report.path} could not be repaired, and was not changed: {problem}."
                " `agent-memory export` saves what is readable."
            )
        with atomic_path(report.original) as original:
            replacement.pages.copy_to(original)
            if warning := log_copy(home, report.original, kind):
                report.warnings.append(warning)
        replacement.install()


@contextmanager
def _no_pass_running(home: Home) -> Iterator[None]:
    """Wait for a single pass of capture to end. A watcher notices the new file by itself."""
    with locks.Lock(home.folder / store_files.INGEST_LOCK) as lock:
        while not (lock.take() or running_watcher(home)):
            time.sleep(POLL_SECONDS)
        yield


def _name_for_original(path: Path) -> Path:
    """Return an unused name under which to keep a damaged file."""
    stem = f"{path.name}.damaged-{local_time(now(), '%Y%m%d-%H%M%S')}"
    names = (path.with_name(f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    return next(name for name in names if not name.exists())


def _read_again(
    home: Home, config: Config, db: sqlite3.Connection, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[str, Turn]]:
    """Yield the redacted turns of the wanted transcripts, each with its session's id."""
    redactor = Redactor(config.privacy.patterns)
    key = fingerprint_key(home.history)
    for source in configured_sources(config):
        for transcript in source.discover():
            if transcript.error or not is_wanted(f"{source.runtime}:{transcript.native_id}"):
                continue
            by_session = defaultdict(list)
            with suppress(Exception):  # as in capture, one unreadable file stops nothing else
                for batch in source.read(transcript, None):
                    redact_batches([batch], redactor)
                    by_session[batch.session.id].append(batch)
            for name, batches in by_session.items():
                for turn in _without_repeats(batches, stored_fingerprints(db, name), key):
                    yield name, turn


def _without_repeats(batches: list[Batch], stored: set[Fingerprint], key: bytes) -> Iterator[Turn]:
    """Yield a session's turns in each form that they may have been stored in.

    The stored fingerprints may be damaged, and the transcript may name values that are not stored.
    """
    named = {fingerprint(secret, key) for batch in batches for secret in batch.secrets}
    candidates = [Repeats(stored, key), Repeats(stored | named, key)]
    for batch in batches:
        for turn in batch.turns:
            for text in {repeats.redact(turn.text) for repeats in candidates}:
                yield replace(turn, text=text)
