"""The `backup`, `export`, `import` and `reindex` commands."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from agent_memory.app.backup import back_up
from agent_memory.app.person_only import require_person_if_private
from agent_memory.app.reindex import rebuild_indexes
from agent_memory.app.transfer import export_to_file, export_to_stream, import_stream
from agent_memory.cli import options
from agent_memory.cli.ingest import PassDisplay
from agent_memory.cli.signals import exiting_when_terminated
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.connect.detect import calling_agent
from agent_memory.core.errors import UserError
from agent_memory.core.text import format_count, format_size, one_line
from agent_memory.store.caller import Caller
from pipeline.projects import find_repository
from sinks.errors import REPAIR_ADVICE

_force = click.option("--force", is_flag=True, help="Replace the file if it already exists.")
_PROBLEMS_SHOWN = 20


def _destination(_: click.Context, __: click.Parameter, typed: str | None) -> Path | None:
    """Parse where to write. `Path` drops a final slash, and a file would get the folder's name."""
    if typed is None:
        return None
    if typed.endswith("/") and not Path(typed).is_dir():
        raise UserError(f"There is no folder {typed}.")
    return Path(typed)


@click.command()
@click.argument("to", type=click.Path(), required=False, callback=_destination)
@_force
@options.json
def backup(to: Path | None, force: bool, json: bool) -> None:
    """Copy the store, even while it is in use.

    TO is a file, or a folder in which to write a dated file. The default is the current folder
    or, in a git checkout, its subfolder agent-memory-backups, which git ignores. Memory, work and
    anchors go beside that file, in NAME.knowledge.db. A team server's SQLite spaces go in the
    folder NAME.spaces. Every copy is checked before any earlier one is replaced.

    To restore, stop the watcher, delete history.db and knowledge.db with their -wal and -shm
    files, and put the copies in their places. NAME.spaces takes the place of the folder spaces.
    """
    require_person_if_private("copy the store")
    home, _ = options.load_settings()
    with exiting_when_terminated():
        result = back_up(home, to, force)
    for warning in result.warnings:
        tell(warning)
    if to:
        _warn_if_in_repository(result.history)
    if json:
        show_json(
            {
                "path": str(result.history.absolute()),
                "knowledge_path": str(result.knowledge.absolute()) if result.knowledge else None,
                "spaces_path": str(result.spaces.absolute()) if result.spaces else None,
                "bytes": sum(file.stat().st_size for file in result.files),
            }
        )
    else:
        show(*(one_line(_describe_written(file)) for file in result.files))


@click.command()
@click.argument("to", type=click.Path(), default="-", callback=_destination)
@_force
def export(to: Path, force: bool) -> None:
    """Write history, memory, work and anchors as JSONL, which `import` merges into another store.

    TO is the file to write. The default is standard output. From a damaged store, the command saves
    all that is readable, names what is not, and exits with status 1.
    """
    store = options.current_store()
    if store.hidden:
        tell("An agent runs this, so the projects that are sealed from it are left out.")
    if to == Path("-"):
        result = export_to_stream(store, sys.stdout.buffer)
    else:
        with exiting_when_terminated():
            result = export_to_file(store, to, force)
        tell(_describe_written(to))
        _warn_if_in_repository(to)
    for line in [*result.warnings, *(loss.message for loss in result.lost)]:
        tell(one_line(line))
    for path in result.damaged:
        tell(f"{path} is damaged, so only what is readable was exported. {REPAIR_ADVICE}")
    if result.damaged:
        raise SystemExit(1)


def _warn_if_in_repository(copy: Path) -> None:
    if find_repository(str(copy.absolute().parent)):
        tell("This copy of all your projects' history is in a git checkout. Do not commit it.")


def _describe_written(file: Path) -> str:
    return f"Wrote {file} ({format_size(file.stat().st_size)})."


@click.command("import")
@click.argument("source", type=click.Path(path_type=Path))
@options.json
def import_(source: Path, json: bool) -> None:
    """Merge an exported history into this one.

    SOURCE is a file, or - for standard input. Importing the same export again changes nothing.
    """
    require_person_if_private("import a history")
    home, config = options.load_settings()
    agent, session = calling_agent()
    is_piped = source == Path("-")
    with nullcontext(sys.stdin.buffer) if is_piped else source.open("rb") as file:
        name = "standard input" if is_piped else str(source)
        outcome = import_stream(home, config, file, name, Caller(agent=agent, session=session))
    for problem in outcome.problems[:_PROBLEMS_SHOWN]:
        tell(problem)
    if len(outcome.problems) > _PROBLEMS_SHOWN:
        tell(f"and {len(outcome.problems) - _PROBLEMS_SHOWN:,} more")
    if json:
        show_json(vars(outcome))
    else:
        turns = format_count(outcome.turns, "new turn")
        sessions = format_count(outcome.sessions, "session")
        merged = [
            format_count(count, f"{kind} record") for kind, count in outcome.knowledge.items()
        ]
        show(", ".join([f"Stored {turns} from {sessions}", *merged]) + ".")
    if outcome.problems:
        raise SystemExit(1)


@click.command()
@options.no_embed
@options.json
def reindex(no_embed: bool, json: bool) -> None:
    """Rebuild the indexes and vectors from the store alone. Search keeps working meanwhile."""
    home, config = options.load_settings()
    with PassDisplay() as display:
        result = rebuild_indexes(home, config, display, with_embedding=not no_embed)
    if json:
        show_json({"indexed": result.indexed, "embedded": result.embedded})
    else:
        show(f"Indexed {format_count(result.indexed, 'message')} and embedded {result.embedded:,}.")
