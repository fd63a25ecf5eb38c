"""`memory`: reading and correcting what the agents remember."""

import difflib
from pathlib import Path
from typing import Any

import click

from agent_memory.app.hook_context.memory_index import PINNED_BYTES
from agent_memory.cli import options
from agent_memory.cli.remembering import TO_RESOLVE, open_memories, read_source, remarks, report
from agent_memory.cli.resolving import conflicts_json, resolve
from agent_memory.cli.search import mark_as_quotation
from agent_memory.cli.terminal import show, show_json, show_table, styled, tell
from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.text import counted, one_line, printable, quoted
from agent_memory.core.times import local_time
from agent_memory.memory import drafts
from agent_memory.memory.archive import version_json
from agent_memory.memory.export_files import write_files
from agent_memory.memory.markdown import read_markdown
from agent_memory.memory.model import (
    RELATIONS,
    ROOT,
    TYPES,
    Link,
    Memory,
    Type,
    Version,
    as_json,
    writer_of,
)
from agent_memory.memory.render import about, other_side
from agent_memory.memory.service import Memories, Metadata
from agent_memory.memory.short_names import destination, full_path
from agent_memory.store.projects import matching_projects
from agent_memory.team.client.knowledge import conflicts
from pipeline.redaction import Redactor
from pipeline.refs import parse_ref

_path = click.argument("path")
_type = click.option("--type", type=click.Choice(TYPES), help="The kind of knowledge.")


@click.group()
def memory() -> None:
    """Read and correct the memory that all your agents share.

    A PATH is a memory's path or its id. A bare name, such as testing.md, is looked for in this
    project's folder and then in /memories; a new one goes in this project's.
    """


memory.add_command(resolve)


@memory.command("list")
@click.argument("folder", default=ROOT)
@options.project
@_type
@click.option("--deleted", is_flag=True, help="Those that `restore` can bring back.")
@options.json
def list_(folder: str, project: str | None, type: Type | None, deleted: bool, json: bool) -> None:
    """List memories. With --project, those that apply to it."""
    memories = open_memories()
    found = [
        each for each in _chosen(memories, folder, project, deleted) if type in (None, each.type)
    ]
    standings = memories.standings(found)
    if json:
        show_json({"memories": [as_json(m, standings[m.id]) for m in found], **remarks()})
    elif found:
        mark_as_quotation()
        rows = [(m.path, ", ".join(m.labels(standings[m.id])), m.summary) for m in found]
        show_table(rows, [{"fg": "cyan"}, {"fg": "yellow"}])
    else:
        tell("No memories. Agents write them with the `memory` tool, and you with `memory edit`.")
    if disputed := conflicts.in_conflict(memories):
        tell(one_line(f"In conflict: {', '.join(m.path for m in disputed[:5])}. {TO_RESOLVE}"))


@memory.command("show")
@_path
@click.option("--version", type=click.IntRange(1), metavar="N", help="An earlier one.")
@options.json
def show_(path: str, version: int | None, json: bool) -> None:
    """Show a memory. `agent-memory replay PATH` shows the conversation that it came from."""
    memories = open_memories()
    path = full_path(memories, path)
    theirs = list[str]()
    if version:
        old = memories.version(path, version)
        described, text, facts = version_json(old), old.text, [_heading(old)]
    else:
        reading = memories.read(path)
        text, facts = reading.text, about(memories, reading)
        links = [link._asdict() for link in reading.links]
        described = as_json(reading.memory, reading.standing) | {"text": text, "links": links}
        described["conflicts"] = conflicts_json(memories, reading.memory)
        theirs = other_side(memories, reading.memory, None)
    if json:
        show_json({"memory": described, **remarks()})
    else:
        mark_as_quotation()
        show(*(styled(line, dim=True) for line in facts), "", printable(text).rstrip("\n"))
        if theirs:
            show("", *theirs)


def _link_options(command: Any) -> Any:
    for relation in reversed(RELATIONS):
        what = "REF" if relation == "cites" else "PATH"
        command = click.option(f"--{relation}", multiple=True, metavar=what)(command)
    return command


@memory.command()
@_path
@click.option("--from", "source", metavar="FILE", help="Take the text from here; - is stdin.")
@_type
@_link_options
@click.option("--unlink", multiple=True, metavar="REF|PATH", help="Drop the links to this.")
@options.json
def edit(
    path: str,
    source: str | None,
    type: Type | None,
    unlink: tuple[str, ...],
    json: bool,
    **linked: tuple[str, ...],
) -> None:
    """Write a memory, new or old, in $EDITOR.

    Given only a type or links for a memory that exists, it sets them and opens no editor.
    """
    # A file was written before whatever a fetch would bring, and must not pass for a reply to it.
    memories = open_memories(fetch=not source)
    old = memories.lookup(path := full_path(memories, path))
    links = [_link(memories, r, target) for r in RELATIONS for target in linked[r]]
    unlinks = [_link(memories, r, target) for r in RELATIONS for target in unlink]
    facts, version = Metadata(type, links, unlinks), old.version if old else 0
    if source:
        saved = memories.create(path, read_source(source), facts, version)
    elif old and any(facts):
        saved = memories.edit(path, str, facts)
    else:
        saved = _in_editor(memories, path, facts)
    report(memories, "Saved" if saved.version != version else "No change to", [saved], json)


