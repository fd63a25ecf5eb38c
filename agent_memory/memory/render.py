"""Memories as an agent reads them: compact, bounded, and as quotation."""

from collections import Counter
from collections.abc import Sequence

from agent_memory.app.hook_context.memory_index import index_line
from agent_memory.core.budget import length_that_fits, size
from agent_memory.core.errors import UserError
from agent_memory.core.quotation_marks import without_marks
from agent_memory.core.text import counted, one_line, quoted
from agent_memory.core.times import local_time
from agent_memory.memory import edits
from agent_memory.memory.model import PROJECTS, RELATIONS, ROOT, Memory, folder_of, writer_of
from agent_memory.memory.paths import segments
from agent_memory.memory.service import Memories, MemoryContent
from agent_memory.store.attachments import code_of
from agent_memory.store.projects import hidden_projects
from agent_memory.team.client.knowledge import conflicts
from pipeline.refs import QUOTATION_NOTICE

VIEW_BYTES = 12_000
_REMARK_CHARS = 300  # so that no number of links can fill a page


def page(
    memories: Memories, reading: MemoryContent, span: Sequence[int] | None = None, offset: int = 0
) -> str:
    """`offset` is how many characters of the first line have been read."""
    rows = edits.split(without_marks(reading.text))  # a mark may span lines
    first, last = _bounds(rows, span)
    shown = [QUOTATION_NOTICE, *(one_line(s)[:_REMARK_CHARS] for s in about(memories, reading))]
    room = VIEW_BYTES - size("\n".join(shown))
    numbered = [f"{n}\t{row[int(offset) * (n == first) :]}" for n, row in enumerate(rows, 1)]
    if rows and (length := length_that_fits(line := numbered[first - 1], room)) < len(line):
        read = int(offset) + length - len(f"{first}\t")
        more = f"Cut within the line. More: view_range=[{first}, {last}], offset={read}"
        return "\n".join([*shown, quoted(line[:length]), more])
    return "\n".join([*shown, *_within_budget(numbered, first, last, room)])


def about(memories: Memories, reading: MemoryContent) -> list[str]:
    """What there is to say of a memory beside its text."""
    memory = reading.memory
    facts = [memory.type, "pinned" * memory.pinned, f"version {memory.version}", f"id {memory.id}"]
    facts += [memory.provenance, "in conflict" * memory.conflict]
    said = [f"{memory.path} ({', '.join(filter(None, facts))})"]
    said.append(f"Written {local_time(memory.at)} by {writer_of(memory)}")
    for relation in RELATIONS:
        targets = memories.targets(reading, relation)
        said += [f"{relation.capitalize()} {', '.join(targets)}"] if targets else []
    with memories.db.reading() as sql:
        code = code_of(sql, memory.id, hidden_projects(sql, memories.store.hidden))
    said += [f"Anchored to {', '.join(each['ref'] for each in code)}"] if code else []
    return said + [remark[0].upper() + remark[1:] for remark in reading.standing.remarks()]


def other_side(memories: Memories, memory: Memory, room: int | None = VIEW_BYTES) -> list[str]:
    """The texts that a memory is in conflict with."""
    shown = []
    for theirs in conflicts.other_side(memories, memory):
        said = f"Conflict: {conflicts.described(memory, theirs)}"
        text = "" if theirs.memory.deleted else quoted(theirs.version.text)
        fits = length_that_fits(text, room) if room else len(text)
        shown += [one_line(said + (". That text:" if text else ".")), text[:fits]]
        shown += ["Cut. `agent-memory memory show` has all of it."] * (fits < len(text))
    return list(filter(None, shown))


def listing(memories: Memories, folder: str, span: Sequence[int] | None = None) -> str:
    """Other projects' folders are only counted, unless one is asked for."""
    here, parts = memories.caller.project, segments(folder) if folder[:1] == "/" else None
    is_top = parts in ([], ["projects"])
    found = memories.under(folder) if parts is not None else []
    if not (found or is_top or (parts and parts[0] == "projects" and len(parts) == 2)):
        memories.find(folder)  # says that there is none
    others = Counter(m.project for m in found if is_top and m.project not in ("", here))
    shown = sorted((m for m in found if m.project not in others), key=lambda m: not m.project)
    standings = memories.standings(shown)
    entries = [index_line(memory, standings[memory.id]) for memory in shown]
    gone = [m for m in conflicts.in_conflict(memories) if m.deleted and m.path.startswith(folder)]
    entries += [one_line(f"{memory.path} (deleted here, in conflict)") for memory in gone]
    entries += [f"{folder_of(p)}/ ({counted(count, 'file')})" for p, count in others.items()]
    where = f"{folder_of(here)}/ applies to this project" if here else f"{PROJECTS}/KEY/ to one"
    body = _within_budget(entries, *_bounds(entries, span), VIEW_BYTES)
    body = body or ["There are no memories here yet."]
    return "\n".join([QUOTATION_NOTICE, f"{ROOT}/ applies everywhere, and {where}.", *body])


def _bounds(rows: list[str], span: Sequence[int] | None) -> tuple[int, int]:
    """`span` is the first and the last row, from 1, with -1 for the end."""
    first, last = map(int, span) if span and len(span) == 2 else (1, -1)
    if (span and len(span) != 2) or not 1 <= first <= max(len(rows), 1) or -1 != last < first:
        raise UserError(f"`view_range` is [first, last], from 1 to {len(rows)}; -1 is the end.")
    return first, last


def _within_budget(rows: list[str], first: int, last: int, room: int) -> list[str]:
    shown = list[str]()
    for number, row in enumerate(rows[first - 1 : None if last == -1 else last], first):
        quotation = quoted(row) or ">"
        if (room := room - size(quotation) - 1) < 0 and shown:
            return [*shown, f"Cut. More: view_range=[{number}, {last}]"]
        shown.append(quotation)
    return shown
