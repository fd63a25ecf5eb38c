"""`backup`, `export`, `import` and `reindex`: keeping things."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path

import anyio
import click

from agent_memory.app.backup import back_up
from agent_memory.archive.transfer.export import Export
from agent_memory.archive.transfer.importer import import_history
from agent_memory.cli import options
from agent_memory.cli.ingest import embed
from agent_memory.cli.options import settings
from agent_memory.cli.signals import exiting_when_terminated
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.connect.detect import calling_agent
from agent_memory.core.text import counted, one_line
from agent_memory.memory.tables import reindex as reindex_memories
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import SqliteDatabase
from sinks.errors import REPAIR_ADVICE
from sinks.sqlite.backlog import embed_afresh
from sinks.sqlite.database import connect
from sinks.sqlite.edits import rebuild_words

_force = click.option("--force", is_flag=True, help="Replace a file that exists.")
_PATH = click.Path(path_type=Path)
_PROBLEMS_SHOWN = 20


@click.command()
@click.argument("to", type=_PATH, default=".")
@_force
@options.json
def backup(to: Path, force: bool, json: bool) -> None:
    """Copy the store, even while it is in use.

    TO is a file, or a folder for a dated one; by default this folder. Memory, work and anchors go
    beside it, in NAME.knowledge.db. Every copy is checked before any earlier one is replaced. To
    restore, stop the ingester, delete history.db and knowledge.db with their -wal and -shm files,
    and put the copies in their places. What a team server keeps in SQLite goes in the folder
    NAME.spaces, which takes the place of spaces.
    """
    options.require_person_if_private("copy the store")
    home, _ = settings()
    with exiting_when_terminated():
        made = back_up(home, to, force)
    for warning in made.warnings:
        tell(warning)
    if json:
        paths = {"path": made.history, "knowledge_path": made.knowledge, "spaces_path": made.spaces}
        size = sum(file.stat().st_size for file in made.files)
        show_json({key: p and str(p.absolute()) for key, p in paths.items()} | {"bytes": size})
    else:
        show(*(one_line(_wrote(file)) for file in made.files))


@click.command()
@click.argument("to", type=_PATH, default="-")
@_force
def export(to: Path, force: bool) -> None:
    """Write history, memory, work and anchors as JSONL, which `import` merges into another store.

    TO is a file; by default, standard output. From a damaged store it saves all that is readable,
    names what is not, and exits 1.
    """
    store = options.current_store()
    made = Export(store, store.hidden)
    if store.hidden:
        tell("An agent runs this, so the projects that are sealed from it are left out.")
    if to == Path("-"):
        made.write(sys.stdout.buffer)
    else:
        with exiting_when_terminated():
            made.write_file(to, force)
        tell(_wrote(to))
    for line in [*made.warnings, *(loss.message for loss in made.lost)]:
        tell(one_line(line))
    for path in made.damaged:
        tell(f"{path} is damaged, so only what is readable was exported. {REPAIR_ADVICE}")
    if made.damaged:
        raise SystemExit(1)


def _wrote(file: Path) -> str:
    return f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB)."


@click.command("import")
@click.argument("source", type=_PATH)
@options.json
def import_(source: Path, json: bool) -> None:
    """Merge an exported history into this one.

    SOURCE is a file, or - for standard input. Importing it twice changes nothing.
    """
    options.require_person_if_private("import a history")
    home, config = settings()
    is_piped = source == Path("-")
    with nullcontext(sys.stdin.buffer) if is_piped else source.open("rb") as file:
        name = "standard input" if is_piped else str(source)
        outcome = anyio.run(import_history, file, name, home, config, Caller(*calling_agent()))
    for problem in outcome.problems[:_PROBLEMS_SHOWN]:
        tell(problem)
    if len(outcome.problems) > _PROBLEMS_SHOWN:
        tell(f"and {len(outcome.problems) - _PROBLEMS_SHOWN:,} more")
    if json:
        show_json(vars(outcome))
    else:
        turns, sessions = counted(outcome.turns, "new turn"), counted(outcome.sessions, "session")
        merged = [counted(count, f"{kind} record") for kind, count in outcome.knowledge.items()]
        show(", ".join([f"Stored {turns} from {sessions}", *merged]) + ".")
    if outcome.problems:
        raise SystemExit(1)


@click.command()
@options.no_embed
@options.json
def reindex(no_embed: bool, json: bool) -> None:
    """Rebuild the indexes and vectors from the store alone. Search keeps working meanwhile."""
    home, config = settings()
    with closing(connect(home.history)) as db:
        indexed = rebuild_words(db)
    if home.knowledge.exists():
        with closing(SqliteDatabase(home.knowledge)) as knowledge, knowledge.writing() as sql:
            reindex_memories(sql)
    anyio.run(embed_afresh, home.history)
    embedded = 0 if no_embed else embed(home, config)
    if json:
        show_json({"indexed": indexed, "embedded": embedded})
    else:
        show(f"Indexed {counted(indexed, 'message')} and embedded {embedded:,}.")
