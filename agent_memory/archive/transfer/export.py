"""Writes history and knowledge as JSONL, salvaging them first if they are damaged."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from agent_memory.archive import subjects
from agent_memory.archive.damage import losses
from agent_memory.archive.damage.integrity import (
    damage_in_history_tables,
    damage_in_knowledge_tables,
)
from agent_memory.archive.damage.losses import DataLoss
from agent_memory.archive.damage.salvage import salvage_history, salvage_knowledge
from agent_memory.archive.forget.knowledge_marks import apply_marks
from agent_memory.archive.forget.pending_removals import apply_before_copying
from agent_memory.archive.hidden_sessions import hidden_sessions
from agent_memory.archive.transfer.records import FORMAT, VERSION, format_hash
from agent_memory.core.text import to_json
from agent_memory.core.times import rfc3339
from agent_memory.recall.prompts import prompts_from_parent
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql, SqliteSql
from agent_memory.store.projects import hidden_projects
from agent_memory.store.storage import catch_up_history
from pipeline.projects import ProjectTest
from sinks import rows
from sinks.calls import call_fields
from sinks.history import DAMAGED_TEXT, LOST_TEXT, History, ref_of
from sinks.sqlite.database import reading_unchanged, transaction
from sinks.sqlite.history import SqliteHistory, all_sessions, connection_of
from sinks.sqlite.removal import forget
from sinks.sqlite.removal.removal_log import RemovalLog, applied_size
from sinks.sqlite.repair.pages import Pages
from sinks.sqlite.repair.rebuild import rebuild_indexes
from sinks.sqlite.repair.replacement import locked_pages

_FLAGS = {
    "positional": rows.POSITIONAL,
    "failed": rows.FAILED,
    "abandoned": rows.ABANDONED,
    "inherited": rows.INHERITED,
}


class Export:
    """One export of all that is readable and not `hidden`.

    After `write`, `damaged` lists the damaged databases and `lost` what could not be read.
    """

    def __init__(self, store: StoreContext, hidden: ProjectTest | None) -> None:
        self.damaged: list[Path] = []
        self.lost: list[DataLoss] = []
        self.warnings: list[str] = []
        self._store = store
        self._hidden = hidden
        self._removals = RemovalLog(store.home.folder)

    def write(self, file: IO[bytes]) -> None:
        apply_before_copying(self._store.home)
        with self._open_history() as history:
            _write_lines(self._history_records(history), file)
        with self._open_knowledge() as sql:
            _write_lines(subjects.records(sql, self._hidden), file)
        file.flush()

    def _history_records(self, history: History) -> Iterator[dict[str, object]]:
        db = connection_of(history)
        left_out = hidden_sessions(history, self._hidden)
        yield {"type": "header", "format": FORMAT, "version": VERSION}
        for session in all_sessions(db):
            if session.name not in left_out:
                yield from self._session_records(history, session)
        for rule in filter(forget.is_portable, forget.stored_rules(db)):
            if rule.session in left_out:
                continue
            if not (self._hidden and rule.project and self._hidden(rule.project, None)):
                yield _forgotten_record(rule)

    def _session_records(
        self, history: History, session: rows.SessionRow
    ) -> Iterator[dict[str, object]]:
        """Yield the records of a session and its turns.

        A turn whose text is damaged or lost is left out, so that a good copy can be imported later.
        """
        turns = history.outline(session)
        if turns:
            yield _session_record(session)
        effects = _effects_by_turn(history, session)
        from_parent = prompts_from_parent(history, session)
        for turn, text in history.texts(turns):
            if text is DAMAGED_TEXT:
                self._note_damaged(self._store.home.history)
                self.lost.append(losses.lost_text(session.name, ref_of(session, turn)))
            elif text != LOST_TEXT:
                record = _turn_record(session, turn, text, effects.get(turn.id))
                yield record | {"from_parent": True} if turn.ref in from_parent else record

    def _note_damaged(self, path: Path) -> None:
        if path not in self.damaged:
            self.damaged.append(path)

    @contextmanager
    def _open_history(self) -> Iterator[History]:
        """Give the store's history or, if it is damaged, a salvaged copy."""
        path = self._store.home.history
        if not (path.exists() and damage_in_history_tables(path)):
            with self._store.reading() as history, reading_unchanged(connection_of(history), path):
                yield history
            return
        with self._open_for_salvage(path) as (pages, db):
            lost = losses.in_history(salvage_history(pages, db, read_again=lambda _: ()))
            if self._removals.is_ahead_of(db):
                rebuild_indexes(db)  # from which forgetting removes words
                catch_up_history(db, self._removals)
            history = SqliteHistory(db)
            hidden = hidden_sessions(history, self._hidden)
            self.lost += [loss for loss in lost if loss.session not in hidden]
            yield history

    @contextmanager
    def _open_knowledge(self) -> Iterator[Sql]:
        """Give the store's knowledge or, if it is damaged, a salvaged copy."""
        path = self._store.home.knowledge
        if not (path.exists() and damage_in_knowledge_tables(path)):
            with self._store.knowledge.reading() as sql:
                yield sql
            return
        with self._open_for_salvage(path) as (pages, db):
            lost = salvage_knowledge(pages, db)
            sql = SqliteSql(db, self._store.clock)
            if self._removals.is_ahead_of(db):
                records, _ = self._removals.read(applied_size(db))
                with self._removals.applying(), transaction(db):
                    apply_marks(sql, self._store.home, records)
            hidden = hidden_projects(sql, self._hidden)
            self.lost += [loss for loss in lost if loss.project not in hidden]
            yield sql

    @contextmanager
    def _open_for_salvage(self, path: Path) -> Iterator[tuple[Pages, sqlite3.Connection]]:
        """Give the damaged pages, and a temporary database that not even a kill leaves behind.

        Damage can have stopped a `forget`, which the caller must then finish in the copy.
        """
        self._note_damaged(path)
        self._store.storage.close()  # see `Pages`
        with (
            locked_pages(path, "DEFERRED") as (pages, _),
            closing(sqlite3.connect("", isolation_level=None)) as db,
        ):
            yield pages, db


