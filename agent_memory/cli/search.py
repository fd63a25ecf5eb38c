"""The `search` and `sessions` commands."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import click

from agent_memory.app.history import HistoryQueries, open_history
from agent_memory.cli import options
from agent_memory.cli.terminal import (
    cut_to_terminal,
    highlight_matches,
    is_read_by_person,
    page_output,
    show,
    show_json,
    show_table,
    style_line,
    tell,
    wrap_to_terminal,
)
from agent_memory.core.errors import UserError
from agent_memory.core.query import MAX_QUERY_CHARS
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time, rfc3339
from agent_memory.memory.model import as_json
from agent_memory.recall.memory_hits import MemoryHit
from agent_memory.recall.search import Hit, Mode, Results
from agent_memory.recall.service import MAX_HITS, Filters, ListedSession
from agent_memory.recall.task_hits import TaskHit
from agent_memory.recall.tools.places import Place
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_NOTICE

# Wherever our output lands in a transcript, this keeps capture from storing its text again.
AS_QUOTATION = {"about": QUOTATION_NOTICE}

_SUGGESTIONS = {
    "tools": "Commands and their output match better. Add --in tools to search them.",
    "scan": "--scan also reads file contents and the middle of long output, more slowly.",
}

_CLOSE_TO_AN_OPTION = 0.8  # as difflib measures it


class _QueryCommand(click.Command):
    """A command whose query may hold words such as `--dry-run` and `-rh`, which are no options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        # As a real short option, -h would also be found inside other words.
        rest = super().parse_args(ctx, ["--help"] if "-h" in args[:end] else [*args])
        words = ctx.params.get("words") or ()
        if end == len(args) and not ctx.resilient_parsing:
            for place, word in enumerate(words):
                if word.startswith("-") and " " not in word:
                    self._refuse_if_mistyped(ctx, word.partition("=")[0], is_first=place == 0)
        return rest

    def _refuse_if_mistyped(self, ctx: click.Context, word: str, is_first: bool) -> None:
        """Refuse a word that is nearly an option, or that looks like one and follows the query."""
        from difflib import get_close_matches

        names = [name for each in self.get_params(ctx) for name in each.opts if name[0] == "-"]
        is_stray = word.startswith("--") and not is_first
        close = get_close_matches(word, names, 1, 0.6 if is_stray else _CLOSE_TO_AN_OPTION)
        if close or is_stray:
            suggestion = f" Did you mean {close[0]}?" if close else ""
            ctx.fail(f"{word} is no option.{suggestion} To search for it, put -- before the query.")


@click.command(
    cls=_QueryCommand,
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
)
@click.argument("words", nargs=-1, metavar="QUERY")
@click.option(
    "--in",
    "place",
    type=click.Choice(get_args(Place)),
    default="messages",
    help="Search messages and memories, the commands and other tools that agents ran, or all.",
)
@click.option(
    "--scan",
    is_flag=True,
    help="Read all tool calls and output, even the files that were read. It is slower.",
)
@click.option(
    "--mode",
    type=click.Choice(get_args(Mode)),
    default="hybrid",
    help="Match by words (keyword), by meaning (semantic), or by both (hybrid).",
)
@click.option(
    "--limit", type=click.IntRange(1, MAX_HITS), default=10, help="Show at most this many hits."
)
@click.option("--stdin", is_flag=True, help="Read one query from each line of standard input.")
@options.json
@options.local
@options.project
@options.agent
@options.branch
@click.option(
    "--role",
    type=click.Choice(["user", "assistant", "memory"]),
    help="Search only what the user said, what an agent said, or memories.",
)
@click.option(
    "--session", metavar="ID", help="Search only the session whose id is, or starts with, ID."
)
@click.option(
    "--file",
    metavar="PATH",
    shell_complete=click.Path().shell_complete,
    help="Search only sessions that changed this file or folder.",
)
@options.since
@options.until
def search(
    words: tuple[str, ...],
    place: Place,
    scan: bool,
    mode: Mode,
    limit: int,
    stdin: bool,
    json: bool,
    only_here: bool,
    **filter_options: Any,
) -> None:
    """Search the past sessions of all your agents, and your memories.

    QUERY is a question, some words, a name, a path or a "quoted phrase". For example:

    agent-memory search why did we pick Postgres --project shop --since 30d

    agent-memory search --in tools "fatal: refusing to merge unrelated histories"
    """
    if bool(words) == stdin:
        hint = " `blame` lists the sessions that changed a file." if filter_options["file"] else ""
        raise click.UsageError(f"Give either a query or --stdin.{hint}")
    history = open_history(options.current_store(), only_here)
    filters = Filters(**filter_options)
    ask = partial(history.search, filters=filters, mode=mode, limit=limit, place=place, scan=scan)
    if stdin:
        # A wrong filter is wrong for every line, so fail once, now.
        ask("", mode="keyword", limit=1)
        _answer_each_line(history, ask, mode, json)
    else:
        page_output()
        _show_results(ask(" ".join(words)), history, json)


