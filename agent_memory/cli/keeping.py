"""`backup`, `export`, `import` and `reindex`: keeping things."""

import sys
from contextlib import closing, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO

import anyio
import click

from agent_memory.archive import subjects
from agent_memory.archive.exporting import records
from agent_memory.archive.importing import import_history
from agent_memory.cli import options
from agent_memory.cli.ingest import embed
from agent_memory.cli.options import settings
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.connect.whose import behind_command
from agent_memory.errors import UserError
from agent_memory.home import Home
from agent_memory.knowledge.caller import Caller
from agent_memory.knowledge.database import SqliteDatabase
from agent_memory.memory.store import reindex as reindex_memories
from agent_memory.plain import counted, one_line, to_json
from agent_memory.recall.library import Library
from agent_memory.times import local
from pipeline.clock import now
from sinks.sqlite.backlog import embed_afresh
from sinks.sqlite.database import appearing_whole, connect, copy_to
from sinks.sqlite.editing import rebuild_words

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
    beside it, in NAME.knowledge.db. To restore, stop the ingester, delete history.db and
    knowledge.db with their -wal and -shm files, and put the copies in their places. What a team
    server keeps in SQLite goes in the folder NAME.spaces, which takes the place of spaces.
    """
    home, _ = settings()
    target = to / f"agent-memory-{local(now(), '%Y%m%d-%H%M%S')}.db" if to.is_dir() else to
    beside = target.with_name(f"{target.stem}.knowledge.db")
    spaces = target.with_name(f"{target.stem}.spaces")
    for each in (target, beside):
        _check_target(each, force, home)
    written = _copy_store(home, target, beside)
    for folder in sorted(home.spaces.glob("*/")):
        spaces.mkdir(0o700, exist_ok=True)
        (copy := Home(spaces / folder.name)).create()
        written += _copy_store(Home(folder), copy.store, copy.knowledge)
    if json:
        size = sum(file.stat().st_size for file in written)
        second = str(beside.absolute()) if beside in written else None
        third = str(spaces.absolute()) if home.spaces.exists() else None
        paths = {"path": str(target.absolute()), "knowledge_path": second, "spaces_path": third}
        show_json(paths | {"bytes": size})
    else:
        show(*(one_line(f"Wrote {f} ({f.stat().st_size / 1e6:,.1f} MB).") for f in written))


def _copy_store(home: Home, history: Path, knowledge: Path) -> list[Path]:
    """Returns the files written."""
    with closing(connect(home.store)) as db:
        copy_to(db, history)
    if not home.knowledge.exists():
        return [history]
    with closing(SqliteDatabase(home.knowledge)) as database, database.connected() as db:
        copy_to(db, knowledge)
    return [history, knowledge]


@click.command()
@click.argument("to", type=_PATH, default="-")
@_force
def export(to: Path, force: bool) -> None:
    """Write history, memory, work and anchors as JSONL, which `import` merges into another store.

    TO is a file; by default, standard output.
    """
    library = Library(*settings())
    if to == Path("-"):
        _export(library, sys.stdout.buffer)
        return
    if to.suffix in (".gz", ".zst", ".zip"):
        raise UserError("An export is not compressed. Pipe it: agent-memory export | gzip > FILE")
    _check_target(to, force, library.home)
    with appearing_whole(to) as partial, partial.open("wb") as file:
        _export(library, file)
    tell(f"Wrote {to} ({to.stat().st_size / 1e6:,.1f} MB).")


def _export(library: Library, file: IO[bytes]) -> None:
    with library.reading() as history:
        everything = chain(records(history), subjects.records(library.knowledge))
        file.writelines(to_json(record).encode() + b"\n" for record in everything)
    file.flush()


def _check_target(target: Path, force: bool, home: Home) -> None:
    if not (home.store.exists() or home.knowledge.exists()):
        raise UserError("Nothing is captured yet. Run `agent-memory ingest`.")
    if not target.parent.is_dir():
        raise UserError(f"There is no folder {target.parent}.")
    if str(target.resolve()).startswith((str(home.store.resolve()), str(home.knowledge.resolve()))):
        raise UserError(f"{target} is the store's own name. Choose another.")
    if target.exists() and not target.is_file():
        raise UserError(f"{target} is not a regular file. Name one.")
    if target.exists() and not force:
        raise UserError(f"{target} exists. Add --force to replace it.")


@click.command("import")
@click.argument("source", type=_PATH)
@options.json
def import_(source: Path, json: bool) -> None:
    """Merge an exported history into this one.

    SOURCE is a file, or - for standard input. Importing it twice changes nothing.
    """
    home, config = settings()
    is_piped = source == Path("-")
    with nullcontext(sys.stdin.buffer) if is_piped else source.open("rb") as file:
        name = "standard input" if is_piped else str(source)
        outcome = anyio.run(import_history, file, name, home, config, Caller(*behind_command()))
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
    with closing(connect(home.store)) as db:
        indexed = rebuild_words(db)
    if home.knowledge.exists():
        with closing(SqliteDatabase(home.knowledge)) as knowledge, knowledge.writing() as sql:
            reindex_memories(sql)
    anyio.run(embed_afresh, home.store)
    embedded = 0 if no_embed else embed(home, config)
    if json:
        show_json({"indexed": indexed, "embedded": embedded})
    else:
        show(f"Indexed {counted(indexed, 'message')} and embedded {embedded:,}.")
