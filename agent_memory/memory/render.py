"""Renders memories as text for an agent: compact, bounded in size, and marked as quotation."""

from collections import Counter
from collections.abc import Sequence

from agent_memory.core.budget import length_that_fits, size
from agent_memory.core.errors import UserError
from agent_memory.core.quotation_marks import without_marks
from agent_memory.core.text import format_block_quote, format_count, one_line
from agent_memory.core.times import local_time
from agent_memory.memory import edits
from agent_memory.memory.model import (
    PROJECTS,
    RELATIONS,
    ROOT,
    Memory,
    folder_of,
    index_line,
    writer_of,
)
from agent_memory.memory.paths import segments
from agent_memory.memory.service import Memories, MemoryContent
from agent_memory.memory.waiting import WaitingText
from agent_memory.store.attachments import attached_code
from agent_memory.store.projects import hidden_projects
from pipeline.refs import QUOTATION_NOTICE

VIEW_BYTES = 12_000
_HEADER_LINE_CHARS = 300  # so that no number of links can fill a page


def page(
    memories: Memories, content: MemoryContent, span: Sequence[int] | None = None, offset: int = 0
) -> str:
    """Return a memory's header, and as many of its numbered lines as fit in one reply.

    `span` is the first and the last line. `offset` skips that many characters of the first.
    """
    rows = edits.split_lines(without_marks(content.text))  # a mark may span lines
    first, last = _parse_span(rows, span)
    header = [QUOTATION_NOTICE]
    header += [one_line(line)[:_HEADER_LINE_CHARS] for line in header_lines(memories, content)]
    room = VIEW_BYTES - size("\n".join(header))
    numbered = [
        f"{number}\t{row[int(offset) :] if number == first else row}"
        for number, row in enumerate(rows, 1)
    ]
    first_line = numbered[first - 1] if rows else ""
    length = length_that_fits(first_line, room) if rows else 0
    if length < len(first_line):
        next_offset = int(offset) + length - len(f"{first}\t")
        more = f"Cut within the line. More: view_range=[{first}, {last}], offset={next_offset}"
        return "\n".join([*header, format_block_quote(first_line[:length]), more])
    return "\n".join([*header, *_quote_rows(numbered, first, last, room)])


def header_lines(memories: Memories, content: MemoryContent) -> list[str]:
    """Return the lines above a memory's text: its labels, writer, links and anchors."""
    memory = content.memory
    labels = [
        memory.type,
        "pinned" if memory.pinned else "",
        f"version {memory.version}",
        f"id {memory.id}",
        memory.provenance,
        "in conflict" if memory.conflict else "",
    ]
    lines = [
        f"{memory.path} ({', '.join(filter(None, labels))})",
        f"Written {local_time(memory.at)} by {writer_of(memory)}",
    ]
    for relation in RELATIONS:
        if targets := memories.targets(content, relation):
            lines.append(f"{relation.capitalize()} {', '.join(targets)}")
    with memories.db.reading() as sql:
        code = attached_code(sql, memory.id, hidden_projects(sql, memories.store.hidden))
    if code:
        lines.append(f"Anchored to {', '.join(each['ref'] for each in code)}")
    return lines + [remark[0].upper() + remark[1:] for remark in content.link_status.remarks()]


def conflict_lines(
    memory: Memory, others: Sequence[WaitingText], room: int | None = VIEW_BYTES
) -> list[str]:
    """Return the texts that a memory is in conflict with, each cut to `room` bytes if given."""
    lines = []
    for other in others:
        text = "" if other.memory.deleted else format_block_quote(other.version.text)
        ending = ". That text:" if text else "."
        length = length_that_fits(text, room) if room else len(text)
        lines += [one_line(f"Conflict: {_describe_conflict(memory, other)}{ending}"), text[:length]]
        if length < len(text):
            lines.append("Cut. `agent-memory memory show` has all of it.")
    return list(filter(None, lines))


def listing(memories: Memories, folder: str, span: Sequence[int] | None = None) -> str:
    """Return a line for each memory in a folder.

    Other projects' folders are only counted, unless one of them is asked for.
    """
    here = memories.caller.project
    parts = segments(folder) if folder.startswith("/") else None
    is_top = parts in ([], ["projects"])
    is_project_folder = parts and parts[0] == "projects" and len(parts) == 2
    found = memories.under(folder) if parts is not None else []
    if not (found or is_top or is_project_folder):
        memories.find(folder)  # raises the error for a path that does not exist
    others = Counter(m.project for m in found if is_top and m.project not in ("", here))
    shown = sorted((m for m in found if m.project not in others), key=lambda m: not m.project)
    statuses = memories.link_statuses(shown)
    entries = [index_line(memory, statuses[memory.id]) for memory in shown]
    entries += [
        one_line(f"{memory.path} (deleted here, in conflict)")
        for memory in memories.in_conflict()
        if memory.deleted and memory.path.startswith(folder)
    ]
    entries += [f"{folder_of(p)}/ ({format_count(count, 'file')})" for p, count in others.items()]
    where = f"{folder_of(here)}/ applies to this project" if here else f"{PROJECTS}/KEY/ to one"
    first, last = _parse_span(entries, span)
    body = _quote_rows(entries, first, last, VIEW_BYTES) or ["There are no memories here yet."]
    return "\n".join([QUOTATION_NOTICE, f"{ROOT}/ applies everywhere, and {where}.", *body])


def _describe_conflict(memory: Memory, other: WaitingText) -> str:
    """Return a clause that says what the other side of a conflict did."""
    who = other.version.author or "another machine of yours"
    if other.memory.id != memory.id:
        return f"{who} wrote another memory at {other.memory.path}"
    if other.memory.deleted:
        return f"{who} deleted it"
    if other.memory.name != memory.name:
        return f"{who} changed it, and calls it {other.memory.name}"
    return f"{who} changed it"


def _parse_span(rows: list[str], span: Sequence[int] | None) -> tuple[int, int]:
    """Return the first and the last row of a `view_range`. Rows count from 1, and -1 is the end."""
    if not span:
        return 1, -1
    if len(span) == 2:
        first, last = map(int, span)
        if 1 <= first <= max(len(rows), 1) and (last == -1 or last >= first):
            return first, last
    raise UserError(f"`view_range` is [first, last], from 1 to {len(rows)}; -1 is the end.")


def _quote_rows(rows: list[str], first: int, last: int, room: int) -> list[str]:
    """Quote the rows of a span that fit in `room` bytes, and say how to get the rest."""
    shown = list[str]()
    for number, row in enumerate(rows[first - 1 : None if last == -1 else last], first):
        quotation = format_block_quote(row) or ">"
        room -= size(quotation) + 1
        if room < 0 and shown:
            return [*shown, f"Cut. More: view_range=[{number}, {last}]"]
        shown.append(quotation)
    return shown
