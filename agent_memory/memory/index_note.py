"""Memory in the start note. It reaches every session, so only what the person pinned is whole."""

from agent_memory.knowledge.database import Sql
from agent_memory.memory import store
from agent_memory.memory.model import ROOT, Memory, Standing, folder_of
from agent_memory.plain import one_line, quoted
from agent_memory.recall.budget import size

PINNED_BYTES = 6000  # about what a start note has for them, beside its other parts
_SHORTEST_LINE = 40
_PINNED = "Pinned by the person:"


def index_note(sql: Sql, project: str, room: int) -> list[str]:
    """The pinned memories that apply, then a line for each other one, for as far as room lasts."""
    applies = f"project IN ('', ?) AND (pinned = 1 OR {store.IS_CURRENT})"
    [(total,)] = sql.rows(f"SELECT count(*) FROM memories WHERE {applies}", project)
    if not total:
        return []
    order = "ORDER BY pinned DESC, project DESC, origin IS NOT NULL, at DESC, id LIMIT ?"
    memories = store.select(sql, f"{applies} {order}", project, room // _SHORTEST_LINE)
    standings = store.standings(sql, [memory.id for memory in memories])
    heading = (
        f"Memory, which agent-memory's `memory` tool shows and adds to ({folder_of(project)}/ is"
        f" this project's, and {ROOT}/ applies everywhere):"
    )
    room -= size(f"{_PINNED}\n{heading}\n{_cut(total)}\n")
    whole, index = list[str](), list[str]()
    for memory in memories:
        text = _whole(sql, memory) if memory.pinned else ""
        is_whole = 0 < size(text) < room
        entry = text if is_whole else quoted(index_line(memory, standings[memory.id]))
        if (room := room - size(entry) - 1) < 0:
            break
        (whole if is_whole else index).append(entry)
    left = total - len(whole) - len(index)
    return [*[_PINNED] * bool(whole), *whole, heading, *index, *[_cut(left)] * bool(left)]


def index_line(memory: Memory, standing: Standing) -> str:
    labels = ", ".join(memory.labels(standing))
    return one_line(f"{memory.path}{f' ({labels})' * bool(labels)}: {memory.summary}")


def _whole(sql: Sql, memory: Memory) -> str:
    return quoted(f"{memory.path}:\n{store.latest(sql, memory).text}")


def _cut(count: int) -> str:
    return f"Cut here: {count:,} more. `memory` lists them, and `search` finds them."
