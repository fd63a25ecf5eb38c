"""The `search` and `replay` tools, which answer with quotations that fit a budget."""

from dataclasses import fields, replace
from functools import partial

from agent_memory.app.history import HistoryQueries, open_history
from agent_memory.core.budget import BYTES_PER_TOKEN, excerpt, length_that_fits, size
from agent_memory.core.errors import UserError
from agent_memory.core.text import format_block_quote, one_line
from agent_memory.core.times import local_time
from agent_memory.mcp.definitions import DEFAULT_TOKENS, MAX_TOKENS, MESSAGES_AROUND
from agent_memory.mcp.recap import recap_entries
from agent_memory.mcp.tool import Arguments, ToolContext
from agent_memory.recall import handoff
from agent_memory.recall.memory_hits import MemoryHit
from agent_memory.recall.replay import Page, Span, kinds_shown, shorten_context, turn_label
from agent_memory.recall.search import Hit, Results, Suggestion
from agent_memory.recall.service import MAX_HITS, Filters
from agent_memory.recall.task_hits import TaskHit
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_NOTICE
from sinks.history import ref_of
from sinks.rows import SessionRow

_REQUEST_BYTES = 300
_MIN_TURN_BYTES = 16  # its ref and its label
_LINE_OVERHEAD = 200  # bytes kept free for a heading or a cursor

_SUGGESTIONS: dict[Suggestion | None, str] = {
    "tools": 'Commands and their output match better: search again with in="tools".',
    "scan": "scan=true also reads file contents and the middle of long output, more slowly.",
}


def search(context: ToolContext, arguments: Arguments) -> str:
    """Search; or, with no query, recap a time, blame a file or list the latest sessions."""
    history = open_history(context.store, arguments.get("local", False))
    filters = Filters(**{each.name: arguments.get(each.name) for each in fields(Filters)})
    limit = int(arguments.get("limit", 10))
    cursor = arguments.get("cursor", "0")
    if not (cursor.isdecimal() and len(cursor) < 6 and int(cursor) < MAX_HITS):
        raise UserError("That cursor is not one that `search` gave.")
    skip = int(cursor)
    warning = None
    notice: str | None
    query, when = (arguments.get(name, "").strip() for name in ("query", "recap"))
    if query and when:
        raise UserError("Give either `query` or `recap`. `since` and `until` limit a query's time.")
    if when:
        entries = recap_entries(context.store, when, filters)[skip:]
        notice = None
    elif query:
        if "commit" in arguments:
            raise UserError("`commit` goes without a query.")
        results = history.search(
            query,
            filters,
            arguments.get("mode", "hybrid"),
            limit,
            arguments.get("in", "messages"),
            arguments.get("scan", False),
        )
        entries = [_task_entry(task, results) for task in results.tasks]
        entries = [*entries, *(_hit_entry(history, hit) for hit in results.shown)][skip:]
        warning = results.warning
        notice = "\n".join(filter(None, [_SUGGESTIONS.get(results.suggestion), results.notice]))
    elif traced := _traced_entries(history, filters, arguments):
        entries, notice = traced
        entries = entries[skip:limit]
    else:
        list_entries = _blame_entries if filters.file else _session_entries
        entries = list_entries(history, filters, limit)[skip:]
        notice = history.notice
    lines = [QUOTATION_NOTICE if entries else "No matches."]
    room = DEFAULT_TOKENS * BYTES_PER_TOKEN
    for number, entry in enumerate(entries):
        room -= size(entry) + 1
        if room < 2 * _LINE_OVERHEAD:
            lines.append(f'More: the same call with cursor="{skip + number}"')
            break
        lines.append(entry)
    return "\n".join(filter(None, [warning, *lines, notice]))


def _task_entry(task: TaskHit, results: Results) -> str:
    heading = (
        f"{task.id} {local_time(task.at, '%Y-%m-%d')} {project_name(task.project)} {task.label}"
    )
    quotation = format_block_quote(one_line(task.quotation(results.highlight)))
    return f"{one_line(heading)}, which `work` show_task shows\n{quotation}"


def _hit_entry(history: HistoryQueries, hit: Hit | MemoryHit) -> str:
    if isinstance(hit, MemoryHit):
        heading = f"{hit.memory.path} {local_time(hit.memory.at, '%Y-%m-%d')} {hit.label}"
        return f"{one_line(heading)}\n{format_block_quote(hit.snippet)}"
    place = f"{hit.session.agent} {project_name(hit.session.project or '-')}"
    heading = f"{hit.ref} {local_time(hit.at, '%Y-%m-%d')} {place} {hit.label}"
    if not hit.is_own:  # else its label says so
        heading += _byline(history, hit.session)
    return f"{one_line(heading)}\n{format_block_quote(hit.quotation)}"


