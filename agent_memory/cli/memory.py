"""The `memory` commands, which read and correct what the agents remember."""

import difflib
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from agent_memory.app.hook_context.memory_index import PINNED_BYTES
from agent_memory.app.memory import MemoryAccess, WriteResult, is_stored, open_memory
from agent_memory.cli import memory_conflicts, options
from agent_memory.cli.search import AS_QUOTATION, mark_as_quotation
from agent_memory.cli.terminal import page_output, show, show_json, show_table, style_line, tell
from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.text import format_block_quote, format_count, one_line, printable
from agent_memory.core.times import local_time
from agent_memory.memory import drafts, render
from agent_memory.memory.export_files import write_files
from agent_memory.memory.markdown import read_markdown, read_text
from agent_memory.memory.model import (
    RELATIONS,
    ROOT,
    TYPES,
    Link,
    Memory,
    Relation,
    Type,
    Version,
    as_json,
    writer_of,
)
from agent_memory.memory.records import version_to_json
from agent_memory.memory.service import Memories, Metadata
from agent_memory.memory.short_names import destination, full_path, new_path
from pipeline.redaction import Redactor
from pipeline.refs import parse_ref

_TO_RESOLVE = "`agent-memory memory resolve` shows both texts, and lets you choose."
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_LINK_HELP: dict[Relation, str] = {
    "cites": "Cite the turn with this ref as a source.",
    "supersedes": "Mark the memory at this path as replaced by this one.",
    "supports": "Record that this memory supports the one at this path.",
    "contradicts": "Record that this memory contradicts the one at this path.",
}

_path = click.argument("path")
_version = click.IntRange(1, options.MAX_COUNT)


@click.group()
def memory() -> None:
    """Read and correct the memory that all your agents share.

    A PATH is a memory's path or its id. A bare name, such as testing.md, is looked for in this
    project's folder and then in /memories. A new one with a bare name goes in the project's folder.
    """


@memory.command("list")
@click.argument("folder", default=ROOT)
@options.project
@click.option("--type", type=click.Choice(TYPES), help="List only memories of this type.")
@click.option("--deleted", is_flag=True, help="List deleted memories, which `restore` brings back.")
@options.json
def list_(folder: str, project: str | None, type: Type | None, deleted: bool, json: bool) -> None:
    """List memories. With --project, list only those that apply to that project."""
    access = _open()
    found = [m for m in _select(access, folder, project, deleted) if type in (None, m.type)]
    statuses = access.memories.link_statuses(found)
    if json:
        _show_quoted_json(access, {"memories": [as_json(m, statuses[m.id]) for m in found]})
    elif found:
        page_output()
        mark_as_quotation()
        rows = [(m.path, ", ".join(m.labels(statuses[m.id])), m.summary) for m in found]
        show_table(rows, [{"fg": "cyan"}, {"fg": "yellow"}])
    else:
        tell("No memories. Agents write them with the `memory` tool, and you with `memory add`.")
    if in_conflict := access.memories.in_conflict():
        tell(one_line(f"In conflict: {', '.join(m.path for m in in_conflict[:5])}. {_TO_RESOLVE}"))


@memory.command("show")
@_path
@click.option("--version", type=_version, metavar="N", help="Show this earlier version.")
@options.json
def show_(path: str, version: int | None, json: bool) -> None:
    """Show a memory. `agent-memory replay PATH` shows the conversation that it came from."""
    access = _open()
    memories = access.memories
    path = full_path(memories, path)
    conflicts = list[str]()
    if version:
        old = memories.version(path, version)
        text = old.text
        header = [_version_heading(old)]
        record = version_to_json(old)
    else:
        content = memories.read(path)
        text = content.text
        header = render.header_lines(memories, content)
        record = as_json(content.memory, content.link_status) | {
            "text": text,
            "links": [link._asdict() for link in content.links],
            "conflicts": memory_conflicts.other_texts_json(access, content.memory),
        }
        conflicts = memory_conflicts.other_text_lines(access, content.memory)
    if json:
        _show_quoted_json(access, {"memory": record})
        return
    page_output()
    mark_as_quotation()
    show(*(style_line(line, dim=True) for line in header), "", printable(text).rstrip("\n"))
    if conflicts:
        show("", *conflicts)


