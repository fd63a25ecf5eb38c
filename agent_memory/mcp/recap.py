"""Words a recap for the `search` tool, as entries that it can give a page at a time."""

from agent_memory.app.recap import recap
from agent_memory.core.budget import excerpt
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time
from agent_memory.recall import recap_render
from agent_memory.recall.recap import SessionRecap
from agent_memory.recall.service import Filters
from agent_memory.store.context import StoreContext
from pipeline.projects import project_name

_HEADING_CHARS = 300
_QUOTE_BYTES = {"asked": 140, "concluded": 300, "changed": 200}


def recap_entries(store: StoreContext, when: str, filters: Filters) -> list[str]:
    """Return the recap's heading, and then an entry for each session."""
    result = recap(store, when, filters)
    return [recap_render.heading(result), *map(_entry, result.sessions)]


def _entry(each: SessionRecap) -> str:
    session = each.session
    facts = (local_time(each.first_at), project_name(session.project or "-"), session.branch)
    lines = [one_line(" ".join([session.name, *filter(None, facts)]))[:_HEADING_CHARS]]
    if not recap_render.is_title_repeated(each):
        lines.append(excerpt(each.title, _QUOTE_BYTES["asked"]))
    for label, ref, text in recap_render.session_lines(each):
        lines += [f"{ref} {label}", excerpt(text, _QUOTE_BYTES[label])]
    return "\n".join(lines)
