"""Gives sessions whose files are gone what a newer source would have found in them.

A source's `recover` finds the messages in a stored call and its result, and its `reclassify` tells
a stored prompt that is machine text. Doing a session twice changes nothing, so the progress that is
kept in a file only saves time.
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from anyio import to_thread

from agent_memory.core import store_files
from agent_memory.core.config import Config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.ingest.factory import configured_sources
from agent_memory.store.privacy import configured_policy
from pipeline.kinds import Kind
from pipeline.model import Batch, Session, Turn, embedded_key
from pipeline.privacy.policy import Origin, Policy, Verdict
from pipeline.protocols import Sink, Source
from pipeline.quotations import without_pastes
from pipeline.redaction import Redactor
from pipeline.redaction.batches import redact_batches
from pipeline.refs import TURN_MASK
from sinks.rows import ABANDONED, FAILED, INHERITED, POSITIONAL, SessionRow, TurnRow
from sinks.sqlite import recovery
from sinks.sqlite.database import connect, owner_only, transaction
from sources.recorder import SHAPE_ERRORS

_SAVE_EVERY = 50  # sessions

log = logging.getLogger(__name__)


class _Progress(msgspec.Struct):
    """How far recovery has come with these versions of the sources."""

    versions: dict[str, int]
    seq: int = 0  # every session that last changed by then is done, unless it is withheld
    withheld: set[str] = set()  # by the privacy policy, which may admit them later


async def recover_stored(home: Home, config: Config, sink: Sink) -> int:
    """Recover every session that is due, and return the number of turns added.

    It is best called after a pass, since a file that still exists gives more. A failure is only
    logged, so that it cannot stop capture.
    """
    sources = {
        source.runtime: source
        for source in configured_sources(config)
        if hasattr(source, "recover") or hasattr(source, "reclassify")
    }
    try:
        return await _recover(home, config, sink, sources) if sources else 0
    except EXPECTED_ERRORS as error:
        log.warning("Stored sessions are not fully recovered yet: %s", error_message(error, home))
        return 0


async def _recover(home: Home, config: Config, sink: Sink, sources: dict[str, Source]) -> int:
    path = home.folder / store_files.RECOVERY
    versions = {runtime: source.version for runtime, source in sources.items()}
    with closing(connect(home.history)) as db:
        seq = recovery.last_seq(db)
        progress = _load(path, versions, seq)
        due = recovery.unparsed_sessions(db, versions, progress.seq, progress.withheld)
    if not due:
        return 0
    added = 0
    policy = configured_policy(home, config)
    redactor = Redactor(config.privacy.patterns)
    for count, session in enumerate(due, 1):
        batch = await to_thread.run_sync(_batch_for, home, policy, sources[session.agent], session)
        if batch is None:
            progress.withheld.add(session.name)
        else:
            progress.withheld.discard(session.name)
        if batch and batch.changes:
            await to_thread.run_sync(redact_batches, [batch], redactor)
            added += await sink.commit([batch], [])
        if count % _SAVE_EVERY == 0:
            progress.seq = max(progress.seq, session.seq - 1)  # the next may share its number
            _save(path, progress)
    progress.seq = seq
    _save(path, progress)
    return added


def _load(path: Path, versions: dict[str, int], seq: int) -> _Progress:
    """Return the saved progress, unless it is for other versions or ahead of a restored store."""
    with suppress(OSError, msgspec.DecodeError):
        progress = msgspec.json.decode(path.read_bytes(), type=_Progress)
        if progress.versions == versions and progress.seq <= seq:
            return progress
    return _Progress(versions)


def _save(path: Path, progress: _Progress) -> None:
    with open(path, "wb", opener=owner_only) as file:
        file.write(msgspec.json.encode(progress))


def _batch_for(home: Home, policy: Policy, source: Source, session: SessionRow) -> Batch | None:
    """Return the changes that a session gains, or None if the policy does not admit it."""
    with closing(connect(home.history)) as db, transaction(db, "DEFERRED"):
        family = recovery.with_ancestors(db, session)
        # One with no directory runs where its parent does.
        placed = [each for each in family[:-1] if each.cwd] + family[-1:]
        origins = (Origin(each.project, each.cwd, each.name) for each in placed)
        if any(policy.verdict(origin) != Verdict.ADMIT for origin in origins):
            return None
        return Batch(Session(session.agent, session.native_id), [*_changes(db, source, session)])


def _changes(db: sqlite3.Connection, source: Source, session: SessionRow) -> Iterator[Turn]:
    """Yield the messages that a session lacks, and its prompts that are really context."""
    turns = recovery.turns_of(db, session)
    keys = {turn.key for turn in turns}
    reclassify = getattr(source, "reclassify", None)
    open_calls: dict[int, tuple[TurnRow, str]] = {}
    found: list[Turn] = []
    prompts = []
    for turn, text in recovery.texts_of(db, turns):
        if turn.kind == "user":
            if reclassify and reclassify(text):
                prompts.append(Turn(turn.key, "context", text, turn.at, ref=turn.ref))
            continue
        if call := open_calls.pop(turn.call, None):
            result = (turn, text) if turn.kind == "tool_result" else None
            found += _messages(source, call, result)
        if turn.kind == "tool_call":
            open_calls[turn.call] = (turn, text)
    for call in open_calls.values():
        found += _messages(source, call, None)
    yield from (message for message in found if message.key not in keys)
    embedded = {message.key for message in found}
    yield from (prompt for prompt in prompts if prompt.key not in embedded)


def _messages(
    source: Source, call: tuple[TurnRow, str], result: tuple[TurnRow, str] | None
) -> Iterator[Turn]:
    """Yield the messages in a call and its result, each of which is given with its text."""
    recover = getattr(source, "recover", None)
    if recover is None:
        return
    failed = bool(result and result[0].flags & FAILED)
    try:
        said, answered = recover(call[1], result[1] if result else "", failed)
    except SHAPE_ERRORS:  # one odd call must not cost the session the rest
        return
    yield from _embedded(call[0], "assistant", said)
    if result:
        yield from _embedded(result[0], "user", answered)


def _embedded(origin: TurnRow, kind: Kind, texts: list[str]) -> Iterator[Turn]:
    """Yield the turns that parsing gives for these parts of a call or result."""
    for part, text in enumerate(texts):
        if text and not text.isspace():
            key = embedded_key(origin.key, part)
            yield Turn(
                key,
                kind,
                without_pastes(text),
                origin.at,
                positional=bool(origin.flags & POSITIONAL),
                abandoned=bool(origin.flags & ABANDONED),
                inherited=bool(origin.flags & INHERITED),
                ref=key & TURN_MASK,
                origin=origin.key,
            )