def _session_record(session: rows.SessionRow) -> dict[str, object]:
    return {
        "type": "session",
        "id": session.name,
        "cwd": session.cwd,
        "project": session.project,
        "title": session.title or None,
        "parent": session.parent,
        "relation": session.relation,
        "updated_at": rfc3339(session.updated_at),
        "ended": bool(session.ended),
    }


def _turn_record(
    session: rows.SessionRow, turn: rows.TurnRow, text: str, effects: list[object] | None
) -> dict[str, object]:
    record: dict[str, object] = {
        "type": "turn",
        "session": session.name,
        "ref": ref_of(session, turn),
        "key": format_hash(turn.key),
        "kind": turn.kind,
        "at": rfc3339(turn.at),
        "branch": turn.branch or None,
    }
    record |= {name: True for name, flag in _FLAGS.items() if turn.flags & flag}
    if turn.call:
        record["call"] = format_hash(turn.call)
    if effects:
        record["effects"] = effects
    record |= call_fields(turn, text)
    record["text"] = text
    return record


def _forgotten_record(rule: rows.ForgetRule) -> dict[str, object]:
    return {
        "type": "forgotten",
        "session": rule.session,
        "project": rule.project,
        "key": format_hash(rule.key),
        "digest": format_hash(rule.digest),
        "since": rfc3339(rule.since),
        "until": rfc3339(rule.until),
    }


def _effects_by_turn(history: History, session: rows.SessionRow) -> dict[int, list[object]]:
    by_turn = defaultdict[int, list[object]](list)
    for effect in history.effects.of([session.id]):
        by_turn[effect.call.id].append(
            {
                "action": effect.action,
                "target": effect.target,
                "failed": effect.failed,
                "project": effect.project,
            }
        )
    return by_turn


def _write_lines(records: Iterable[dict[str, object]], file: IO[bytes]) -> None:
    file.writelines(to_json(record).encode() + b"\n" for record in records)
