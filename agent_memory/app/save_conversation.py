"""Saves a conversation that a remote assistant sends.

An assistant has no id for its conversation, so the conversation's messages identify it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agent_memory.accounts.credentials import digest
from agent_memory.app.record import Recording
from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql, placeholders
from agent_memory.store.privacy import OWNER
from agent_memory.team.server.calls import MemberRequest
from pipeline.redaction import Redactor
from pipeline.text import storable
from sinks.copies import SessionCopy
from sources.custom import FORMAT_VERSION
from sources.lines import Record

_NATIVE_ID_CHARS = 12

# Stores a session's records, given its id. Returns the number of new turns, or None if the
# session has been forgotten.
SessionWriter = Callable[[StoreContext, str, list[Record]], int | None]


class Message(NamedTuple):
    """One message of a conversation, from the user or the assistant."""

    role: str
    text: str


class SavedConversation(NamedTuple):
    """The session that holds a conversation, and how many messages a save added to it."""

    session: str
    new_messages: int


def save_conversation(
    store: StoreContext,
    write: SessionWriter,
    agent: str,
    messages: Sequence[Message],
    title: str,
    id: str | None,
) -> SavedConversation:
    """Store the messages that are new. `id` is the session that an earlier save returned."""
    given = [message for message in messages if message.text.strip()]
    if not given:
        raise UserError("Every message is empty, so nothing was saved.")
    # Redacted before they are hashed, since a digest would confirm a guess at a password.
    texts = [storable(title), *(storable(message.text) for message in given)]
    title, *texts = Redactor(store.config.privacy.patterns).redact_together(texts)
    redacted = [Message(message.role, text) for message, text in zip(given, texts, strict=True)]
    digests = [digest(f"{each.role} {' '.join(each.text.split())}") for each in redacted]
    with store.knowledge.writing() as sql:
        native_id = _identify(sql, agent, digests, id)
    common = {"v": FORMAT_VERSION, "agent": agent, "session": native_id, "title": title}
    records = [
        common | {"id": message_id, "kind": message.role, "text": message.text}
        for message_id, message in zip(_message_ids(digests), redacted, strict=True)
    ]
    session = f"{agent}:{native_id}"
    added = write(store, session, records)
    if added is None:
        raise UserError("Nothing was saved: the user has had this conversation forgotten.")
    return SavedConversation(session, added)


def write_locally(store: StoreContext, session: str, records: list[Record]) -> int | None:
    """Store a conversation in this machine's own history."""
    recording = Recording(store.home)
    recording.add(records)
    if recording.excluded:
        raise UserError("Nothing was saved: the [capture] table of config.toml leaves it out.")
    with store.reading() as history:
        return recording.outcome.turns if history.sessions_named(session) else None


def write_to_private_space(
    call: MemberRequest, store: StoreContext, name: str, records: list[Record]
) -> int | None:
    """Store a conversation in a member's own space, as if one of their machines had uploaded it."""
    captured = _capture(records)
    session = captured.session
    with store.knowledge.writing():  # so that two saves do not take the same positions
        with store.reading() as history:
            stored = next(history.sessions("name = ?", name), None)
            stored_refs = {turn.ref for turn in history.outline(stored)} if stored else set()
        new_turns = [turn for turn in captured.turns if turn.ref not in stored_refs]
        if stored:
            session.started_at = stored.started_at
            session.title = session.title or stored.title
        session.last_position = stored.last_position if stored else 0
        for turn in new_turns:
            session.last_position += 1
            turn.position = session.last_position
        replica = call.backend.replica(call.space("private"))
        refused = replica.receive(call.member.name, [SessionCopy(session, new_turns)])
    call.changed("private")
    return None if refused else len(new_turns)


def _capture(records: list[Record]) -> SessionCopy:
    """Turn records into a session by way of a scratch store, so every rule of capture holds."""
    with TemporaryDirectory() as folder, open_store(Home(Path(folder)), Config(), OWNER) as store:
        Recording(store.home).add(records)
        with store.reading() as history:
            session = next(history.sessions(), None)
            if not session:
                raise UserError("Nothing was saved: it only quotes what is stored already.")
            turns = history.outline(session)
            for turn, text in history.texts(turns):
                turn.text = text
    return SessionCopy(session, turns)


def _identify(sql: Sql, agent: str, digests: list[str], given_id: str | None) -> str:
    """Return the native id of the saved conversation that these messages repeat or extend.

    If there is none, a new id is made. An *opening* is the digest of a conversation's first N
    messages. Openings outlive `forget`, so that a longer version does not bring the text back.
    """
    _, *openings = accumulate(digests, lambda before, new: digest(before + new), initial=agent)
    complete = openings[-1]
    query = f"""SELECT digest, session, is_whole FROM saved_openings
                WHERE digest IN {placeholders(len(openings))}"""
    rows = sql.rows(query, *openings)
    saved = {opening: id for opening, id, is_complete in rows if is_complete or opening == complete}
    if given_id:
        id = storable(given_id).strip().removeprefix(f"{agent}:")
        if not sql.rows("SELECT 1 FROM saved_openings WHERE agent = ? AND session = ?", agent, id):
            raise UserError("That id is not one that an earlier save gave. Leave it out.")
    else:
        longest_first = (saved[opening] for opening in reversed(openings) if opening in saved)
        id = next(longest_first, complete[:_NATIVE_ID_CHARS])
    is_only_a_continuation = given_id and not rows
    if complete not in saved and not is_only_a_continuation:
        insert = """INSERT INTO saved_openings VALUES (?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE
                    SET is_whole = 0 WHERE saved_openings.session = excluded.session"""
        for opening in openings:
            sql.run(insert, opening, agent, id, int(opening == complete))
    return id


def _message_ids(digests: list[str]) -> list[str]:
    """Give each message an id from its text, not its place, so no save can overwrite another."""
    occurrences: Counter[str] = Counter()
    ids = []
    for each in digests:
        occurrences[each] += 1
        ids.append(f"{each}-{occurrences[each]}")
    return ids
