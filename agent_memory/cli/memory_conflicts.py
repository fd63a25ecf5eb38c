"""Shows the memories that are in conflict with a teammate's change, as text and as JSON."""

from agent_memory.app.memory import MemoryAccess
from agent_memory.cli.search import mark_as_quotation
from agent_memory.cli.terminal import show, style_line, tell
from agent_memory.core.text import format_block_quote
from agent_memory.memory import render
from agent_memory.memory.model import Memory
from agent_memory.memory.records import version_to_json


def show_both_texts(access: MemoryAccess, in_conflict: list[Memory]) -> None:
    """Print each memory's text here and the texts that conflict with it, and say how to choose."""
    if not in_conflict:
        tell("No conflicts.")
        return
    mark_as_quotation()
    for each in in_conflict:
        text = _text_here(access, each)
        here = ["Deleted here."] if text is None else ["Here:", format_block_quote(text)]
        show(style_line(each.path, bold=True), *here, *other_text_lines(access, each), "")
    tell("Choose with `agent-memory memory resolve PATH` and --mine, --theirs or --from FILE.")


def as_json(access: MemoryAccess, in_conflict: list[Memory]) -> list[dict[str, object]]:
    """Return a record of each memory, with its text here and the texts that conflict with it."""
    return [
        {
            "id": each.id,
            "path": each.path,
            "text": _text_here(access, each),
            "conflicts": other_texts_json(access, each),
        }
        for each in in_conflict
    ]


def other_text_lines(access: MemoryAccess, local: Memory) -> list[str]:
    """Return the lines that quote the texts which conflict with a memory."""
    return render.conflict_lines(local, access.view_conflicts(local), room=None)


def other_texts_json(access: MemoryAccess, local: Memory) -> list[dict[str, object]]:
    """Return a record of each text that conflicts with a memory."""
    return [
        {"id": other.memory.id, "deleted": other.memory.deleted} | version_to_json(other.version)
        for other in access.view_conflicts(local)
    ]


def _text_here(access: MemoryAccess, local: Memory) -> str | None:
    return None if local.deleted else access.memories.read(local.id).text
