"""The start note's list of memories.

The start note reaches every session, so only what the person has pinned is given in full.
"""

from agent_memory.core.budget import size
from agent_memory.core.text import format_block_quote, one_line
from agent_memory.memory import tables
from agent_memory.memory.model import ROOT, LinkStatus, Memory, folder_of, index_line
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import known_projects

PINNED_BYTES = 6000  # about what a start note has for them, beside its other parts
_SHORTEST_LINE = 40
_NAME_CHARS = 100
_OVERHEAD_BYTES = 300  # of the headings and the last line
_PINNED_HEADING = "Pinned by the person:"
# A memory that one project has superseded or contradicted is still listed in the others.
_LISTED = """FROM memories WHERE project IN ('', ?) AND deleted = 0
    AND (pinned = 1 OR id NOT IN (
        SELECT target FROM memory_links CROSS JOIN memories AS newer
        WHERE relation = 'supersedes' AND newer.id = memory AND newer.project IN ('', ?)))"""
_ORDER = "ORDER BY pinned DESC, project DESC, origin IS NOT NULL, owner IS NOT NULL, at DESC, id"


def room_for_pinned(sql: Sql, project: str) -> int:
    """Return the bytes that the list needs to give every pinned memory in full."""
    pinned = tables.select(sql, "project IN ('', ?) AND deleted = 0 AND pinned = 1", project)
    sizes = [size(_full_text(sql, memory)) + 1 for memory in pinned]
    return sum(sizes) + _OVERHEAD_BYTES + size(folder_of(project)) if sizes else 0


def index_lines(sql: Sql, project: str, room: int, said: str = "") -> list[str]:
    """Return a project's pinned memories, then a line for each other one that fits in `room`.

    One that the note has already `said`, as a lesson in the brief, is not listed again.
    """
    [(total,)] = sql.rows(f"SELECT count(*) {_LISTED}", project, project)
    if not total:
        return []
    select = f"SELECT id {_LISTED} {_ORDER} LIMIT ?"
    limit = max(0, room // _SHORTEST_LINE)
    ids = [id for (id,) in sql.rows(select, project, project, limit)]
    found = tables.by_ids(sql, ids)
    elsewhere = known_projects(sql).keys() - {project}
    statuses = tables.link_statuses(sql, ids)
    heading = (
        f"Memory, which agent-memory's `memory` tool shows and adds to ({folder_of(project)}/ is"
        f" this project's, and {ROOT}/ applies everywhere):"
    )
    room -= size(f"{_PINNED_HEADING}\n{heading}\n{_cut_notice(total)}\n")
    in_full = list[str]()
    index = list[str]()
    for memory in (found[id] for id in ids):
        if not memory.pinned and f"\n> {memory.path} (" in said:
            total -= 1
            continue
        text = _full_text(sql, memory) if memory.pinned else ""
        fits_in_full = 0 < size(text) < room
        entry = (
            text if fits_in_full else _quoted_line(memory, statuses[memory.id].without(elsewhere))
        )
        room -= size(entry) + 1
        if room < 0:
            break
        (in_full if fits_in_full else index).append(entry)
    left = total - len(in_full) - len(index)
    lines = [_PINNED_HEADING, *in_full] if in_full else []
    lines += [heading, *index]
    if left:
        lines.append(_cut_notice(left))
    return lines


def _quoted_line(memory: Memory, status: LinkStatus) -> str:
    """Return a memory's line. A long name is replaced by the id, since an agent chose it."""
    line = index_line(memory, status)
    if len(memory.name) > _NAME_CHARS:
        line = memory.id + line.removeprefix(one_line(memory.path))
    return format_block_quote(line)


def _full_text(sql: Sql, memory: Memory) -> str:
    return format_block_quote(f"{memory.path}:\n{tables.latest(sql, memory).text}")


def _cut_notice(count: int) -> str:
    return f"Cut here: {count:,} more. `memory` lists them, and `search` finds them."
