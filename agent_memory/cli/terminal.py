"""Prints for the command line. Results go to stdout, and everything else to stderr."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from agent_memory.core.text import one_line, printable, to_json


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
    click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)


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
    room = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths)
    column_styles = [*styles, *[{}] * len(widths)]
    for *first, last in cells:
        if cut and sys.stdout.isatty() and len(last) > max(room, 20):
            last = last[: max(room, 20) - 1] + "…"
        padded = [*map(str.ljust, first, widths), last]
        show("  ".join(click.style(c, **s) for c, s in zip(padded, column_styles, strict=False)))


def tell(message: str) -> None:
    """Print a message to stderr."""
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
