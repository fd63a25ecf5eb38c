"""`search` and `sessions`."""

import sys
from typing import Any, get_args

import click

from agent_memory.cli import options
from agent_memory.cli.options import settings
from agent_memory.cli.terminal import highlighted, show, show_json, show_table, styled, tell
from agent_memory.errors import UserError
from agent_memory.memory.model import as_json
from agent_memory.recall.library import MAX_HITS, Filters, Library
from agent_memory.recall.query import MAX_QUERY_CHARS
from agent_memory.recall.remembered import MemoryHit
from agent_memory.recall.search import Hit, Mode, Results
from agent_memory.times import local, rfc3339
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_NOTICE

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
@options.project
@options.agent
@options.branch
@click.option("--role", type=click.Choice(["user", "assistant", "memory"]), help="Who spoke.")
@click.option("--session", metavar="ID", help="A session's id, or its start.")
@click.option("--file", metavar="PATH", help="Only sessions that changed this file or folder.")
@options.since
@options.until
def search(
    words: tuple[str, ...], mode: Mode, limit: int, stdin: bool, json: bool, **chosen: Any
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
    library = Library(*settings())
    filters = Filters(**chosen)
    if stdin:
        _answer_each_line(library, filters, mode, limit, json)
    else:
        _answer(library.search(" ".join(words), filters, mode, limit), library, json)


def _answer_each_line(
    library: Library, filters: Filters, mode: Mode, limit: int, json: bool
) -> None:
    library.search("", filters, "keyword")  # a wrong filter is wrong for every line: say so once
    longest = 4 * MAX_QUERY_CHARS + 4
    while line := sys.stdin.buffer.readline(longest):
        rest = line
        while len(rest) == longest and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(longest)
        try:
            query = line.decode("utf-8-sig", "replace").strip()
            _answer(library.search(query, filters, mode, limit), library, json)
        except UserError as error:
            tell(f"agent-memory: {error}")
            if json:
                show_json({"mode": mode, "hits": [], "error": {"message": str(error)}})


def _answer(results: Results, library: Library, json: bool) -> None:
    if json:
        hits = list(map(_hit_json, results.ranked))
        show_json({"mode": results.mode, "hits": hits, "notice": results.notice, **AS_QUOTATION})
    elif results.ranked:
        show_hits(results)
    if not (library.home.store.exists() or results.memories):
        tell("Nothing is captured yet. Run `agent-memory ingest`.")
    elif results.notice:
        tell(results.notice)
    if not results.ranked and not json:
        tell("No matches.")


def _hit_json(hit: Hit | MemoryHit) -> dict[str, object]:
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
        "kind": hit.kind,
        "at": rfc3339(hit.at),
        "snippet": hit.snippet,
        "score": hit.score,
        "abandoned": hit.abandoned,
    }


def show_hits(results: Results) -> None:
    mark_as_quotation()
    for hit in results.ranked:
        show("  ".join(_heading(hit)), "  " + highlighted(hit.snippet, results.highlight), "")


def _heading(hit: Hit | MemoryHit) -> list[str]:
    if isinstance(hit, MemoryHit):
        when = styled(local(hit.memory.at), dim=True)
        return [styled(hit.memory.path, fg="cyan"), when, styled(hit.label, fg="yellow")]
    return [
        styled(hit.ref, fg="cyan"),
        styled(local(hit.at), dim=True),
        styled(hit.session.agent, fg="magenta"),
        styled(project_name(hit.session.project or "-"), fg="green"),
        styled(hit.kind + " (abandoned)" * hit.abandoned, dim=True),
    ]


def mark_as_quotation() -> None:
    """Output that goes to no terminal may be going to an agent."""
    if not sys.stdout.isatty():
        show(QUOTATION_NOTICE)


@click.command()
@click.option("--all", is_flag=True, help="No limit, and sub-agents too.")
@click.option("--limit", type=click.IntRange(1), default=20, metavar="N", help="How many.")
@options.json
@options.project
@options.agent
@options.branch
@options.since
@options.until
def sessions(all: bool, limit: int, json: bool, **chosen: Any) -> None:
    """List sessions, the latest first."""
    library = Library(*settings())
    filters = Filters(**chosen)
    with library.reading() as history:
        found = library.recent(history, filters, None if all else limit, subagents=all)
        if json:
            described = [library.describe(history, session) for session in found]
            show_json({"sessions": described} | (AS_QUOTATION if found else {}))
        elif found:
            rows = [
                (
                    history.short_name(session),
                    local(session.updated_at),
                    project_name(session.project or "-"),
                    "● " * (library.state(session) == "active")
                    + (f"[{session.relation}] " if session.relation else "")
                    + history.title(session),
                )
                for session in found
            ]
            show_table(rows, [{"fg": "cyan"}, {"dim": True}, {"fg": "green"}])
        else:
            tell("No sessions. `agent-memory ingest` captures them.")
