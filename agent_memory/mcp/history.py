"""`search` and `replay` for agents: compact text, within a budget, presented as quotation."""

from dataclasses import fields, replace

from agent_memory.core.budget import BYTES_PER_TOKEN, excerpt, length_that_fits
from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line, quoted
from agent_memory.core.times import local_time
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text
from agent_memory.recall import handoff
from agent_memory.recall.memory_hits import MemoryHit, source_of
from agent_memory.recall.reader import Reader, reader_of
from agent_memory.recall.replay import Page, Span, kinds_shown, label, shortened
from agent_memory.recall.search import Hit
from agent_memory.recall.service import MAX_HITS, Filters
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_NOTICE
from sinks.history import ref_of
from sinks.rows import SessionRow

DEFAULT_TOKENS = 3000
MAX_TOKENS = 20_000
MESSAGES_AROUND = 3
_REQUEST_BYTES = 300
_LEAST_TURN_BYTES = 16  # its ref and its label
_LINE_OVERHEAD = 200  # bytes kept free for a heading or a cursor


def _search(context: ToolContext, arguments: Arguments) -> str:
    reader = reader_of(context.store, arguments.get("local", False))
    filters = Filters(**{each.name: arguments.get(each.name) for each in fields(Filters)})
    limit, cursor = int(arguments.get("limit", 10)), arguments.get("cursor", "0")
    if not (cursor.isdecimal() and len(cursor) < 6 and int(cursor) < MAX_HITS):
        raise UserError("That cursor is not one that `search` gave.")
    skip, notice = int(cursor), None
    if query := arguments.get("query", "").strip():
        results = reader.search(query, filters, arguments.get("mode", "hybrid"), limit)
        entries, notice = [_hit(reader, hit) for hit in results.ranked[skip:]], results.notice
    else:
        entries = (_blamed if filters.file else _recent)(reader, filters, limit)[skip:]
        notice = reader.notice
    lines, room = [QUOTATION_NOTICE if entries else "No matches."], DEFAULT_TOKENS * BYTES_PER_TOKEN
    for number, entry in enumerate(entries):
        if (room := room - len(entry.encode()) - 1) < 2 * _LINE_OVERHEAD:
            lines.append(f'More: the same call with cursor="{skip + number}"')
            break
        lines.append(entry)
    return "\n".join(filter(None, [*lines, notice]))


def _hit(reader: Reader, hit: Hit | MemoryHit) -> str:
    if isinstance(hit, MemoryHit):
        heading = f"{hit.memory.path} {local_time(hit.memory.at, '%Y-%m-%d')} {hit.label}"
        return f"{one_line(heading)}\n{quoted(hit.snippet)}"
    place = f"{hit.session.agent} {project_name(hit.session.project or '-')}"
    kind = hit.kind + " (abandoned)" * hit.abandoned + _by(reader, hit.session)
    heading = f"{hit.ref} {local_time(hit.at, '%Y-%m-%d')} {place} {kind}"
    return f"{one_line(heading)}\n{quoted(hit.snippet)}"


def _recent(reader: Reader, filters: Filters, limit: int) -> list[str]:
    return [
        one_line(
            f"{name} {local_time(session.updated_at)} {project_name(session.project or '-')}"
            f" {reader.store.state(session)}{_by(reader, session)}"
        )
        + f"\n{quoted(title)}"
        for session, name, title, _ in reader.recent(filters, limit)
    ]


def _blamed(reader: Reader, filters: Filters, limit: int) -> list[str]:
    return [
        one_line(
            f"{change.ref} {local_time(change.at, '%Y-%m-%d')} {blamed.name}"
            f"{_by(reader, blamed.session)} changed {', '.join(change.paths)}"
        )[:_REQUEST_BYTES]
        + " (abandoned)" * change.abandoned
        + (f"\n{excerpt(change.request.text, _REQUEST_BYTES)}" if change.request else "")
        for blamed in reader.blame(filters, limit)
        for change in blamed.changes[:2]
    ]


def _by(reader: Reader, session: SessionRow) -> str:
    return f" by {author}" if (author := reader.author(session)) else ""


