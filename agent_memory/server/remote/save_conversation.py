"""`save_conversation`. An assistant has no id for its conversation, so its messages identify it."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_memory.accounts.credentials import digest
from agent_memory.app.stores import open_store
from agent_memory.app.record import Recording
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import counted
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql, placeholders
from agent_memory.store.privacy import OWNER
from agent_memory.team.server.calls import MemberRequest
from pipeline.redaction import Redactor
from pipeline.text import storable
from sinks.copies import SessionCopy
from sources.custom import FORMAT_VERSION
from sources.lines import Record

MAX_MESSAGES = 2000


Keeper = Callable[
    [StoreContext, str, list[Record]], int | None
]  # new turns; None if it is forgotten


def save(keep: Keeper, context: ToolContext, arguments: Arguments) -> str:
    store, agent = context.store, str(context.caller.agent)
    redactor = Redactor(store.config.privacy.patterns)
    # Redacted before they are hashed, since a digest would confirm a guess at a password.
    given = [message for message in arguments["messages"] if message["text"].strip()]
    texts = [arguments.get("title", ""), *(message["text"] for message in given)]
    title, *redacted = redactor.redact_together(list(map(storable, texts)))
    messages = [(message["role"], said) for message, said in zip(given, redacted, strict=True)]
    if not messages:
        raise UserError("Every message is empty, so nothing was saved.")
    prints = [digest(f"{role} {' '.join(said.split())}") for role, said in messages]
    with store.knowledge.writing() as sql:
        native_id = _identify(sql, agent, prints, arguments.get("id"))
    common = {"v": FORMAT_VERSION, "agent": agent, "session": native_id, "title": title}
    records = [
        common | {"id": id, "kind": role, "text": said}
        for id, (role, said) in zip(_numbered(prints), messages, strict=True)
    ]
    if (added := keep(store, name := f"{agent}:{native_id}", records)) is None:
        raise UserError("Nothing was saved: the user has had this conversation forgotten.")
    return (
        f"Saved, with {counted(added, 'new message')}."
        f' To add to it later, call this again with id="{name}".'
    )


def _keep_here(store: StoreContext, name: str, records: list[Record]) -> int | None:
    (recording := Recording(store.home)).add(records)
    if recording.excluded:
        raise UserError("Nothing was saved: the [capture] table of config.toml leaves it out.")
    with store.reading() as history:
        return recording.outcome.turns if history.sessions_named(name) else None


def keep_private(
    call: MemberRequest, store: StoreContext, name: str, records: list[Record]
) -> int | None:
    """In a member's own space, as if one of their machines had captured and uploaded it."""
    session, turns, _ = _captured(records)
    with store.knowledge.writing():  # so that two saves do not take the same positions
        with store.reading() as history:
            held = next(history.sessions("name = ?", name), None)
            known = {turn.ref for turn in history.outline(held)} if held else set()
        new = [turn for turn in turns if turn.ref not in known]
        if held:
            session.started_at, session.title = held.started_at, session.title or held.title
        session.last_position = held.last_position if held else 0
        for turn in new:
            turn.position = session.last_position = session.last_position + 1
        replica = call.backend.replica(call.space("private"))
        refused = replica.receive(call.member.name, [SessionCopy(session, new)])
    call.changed("private")
    return None if refused else len(new)


def _captured(records: list[Record]) -> SessionCopy:
    """Through a scratch store, so that every rule of capture holds."""
    with TemporaryDirectory() as folder, open_store(Home(Path(folder)), Config(), OWNER) as store:
        Recording(store.home).add(records)
        with store.reading() as history:
            if not (session := next(history.sessions(), None)):
                raise UserError("Nothing was saved: it only quotes what is stored already.")
            turns = history.outline(session)
            for turn, said in history.texts(turns):
                turn.text = said
    return SessionCopy(session, turns)


def _identify(sql: Sql, agent: str, prints: list[str], named: str | None) -> str:
    """The saved conversation that holds these messages, or that they extend, else a new one.

    What is noted here outlives `forget`, so that a longer version does not bring the text back.
    """
    _, *openings = accumulate(prints, lambda before, new: digest(before + new), initial=agent)
    find = f"""SELECT digest, session, is_whole FROM saved_openings
               WHERE digest IN {placeholders(len(openings))}"""
    rows, whole = sql.rows(find, *openings), openings[-1]
    saved = {opening: id for opening, id, is_whole in rows if is_whole or opening == whole}
    id = next((saved[each] for each in reversed(openings) if each in saved), whole[:12])
    if named:
        id = storable(named).strip().removeprefix(f"{agent}:")
        if not sql.rows("SELECT 1 FROM saved_openings WHERE agent = ? AND session = ?", agent, id):
            raise UserError("That id is not one that an earlier save gave. Leave it out.")
    is_only_the_rest = named and not rows
    if whole not in saved and not is_only_the_rest:
        for opening in openings:
            sql.run(
                """INSERT INTO saved_openings VALUES (?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE
                   SET is_whole = 0 WHERE saved_openings.session = excluded.session""",
                *(opening, agent, id, int(opening == whole)),
            )
    return str(id)


def _numbered(prints: list[str]) -> list[str]:
    """A message is known by what it says, not by its place, so no save can overwrite another."""
    counts: Counter[str] = Counter()
    ids = []
    for each in prints:
        counts[each] += 1
        ids.append(f"{each}-{counts[each]}")
    return ids


SAVE_CONVERSATION = Tool(
    "save_conversation",
    "Save this conversation to the user's history, where their coding agents can find it. Call it"
    " only when the user asks you to. Give every message so far, in order and word for word."
    " Secrets are removed, and saving again adds only what is new.",
    {
        "messages": {
            "type": "array",
            "minItems": 1,
            "maxItems": MAX_MESSAGES,
            "items": {
                "type": "object",
                "properties": {"role": text() | {"enum": ["user", "assistant"]}, "text": text()},
                "required": ["role", "text"],
            },
        },
        "title": text("A few words"),
        "id": text("Only if an earlier save of this conversation gave one"),
    },
    partial(save, _keep_here),
    required=("messages",),
)