def _answer_each_line(
    history: HistoryQueries, ask: Callable[[str], Results], mode: Mode, json: bool
) -> None:
    longest = 4 * MAX_QUERY_CHARS + 4
    while line := sys.stdin.buffer.readline(longest):
        rest = line
        while len(rest) == longest and not rest.endswith(b"\n"):  # skip the rest of a long line
            rest = sys.stdin.buffer.readline(longest)
        try:
            query = line.decode("utf-8-sig", "replace").strip()
            _show_results(ask(query), history, json)
        except UserError as error:
            tell(f"agent-memory: {error}")
            if json:
                show_json(
                    {"mode": mode, "weak": True, "hits": [], "error": {"message": str(error)}}
                )


def _show_results(results: Results, history: HistoryQueries, json: bool) -> None:
    if json:
        titles = history.titles(hit.session for hit in results.hits)
        hits = [_hit_json(hit, history, titles) for hit in results.ranked]
        found = {
            "mode": results.mode,
            "weak": results.weak,
            "corrections": dict(results.corrections),
            "hits": hits,
            "tasks": [_task_json(task, results) for task in results.tasks],
            **history.team_error_json(),
            "notice": results.notice,
            "suggestion": results.suggestion,
        }
        show_json(found | AS_QUOTATION)
    elif results.ranked or results.tasks:
        show_hits(results, history)
    if not (results.memories or results.tasks or history.has_history()):
        tell("Nothing is captured yet. Run `agent-memory ingest`.")
    elif results.notice:
        tell(results.notice)
    if not (results.ranked or results.tasks or json):
        tell("No matches.")
    if results.suggestion and not json:
        tell(_SUGGESTIONS[results.suggestion])


def _task_json(task: TaskHit, results: Results) -> dict[str, object]:
    return {
        "id": task.id,
        "project": task.project,
        "title": task.title,
        "status": task.status,
        "at": rfc3339(task.at),
        "part": task.part,
        "snippet": task.snippet(results.highlight),
    }


def _hit_json(
    hit: Hit | MemoryHit, history: HistoryQueries, titles: dict[str, str]
) -> dict[str, object]:
    if isinstance(hit, MemoryHit):
        as_hit = {"ref": hit.memory.id, "kind": "memory", "abandoned": False}
        match = {"snippet": hit.snippet, "score": hit.score}
        return as_json(hit.memory, hit.link_status) | as_hit | match
    return {
        "ref": hit.ref,
        "session": hit.session.name,
        "agent": hit.session.agent,
        "project": hit.session.project,
        "branch": hit.session.branch,
        "title": titles[hit.session.name],
        "author": history.author(hit.session),
        "kind": hit.kind,
        "at": rfc3339(hit.at),
        "from_parent": hit.from_parent,
        "own_session": hit.is_own,
        "question": hit.question,
        "snippet": hit.snippet,
        "score": hit.score,
        "abandoned": hit.abandoned,
        **(hit.use.as_json() if hit.use else {}),
    }


