"""`blame`."""

from typing import Any

import click

from agent_memory.cli import options
from agent_memory.cli.search import AS_QUOTATION, by, mark_as_quotation
from agent_memory.cli.terminal import show, show_json, styled, tell
from agent_memory.core.text import counted, one_line
from agent_memory.core.times import local_time, rfc3339
from agent_memory.recall.blame import BlamedRequest, BlamedSession
from agent_memory.recall.reader import Reader, reader_of
from agent_memory.recall.service import Filters
from pipeline.projects import project_name

REQUEST_CHARS = 300
CHANGES_SHOWN = 3
PATHS_SHOWN = 4


@click.command()
@click.argument("path")
@click.option("--limit", type=click.IntRange(1), default=20, metavar="N", help="How many sessions.")
@options.json
@options.local
@options.project
@options.agent
@options.branch
@options.since
@options.until
def blame(path: str, limit: int, json: bool, only_here: bool, **chosen: Any) -> None:
    """Show which sessions changed a file, and what was asked of each.

    PATH is a file or a folder in any clone or worktree, or the end of a path, such as a file's
    name. Changes made by shell commands are not seen.
    """
    if not path:
        raise click.UsageError("PATH is empty.")
    reader = reader_of(options.current_store(), only_here)
    found = reader.blame(Filters(file=path, **chosen), limit + 1)
    if json:
        sessions = [_json(reader, blamed) for blamed in found[:limit]]
        show_json({"sessions": sessions, **reader.remarks, **AS_QUOTATION})
    elif found:
        mark_as_quotation()
        for blamed in found[:limit]:
            _show(reader, blamed)
    if reader.notice:
        tell(reader.notice)
    if not found and not json:
        tell(f"No captured session changed {path} with an edit, write or patch tool.")
    elif len(found) > limit and not json:
        tell("There are older ones: raise --limit.")


def _json(reader: Reader, blamed: BlamedSession) -> dict[str, object]:
    changes = list(map(_change_json, blamed.changes))
    session = blamed.session
    about = {"session": session.name, "agent": session.agent, "project": session.project}
    return about | changes[0] | {"author": reader.author(session), "earlier": changes[1:]}


def _change_json(change: BlamedRequest) -> dict[str, object]:
    return {
        "ref": change.ref,
        "at": rfc3339(change.at),
        "request": change.request and change.request.text,
        "request_ref": change.request and change.request.ref,
        "paths": change.paths,
        "edits": change.edits,
        "abandoned": change.abandoned,
    }


def _show(reader: Reader, blamed: BlamedSession) -> None:
    session = blamed.session
    heading = [
        styled(blamed.name, fg="magenta"),
        styled(project_name(session.project or "-"), fg="green"),
        styled(session.branch or "", dim=True),
    ]
    show("  ".join(heading[: 2 + bool(session.branch)] + by(reader, session)))
    for change in blamed.changes[:CHANGES_SHOWN]:
        paths = ", ".join(change.paths[:PATHS_SHOWN]) + ", …" * (len(change.paths) > PATHS_SHOWN)
        facts = f"{local_time(change.at)} · {counted(change.edits, 'edit')} to {paths}"
        facts += " (rewound)" * change.abandoned
        request = one_line(change.request.text) if change.request else "(no request is recorded)"
        request = request[:REQUEST_CHARS] + "…" * (len(request) > REQUEST_CHARS)
        show(f"  {styled(change.ref, fg='cyan')}  {styled(facts, dim=True)}", f"    {request}")
    if (more := len(blamed.changes) - CHANGES_SHOWN) > 0:
        show("  " + styled(f"and {counted(more, 'earlier request')}; --json has all", dim=True))
    show("")
