"""The `replay` command, which prints a session as terminal text, Markdown or JSON."""

import re
import shlex
from collections.abc import Iterator

import click

from agent_memory.app.history import open_history
from agent_memory.cli import options
from agent_memory.cli.search import AS_QUOTATION
from agent_memory.cli.session_argument import chosen_session, session_id
from agent_memory.cli.terminal import (
    is_interactive,
    is_read_by_person,
    page_output,
    show,
    show_json,
    style_line,
    tell,
    wrap_to_terminal,
)
from agent_memory.core.text import format_block_quote, format_count, one_line, printable
from agent_memory.core.times import local_time, rfc3339
from agent_memory.recall.replay import Page, Span, kinds_shown, shorten_context, turn_label
from pipeline.kinds import KINDS, MESSAGE_KINDS
from pipeline.refs import QUOTATION_END, QUOTATION_NOTICE
from sinks.calls import call_fields
from sinks.history import ref_of
from sinks.rows import ABANDONED, FAILED, INHERITED

TURNS_PER_PAGE = 100
MESSAGES_AROUND = 5
_COLOURS = {"user": "green", "assistant": "blue"}
_CODE_OR_MARKUP = re.compile(r"((?<!`)`[^`]+`(?!`))|[\\`*\[\]<>]|(?<![^\W_])_|_(?![^\W_])")


@click.command()
@session_id
@click.option(
    "--around",
    type=click.IntRange(0, options.MAX_COUNT),
    help=f"Show this many messages on each side of a ref. Text output shows {MESSAGES_AROUND}.",
)
@click.option(
    "--limit",
    type=click.IntRange(1, options.MAX_COUNT),
    help=f"Show at most this many turns. Piped text output shows {TURNS_PER_PAGE}.",
)
@click.option(
    "--cursor",
    metavar="REF",
    help="Start at this turn. The end of each page gives the next page's cursor.",
)
@click.option(
    "--all", is_flag=True, help="Show the whole session in text output, as the other formats do."
)
@click.option("--thinking", is_flag=True, help="Show the model's thinking.")
@click.option(
    "--tools", is_flag=True, help="Show tool calls and their output, and context turns in full."
)
@options.format
@options.json
def replay(
    id: str | None,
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

    ID is a hit's ref, a session's id, the start of an id, or `last`. With no ID, you choose from a
    list. Given a memory's path, this shows the conversation that the memory came from. JSON output
    includes every kind of turn.
    """
    format = "json" if json else format
    if format == "text" and not all:
        around = MESSAGES_AROUND if around is None else around
        limit = limit or (None if is_interactive() else TURNS_PER_PAGE)  # a person has the pager
    kinds = set(KINDS) if format == "json" else kinds_shown(thinking, tools)
    history = open_history(options.current_store())
    id = chosen_session(history.store, id, "replay", json=format == "json")
    with history.page(id, Span(kinds, around=around, cursor=cursor, limit=limit)) as page:
        if format == "json":
            session = history.session_json(page.session, page.title, page.messages)
            show_json({"session": session, **_turns_json(page)})
            return
        page_output()
        show_page = _show_text if format == "text" else _show_markdown
        show_page(page, history.author(page.session), in_full=tools)
    again = f"agent-memory replay {shlex.quote(page.session.name)}"
    if thinking:
        again += " --thinking"
    if tools:
        again += " --tools"
    if page.earlier and not cursor:
        tell(f"{format_count(page.earlier, 'earlier turn')}: {again}")
    if page.later:
        tell(f"{format_count(page.later, 'later turn')}: {again} --cursor {page.cursor}")


def _turns_json(page: Page) -> dict[str, object]:
    turns = [
        {
            "ref": ref_of(page.session, turn),
            "kind": turn.kind,
            "from_parent": turn.ref in page.from_parent,
            "text": text,
            "at": rfc3339(turn.at),
            "abandoned": bool(turn.flags & ABANDONED),
            "inherited": bool(turn.flags & INHERITED),
            "failed": bool(turn.flags & FAILED),
            **call_fields(turn, text),
        }
        for turn, text in page.texts(page.turns)
    ]
    return {
        **AS_QUOTATION,
        "turns": turns,
        "cursor": page.cursor,
    }


def _facts(page: Page, author: str | None) -> str:
    session = page.session
    lineage = session.parent and f"{session.relation} of {session.parent}"
    facts = (session.name, author and f"by {author}", session.project, session.branch, lineage)
    return " · ".join(filter(None, facts))


def _show_text(page: Page, author: str | None, in_full: bool) -> None:
    _mark(QUOTATION_NOTICE)
    # With no notice above it, capture knows the title of a pasted copy by this sign.
    title = f"# {page.title}" if is_read_by_person() else page.title
    show(style_line(title, bold=True), style_line(_facts(page, author), dim=True), "")
    for turn, text in page.texts(page.turns):
        heading = [
            style_line(turn_label(page, turn), fg=_COLOURS.get(turn.kind), bold=True),
            style_line(local_time(turn.at), dim=True),
            style_line(ref_of(page.session, turn), fg="cyan"),
        ]
        if turn is page.focus:
            heading.append(click.style("◀", "yellow"))
        body = printable(shorten_context(turn, text, in_full or turn is page.focus)).rstrip()
        is_aside = turn.kind not in MESSAGE_KINDS or turn.flags & ABANDONED
        show(
            "  ".join(heading),
            *(
                click.style(line, dim=True) if is_aside else line
                for line in _indented(body, turn.kind in MESSAGE_KINDS)
            ),
            "",
        )
    _mark(QUOTATION_END)


def _indented(body: str, is_message: bool) -> Iterator[str]:
    """Yield a turn's lines, indented. For a person, prose is wrapped and code is not."""
    is_code = False
    for line in body.split("\n"):
        is_code ^= line.lstrip().startswith("```")
        is_prose = is_message and not is_code and not line.startswith(("    ", "\t", "|"))
        for part in wrap_to_terminal(line, indent=2) if is_prose else [line]:
            yield f"  {part}" if part.strip() else part


def _mark(*lines: str) -> None:
    """Print a mark that opens or closes a quotation, unless a person is reading."""
    if not is_read_by_person():
        show(*lines)


def _show_markdown(page: Page, author: str | None, in_full: bool) -> None:
    show(f"# {escape_markdown(page.title)}", "", escape_markdown(_facts(page, author)), "")
    _mark(f"<!-- {QUOTATION_NOTICE} -->", "")
    for turn, text in page.texts(page.turns):
        heading = (
            f"## {turn_label(page, turn).capitalize()} · {local_time(turn.at)}"
            f" · `{ref_of(page.session, turn)}`"
        )
        text = shorten_context(turn, text, in_full)
        body = _message_markdown(text) if turn.kind in MESSAGE_KINDS else _code_block(text)
        show(heading, "", body, "")
    _mark(f"<!-- {QUOTATION_END} -->")


def escape_markdown(text: str) -> str:
    """Return untrusted text as one line of Markdown in which only code spans have an effect."""
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or "\\" + found[0], one_line(text))


def _message_markdown(text: str) -> str:
    """Quote a message with its own Markdown, escaping HTML outside code so that it cannot run."""
    code_or_tag = re.compile(r"(?ms)^(```+)[^`\n]*$.*?^\1`*$|(?<![`\\])`[^`\n]+`(?!`)|(<)")
    return format_block_quote(
        code_or_tag.sub(lambda found: "&lt;" if found[2] else found[0], printable(text))
    )


def _code_block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{printable(text).rstrip()}\n{fence}"