@memory.command()
@click.argument("words", nargs=-1, metavar="[TEXT]")
@click.option("--name", help="Give it this file name, instead of one made from its first words.")
@click.option("--global", "is_global", is_flag=True, help="Make it apply to every project.")
@click.option("--type", type=click.Choice(TYPES), help="Set the memory's type.")
@options.json
def add(
    words: tuple[str, ...], name: str | None, is_global: bool, type: Type | None, json: bool
) -> None:
    """Add a memory to this project. It never replaces one.

    With no TEXT, this reads standard input, or on a terminal opens $EDITOR. For example:

    agent-memory memory add "Use pnpm here, never npm"
    """
    if words not in ((), ("-",)):
        text = " ".join(words) + "\n"
    elif words or not sys.stdin.isatty():
        text = _read_source("-")
    else:
        text = click.edit(extension=".md") or ""
    access = _open()
    path = new_path(access.memories, text, name, is_global)
    _report(access, "Saved", access.write(path, text, Metadata(type=type)), json)


def _link_options(command: Any) -> Any:
    """Add an option for each relation to a command."""
    for relation in reversed(RELATIONS):
        metavar = "REF" if relation == "cites" else "PATH"
        help = f"{_LINK_HELP[relation]} May be repeated."
        command = click.option(f"--{relation}", multiple=True, metavar=metavar, help=help)(command)
    return command


@memory.command()
@_path
@click.option("--from", "source", metavar="FILE", help="Read the text from this file; - is stdin.")
@click.option("--type", type=click.Choice(TYPES), help="Set the memory's type.")
@_link_options
@click.option(
    "--unlink", multiple=True, metavar="REF|PATH", help="Remove the links to this turn or memory."
)
@options.json
def edit(
    path: str,
    source: str | None,
    type: Type | None,
    unlink: tuple[str, ...],
    json: bool,
    **linked: tuple[str, ...],
) -> None:
    """Create or change a memory in $EDITOR.

    Given only a type or links for a memory that exists, this sets them and opens no editor.
    """
    # A file was written before whatever a fetch would bring, and must not pass for a reply to it.
    access = _open(fetch=not source)
    memories = access.memories
    path = full_path(memories, path)
    old = memories.lookup(path)
    version = old.version if old else 0
    metadata = Metadata(
        type=type,
        links=[_parse_link(memories, r, target) for r in RELATIONS for target in linked[r]],
        unlinks=[_parse_link(memories, r, target) for r in RELATIONS for target in unlink],
    )
    if source:
        result = access.write(path, _read_source(source), metadata, expected=version)
    elif old and any(metadata):
        result = access.edit(path, lambda same: same, metadata)
    else:
        result = _edit_in_editor(access, path, metadata)
    _report(access, "Saved" if result.memory.version != version else "No change to", result, json)


def _edit_in_editor(access: MemoryAccess, path: str, metadata: Metadata) -> WriteResult:
    """Open a draft in $EDITOR and save it. A changed draft that cannot be saved is kept."""
    store = access.memories.store
    content = access.memories.read(path) if access.memories.lookup(path) else None
    before = content.text if content else ""
    draft = drafts.start(store.home, content.memory.id if content else "new", before)
    try:
        click.edit(filename=str(draft))
        text = read_markdown(draft)
        if content and text == before:
            result = access.send([content.memory])
        elif content and text.strip():  # by its id, since it may have been moved meanwhile
            result = access.edit(
                content.memory.id, lambda _: text, metadata, content.memory.version
            )
        else:
            result = access.write(path, text, metadata)
    except (*EXPECTED_ERRORS, click.ClickException) as error:
        if not draft.exists() or draft.read_bytes().strip() in (b"", before.encode().strip()):
            drafts.discard(draft)
            raise
        drafts.redact(draft.parent, Redactor(store.config.privacy.patterns))
        message = f"{error_message(error, store.home)}\nYour text is in {draft}, for `--from`."
        raise UserError(message, getattr(error, "code", "invalid")) from None
    drafts.discard(draft)
    return result


