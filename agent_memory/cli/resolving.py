"""`memory resolve`."""

import click

from agent_memory.cli import options
from agent_memory.cli.remembering import open_memories, read_source, remarks, report
from agent_memory.cli.search import mark_as_quotation
from agent_memory.cli.terminal import show, show_json, styled, tell
from agent_memory.core.text import quoted
from agent_memory.memory.archive import version_json
from agent_memory.memory.model import (
    Memory,
)
from agent_memory.memory.render import other_side
from agent_memory.memory.service import Memories
from agent_memory.memory.short_names import full_path
from agent_memory.team.client.knowledge import conflicts


@click.command()
@click.argument("path", required=False)
@click.option("--mine", is_flag=True, help="Keep what this machine has.")
@click.option("--theirs", is_flag=True, help="Take what the team server has.")
@click.option("--from", "source", metavar="FILE", help="Take a merged text from here; - is stdin.")
@options.json
def resolve(path: str | None, mine: bool, theirs: bool, source: str | None, json: bool) -> None:
    """Settle a conflict with a teammate's change. With no choice given, it shows both texts.

    The text that loses stays in the history. To keep two memories that were written at one path,
    `rename` yours.
    """
    choices = mine + theirs + bool(source)
    if choices > bool(path):
        raise click.UsageError("Give a PATH, and one of --mine, --theirs and --from.")
    memories = open_memories(fetch=not choices)  # a choice is between the texts that were shown
    named = [memories.find(full_path(memories, path), deleted=True)] if path else []
    if not choices:
        _show_conflicts(
            memories, [m for m in named or conflicts.in_conflict(memories) if m.conflict], json
        )
        return
    if source:
        text, at = read_source(source), named[0].path
        settled = conflicts.merge(
            memories, named[0].id, lambda: memories.create(at, text, expected=None)
        )
    else:
        settled = (conflicts.keep_mine if mine else conflicts.take_theirs)(memories, named[0].id)
    report(memories, "Resolved", [settled], json)
    if named[0].pinned and not settled.pinned:
        tell("It is no longer pinned.")


def _show_conflicts(memories: Memories, disputed: list[Memory], json: bool) -> None:
    texts = {m.id: None if m.deleted else memories.read(m.id).text for m in disputed}
    if json:
        found = [
            {
                "id": m.id,
                "path": m.path,
                "text": texts[m.id],
                "conflicts": conflicts_json(memories, m),
            }
            for m in disputed
        ]
        show_json({"memories": found, **remarks()})
    elif disputed:
        mark_as_quotation()
        for each in disputed:
            here = ["Deleted here."] if each.deleted else ["Here:", quoted(texts[each.id] or "")]
            show(styled(each.path, bold=True), *here, *other_side(memories, each, None), "")
        tell("Choose with `agent-memory memory resolve PATH` and --mine, --theirs or --from FILE.")
    else:
        tell("No conflicts.")


def conflicts_json(memories: Memories, disputed: Memory) -> list[dict[str, object]]:
    return [
        {"id": theirs.memory.id, "deleted": theirs.memory.deleted} | version_json(theirs.version)
        for theirs in conflicts.other_side(memories, disputed)
    ]
