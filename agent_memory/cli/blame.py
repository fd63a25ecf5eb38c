"""The `blame` command, which shows the sessions behind a file, some lines or some commits."""

from typing import Any

import click

from agent_memory.app.blame import BlameQueries
from agent_memory.app.history import HistoryQueries, open_history
from agent_memory.blame import render
from agent_memory.blame.attribution import Attribution
from agent_memory.cli import options
from agent_memory.cli.search import AS_QUOTATION, byline, mark_as_quotation
from agent_memory.cli.terminal import (
    page_output,
    show,
    show_json,
    style_line,
    tell,
    wrap_to_terminal,
)
from agent_memory.core.text import format_count, one_line
from agent_memory.core.times import local_time, rfc3339
from agent_memory.recall.blame import BlamedRequest, BlamedSession
from agent_memory.recall.service import Filters
from pipeline.projects import project_name
from sinks.rows import SessionRow

REQUEST_CHARS = 300
CHANGES_SHOWN = 3
PATHS_SHOWN = 4
_TEXT_COLUMN = 12


@click.command()
@click.argument(
    "path",
    required=False,
    metavar="[PATH[:LINE[-LINE]]]",
    shell_complete=click.Path().shell_complete,
)
@click.option("--rev", metavar="REV", help="Trace the lines as they are in this revision.")
@click.option("--commit", metavar="REV", help="Trace a commit, or a range such as main..HEAD.")
@click.option(
    "--format",
    type=click.Choice(["text", "markdown"]),
    default="text",
    help="With markdown, print a short account for a pull request.",
)
@click.option(
    "--limit",
    type=click.IntRange(1, options.MAX_COUNT),
    default=20,
    metavar="N",
    help="Show at most N sessions.",
)
@options.json
@options.local
@options.session_filters
def blame(
    path: str | None,
    rev: str | None,
    commit: str | None,
    format: str,
    limit: int,
    json: bool,
    only_here: bool,
    **filter_options: Any,
) -> None:
    """Show the sessions behind a file, some lines or a commit, and what was asked of each.

    PATH is a file or a folder in any clone or worktree, or the end of a path, such as a file's
    name. With a line or a range of lines, it shows the conversation that wrote them, and is quiet
    if none is known.
    """
    if "" in (path, rev, commit):
        raise click.UsageError("PATH is empty." if path == "" else "REV is empty.")
    if (path is None) == (commit is None):
        raise click.UsageError("Give PATH or --commit. For a file in a commit, use PATH --rev REV.")
    if commit and rev:
        raise click.UsageError("--rev goes with PATH, not with --commit.")
    if json and format == "markdown":
        raise click.UsageError("Give --json or --format markdown, not both.")
    store = options.current_store()
    page_output()
    history = open_history(store, only_here)
    filters = Filters(file=path, **filter_options)
    queries = BlameQueries(store, only_here)
    if attribution := queries.trace(filters, rev or commit):
        attribution = attribution._replace(sessions=attribution.sessions[:limit])
        if json:
            _show_attribution_json(history, queries, attribution, of_lines=bool(path))
        elif not attribution.sessions:
            tell(render.nothing_known(attribution, of_lines=bool(path)))
        elif format == "markdown":
            show(*render.markdown(attribution).split("\n"))
        else:
            _show_attribution(history, attribution, of_lines=bool(path))
        if notice := queries.notice(attribution):
            tell(notice)
    elif format == "markdown":
        raise click.UsageError("--format markdown goes with lines or with --commit.")
    else:
        _blame_file(history, filters, limit, json)


def _blame_file(history: HistoryQueries, filters: Filters, limit: int, json: bool) -> None:
    found = history.blame(filters, limit + 1)
    if json:
        sessions = [
            _session_json(history, each.session, [*map(_change_json, each.changes)])
            for each in found[:limit]
        ]
        show_json({"sessions": sessions, **history.team_error_json(), **AS_QUOTATION})
    elif found:
        mark_as_quotation()
        for blamed in found[:limit]:
            _show(history, blamed)
    if history.notice:
        tell(history.notice)
    if not found and not json:
        tell(f"No captured session changed {filters.file}.")
    elif len(found) > limit and not json:
        tell("There are older ones: raise --limit.")