@memory.command()
@_path
@options.json
def pin(path: str, json: bool) -> None:
    """Put a memory's whole text in every start note. Agents can then no longer change it."""
    access = _open()
    result = access.pin(full_path(access.memories, path), pinned=True)
    _report(access, "Pinned", result, json)
    # An agent may have changed it since the person last looked.
    text = access.memories.read(result.memory.id).text
    tell(f"Every session will be given:\n{format_block_quote(text)}")
    size = access.pinned_bytes(result.memory.project)
    if size > PINNED_BYTES:
        tell(
            f"The pinned memories have {size:,} bytes, and a start note has room for about"
            f" {PINNED_BYTES:,}. One that does not fit gets only a line."
        )


@memory.command()
@_path
@options.json
def unpin(path: str, json: bool) -> None:
    """Make a pinned memory an ordinary one again."""
    access = _open()
    _report(access, "Unpinned", access.pin(full_path(access.memories, path), pinned=False), json)


@memory.command()
@_path
@click.argument("to")
@options.json
def rename(path: str, to: str, json: bool) -> None:
    """Move a memory or a folder. If TO is a bare name, its project does not change."""
    access = _open()
    path = full_path(access.memories, path)
    _report(access, "Moved to", access.rename(path, destination(access.memories, path, to)), json)


@memory.command()
@_path
@options.json
def delete(path: str, json: bool) -> None:
    """Delete a memory or a folder.

    `restore` undoes this. To remove a memory for good, use `agent-memory forget`.
    """
    store = options.current_store()
    # With a fetch, a teammate's change that the person has not seen would be deleted too.
    access = _open(fetch=not is_stored(store, options.caller(store), path))
    _report(access, "Deleted", access.delete(full_path(access.memories, path)), json)


@memory.command()
@_path
@options.json
def history(path: str, json: bool) -> None:
    """Show each version of a memory: who wrote it, and what changed."""
    access = _open()
    versions = access.memories.history(full_path(access.memories, path))
    if json:
        _show_quoted_json(access, {"versions": list(map(version_to_json, versions))})
        return
    page_output()
    mark_as_quotation()
    for before, version in reversed([*zip([None, *versions], versions, strict=False)]):
        show(style_line(_version_heading(version), bold=True))
        old = printable(before.text if before else "").splitlines()
        new = printable(version.text).splitlines()
        diff = list(difflib.unified_diff(old, new, n=1, lineterm=""))
        for line in diff[3:]:  # after the two file names and the first range
            show("  " + click.style(line, _DIFF_COLOURS.get(line[0])))


@memory.command()
@_path
@click.argument("version", type=_version, required=False)
@options.json
def restore(path: str, version: int | None, json: bool) -> None:
    """Bring back a version of a memory. By default, undo its deletion or its last change."""
    access = _open()
    _report(access, "Restored", access.restore(full_path(access.memories, path), version), json)


@memory.command()
@click.argument("to", type=click.Path(path_type=Path, file_okay=False), default="memories")
@options.project
@options.json
def export(to: Path, project: str | None, json: bool) -> None:
    """Write memories into a folder as plain Markdown files. No file is overwritten."""
    access = _open()
    files = write_files(access.memories, _select(access, ROOT, project), to)
    if json:
        show_json({"files": [str(file.absolute()) for file in files]})
    else:
        show(one_line(f"Wrote {format_count(len(files), 'file')} to {to}."))


