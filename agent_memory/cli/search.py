"""`search` and `sessions`."""

import sys
from typing import Any, get_args

import click

from agent_memory.cli import options
from agent_memory.cli.terminal import highlighted, show, show_json, show_table, styled, tell
from agent_memory.core.errors import UserError
from agent_memory.core.query import MAX_QUERY_CHARS
from agent_memory.core.times import local_time, rfc3339
from agent_memory.memory.model import as_json
from agent_memory.recall.memory_hits import MemoryHit
from agent_memory.recall.reader import Reader, reader_of
from agent_memory.recall.search import Hit, Mode, Results
from agent_memory.recall.service import MAX_HITS, Filters, SearchService
from agent_memory.team.joined import joined_team
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_NOTICE
from sinks.rows import SessionRow

# Wherever our output lands in a transcript, this keeps capture from storing its text again.
AS_QUOTATION = {"about": QUOTATION_NOTICE}


# A query may start with a dash, and then hold an h.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("words", nargs=-1, metavar="QUERY")
@click.option(
    "--mode", type=click.Choice(get_args(Mode)), default="hybrid", help="By words, meaning or both."
)
@click.option("--limit", type=click.IntRange(1, MAX_HITS), default=10, help="How many hits.")
@click.option("--stdin", is_flag=True, help="Answer a query for each line of input.")
@options.json
@options.local
@options.project
@options.agent
@options.branch
@click.option("--role", type=click.Choice(["user", "assistant", "memory"]), help="Who spoke.")
@click.option("--session", metavar="ID", help="A session's id, or its start.")
@click.option("--file", metavar="PATH", help="Only sessions that changed this file or folder.")
@options.since
@options.until
def search(
    words: tuple[str, ...],
    mode: Mode,
    limit: int,
    stdin: bool,
    json: bool,
    only_here: bool,
    **chosen: Any,
) -> None:
    """Find what was said in any session, by any agent, and what is in memory.

    QUERY is a question, some words, a name, a path or a "quoted phrase". For example:

    agent-memory search why did we pick Postgres --project shop --since 30d
    """
    if (stray := next((w for w in words[1:] if w.startswith("--")), None)) and "--" not in sys.argv:
        raise click.UsageError(f"{stray} is no option. To search for it, put the query in quotes.")
    if bool(words) == stdin:
        hint = " `blame` lists the sessions that changed a file." * bool(chosen["file"])
        raise click.UsageError(f"Give either a query or --stdin.{hint}")
    reader = reader_of(options.current_store(), only_here)
    filters = Filters(**chosen)
    if stdin:
        _answer_each_line(reader, filters, mode, limit, json)
    else:
        _answer(reader.search(" ".join(words), filters, mode, limit), reader, json)


def _answer_each_line(reader: Reader, filters: Filters, mode: Mode, limit: int, json: bool) -> None:
    reader.search("", filters, "keyword", 1)  # a wrong filter is wrong for every line: say so once
    longest = 4 * MAX_QUERY_CHARS + 4
    while line := sys.stdin.buffer.readline(longest):
        rest = line
        while len(rest) == longest and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(longest)
        try:
            query = line.decode("utf-8-sig", "replace").strip()
            _answer(reader.search(query, filters, mode, limit), reader, json)
        except UserError as error:
            tell(f"agent-memory: {error}")
            if json:
                show_json({"mode": mode, "hits": [], "error": {"message": str(error)}})


def _answer(results: Results, reader: Reader, json: bool) -> None:
    if json:
        hits = [_hit_json(hit, reader) for hit in results.ranked]
        found = {"mode": results.mode, "hits": hits, **reader.remarks, "notice": results.notice}
        show_json(found | AS_QUOTATION)
    elif results.ranked:
        show_hits(results, reader)
    if not (reader.store.home.history.exists() or results.memories or joined_team(reader.store)):
        tell("Nothing is captured yet. Run `agent-memory ingest`.")
    elif results.notice:
        tell(results.notice)
    if not results.ranked and not json:
        tell("No matches.")


def _hit_json(hit: Hit | MemoryHit, reader: Reader) -> dict[str, object]:
    if isinstance(hit, MemoryHit):
        as_hit = {"ref": hit.memory.id, "kind": "memory", "abandoned": False}
        return (
            as_json(hit.memory, hit.standing)
            | as_hit
            | {"snippet": hit.snippet, "score": hit.score}
        )
    return {
        "ref": hit.ref,
        "session": hit.session.name,
        "agent": hit.session.agent,
        "project": hit.session.project,
        "author": reader.author(hit.session),
        "kind": hit.kind,
        "at": rfc3339(hit.at),
        "snippet": hit.snippet,
        "score": hit.score,
        "abandoned": hit.abandoned,
    }


def show_hits(results: Results, reader: Reader) -> None:
    mark_as_quotation()
    for hit in results.ranked:
        show(
            "  ".join(_heading(hit, reader)), "  " + highlighted(hit.snippet, results.highlight), ""
        )


def _heading(hit: Hit | MemoryHit, reader: Reader) -> list[str]:
    if isinstance(hit, MemoryHit):
        when = styled(local_time(hit.memory.at), dim=True)
        return [styled(hit.memory.path, fg="cyan"), when, styled(hit.label, fg="yellow")]
    return [
        styled(hit.ref, fg="cyan"),
        styled(local_time(hit.at), dim=True),
        styled(hit.session.agent, fg="magenta"),
        styled(project_name(hit.session.project or "-"), fg="green"),
        styled(hit.kind + " (abandoned)" * hit.abandoned, dim=True),
        *by(reader, hit.session),
    ]


def by(reader: Reader, session: SessionRow) -> list[str]:
    """A heading's last part, in a team."""
    return [styled(f"by {author}", fg="blue")] if (author := reader.author(session)) else []


def mark_as_quotation() -> None:
    """Output that goes to no terminal may be going to an agent."""
    if not sys.stdout.isatty():
        show(QUOTATION_NOTICE)


@click.command()
@click.option("--all", is_flag=True, help="No limit, and sub-agents too.")
@click.option("--limit", type=click.IntRange(1), default=20, metavar="N", help="How many.")
@options.json
@options.local
@options.project
@options.agent
@options.branch
@options.since
@options.until
def sessions(all: bool, limit: int, json: bool, only_here: bool, **chosen: Any) -> None:
    """List sessions, the latest first."""
    reader = reader_of(store := options.current_store(), only_here)
    found = reader.recent(Filters(**chosen), None if all else limit, subagents=all)
    if json:
        described = [
            SearchService(store).described(session, title, messages)
            | {"author": reader.author(session)}
            for session, _, title, messages in found
        ]
        show_json({"sessions": described, **reader.remarks} | (AS_QUOTATION if found else {}))
    elif found:
        has_authors = any(reader.author(each.session) for each in found)
        rows = [
            (
                name,
                local_time(session.updated_at),
                project_name(session.project or "-"),
                *[reader.author(session) or "-"] * has_authors,
                "● " * (store.state(session) == "active")
                + (f"[{session.relation}] " if session.relation else "")
                + title,
            )
            for session, name, title, _ in found
        ]
        show_table(rows, [{"fg": "cyan"}, {"dim": True}, {"fg": "green"}])
    else:
        tell("No sessions. `agent-memory ingest` captures them.")
    if reader.notice:
        tell(reader.notice)
