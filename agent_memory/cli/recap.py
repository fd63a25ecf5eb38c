"""The `recap` command, which says what was done in a stretch of time."""

from collections.abc import Iterator
from typing import Any

import click

from agent_memory.app.recap import recap as recap_for
from agent_memory.cli import options
from agent_memory.cli.replay import escape_markdown
from agent_memory.cli.search import AS_QUOTATION
from agent_memory.cli.terminal import (
    cut_to_terminal,
    is_read_by_person,
    page_output,
    show,
    show_json,
    show_quotation,
    style_line,
    tell,
    wrap_to_terminal,
)
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time
from agent_memory.recall import recap_render
from agent_memory.recall.recap import Recap, SessionRecap
from agent_memory.recall.service import Filters
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_END, QUOTATION_NOTICE

_LABEL_COLOURS = {"asked": "green", "concluded": "blue", "changed": "yellow"}
_LABEL_WIDTH = max(map(len, _LABEL_COLOURS))
_LINES_OF_TEXT = {"asked": 2, "concluded": 3, "changed": 3}  # on a terminal


@click.command()
@click.argument("when", nargs=-1, metavar="[WHEN]")
@click.option("--all", is_flag=True, help="Show every request, conclusion and file.")
@options.format
@options.json
@options.session_filters
def recap(when: tuple[str, ...], all: bool, format: str, json: bool, **filter_options: Any) -> None:
    """Show what you asked, and what your agents concluded and changed, by project.

    WHEN is a time such as yesterday, tuesday, last week, Dec 5 or 12h. The default is the latest
    day on which you used an agent. For example:

    agent-memory recap last week --project shop --format markdown
    """
    result = recap_for(options.current_store(), " ".join(when), Filters(**filter_options))
    if json or format == "json":
        show_json(recap_render.as_json(result) | AS_QUOTATION)
    elif not result.projects:
        hint = " With no time, `recap` shows the latest active day." if when else ""
        tell(f"{recap_render.heading(result)}.{hint}")
    elif format == "markdown":
        _show_markdown(result, all)
    else:
        page_output()
        show_quotation(QUOTATION_NOTICE, *_text_lines(result, all), QUOTATION_END)


def _text_lines(result: Recap, in_full: bool) -> Iterator[str]:
    yield style_line(recap_render.heading(result), bold=True)
    for project in result.projects:
        yield ""
        yield style_line(project_name(project.project or "-"), fg="green", bold=True)
        for each in project.sessions:
            yield ""
            yield from _session_text(each, in_full)


def _session_text(each: SessionRecap, in_full: bool) -> Iterator[str]:
    """Lay a session out as a search hit is, which is how capture knows a pasted copy."""
    heading = [
        style_line(each.ref, fg="cyan"),
        style_line(local_time(each.first_at), dim=True),
        style_line(each.session.agent, fg="magenta"),
        style_line(each.session.branch or "", fg="yellow"),
    ]
    yield "  ".join(heading)
    if not recap_render.is_title_repeated(each):
        yield "  " + click.style(cut_to_terminal(one_line(each.title), indent=2), bold=True)
    for label, ref, text in recap_render.session_lines(each, in_full):
        start = f"  {click.style(label.ljust(_LABEL_WIDTH), _LABEL_COLOURS[label])} "
        start += click.style(ref, dim=True) + "  "
        indent = len(click.unstyle(start))
        most = None if in_full else _LINES_OF_TEXT[label]
        yield start + f"\n{' ' * indent}".join(wrap_to_terminal(one_line(text), indent, most))


def _show_markdown(result: Recap, in_full: bool) -> None:
    lines = [f"# {recap_render.heading(result)}"]
    for project in result.projects:
        lines += ["", f"## {escape_markdown(project_name(project.project or '-'))}", ""]
        for each in project.sessions:
            facts = (each.session.agent, each.session.branch, local_time(each.first_at))
            about = escape_markdown(" · ".join(filter(None, facts)))
            lines.append(f"- **{escape_markdown(each.title)}** · {about} · `{each.ref}`")
            lines += [
                f"  - {label.capitalize()}: {escape_markdown(text)} (`{ref}`)"
                for label, ref, text in recap_render.session_lines(each, in_full)
                if in_full or text != each.title
            ]
    if not is_read_by_person():
        lines = [f"<!-- {QUOTATION_NOTICE} -->", *lines, "", f"<!-- {QUOTATION_END} -->"]
    page_output()
    show(*lines)