def _show_attribution_json(
    history: HistoryQueries, queries: BlameQueries, attribution: Attribution, of_lines: bool
) -> None:
    sessions = []
    for each in attribution.sessions:
        changes = [_change_json(one) | render.request_json(one, of_lines) for one in each.changes]
        share = {"lines": each.lines, "share": round(attribution.share(each), 4)}
        sessions.append(_session_json(history, each.session, changes) | share)
    answer = {
        "sessions": sessions,
        "lines": attribution.lines,
        "commits": [render.commit_json(commit) for commit in attribution.commits],
        "notice": queries.notice(attribution),
    }
    error = {"team_error": queries.team_error.code} if queries.team_error else {}
    show_json(answer | error | AS_QUOTATION)


def _session_json(
    history: HistoryQueries, session: SessionRow, changes: list[dict[str, object]]
) -> dict[str, object]:
    first, *others = changes
    about = {"session": session.name, "agent": session.agent, "project": session.project}
    return about | first | {"author": history.author(session), "earlier": others}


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


def _show_attribution(history: HistoryQueries, attribution: Attribution, of_lines: bool) -> None:
    mark_as_quotation()
    for credited in attribution.sessions:
        share = [render.share_text(attribution, credited)] if attribution.lines > 1 else []
        show("  ".join(_heading(history, credited.session, credited.name) + share))
        for change in credited.changes[:CHANGES_SHOWN]:
            facts = f"{local_time(change.at)} · {render.what_it_wrote(change, of_lines)}"
            show(f"  {style_line(change.ref, fg='cyan')}  {style_line(facts, dim=True)}")
            for label, text in (*render.conversation(change), *render.facts(change)):
                _show_labelled(label, text)
        _show_more(len(credited.changes), "more request")


def _show_labelled(label: str, text: str) -> None:
    first, *rest = wrap_to_terminal(_shorten(text), _TEXT_COLUMN)
    padding = " " * (_TEXT_COLUMN - 4 - len(label))
    show(f"    {style_line(label, dim=True)}{padding}{first}")
    for line in rest:
        show(" " * _TEXT_COLUMN + line)


def _heading(history: HistoryQueries, session: SessionRow, name: str) -> list[str]:
    heading = [
        style_line(name, fg="magenta"),
        style_line(project_name(session.project or "-"), fg="green"),
    ]
    if session.branch:
        heading.append(style_line(session.branch, dim=True))
    return heading + byline(history.author(session))


def _show(history: HistoryQueries, blamed: BlamedSession) -> None:
    show("  ".join(_heading(history, blamed.session, blamed.name)))
    for change in blamed.changes[:CHANGES_SHOWN]:
        _show_change(change)
    _show_more(len(blamed.changes), "earlier request")


def _show_more(changes: int, noun: str) -> None:
    """End a session's entry, saying how many of its requests were not shown."""
    if changes > CHANGES_SHOWN:
        more = format_count(changes - CHANGES_SHOWN, noun)
        show("  " + style_line(f"and {more}; --json has all", dim=True))
    show("")


def _show_change(change: BlamedRequest) -> None:
    paths = ", ".join(change.paths[:PATHS_SHOWN])
    if len(change.paths) > PATHS_SHOWN:
        paths += ", …"
    facts = f"{local_time(change.at)} · {format_count(change.edits, 'edit')} to {paths}"
    if change.abandoned:
        facts += " (rewound)"
    show(f"  {style_line(change.ref, fg='cyan')}  {style_line(facts, dim=True)}")
    for reason in change.reasons() or ["(no request is recorded)"]:
        show(f"    {_shorten(reason)}")


def _shorten(text: str) -> str:
    line = one_line(text)
    return f"{line[:REQUEST_CHARS]}…" if len(line) > REQUEST_CHARS else line
