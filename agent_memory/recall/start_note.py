"""The one note that a session starts with: what to remember, and where work left off."""

from agent_memory.config import load_config
from agent_memory.home import Home
from agent_memory.memory.index_note import index_note
from agent_memory.recall.budget import BYTES_PER_TOKEN, size
from agent_memory.recall.last_sessions import last_sessions
from agent_memory.recall.shelf import Shelf
from pipeline.refs import QUOTATION_END, QUOTATION_NOTICE

_FRAME_BYTES = size(f"{QUOTATION_NOTICE}\n{QUOTATION_END}")


def start_note(directory: str, own_session: str, most_bytes: int) -> str:
    """Empty if there is nothing to say."""
    with Shelf(home := Home(), config := load_config(home.config)) as shelf:
        if not config.notes.start:
            return ""
        caller = shelf.caller(directory, own_session.partition(":")[0], own_session)
        room = most_bytes - _FRAME_BYTES
        for_sessions = min(room, config.notes.max_tokens * BYTES_PER_TOKEN - _FRAME_BYTES)
        memory = _memory(shelf, caller.project or "", room - min(for_sessions, room // 3))
        sessions = last_sessions(shelf, caller, min(for_sessions, room - _size(memory)))
    lines = [*memory, *sessions]
    return "\n".join([QUOTATION_NOTICE, *lines, QUOTATION_END]) if lines else ""


def _memory(shelf: Shelf, project: str, room: int) -> list[str]:
    if not shelf.home.knowledge.exists():
        return []
    with shelf.knowledge.reading() as sql:
        return index_note(sql, project, room)


def _size(lines: list[str]) -> int:
    return sum(size(line) + 1 for line in lines)