def _in_editor(memories: Memories, path: str, facts: Metadata) -> Memory:
    reading = memories.read(path) if memories.lookup(path) else None
    before, home = reading.text if reading else "", memories.store.home
    draft = drafts.start(home, reading.memory.id if reading else "new", before)
    try:
        click.edit(filename=str(draft))
        text = read_markdown(draft)
        if reading and text == before:
            saved = reading.memory
        elif reading and text.strip():  # by its id, since it may have been moved meanwhile
            saved = memories.edit(reading.memory.id, lambda _: text, facts, reading.memory.version)
        else:
            saved = memories.create(path, text, facts)
    except (*EXPECTED_ERRORS, click.ClickException) as error:
        if not draft.exists() or draft.read_bytes().strip() in (b"", before.encode().strip()):
            drafts.discard(draft)
            raise
        drafts.redact(draft.parent, Redactor(memories.store.config.privacy.patterns))
        said = f"{error_message(error, home)}\nYour text is in {draft}, for `--from`."
        raise UserError(said, getattr(error, "code", "invalid")) from None
    drafts.discard(draft)
    return saved


@memory.command()
@_path
@options.json
def pin(path: str, json: bool) -> None:
    """Put a memory's whole text in every start note. Agents can then no longer change it."""
    memories = open_memories()
    report(memories, "Pinned", [pinned := memories.pin(full_path(memories, path))], json)
    # An agent may have changed it since the person last looked.
    tell(f"Every session will be given:\n{quoted(memories.read(pinned.id).text)}")
    projects = ("", pinned.project or memories.caller.project)
    together = [each for each in memories.under() if each.pinned and each.project in projects]
    if (size := sum(len(memories.read(m.id).text.encode()) for m in together)) > PINNED_BYTES:
        tell(
            f"The pinned memories have {size:,} bytes, and a start note has room for about"
            f" {PINNED_BYTES:,}. One that does not fit gets only a line."
        )


@memory.command()
@_path
@options.json
def unpin(path: str, json: bool) -> None:
    """Make a pinned memory an ordinary one again."""
    memories = open_memories()
    report(memories, "Unpinned", [memories.pin(full_path(memories, path), False)], json)


@memory.command()
@_path
@click.argument("to")
@options.json
def rename(path: str, to: str, json: bool) -> None:
    """Move a memory or a folder. A bare TO keeps it in its project, or in /memories."""
    memories = open_memories()
    path = full_path(memories, path)
    report(memories, "Moved to", memories.rename(path, destination(memories, path, to)), json)


@memory.command()
@_path
@options.json
def delete(path: str, json: bool) -> None:
    """Delete a memory or a folder. `restore` undoes it; `agent-memory forget` is for good."""
    memories = open_memories(
        fetch=False
    )  # so that a teammate's unseen change is not deleted unasked
    if not memories.lookup(full_path(memories, path)):
        memories = open_memories()
    report(memories, "Deleted", memories.delete(full_path(memories, path)), json)


@memory.command()
@_path
@options.json
def history(path: str, json: bool) -> None:
    """Show each version of a memory: who wrote it, and what changed."""
    memories = open_memories()
    versions = memories.history(full_path(memories, path))
    if json:
        show_json({"versions": list(map(version_json, versions)), **remarks()})
        return
    mark_as_quotation()
    for before, version in reversed([*zip([None, *versions], versions, strict=False)]):
        show(styled(_heading(version), bold=True))
        old, new = (printable(each.text if each else "").splitlines() for each in (before, version))
        for line in list(difflib.unified_diff(old, new, n=1, lineterm=""))[3:]:
            show("  " + click.style(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[0])))


@memory.command()
@_path
@click.argument("version", type=click.IntRange(1), required=False)
@options.json
def restore(path: str, version: int | None, json: bool) -> None:
    """Bring back a version. By default it undoes the deletion, or the last change."""
    memories = open_memories()
    report(memories, "Restored", [memories.restore(full_path(memories, path), version)], json)


@memory.command()
@click.argument("to", type=click.Path(path_type=Path, file_okay=False), default="memories")
@options.project
@options.json
def export(to: Path, project: str | None, json: bool) -> None:
    """Write memories into a folder, as plain Markdown files. It overwrites nothing."""
    memories = open_memories()
    files = write_files(memories, _chosen(memories, ROOT, project), to)
    if json:
        show_json({"files": [str(file.absolute()) for file in files]})
    else:
        show(one_line(f"Wrote {counted(len(files), 'file')} to {to}."))


def _link(memories: Memories, relation: Any, target: str) -> Link:
    is_ref = relation == "cites" or parse_ref(target)
    return Link(relation, target if is_ref else full_path(memories, target))


def _chosen(
    memories: Memories, folder: str, project: str | None, deleted: bool = False
) -> list[Memory]:
    found = memories.under(full_path(memories, folder), deleted)
    if not project:
        return found
    store = memories.store
    with memories.db.reading() as sql:
        projects = matching_projects(sql, store.projects_like(project), store.hidden)
    if not projects:
        tell(f"No project that matches {project!r} has memories of its own.")
    return [each for each in found if each.project in ("", *projects)]


def _heading(version: Version) -> str:
    writer = writer_of(version)
    return f"Version {version.version}: {version.action}, {local_time(version.at)}, by {writer}"