def _session_entries(history: HistoryQueries, filters: Filters, limit: int) -> list[str]:
    entries = []
    for listed in history.recent(filters, limit):
        session = listed.session
        heading = (
            f"{listed.name} {local_time(session.updated_at)} {project_name(session.project or '-')}"
            f" {history.store.state(session)}{_byline(history, session)}"
        )
        entries.append(f"{one_line(heading)}\n{format_block_quote(listed.title)}")
    return entries


def _traced_entries(
    history: HistoryQueries, filters: Filters, arguments: Arguments
) -> tuple[list[str], str | None] | None:
    """Return the entries and any notice for lines or commits, or None if neither is asked for."""
    if not (filters.file or "commit" in arguments):
        return None
    from agent_memory.mcp.blame import traced_entries  # most sessions never ask

    local = arguments.get("local", False)
    byline = partial(_byline, history)
    return traced_entries(history.store, filters, arguments.get("commit"), local, byline)


def _blame_entries(history: HistoryQueries, filters: Filters, limit: int) -> list[str]:
    entries = []
    for blamed in history.blame(filters, limit):
        for change in blamed.changes[:2]:
            heading = (
                f"{change.ref} {local_time(change.at, '%Y-%m-%d')} {blamed.name}"
                f"{_byline(history, blamed.session)} changed {', '.join(change.paths)}"
            )
            entry = one_line(heading)[:_REQUEST_BYTES]
            if change.abandoned:
                entry += " (abandoned)"
            for reason in change.reasons():
                entry += f"\n{excerpt(reason, _REQUEST_BYTES)}"
            entries.append(entry)
    return entries


def _byline(history: HistoryQueries, session: SessionRow) -> str:
    if history.is_own(session):
        return " (this session)"
    author = history.author(session)
    return f" by {author}" if author else ""


def replay(context: ToolContext, arguments: Arguments) -> str:
    """Return a page of a session, or a brief for carrying on its work."""
    history = open_history(context.store)
    id = history.source_of(arguments["id"])
    if arguments.get("handoff"):
        tokens = min(int(arguments.get("max_tokens", handoff.DEFAULT_TOKENS)), MAX_TOKENS)
        _, brief = history.brief(id, max(handoff.MIN_TOKENS, tokens))
        return brief
    tools = arguments.get("tools", False)
    kinds = kinds_shown(arguments.get("thinking", False), tools)
    ref, _, offset = arguments.get("cursor", "").partition("+")
    if offset and not (offset.isdecimal() and len(offset) < 12):
        raise UserError("That cursor is not one that `replay` gave.")
    room = min(int(arguments.get("max_tokens", DEFAULT_TOKENS)), MAX_TOKENS) * BYTES_PER_TOKEN
    around = int(arguments.get("around", MESSAGES_AROUND))
    span = Span(kinds, around=around, cursor=ref or None, limit=room // _MIN_TURN_BYTES)
    with history.page(id, span) as page:
        if not ref:
            page = _trim_before_focus(page, room, tools)
        return _format_page(page, int(offset or 0), room, tools, _byline(history, page.session))


def _trim_before_focus(page: Page, room: int, in_full: bool) -> Page:
    """Drop turns until those before the cited one take at most a third of the room."""
    if page.focus is None:
        return page
    start = page.turns.index(page.focus)
    room //= 3
    for turn, turn_text in page.texts(reversed(page.turns[:start])):
        room -= (
            size(format_block_quote(shorten_context(turn, turn_text, in_full))) + 50
        )  # with its heading
        if room < 0:
            break
        start -= 1
    return replace(page, turns=page.turns[start:], earlier=page.earlier + start)


def _format_page(page: Page, offset: int, room: int, in_full: bool, byline: str) -> str:
    """Return as much of the page as fits, from `offset` characters into its first turn.

    The last line has the cursor for the rest: a ref, followed by `+offset` within a turn.
    """
    session = page.session
    started = local_time(session.started_at)
    facts = f"Session {session.name}{byline} in {session.project or '-'}, {started}"
    if session.parent:
        facts += f", {session.relation} of {session.parent}"
    lines = [QUOTATION_NOTICE, one_line(facts)[:300]]
    if page.earlier:
        lines.append(f"({page.earlier} earlier turns; the session's id starts from the first)")
    room -= sum(size(line) + 1 for line in lines) + _LINE_OVERHEAD
    cursor = page.cursor
    for number, (turn, turn_text) in enumerate(page.texts(page.turns)):
        turn_text = shorten_context(turn, turn_text, in_full or turn is page.focus)[offset:]
        length = length_that_fits(turn_text, room)
        ref = ref_of(session, turn)
        if length < len(turn_text) and number and turn is not page.focus:
            cursor = ref  # the next page starts with this turn
            break
        heading = f"{ref} {turn_label(page, turn)}"
        quotation = format_block_quote(turn_text[:length])
        lines += [heading, quotation]
        if length < len(turn_text):
            cursor = f"{ref}+{offset + length}"
            break
        room -= len(heading) + size(quotation) + 2
        offset = 0
    return "\n".join([*lines, f'More: cursor="{cursor}"' if cursor else "End of session."])