def _replay(context: ToolContext, arguments: Arguments) -> str:
    reader, id = reader_of(context.store), source_of(context.store, arguments["id"])
    if arguments.get("handoff"):
        tokens = max(handoff.MIN_TOKENS, int(arguments.get("max_tokens", handoff.DEFAULT_TOKENS)))
        return reader.brief(id, tokens)[1]
    tools = arguments.get("tools", False)
    kinds = kinds_shown(arguments.get("thinking", False), tools)
    ref, _, offset = arguments.get("cursor", "").partition("+")
    if offset and not (offset.isdecimal() and len(offset) < 12):
        raise UserError("That cursor is not one that `replay` gave.")
    room = int(arguments.get("max_tokens", DEFAULT_TOKENS)) * BYTES_PER_TOKEN
    around = int(arguments.get("around", MESSAGES_AROUND))
    most = room // _LEAST_TURN_BYTES
    with reader.page(id, Span(kinds, around, ref or None, most)) as shown:
        if not ref:
            shown = _keeping_focus(shown, room, tools)
        return _transcript(shown, int(offset or 0), room, tools, _by(reader, shown.session))


def _keeping_focus(shown: Page, room: int, in_full: bool) -> Page:
    """What leads up to the turn asked for may take a third of the room, and no more."""
    if shown.focus is None:
        return shown
    start = shown.turns.index(shown.focus)
    room //= 3
    for turn, said in shown.texts(reversed(shown.turns[:start])):
        if (room := room - len(quoted(shortened(turn, said, in_full)).encode()) - 50) < 0:
            break
        start -= 1
    return replace(shown, turns=shown.turns[start:], earlier=shown.earlier + start)


def _transcript(shown: Page, offset: int, room: int, in_full: bool, by: str) -> str:
    session = shown.session
    facts = (
        f"Session {session.name}{by} in {session.project or '-'}, {local_time(session.started_at)}"
    )
    facts += f", {session.relation} of {session.parent}" * bool(session.parent)
    lines = [QUOTATION_NOTICE, one_line(facts)[:300]]
    if shown.earlier:
        lines.append(f"({shown.earlier} earlier turns; the session's id starts from the first)")
    room -= sum(len(line.encode()) + 1 for line in lines) + _LINE_OVERHEAD
    cursor = shown.cursor
    for number, (turn, said) in enumerate(shown.texts(shown.turns)):
        said = shortened(turn, said, in_full or turn is shown.focus)[offset:]
        length = length_that_fits(said, room)
        ref = ref_of(session, turn)
        if length < len(said) and number and turn is not shown.focus:
            cursor = ref  # it starts the next page whole
            break
        lines += [f"{ref} {label(turn)}", quoted(said[:length])]
        if length < len(said):
            cursor = f"{ref}+{offset + length}"
            break
        room -= len(lines[-2]) + len(lines[-1].encode()) + 2
        offset = 0
    return "\n".join([*lines, f'More: cursor="{cursor}"' if cursor else "End of session."])


SEARCH = Tool(
    "search",
    "Search memory and past sessions of all the user's coding agents: decisions, fixes, earlier"
    " work. Each hit has a ref for `replay`. With no query, lists recent sessions.",
    {
        "query": text('A question, words, an identifier, a path or a "quoted phrase"'),
        "project": text("Name, remote or directory; . is the current one. Default: all"),
        "agent": text(),
        "branch": text(),
        "role": text() | {"enum": ["user", "assistant", "memory"]},
        "session": text(),
        "file": text("Only sessions that changed this path. With no query: who did, and why"),
        "since": text("2026-03-01, 2026-03 or 7d"),
        "until": text(),
        "mode": text() | {"enum": ["hybrid", "keyword", "semantic"]},
        "limit": {"type": "integer", "minimum": 1, "maximum": MAX_HITS, "default": 10},
        "local": {"type": "boolean", "description": "Leave out the team"},
        "cursor": text(),
    },
    _search,
    read_only=True,
)
REPLAY = Tool(
    "replay",
    "Read a past session: around a ref from `search`, or from the start given a session id.",
    {
        "id": text("A ref, a session id, or a memory's path for where it came from"),
        "around": {
            "type": "integer",
            "minimum": 0,
            "default": MESSAGES_AROUND,
            "description": "Messages each side of a ref",
        },
        "thinking": {"type": "boolean"},
        "tools": {"type": "boolean", "description": "Include tool calls and output"},
        "handoff": {"type": "boolean", "description": "Give a brief to carry on from instead"},
        "max_tokens": {
            "type": "integer",
            "minimum": 200,
            "maximum": MAX_TOKENS,
            "default": DEFAULT_TOKENS,
        },
        "cursor": text("From a reply that was cut"),
    },
    _replay,
    required=("id",),
    read_only=True,
)
