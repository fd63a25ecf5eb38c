"""Results go to stdout, and everything else to stderr."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from agent_memory.core.text import one_line, printable, to_json


def styled(text: object, **style: Any) -> str:
    """One line of untrusted text, in a style."""
    return click.style(one_line(str(text)), **style)


def highlighted(text: str, pattern: re.Pattern[str]) -> str:
    return pattern.sub(lambda match: click.style(match[0], "yellow", bold=True), one_line(text))


def show(*lines: str) -> None:
    """Lines must be ours, or have been through `plain`. Styles are dropped if not on a terminal."""
    click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)


def show_json(value: object) -> None:
    sys.stdout.buffer.write(to_json(value).encode() + b"\n")
    sys.stdout.flush()


def show_table(
    rows: Sequence[Sequence[str]], styles: Iterable[dict[str, Any]] = (), cut: bool = True
) -> None:
    """Columns of untrusted text. The last may be cut to fit a terminal."""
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
    click.echo(printable(message), err=True)


def agrees(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort as ended:
        if isinstance(ended.__context__, KeyboardInterrupt):
            raise ended.__context__ from None
        tell("")
        return False


def short_path(path: Path) -> str:
    home = Path.home()
    return printable(f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path))