@memory.command()
@click.argument("path", required=False)
@click.option("--mine", is_flag=True, help="Keep the text that this machine has.")
@click.option("--theirs", is_flag=True, help="Take the text that the team server has.")
@click.option(
    "--from", "source", metavar="FILE", help="Read a merged text from this file; - is stdin."
)
@options.json
def resolve(path: str | None, mine: bool, theirs: bool, source: str | None, json: bool) -> None:
    """Resolve a conflict with a teammate's change. Without a choice, show both texts.

    The text that loses stays in the history. To keep two memories that were written at one path,
    `rename` yours.
    """
    choices = [choice for choice in (mine, theirs, source) if choice]
    if len(choices) > 1 or (choices and not path):
        raise click.UsageError("Give a PATH, and one of --mine, --theirs and --from.")
    access = _open(fetch=not choices)  # a choice is between the texts that were shown
    named = access.memories.find(full_path(access.memories, path), deleted=True) if path else None
    if not (named and choices):
        listed = [named] if named else access.memories.in_conflict()
        in_conflict = [each for each in listed if each.conflict]
        if json:
            _show_quoted_json(access, {"memories": memory_conflicts.as_json(access, in_conflict)})
        else:
            memory_conflicts.show_both_texts(access, in_conflict)
        return
    if source:
        result = access.merge(named, _read_source(source))
    elif mine:
        result = access.keep_mine(named)
    else:
        result = access.take_theirs(named)
    _report(access, "Resolved", result, json)
    if named.pinned and not result.memory.pinned:
        tell("It is no longer pinned.")


def _open(fetch: bool = True) -> MemoryAccess:
    """Open memory until the command ends, and then print any notice about the team server."""
    context = click.get_current_context()
    store = options.current_store()
    access = context.with_resource(open_memory(store, partial(options.caller, store), fetch))

    def tell_notice() -> None:
        if access.notice:
            tell(access.notice)

    context.call_on_close(tell_notice)
    return access


def _report(access: MemoryAccess, verb: str, result: WriteResult, json: bool) -> None:
    """Print what a write changed, and warn if it has not reached the team."""
    if json:
        statuses = access.memories.link_statuses(result.memories)
        records = [as_json(each, statuses[each.id]) for each in result.memories]
        show_json({"memories": records, "notice": access.notice})
    else:
        show(*(one_line(f"{verb} {each.path}.") for each in result.memories))
    if any(each.conflict for each in result.memories):
        tell(f"This is in conflict with a change made elsewhere, and is not shared. {_TO_RESOLVE}")
    elif result.stays_local:
        tell("This machine does not share its project, so the change stays here.")
    is_new = verb == "Saved" and result.memory.version == 1
    if is_new and (repeated := access.nearly_repeated_by(result.memory)):
        tell(one_line(f"It nearly repeats {repeated.path}."))


def _show_quoted_json(access: MemoryAccess, fields: dict[str, object]) -> None:
    """Print JSON that holds memories' text, marked as quotation and with the team's notice."""
    show_json({**fields, "notice": access.notice, **AS_QUOTATION})


def _select(
    access: MemoryAccess, folder: str, project: str | None, deleted: bool = False
) -> list[Memory]:
    """Return the memories in a folder, or only those that apply to a project."""
    found = access.memories.under(full_path(access.memories, folder), deleted)
    if not project:
        return found
    projects = access.projects_matching(project)
    if found and not projects:  # the name may be mistyped
        tell(f"No project that matches {project!r} has memories of its own.")
    return [each for each in found if each.project in ("", *projects)]


def _read_source(source: str) -> str:
    """Return the text that --from names."""
    if source == "-":
        return read_text(sys.stdin.buffer, "The input")
    return read_markdown(Path(source))


def _parse_link(memories: Memories, relation: Relation, target: str) -> Link:
    is_ref = relation == "cites" or parse_ref(target)
    return Link(relation, target if is_ref else full_path(memories, target))


def _version_heading(version: Version) -> str:
    writer = writer_of(version)
    return f"Version {version.version}: {version.action}, {local_time(version.at)}, by {writer}"
