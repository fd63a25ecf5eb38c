"""`search` and `replay` for agents: compact text, within a budget, presented as quotation."""

from dataclasses import fields

from agent_memory.errors import UserError
from agent_memory.mcp.tool import Arguments, Desk, Tool, text
from agent_memory.plain import one_line, quoted
from agent_memory.recall import handoff
from agent_memory.recall.budget import BYTES_PER_TOKEN, excerpt, length_that_fits
from agent_memory.recall.library import MAX_HITS, Filters, Library, find
from agent_memory.recall.remembered import MemoryHit, source_of
from agent_memory.recall.replay import Page, kinds_shown, label, page, shortened
from agent_memory.recall.search import Hit
from agent_memory.times import local
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_NOTICE
from sinks.history import History, ref_of

DEFAULT_TOKENS = 3000
MAX_TOKENS = 20_000
MESSAGES_AROUND = 3
_REQUEST_BYTES = 300
_LINE_OVERHEAD = 200  # bytes kept free for a heading or a cursor


def _search(desk: Desk, arguments: Arguments) -> str:
    library = desk.library
    filters = Filters(**{each.name: arguments.get(each.name) for each in fields(Filters)})
    limit, cursor = int(arguments.get("limit", 10)), arguments.get("cursor", "0")
    if not (cursor.isdecimal() and len(cursor) < 6 and int(cursor) < MAX_HITS):
        raise UserError("That cursor is not one that `search` gave.")
    skip, notice = int(cursor), None
    if query := arguments.get("query", "").strip():
        results = library.search(query, filters, arguments.get("mode", "hybrid"), limit)
        entries, notice = list(map(_hit, results.ranked[skip:])), results.notice
    else:
        entries = (_blamed if filters.file else _recent)(library, filters, limit)[skip:]
    lines, room = [QUOTATION_NOTICE if entries else "No matches."], DEFAULT_TOKENS * BYTES_PER_TOKEN
    for number, entry in enumerate(entries):
        if (room := room - len(entry.encode()) - 1) < 2 * _LINE_OVERHEAD:
            lines.append(f'More: the same call with cursor="{skip + number}"')
            break
        lines.append(entry)
    return "\n".join(filter(None, [*lines, notice]))


def _hit(hit: Hit | MemoryHit) -> str:
    if isinstance(hit, MemoryHit):
        heading = f"{hit.memory.path} {local(hit.memory.at, '%Y-%m-%d')} {hit.label}"
        return f"{one_line(heading)}\n{quoted(hit.snippet)}"
    place = f"{hit.session.agent} {project_name(hit.session.project or '-')}"
    kind = hit.kind + " (abandoned)" * hit.abandoned
    return f"{hit.ref} {local(hit.at, '%Y-%m-%d')} {one_line(place)} {kind}\n{quoted(hit.snippet)}"


def _recent(library: Library, filters: Filters, limit: int) -> list[str]:
    with library.reading() as history:
        return [
            one_line(
                f"{history.short_name(session)} {local(session.updated_at)}"
                f" {project_name(session.project or '-')} {library.state(session)}"
            )
            + f"\n{quoted(history.title(session))}"
            for session in library.recent(history, filters, limit)
        ]


def _blamed(library: Library, filters: Filters, limit: int) -> list[str]:
    with library.reading() as history:
        return [
            one_line(
                f"{change.ref} {local(change.at, '%Y-%m-%d')} {history.short_name(blamed.session)}"
                f" changed {', '.join(change.paths)}"
            )[:_REQUEST_BYTES]
            + " (abandoned)" * change.abandoned
            + (f"\n{excerpt(change.request.text, _REQUEST_BYTES)}" if change.request else "")
            for blamed in library.blame(history, filters, limit)
            for change in blamed.changes[:2]
        ]


def _replay(desk: Desk, arguments: Arguments) -> str:
    library, id = desk.library, source_of(desk.library, arguments["id"])
    if arguments.get("handoff"):
        tokens = max(handoff.MIN_TOKENS, int(arguments.get("max_tokens", handoff.DEFAULT_TOKENS)))
        with library.reading() as history:
            return handoff.brief(history, find(history, id)[0], tokens)
    tools = arguments.get("tools", False)
    kinds = kinds_shown(arguments.get("thinking", False), tools)
    ref, _, offset = arguments.get("cursor", "").partition("+")
    if offset and not (offset.isdecimal() and len(offset) < 12):
        raise UserError("That cursor is not one that `replay` gave.")
    room = int(arguments.get("max_tokens", DEFAULT_TOKENS)) * BYTES_PER_TOKEN
    around = int(arguments.get("around", MESSAGES_AROUND))
    with library.reading() as history:
        shown = page(history, id, kinds, around, ref or None)
        if not ref:
            shown = _keeping_focus(history, shown, room, tools)
        return _transcript(history, shown, int(offset or 0), room, tools)


def _keeping_focus(history: History, shown: Page, room: int, in_full: bool) -> Page:
    """What leads up to the turn asked for may take a third of the room, and no more."""
    if shown.focus is None:
        return shown
    start = shown.turns.index(shown.focus)
    room //= 3
    for turn, said in history.texts(reversed(shown.turns[:start])):
        if (room := room - len(quoted(shortened(turn, said, in_full)).encode()) - 50) < 0:
            break
        start -= 1
    earlier = shown.earlier + shown.turns[:start]
    return Page(shown.session, shown.turns[start:], shown.focus, earlier, shown.later)


def _transcript(history: History, shown: Page, offset: int, room: int, in_full: bool) -> str:
    session = shown.session
    facts = f"Session {session.name} in {session.project or '-'}, {local(session.started_at)}"
    facts += f", {session.relation} of {session.parent}" * bool(session.parent)
    lines = [QUOTATION_NOTICE, one_line(facts)[:300]]
    if shown.earlier:
        lines.append(
            f"({len(shown.earlier)} earlier turns; the session's id starts from the first)"
        )
    room -= sum(len(line.encode()) + 1 for line in lines) + _LINE_OVERHEAD
    cursor = ref_of(session, shown.later[0]) if shown.later else None
    for number, (turn, said) in enumerate(history.texts(shown.turns)):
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
