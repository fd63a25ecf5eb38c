"""From records to the store, by the way that captured turns take: scope, redaction and `forget`."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import IO, Any, get_args

from agent_memory.archive.exporting import FLAGS, FORMAT, VERSION
from agent_memory.config import Config
from agent_memory.errors import UserError
from agent_memory.home import Home
from agent_memory.ingest.assembly import configured_scope
from pipeline.capture import QUEUE_BYTES, redact_batches
from pipeline.model import KINDS, Batch, Relation, Session, Turn
from pipeline.redaction import Redactor
from pipeline.refs import parse_ref
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.editing import all_sessions
from sinks.sqlite.forgetting import particular, remember
from sinks.sqlite.rows import Forgotten
from sinks.sqlite.writer import SqliteSink
from sources.lines import Record, parse_line, read_lines
from sources.values import from_rfc3339

_SESSION_ID = re.compile(r"([^:\s]+):(.+)")
_HASH = re.compile(r"[0-7][0-9a-f]{15}")


@dataclass
class Outcome:
    sessions: int = 0
    turns: int = 0  # that were new
    problems: list[str] = field(default_factory=list)  # a line that was left out, and why


class _BadRecordError(Exception):
    pass


async def import_history(file: IO[bytes], name: str, home: Home, config: Config) -> Outcome:
    """Importing again adds nothing, so an import that was interrupted is simply repeated."""
    with closing(connect(home.store)) as db:
        importer = _Importer(config, {each.name: each.updated_at or 0 for each in all_sessions(db)})
        redactor = Redactor(config.privacy.patterns)
        async with open_connection(home.store) as connection:
            sink = SqliteSink(connection)
            for batches in importer.read(file, name):
                redact_batches(batches, redactor)
                importer.outcome.turns += await sink.commit(batches, [])
            await sink.end_sessions(importer.ended)
        with transaction(db):
            remember(db, importer.forgotten)
    return importer.outcome


class _Importer:
    def __init__(self, config: Config, held: dict[str, int]) -> None:
        self.outcome = Outcome()
        self.ended: dict[str, int] = {}
        self.forgotten: list[Forgotten] = []
        self._held = held  # when each stored session was last active
        self._scope = configured_scope(config)
        self._excluded_agents = config.capture.exclude_agents
        self._sessions: dict[str, Session | None] = {}  # None if out of scope
        self._batches: dict[str, Batch] = {}

    def read(self, file: IO[bytes], name: str) -> Iterator[list[Batch]]:
        has_header, waiting = False, 0
        for number, (line, size) in enumerate(read_lines(_Terminated(file)), 1):  # type: ignore[arg-type]
            damage: Counter[str] = Counter()
            for record in parse_line(line, damage):
                if not has_header:
                    has_header = _check_header(record, name)
                try:
                    self._take(record)
                except _BadRecordError as error:
                    damage[f"skipped: {error}"] += 1
            if damage and not has_header:
                break
            self.outcome.problems += [f"{name}, line {number}: {reason}" for reason in damage]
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
        elif kind != "header":
            raise _BadRecordError("`type` is not header, session, turn or forgotten")

    def _session(self, record: Record) -> None:
        id = _SESSION_ID.fullmatch(_text(record, "id") or "")
        if not id:
            raise _BadRecordError("`id` is not <runtime>:<native id>")
        session = Session(id[1], id[2], _text(record, "cwd"), title=_text(record, "title"))
        session.project = _text(record, "project")
        session.parent = (_text(record, "parent") or "").partition(":")[2] or None
        session.relation = _one_of(record, "relation", (None, *get_args(Relation)))
        updated_at = _time(record, "updated_at") or 0
        is_wanted = self._scope.admits(session.project, session.cwd, "")
        if not is_wanted or session.agent in self._excluded_agents:
            self._sessions[session.id] = None
            return
        if updated_at <= self._held.get(session.id, -1):
            session = Session(session.agent, session.native_id)  # ours is the later word
        if record.get("ended") is True:
            self.ended[session.id] = updated_at
        self._sessions[session.id] = session
        self.outcome.sessions += 1

    def _turn(self, record: Record) -> None:
        name, ref = _text(record, "session") or "", parse_ref(_text(record, "ref") or "")
        key, text, at = _hash(record, "key"), _text(record, "text"), _time(record, "at")
        if name not in self._sessions:
            raise _BadRecordError("`session` names no session record before it")
        if ref is None or key is None or text is None or at is None:
            raise _BadRecordError("a turn needs a valid `ref`, `key`, `text` and `at`")
        turn = Turn(
            key, _one_of(record, "kind", KINDS), text, at, _text(record, "branch"), ref=ref[1]
        )
        for flag in FLAGS:
            setattr(turn, flag, record.get(flag) is True)
        if session := self._sessions[name]:
            self._batches.setdefault(name, Batch(session)).changes.append(turn)

    def _rule(self, record: Record) -> None:
        rule = Forgotten(
            _text(record, "session"),
            _text(record, "project"),
            _hash(record, "key"),
            _hash(record, "digest"),
            _time(record, "since"),
            _time(record, "until"),
        )
        if not particular(rule):
            raise _BadRecordError("it needs a `session` or a `key`")
        if rule.session not in self._held:  # a session that is here stays, and goes on
            self.forgotten.append(rule)


class _Terminated:
    """An export has no writer to wait for, so its last line counts with or without a newline."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readline(self, limit: int) -> bytes:
        piece = self._file.readline(limit)
        return piece + b"\n" if 0 < len(piece) < limit and piece[-1:] != b"\n" else piece


def _check_header(record: Record, name: str) -> bool:
    if (record.get("type"), record.get("format")) != ("header", FORMAT):
        raise UserError(f"{name} is not an export: it lacks the header that `export` writes first.")
    if record.get("version") != VERSION:
        raise UserError(
            f"{name} is in format version {record.get('version')!r:.20}, and this agent-memory"
            f" reads version {VERSION}. Upgrade agent-memory. Nothing was imported."
        )
    return True


def _text(record: Record, name: str) -> str | None:
    value = record.get(name)
    if value is None or isinstance(value, str):
        return value
    raise _BadRecordError(f"`{name}` is not a string")


def _one_of(record: Record, name: str, allowed: tuple[Any, ...]) -> Any:
    if record.get(name) not in allowed:
        raise _BadRecordError(f"`{name}` is not one of {', '.join(filter(None, allowed))}")
    return record.get(name)


def _time(record: Record, name: str) -> int | None:
    at = from_rfc3339(written := _text(record, name))
    if written and at is None:
        raise _BadRecordError(f"`{name}` is not an RFC 3339 time")
    return at


def _hash(record: Record, name: str) -> int | None:
    written = _text(record, name)
    if written and not _HASH.fullmatch(written):
        raise _BadRecordError(f"`{name}` is not 16 hexadecimal digits below 2^63")
    return int(written, 16) if written else None