def show_hits(results: Results, history: HistoryQueries) -> None:
    """Print each hit as a heading, its session's title and a highlighted snippet."""
    if results.warning:
        show(results.warning)
    mark_as_quotation()
    for task in results.tasks:
        show("  ".join(_task_heading(task)))
        _show_quotation(one_line(task.quotation(results.highlight)), results)
    titles = history.titles(hit.session for hit in results.hits)
    for hit in results.shown:
        show("  ".join(_heading(hit, history)))
        text = hit.quotation if isinstance(hit, Hit) else hit.snippet
        title = one_line(titles[hit.session.name]) if isinstance(hit, Hit) else ""
        if not text.startswith(title.removesuffix("…")):  # else it is empty, or said already
            show("  " + click.style(cut_to_terminal(f"Session: {title}", indent=2), bold=True))
        _show_quotation(text, results)


def _show_quotation(text: str, results: Results) -> None:
    lines = (part for line in text.split("\n") for part in wrap_to_terminal(one_line(line), 2))
    show(*(f"  {highlight_matches(line, results.highlight)}" for line in lines), "")


def _task_heading(task: TaskHit) -> list[str]:
    return [
        style_line(task.id, fg="cyan"),
        style_line(local_time(task.at), dim=True),
        style_line(project_name(task.project), fg="green"),
        style_line(task.label, fg="yellow"),
    ]


def _heading(hit: Hit | MemoryHit, history: HistoryQueries) -> list[str]:
    if isinstance(hit, MemoryHit):
        when = style_line(local_time(hit.memory.at), dim=True)
        return [style_line(hit.memory.path, fg="cyan"), when, style_line(hit.label, fg="yellow")]
    return [
        style_line(hit.ref, fg="cyan"),
        style_line(local_time(hit.at), dim=True),
        style_line(hit.session.agent, fg="magenta"),
        style_line(project_name(hit.session.project or "-"), fg="green"),
        *([style_line(hit.session.branch, fg="yellow")] if hit.session.branch else []),
        style_line(hit.label, dim=True),
        *byline(history.author(hit.session)),
    ]


def byline(author: str | None) -> list[str]:
    """Return the part of a heading that names the session's author. It is empty outside a team."""
    return [style_line(f"by {author}", fg="blue")] if author else []


def mark_as_quotation() -> None:
    """Print the quotation notice, which is for agents, unless a person is reading."""
    if not is_read_by_person():
        show(QUOTATION_NOTICE)


@click.command()
@click.option("--all", is_flag=True, help="List every session, including those of sub-agents.")
@click.option(
    "--limit",
    type=click.IntRange(1, options.MAX_COUNT),
    default=20,
    metavar="N",
    help="List at most N sessions.",
)
@options.json
@options.local
@options.session_filters
def sessions(all: bool, limit: int, json: bool, only_here: bool, **filter_options: Any) -> None:
    """List captured sessions, newest first."""
    history = open_history(options.current_store(), only_here)
    found = history.recent(Filters(**filter_options), None if all else limit, subagents=all)
    if json:
        described = [
            history.session_json(each.session, each.title, each.messages) for each in found
        ]
        listing = {"sessions": described, **history.team_error_json()}
        show_json(listing | AS_QUOTATION if found else listing)
    elif found:
        page_output()
        has_authors = any(history.author(each.session) for each in found)
        rows = [_session_row(history, each, has_authors) for each in found]
        show_table(rows, [{"fg": "cyan"}, {"dim": True}, {"fg": "green"}])
    elif any(filter_options.values()):
        tell("No sessions pass these filters.")
    else:
        tell("No sessions. `agent-memory ingest` captures them.")
    if history.notice:
        tell(history.notice)


def _session_row(history: HistoryQueries, listed: ListedSession, has_authors: bool) -> list[str]:
    session = listed.session
    row = [listed.name, local_time(session.updated_at), project_name(session.project or "-")]
    if has_authors:
        row.append(history.author(session) or "-")
    marker = "● " if history.store.state(session) == "active" else ""
    relation = f"[{session.relation}] " if session.relation else ""
    return [*row, marker + relation + listed.title]
