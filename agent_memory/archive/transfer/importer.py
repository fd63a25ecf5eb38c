"""Stores the records of an export, under the privacy policy, redaction and `forget`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import IO, get_args

from agent_memory.archive import subjects
from agent_memory.archive.transfer.records import FLAGS
from agent_memory.archive.transfer.records import FORMAT
from agent_memory.archive.transfer.records import VERSION
from agent_memory.archive.transfer.intake import Outcome
from agent_memory.archive.transfer.intake import store
from agent_memory.archive.transfer.intake import take_lines
from agent_memory.archive.forget.stored_marks import save_stored_marks
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import SqliteDatabase
from agent_memory.store.privacy import configured_policy
from pipeline.capture import QUEUE_BYTES
from pipeline.errors import BadRecordError
from pipeline.kinds import KINDS, Action, Relation
from pipeline.model import Batch, Change, Effect, Session, Turn
from pipeline.privacy.policy import Origin, Policy, Verdict
from pipeline.redaction import Redactor
from pipeline.refs import parse_ref
from sinks.rows import ForgetRule
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.forget import particular, remember
from sinks.sqlite.history import all_sessions
from sinks.sqlite.writer import SqliteSink
from sources.fields import choice_field, flag_field, text_field, time_field
from sources.lines import Record

_SESSION_ID = re.compile(r"([^:\s]+):(.+)")
_HASH = re.compile(r"[0-7][0-9a-f]{15}")


@dataclass
class Imported(Outcome):
    knowledge: Counter[str] = field(default_factory=Counter)  # records that added, by type


async def import_history(
    file: IO[bytes], name: str, home: Home, config: Config, by: Caller
) -> Imported:
    """Importing again adds nothing, so an import that was interrupted is simply repeated."""
    with closing(connect(home.history)) as db, closing(SqliteDatabase(home.knowledge)) as knowledge:
        redactor = Redactor(config.privacy.patterns)
        held = {each.name: each.updated_at or 0 for each in all_sessions(db)}
        policy = configured_policy(home, config)
        importer = _Importer(policy, held, lambda r: subjects.merge(knowledge, r, redactor, by))
        async with open_connection(home.history) as connection:
            sink = SqliteSink(connection)
            for batches in importer.read(file, name):
                importer.outcome.turns += await store(batches, redactor, sink)
            await sink.end_sessions(importer.ended)
        with transaction(db):
            remember(db, importer.forgotten)
    if importer.forgotten:
        save_stored_marks(home)
    return importer.outcome


class _Importer:
    def __init__(
        self, policy: Policy, held: dict[str, int], merge: Callable[[Record], bool]
    ) -> None:
        self.outcome = Imported()
        self.ended: dict[str, int] = {}
        self.forgotten: list[ForgetRule] = []
        self._held = held  # when each stored session was last active
        self._merge = merge  # a record of knowledge
        self._policy = policy
        self._sessions: dict[str, Session | None] = {}  # None if it is left out
        self._batches: dict[str, Batch] = {}

    def read(self, file: IO[bytes], name: str) -> Iterator[list[Batch]]:
        has_header, waiting = False, 0

        def take(record: Record) -> None:
            nonlocal has_header
            has_header = has_header or _check_header(record, name)
            self._take(record)

        for size, problems in take_lines(file, name, take):
            if problems and not has_header:
                break
            self.outcome.problems += problems
            if (waiting := waiting + size) >= QUEUE_BYTES:
                yield list(self._batches.values())
                self._batches, waiting = {}, 0
        if not has_header:
            _check_header({}, name)
        yield list(self._batches.values())

    def _take(self, record: Record) -> None:
        kind = record.get("type")
        if kind == "session":
            self._session(record)
        elif kind == "turn":
            self._turn(record)
        elif kind == "forgotten":
            self._rule(record)
        elif isinstance(kind, str) and kind in subjects.RECORD_TYPES:
            self._knowledge(kind, record)
        elif kind != "header":
            known = ", ".join(["header", "session", "turn", "forgotten", *subjects.RECORD_TYPES])
            raise BadRecordError(f"`type` is not one of {known}")

    def _knowledge(self, kind: str, record: Record) -> None:
        origin = Origin(text_field(record, "project"), text_field(record, "cwd"))
        if (not origin.project or self._admits(origin)) and self._merge(record):
            self.outcome.knowledge[kind] += 1

    def _admits(self, origin: Origin) -> bool:
        if (verdict := self._policy.verdict(origin)) == Verdict.HOLD:
            self.outcome.hold(origin)
        return verdict == Verdict.ADMIT

    def _session(self, record: Record) -> None:
        id = _SESSION_ID.fullmatch(text_field(record, "id") or "")
        if not id:
            raise BadRecordError("`id` is not <runtime>:<native id>")
        session = Session(
            id[1], id[2], text_field(record, "cwd"), title=text_field(record, "title")
        )
        session.project = text_field(record, "project")
        session.parent = (text_field(record, "parent") or "").partition(":")[2] or None
        session.relation = choice_field(record, "relation", (None, *get_args(Relation)))
        updated_at = time_field(record, "updated_at") or 0
        parent = f"{session.agent}:{session.parent}"  # which an export has before its children
        is_of_excluded = parent in self._sessions and self._sessions[parent] is None
        origin = Origin(session.project, session.cwd, session.id)
        if parent in self._sessions and not session.cwd:
            origin = Origin(session.project)  # it runs where its parent does
        if is_of_excluded or not self._admits(origin):
            self._sessions[session.id] = None
            return
        if updated_at <= self._held.get(session.id, -1):
            session = Session(session.agent, session.native_id)  # ours is the later word
        if record.get("ended") is True:
            self.ended[session.id] = updated_at
        self._sessions[session.id] = session
        self.outcome.sessions += 1

    def _turn(self, record: Record) -> None:
        name, ref = text_field(record, "session") or "", parse_ref(text_field(record, "ref") or "")
        key, text, at = _hash(record, "key"), text_field(record, "text"), time_field(record, "at")
        if name not in self._sessions:
            raise BadRecordError("`session` names no session record before it")
        if ref is None or key is None or text is None or at is None:
            raise BadRecordError("a turn needs a valid `ref`, `key`, `text` and `at`")
        kind, branch = choice_field(record, "kind", KINDS), text_field(record, "branch")
        turn = Turn(key, kind, text, at, branch, call=_hash(record, "call") or 0, ref=ref[1])
        changes: list[Change] = [turn, *_effects(record, key)]
        for flag in FLAGS:
            setattr(turn, flag, record.get(flag) is True)
        if session := self._sessions[name]:
            self._batches.setdefault(name, Batch(session)).changes.extend(changes)

    def _rule(self, record: Record) -> None:
        rule = ForgetRule(
            text_field(record, "session"),
            text_field(record, "project"),
            _hash(record, "key"),
            _hash(record, "digest"),
            time_field(record, "since"),
            time_field(record, "until"),
        )
        if not particular(rule):
            raise BadRecordError("it needs a `session` or a `key`")
        if rule.session not in self._held:  # a session that is here stays, and goes on
            self.forgotten.append(rule)


def _check_header(record: Record, name: str) -> bool:
    if (record.get("type"), record.get("format")) != ("header", FORMAT):
        raise UserError(f"{name} is not an export: it lacks the header that `export` writes first.")
    if record.get("version") != VERSION:
        raise UserError(
            f"{name} is in format version {record.get('version')!r:.20}, and this agent-memory"
            f" reads version {VERSION}. Upgrade agent-memory. Nothing was imported."
        )
    return True


def _effects(record: Record, key: int) -> Iterator[Effect]:
    effects = record.get("effects") or []
    if not isinstance(effects, list) or not all(isinstance(each, dict) for each in effects):
        raise BadRecordError("`effects` is not a list of objects")
    for each in effects:
        action = choice_field(each, "action", get_args(Action))
        if (target := text_field(each, "target")) is None:
            raise BadRecordError("an effect needs a `target`")
        yield Effect(key, action, target, flag_field(each, "failed"), text_field(each, "project"))


def _hash(record: Record, name: str) -> int | None:
    written = text_field(record, name)
    if written and not _HASH.fullmatch(written):
        raise BadRecordError(f"`{name}` is not 16 hexadecimal digits below 2^63")
    return int(written, 16) if written else None
