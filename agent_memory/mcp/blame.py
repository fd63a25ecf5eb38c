"""The part of the `search` tool that traces lines and commits."""

from collections.abc import Callable

from agent_memory.app.blame import BlameQueries
from agent_memory.blame import render
from agent_memory.core.budget import excerpt
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time
from agent_memory.recall.service import Filters
from agent_memory.store.context import StoreContext
from sinks.rows import SessionRow

_CHANGES_SHOWN = 3
_TEXT_BYTES = 300


def traced_entries(
    store: StoreContext,
    filters: Filters,
    revision: str | None,
    local: bool,
    byline: Callable[[SessionRow], str],
) -> tuple[list[str], str | None] | None:
    """Return an entry for each request behind some lines or commits, and any notice.

    Returns None if the arguments name neither.
    """
    queries = BlameQueries(store, local)
    attribution = queries.trace(filters, revision)
    if attribution is None:
        return None
    of_lines = bool(filters.file)
    entries = []
    for credited in attribution.sessions:
        who = f"{credited.name}{byline(credited.session)}"
        if not of_lines:
            who += f", {render.share_text(attribution, credited)}"
        for change in credited.changes[:_CHANGES_SHOWN]:
            what = render.what_it_wrote(change, of_lines)
            lines = [one_line(f"{change.ref} {local_time(change.at, '%Y-%m-%d')} {who}: {what}")]
            for label, text in (*render.conversation(change), *render.facts(change)):
                lines.append(excerpt(f"{label}: {one_line(text)}", _TEXT_BYTES))
            entries.append("\n".join(lines))
    unknown = None if entries else render.nothing_known(attribution, of_lines)
    return entries, " ".join(filter(None, [unknown, queries.notice(attribution)])) or None
