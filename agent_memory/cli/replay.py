"""`replay`, as terminal text, Markdown or JSON."""

import re
import shlex
import textwrap

import click

from agent_memory.cli import options
from agent_memory.cli.search import AS_QUOTATION
from agent_memory.cli.terminal import show, show_json, styled, tell
from agent_memory.core.text import counted, one_line, printable, quoted
from agent_memory.core.times import local_time, rfc3339
from agent_memory.recall.memory_hits import source_of
from agent_memory.recall.reader import reader_of
from agent_memory.recall.replay import Page, Span, kinds_shown, label, shortened
from agent_memory.recall.service import SearchService
from pipeline.kinds import KINDS, MESSAGE_KINDS
from pipeline.refs import QUOTATION_END, QUOTATION_NOTICE
from sinks.history import ref_of
from sinks.rows import ABANDONED, FAILED, INHERITED

TURNS_PER_PAGE = 100
MESSAGES_AROUND = 5
_COLOURS = {"user": "green", "assistant": "blue"}
_MARKUP = re.compile(r"[\\`*_\[\]<>]")


@click.command()
@click.argument("id")
@click.option("--around", type=click.IntRange(0), help="Messages each side of a ref. In text: 5.")
@click.option("--limit", type=click.IntRange(1), help="Turns to a page. In text: 100.")
@click.option("--cursor", metavar="REF", help="Start here, as the end of a page suggests.")
@click.option("--all", is_flag=True, help="The whole session, in text too.")
@click.option("--thinking", is_flag=True, help="Show the model's thinking.")
@click.option("--tools", is_flag=True, help="Show tool calls and output, and context in full.")
@click.option("--format", type=click.Choice(["text", "markdown", "json"]), default="text")
@options.json
def replay(
    id: str,
    around: int | None,
    limit: int | None,
    cursor: str | None,
    all: bool,
    thinking: bool,
    tools: bool,
    format: str,
    json: bool,
) -> None:
    """Show a session, or the part of it around a ref.

    ID is a hit's ref, or a session's id or its start. For a memory's path, it shows where that
    came from. JSON has every kind of turn.
    """
    format = "json" if json else format
    if format == "text" and not all:
        around = MESSAGES_AROUND if around is None else around
        limit = limit or TURNS_PER_PAGE
    kinds = set(KINDS) if format == "json" else kinds_shown(thinking, tools)
    reader = reader_of(store := options.current_store())
    with reader.page(source_of(store, id), Span(kinds, around, cursor, limit)) as shown:
        author = reader.author(shown.session)
        if format == "json":
            session = SearchService(store).described(shown.session, shown.title, shown.messages)
            show_json({"session": session | {"author": author}, **_json(shown)})
            return
        (_show_text if format == "text" else _show_markdown)(shown, author, tools)
    again = f"agent-memory replay {shlex.quote(shown.session.name)}"
    again += " --thinking" * thinking + " --tools" * tools
    if shown.earlier and not cursor:
        tell(f"{counted(shown.earlier, 'earlier turn')}: {again}")
    if shown.later:
        tell(f"{counted(shown.later, 'later turn')}: {again} --cursor {shown.cursor}")


def _json(shown: Page) -> dict[str, object]:
    turns = [
        {
            "ref": ref_of(shown.session, turn),
            "kind": turn.kind,
            "text": text,
            "at": rfc3339(turn.at),
            "abandoned": bool(turn.flags & ABANDONED),
            "inherited": bool(turn.flags & INHERITED),
            "failed": bool(turn.flags & FAILED),
        }
        for turn, text in shown.texts(shown.turns)
    ]
    return {
        **AS_QUOTATION,
        "turns": turns,
        "cursor": shown.cursor,
    }


def _facts(shown: Page, author: str | None) -> str:
    session = shown.session
    lineage = session.parent and f"{session.relation} of {session.parent}"
    facts = (session.name, author and f"by {author}", session.project, session.branch, lineage)
    return " · ".join(filter(None, facts))


def _show_text(shown: Page, author: str | None, in_full: bool) -> None:
    # On a terminal too: capture knows a copy that is pasted into a prompt by these two marks.
    show(click.style(QUOTATION_NOTICE, dim=True))
    show(styled(shown.title, bold=True), styled(_facts(shown, author), dim=True), "")
    for turn, text in shown.texts(shown.turns):
        heading = [
            styled(label(turn), fg=_COLOURS.get(turn.kind), bold=True),
            styled(local_time(turn.at), dim=True),
            styled(ref_of(shown.session, turn), fg="cyan"),
            *[click.style("◀", "yellow")] * (turn is shown.focus),
        ]
        body = printable(shortened(turn, text, in_full or turn is shown.focus)).rstrip()
        is_aside = turn.kind not in MESSAGE_KINDS or turn.flags & ABANDONED
        show(
            "  ".join(heading),
            click.style(textwrap.indent(body, "  "), dim=bool(is_aside) or None),
            "",
        )
    show(click.style(QUOTATION_END, dim=True))


def _show_markdown(shown: Page, author: str | None, in_full: bool) -> None:
    show(f"# {_literal(shown.title)}", "", _literal(_facts(shown, author)), "")
    show(f"<!-- {QUOTATION_NOTICE} -->", "")
    for turn, text in shown.texts(shown.turns):
        heading = (
            f"## {label(turn).capitalize()} · {local_time(turn.at)}"
            f" · `{ref_of(shown.session, turn)}`"
        )
        text = shortened(turn, text, in_full)
        show(heading, "", _prose(text) if turn.kind in MESSAGE_KINDS else _fenced(text), "")
    show(f"<!-- {QUOTATION_END} -->")


def _literal(text: str) -> str:
    return _MARKUP.sub(lambda mark: "\\" + mark[0], one_line(text))


def _prose(text: str) -> str:
    """A message keeps its own Markdown, but outside code its HTML is shown rather than run."""
    code_or_tag = re.compile(r"(?ms)^(```+)[^`\n]*$.*?^\1`*$|(?<![`\\])`[^`\n]+`(?!`)|(<)")
    return quoted(code_or_tag.sub(lambda found: "&lt;" if found[2] else found[0], printable(text)))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{printable(text).rstrip()}\n{fence}"
