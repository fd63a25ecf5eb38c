"""Memory in the start note. It reaches every session, so only what the person pinned is whole."""

from agent_memory.core.budget import size
from agent_memory.core.text import one_line, quoted
from agent_memory.memory import tables
from agent_memory.memory.model import ROOT, LinkStatus, Memory, folder_of
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import known_projects

PINNED_BYTES = 6000  # about what a start note has for them, beside its other parts
_SHORTEST_LINE = 40
_NAME_CHARS = 100
_OWN_BYTES = 300  # of the headings and the last line
_PINNED = "Pinned by the person:"
# What one project has superseded or contradicted is as it was in the others.
_LISTED = """FROM memories WHERE project IN ('', ?) AND deleted = 0
    AND (pinned = 1 OR id NOT IN (
        SELECT target FROM memory_links CROSS JOIN memories AS newer
        WHERE relation = 'supersedes' AND newer.id = memory AND newer.project IN ('', ?)))"""
_IN_ORDER = "ORDER BY pinned DESC, project DESC, origin IS NOT NULL, owner IS NOT NULL, at DESC, id"


def room_for_pinned(sql: Sql, project: str) -> int:
    """What `index_note` needs to give them whole."""
    pinned = tables.select(sql, "project IN ('', ?) AND deleted = 0 AND pinned = 1", project)
    sizes = [size(_whole(sql, memory)) + 1 for memory in pinned]
    return sum(sizes) + _OWN_BYTES + size(folder_of(project)) if sizes else 0


def index_note(sql: Sql, project: str, room: int) -> list[str]:
    """The pinned memories that apply, then a line for each other one, for as far as room lasts."""
    [(total,)] = sql.rows(f"SELECT count(*) {_LISTED}", project, project)
    if not total:
        return []
    first, most = f"SELECT id {_LISTED} {_IN_ORDER} LIMIT ?", max(0, room // _SHORTEST_LINE)
    found = tables.by_ids(sql, ids := [id for (id,) in sql.rows(first, project, project, most)])
    elsewhere = known_projects(sql).keys() - {project}
    standings = tables.standings(sql, ids)
    heading = (
        f"Memory, which agent-memory's `memory` tool shows and adds to ({folder_of(project)}/ is"
        f" this project's, and {ROOT}/ applies everywhere):"
    )
    room -= size(f"{_PINNED}\n{heading}\n{_cut(total)}\n")
    whole, index = list[str](), list[str]()
    for memory in (found[id] for id in ids):
        text = _whole(sql, memory) if memory.pinned else ""
        is_whole = 0 < size(text) < room
        entry = text if is_whole else _line(memory, standings[memory.id].without(elsewhere))
        if (room := room - size(entry) - 1) < 0:
            break
        (whole if is_whole else index).append(entry)
    left = total - len(whole) - len(index)
    return [*[_PINNED] * bool(whole), *whole, heading, *index, *[_cut(left)] * bool(left)]


def index_line(memory: Memory, standing: LinkStatus) -> str:
    labels = ", ".join(memory.labels(standing))
    return one_line(f"{memory.path}{f' ({labels})' * bool(labels)}: {memory.summary}")


def _line(memory: Memory, standing: LinkStatus) -> str:
    """A name is an agent's text too, so a long one gives way to the id."""
    line = index_line(memory, standing)
    if len(memory.name) > _NAME_CHARS:
        line = memory.id + line.removeprefix(one_line(memory.path))
    return quoted(line)


def _whole(sql: Sql, memory: Memory) -> str:
    return quoted(f"{memory.path}:\n{tables.latest(sql, memory).text}")


def _cut(count: int) -> str:
    return f"Cut here: {count:,} more. `memory` lists them, and `search` finds them."
