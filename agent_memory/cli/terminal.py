"""Prints for the command line. Results go to stdout, and everything else to stderr."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from agent_memory.connect.detect import calling_agent
from agent_memory.core.text import one_line, printable, to_json
from pipeline.refs import QUOTATION_END, QUOTATION_NOTICE

_HELD = "agent_memory.held_output"  # a key in the context's `meta`
_MIN_TEXT_COLUMNS = 20


class _HeldOutput(NamedTuple):
    """What a command has printed since `page_output`."""

    results: list[str]
    messages: list[str]


def is_read_by_person() -> bool:
    """Return whether stdout is a person's terminal. Some agents give their shell a terminal too."""
    return sys.stdout.isatty() and calling_agent()[0] is None


def is_interactive() -> bool:
    """Return whether a person is at a terminal on which a picker or a pager can run."""
    return is_read_by_person() and sys.stdin.isatty() and os.environ.get("TERM") != "dumb"


def page_output() -> None:
    """Send the rest of this command's results through the pager, if they overfill the terminal.

    Its messages follow once the pager is closed. This does nothing unless a person is there.
    """
    context = click.get_current_context()
    if is_interactive() and os.environ.get("PAGER") != "" and _HELD not in context.meta:
        context.meta[_HELD] = _HeldOutput(results=[], messages=[])
        context.call_on_close(lambda: _release(context.meta.pop(_HELD)))


def _held() -> _HeldOutput | None:
    context = click.get_current_context(silent=True)
    return context.meta.get(_HELD) if context else None


def _release(held: _HeldOutput) -> None:
    text = "\n".join(held.results)
    columns, rows = _terminal_size()
    lines = click.unstyle(text).split("\n", rows)
    if sum(max(0, len(line) - 1) // columns + 1 for line in lines) >= rows:
        os.environ.setdefault("LESS", "FRX")  # as git does: keep the colours, and the text on exit
        click.echo_via_pager(text, color=_colour())
    elif held.results:
        show(text)
    for message in held.messages:
        tell(message)


def _colour() -> bool | None:
    """Return False if the user wants no colours, and otherwise None to let `click` decide."""
    return False if os.environ.get("NO_COLOR") else None


def _terminal_size() -> os.terminal_size:
    import shutil  # it loads the compression libraries, which piped output can do without

    return shutil.get_terminal_size()


def cut_to_terminal(line: str, indent: int) -> str:
    """Shorten a line that starts at a column so that it fits, if stdout is a terminal."""
    if not sys.stdout.isatty():
        return line
    room = max(_terminal_size().columns - indent, _MIN_TEXT_COLUMNS)
    return line if len(line) <= room else line[: room - 1] + "…"


def wrap_to_terminal(line: str, indent: int, most: int | None = None) -> list[str]:
    """Break a line that starts at a column into at most `most`, if a person is to read it."""
    if not is_read_by_person():
        return [line]
    import textwrap

    room = max(_terminal_size().columns - indent, _MIN_TEXT_COLUMNS)
    lines = textwrap.wrap(line, room, break_long_words=False, break_on_hyphens=False) or [""]
    if most and len(lines) > most:
        lines[most - 1 :] = [" ".join(lines[most - 1 :])[: room - 1] + "…"]
    return lines


def style_line(text: object, **style: Any) -> str:
    """Return untrusted text as one safe line, in a `click` style."""
    return click.style(one_line(str(text)), **style)


def highlight_matches(text: str, pattern: re.Pattern[str]) -> str:
    """Return untrusted text as one safe line, with a pattern's matches highlighted."""
    return pattern.sub(lambda match: click.style(match[0], "yellow", bold=True), one_line(text))


def show(*lines: str) -> None:
    """Print lines to stdout, dropping styles if it is not a terminal.

    Untrusted text must first go through `printable`, `one_line` or `style_line`.
    """
    if held := _held():
        held.results.append("\n".join(lines))
    else:
        click.echo("\n".join(lines), color=_colour())


def show_quotation(*lines: str) -> None:
    """Print lines that hold the marks of a quotation, which are for agents and not for a person."""
    text = "\n".join(lines)
    if is_read_by_person():
        text = text.removeprefix(f"{QUOTATION_NOTICE}\n").removesuffix(f"\n{QUOTATION_END}")
    show(text)


def show_json(value: object) -> None:
    """Print a value to stdout as one line of JSON."""
    sys.stdout.buffer.write(to_json(value).encode() + b"\n")
    sys.stdout.flush()


def show_table(
    rows: Sequence[Sequence[str]], styles: Iterable[dict[str, Any]] = (), cut: bool = True
) -> None:
    """Print rows of untrusted text in columns, with a `click` style for each column.

    With `cut`, the last column is shortened to fit the terminal.
    """
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    indent = sum(widths[:-1]) + 2 * len(widths)
    column_styles = [*styles, *[{}] * len(widths)]
    for *first, last in cells:
        padded = [*map(str.ljust, first, widths), cut_to_terminal(last, indent) if cut else last]
        show("  ".join(click.style(c, **s) for c, s in zip(padded, column_styles, strict=False)))


def tell(message: str) -> None:
    """Print a message to stderr."""
    if held := _held():
        held.messages.append(message)
    else:
        click.echo(printable(message), err=True)


def ask_yes_no(question: str) -> bool:
    """Ask a yes-or-no question. The end of input means no."""
    try:
        return click.confirm(question, err=True)
    except click.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise abort.__context__ from None
        tell("")
        return False


def short_path(path: Path) -> str:
    """Format a path, with `~` for the home folder."""
    home = Path.home()
    return printable(f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path))
