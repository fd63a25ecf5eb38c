"""Stores the records of an export, under the privacy policy, redaction and `forget`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import IO

from agent_memory.archive import subjects
from agent_memory.archive.forget.stored_marks import save_stored_marks
from agent_memory.archive.transfer.intake import Outcome, handle_lines, redact_and_store
from agent_memory.archive.transfer.records import (
    FORMAT,
    VERSION,
    ForgottenRecord,
    SessionRecord,
    TurnRecord,
    parse_hash,
    parse_record,
)
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import SqliteDatabase
from agent_memory.store.privacy import configured_policy
from pipeline.capture import QUEUE_BYTES
from pipeline.errors import BadRecordError
from pipeline.model import Batch, Effect, Session, Turn
from pipeline.privacy.policy import Origin, Policy, Verdict
from pipeline.records import parse
from pipeline.redaction import Redactor
from pipeline.refs import parse_ref
from sinks.rows import ForgetRule
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.history import all_sessions
from sinks.sqlite.removal import forget
from sinks.sqlite.writer import SqliteSink
from sources.lines import Record

_SESSION_ID = re.compile(r"(?P<agent>[^:\s]+):(?P<native_id>.+)")


@dataclass
class ImportOutcome(Outcome):
    """What an import stored, with the knowledge as well as the turns."""

    knowledge: Counter[str] = field(default_factory=Counter)  # records that added, by type


async def import_history(
    file: IO[bytes], name: str, home: Home, config: Config, by: Caller
) -> ImportOutcome:
    """Merge an export into the store. `name` is what problems call the file.

    Importing again adds nothing, so an import that was interrupted is simply repeated.
    """
    with closing(connect(home.history)) as db, closing(SqliteDatabase(home.knowledge)) as knowledge:
        redactor = Redactor(config.privacy.patterns)
        importer = _Importer(
            policy=configured_policy(home, config),
            last_active={session.name: session.updated_at or 0 for session in all_sessions(db)},
            merge_knowledge=partial(subjects.merge, knowledge, redactor=redactor, by=by),
        )
        async with open_connection(home.history) as connection:
            sink = SqliteSink(connection)
            for batches in importer.read(file, name):
                importer.outcome.turns += await redact_and_store(batches, redactor, sink)
            await sink.end_sessions(importer.ended)
        with transaction(db):
            forget.store_rules(db, importer.forgotten)
    if importer.forgotten:
        save_stored_marks(home)
    return importer.outcome


class _Importer:
    """Reads one export: it merges knowledge at once, and gathers history for the caller."""

    def __init__(
        self, policy: Policy, last_active: dict[str, int], merge_knowledge: Callable[[Record], bool]
    ) -> None:
        self.outcome = ImportOutcome()
        self.ended: dict[str, int] = {}
        self.forgotten: list[ForgetRule] = []
        self._policy = policy
        self._last_active = last_active  # of each session that is already stored
        self._merge_knowledge = merge_knowledge
        self._sessions: dict[str, Session | None] = {}  # None for one that is left out
        self._batches: dict[str, Batch] = {}

    def read(self, file: IO[bytes], name: str) -> Iterator[list[Batch]]:
        """Yield the file's turns, about QUEUE_BYTES at a time."""
        has_header = False
        waiting_bytes = 0

        def handle(record: Record) -> None:
            nonlocal has_header
            if not has_header:
                _check_header(record, name)
                has_header = True
            self._add(record)

        for line in handle_lines(file, name, handle):
            if line.problems and not has_header:
                break
            self.outcome.problems += line.problems
            waiting_bytes += line.size
            if waiting_bytes >= QUEUE_BYTES:
                yield list(self._batches.values())
                self._batches = {}
                waiting_bytes = 0
        if not has_header:
            raise _not_an_export(name)
        yield list(self._batches.values())

    def _add(self, record: Record) -> None:
        match record.get("type"):
            case "header":
                pass
            case "session":
                self._add_session(parse_record(record, SessionRecord))
            case "turn":
                self._add_turn(parse_record(record, TurnRecord))
            case "forgotten":
                self._add_rule(parse_record(record, ForgottenRecord))
            case str(kind) if kind in subjects.RECORD_TYPES:
                self._add_knowledge(kind, record)
            case _:
                known = ["header", "session", "turn", "forgotten", *subjects.RECORD_TYPES]
                raise BadRecordError(f"`type` is not one of {', '.join(known)}")

    def _add_knowledge(self, kind: str, record: Record) -> None:
        location = parse(record, subjects.RecordLocation)
        if location.project and not self._admits(Origin(location.project, location.cwd)):
            return
        if self._merge_knowledge(record):
            self.outcome.knowledge[kind] += 1

    def _admits(self, origin: Origin) -> bool:
        verdict = self._policy.verdict(origin)
        if verdict == Verdict.HOLD:
            self.outcome.note_held_back(origin)
        return verdict == Verdict.ADMIT

    def _add_session(self, record: SessionRecord) -> None:
        id = _SESSION_ID.fullmatch(record.id)
        if not id:
            raise BadRecordError("`id` is not <runtime>:<native id>")
        parent_agent, _, parent = (record.parent or "").partition(":")
        session = Session(
            agent=id["agent"],
            native_id=id["native_id"],
            cwd=record.cwd,
            project=record.project,
            title=record.title,
            parent=parent or None,
            parent_agent=parent_agent or None,
            relation=record.relation,
        )
        if not self._admits_session(session):
            self._sessions[session.id] = None
            return
        updated_at = int(record.updated_at or 0)
        if updated_at <= self._last_active.get(session.id, -1):
            session = Session(session.agent, session.native_id)  # the stored details are newer
        if record.ended is True:
            self.ended[session.id] = updated_at
        self._sessions[session.id] = session
        self.outcome.sessions += 1

    def _admits_session(self, session: Session) -> bool:
        parent = session.parent_id or ""  # which an export has before its children
        if parent in self._sessions:
            if self._sessions[parent] is None:
                return False
            if not session.cwd:  # it runs where its parent does
                return self._admits(Origin(session.project))
        return self._admits(Origin(session.project, session.cwd, session.id))

    def _add_turn(self, record: TurnRecord) -> None:
        if record.session not in self._sessions:
            raise BadRecordError("`session` names no session record before it")
        ref = parse_ref(record.ref)
        key = parse_hash(record.key)
        if ref is None or key is None:
            raise BadRecordError("a turn needs a valid `ref` and `key`")
        session = self._sessions[record.session]
        if not session:
            return
        _session_tag, turn_ref = ref
        turn = Turn(
            key=key,
            kind=record.kind,
            text=record.text,
            at=int(record.at),
            branch=record.branch,
            positional=record.positional is True,
            failed=record.failed is True,
            abandoned=record.abandoned is True,
            inherited=record.inherited is True,
            call=parse_hash(record.call) or 0,
            ref=turn_ref,
            layout=record.layout(),
        )
        effects = [
            Effect(key, each.action, each.target, failed=each.failed, project=each.project)
            for each in record.effects
        ]
        self._batches.setdefault(record.session, Batch(session)).changes.extend([turn, *effects])

    def _add_rule(self, record: ForgottenRecord) -> None:
        rule = ForgetRule(
            session=record.session,
            project=record.project,
            key=parse_hash(record.key),
            digest=parse_hash(record.digest),
            since=None if record.since is None else int(record.since),
            until=None if record.until is None else int(record.until),
        )
        if not forget.is_portable(rule):
            raise BadRecordError("it needs a `session` or a `key`")
        if rule.session not in self._last_active:  # a session that is here stays, and goes on
            self.forgotten.append(rule)


def _check_header(record: Record, name: str) -> None:
    """Raise UserError unless this is the header of an export that this version reads."""
    if record.get("type") != "header" or record.get("format") != FORMAT:
        raise _not_an_export(name)
    if record.get("version") != VERSION:
        raise UserError(
            f"{name} is in format version {record.get('version')!r:.20}, and this agent-memory"
            f" reads version {VERSION}. Upgrade agent-memory. Nothing was imported."
        )


def _not_an_export(name: str) -> UserError:
    return UserError(f"{name} is not an export: it lacks the header that `export` writes first.")
