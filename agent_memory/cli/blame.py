"""The `blame` command, which shows the sessions that changed a file."""

from typing import Any

import click

from agent_memory.app.history import HistoryQueries, open_history
from agent_memory.cli import options
from agent_memory.cli.search import AS_QUOTATION, byline, mark_as_quotation
from agent_memory.cli.terminal import show, show_json, style_line, tell
from agent_memory.core.text import format_count, one_line
from agent_memory.core.times import local_time, rfc3339
from agent_memory.recall.blame import BlamedRequest, BlamedSession
from agent_memory.recall.service import Filters
from pipeline.projects import project_name

REQUEST_CHARS = 300
CHANGES_SHOWN = 3
PATHS_SHOWN = 4


@click.command()
@click.argument("path")
@click.option(
    "--limit", type=click.IntRange(1), default=20, metavar="N", help="Show at most N sessions."
)
@options.json
@options.local
@options.project
@options.agent
@options.branch
@options.since
@options.until
def blame(path: str, limit: int, json: bool, only_here: bool, **filter_options: Any) -> None:
    """Show which sessions changed a file, and what was asked of each.

    PATH is a file or a folder in any clone or worktree, or the end of a path, such as a file's
    name. Changes made by shell commands are not seen.
    """
    if not path:
        raise click.UsageError("PATH is empty.")
    history = open_history(options.current_store(), only_here)
    found = history.blame(Filters(file=path, **filter_options), limit + 1)
    if json:
        sessions = [_session_json(history, blamed) for blamed in found[:limit]]
        show_json({"sessions": sessions, **history.team_error_json(), **AS_QUOTATION})
    elif found:
        mark_as_quotation()
        for blamed in found[:limit]:
            _show(history, blamed)
    if history.notice:
        tell(history.notice)
    if not found and not json:
        tell(f"No captured session changed {path} with an edit, write or patch tool.")
    elif len(found) > limit and not json:
        tell("There are older ones: raise --limit.")


def _session_json(history: HistoryQueries, blamed: BlamedSession) -> dict[str, object]:
    latest, *earlier = map(_change_json, blamed.changes)
    session = blamed.session
    about = {"session": session.name, "agent": session.agent, "project": session.project}
    return about | latest | {"author": history.author(session), "earlier": earlier}


def _change_json(change: BlamedRequest) -> dict[str, object]:
    return {
        "ref": change.ref,
        "at": rfc3339(change.at),
        "request": change.request and change.request.text,
        "request_ref": change.request and change.request.ref,
        "from_parent": change.from_parent,
        "answers": [answer._asdict() for answer in change.answers],
        "paths": change.paths,
        "edits": change.edits,
        "abandoned": change.abandoned,
    }


def _show(history: HistoryQueries, blamed: BlamedSession) -> None:
    session = blamed.session
    heading = [
        style_line(blamed.name, fg="magenta"),
        style_line(project_name(session.project or "-"), fg="green"),
    ]
    if session.branch:
        heading.append(style_line(session.branch, dim=True))
    show("  ".join(heading + byline(history.author(session))))
    for change in blamed.changes[:CHANGES_SHOWN]:
        _show_change(change)
    more = len(blamed.changes) - CHANGES_SHOWN
    if more > 0:
        show(
            "  "
            + style_line(f"and {format_count(more, 'earlier request')}; --json has all", dim=True)
        )
    show("")


def _show_change(change: BlamedRequest) -> None:
    paths = ", ".join(change.paths[:PATHS_SHOWN])
    if len(change.paths) > PATHS_SHOWN:
        paths += ", …"
    facts = f"{local_time(change.at)} · {format_count(change.edits, 'edit')} to {paths}"
    if change.abandoned:
        facts += " (rewound)"
    show(f"  {style_line(change.ref, fg='cyan')}  {style_line(facts, dim=True)}")
    for reason in map(one_line, change.reasons() or ["(no request is recorded)"]):
        show(f"    {reason[:REQUEST_CHARS]}{'…' if len(reason) > REQUEST_CHARS else ''}")
