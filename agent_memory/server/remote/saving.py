"""`save_conversation`. An assistant has no id for its conversation, so its messages identify it."""

from collections import Counter
from itertools import accumulate

from agent_memory.archive.recording import Recording
from agent_memory.errors import UserError
from agent_memory.knowledge.database import Sql, marks
from agent_memory.mcp.tool import Arguments, Desk, Tool, text
from agent_memory.plain import counted
from agent_memory.server.credentials import digest
from pipeline.redaction import Redactor
from pipeline.text import storable
from sources.custom import FORMAT_VERSION

MAX_MESSAGES = 2000


def _save(desk: Desk, arguments: Arguments) -> str:
    library, agent = desk.library, str(desk.caller.agent)
    redactor = Redactor(library.config.privacy.patterns)
    # Redacted before they are hashed, since a digest would confirm a guess at a password.
    messages = [
        (message["role"], redactor.redact(storable(message["text"])))
        for message in arguments["messages"]
        if message["text"].strip()
    ]
    if not messages:
        raise UserError("Every message is empty, so nothing was saved.")
    prints = [digest(f"{role} {' '.join(said.split())}") for role, said in messages]
    with library.knowledge.writing() as sql:
        native_id = _identify(sql, agent, prints, arguments.get("id"))
    title = storable(arguments.get("title", ""))
    common = {"v": FORMAT_VERSION, "agent": agent, "session": native_id, "title": title}
    recording = Recording(library.home)
    recording.add(
        common | {"id": id, "kind": role, "text": said}
        for id, (role, said) in zip(_numbered(prints), messages, strict=True)
    )
    if recording.excluded:
        raise UserError("Nothing was saved: the [capture] table of config.toml leaves it out.")
    with library.reading() as history:
        stored = history.sessions_named(name := f"{agent}:{native_id}")
    if not stored:
        raise UserError("Nothing was saved: the user has had this conversation forgotten.")
    return (
        f"Saved, with {counted(recording.outcome.turns, 'new message')}."
        f' To add to it later, call this again with id="{name}".'
    )


def _identify(sql: Sql, agent: str, prints: list[str], named: str | None) -> str:
    """The saved conversation that holds these messages, or that they extend, else a new one.

    What is noted here outlives `forget`, so that a longer version does not bring the text back.
    """
    _, *openings = accumulate(prints, lambda before, new: digest(before + new), initial=agent)
    find = f"""SELECT digest, session, is_whole FROM saved_openings
               WHERE digest IN {marks(len(openings))}"""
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
    _save,
    required=("messages",),
)
