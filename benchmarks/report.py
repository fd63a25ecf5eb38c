"""Writes the results file, and the tables and the list of machines on the performance page."""

import json
import os
import platform
import re
import sqlite3
import textwrap
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from benchmarks.figures import Figure, Result

DOCS = Path(__file__).parent.parent / "docs/internals"
PAGE = "performance.md"
RESULTS = "performance.json"
PLOT = "performance.png"
PAGE_WIDTH = 100

Entry = dict[str, Any]  # one section of the results file


def to_entry(result: Result) -> Entry:
    """Convert a result to an entry of the results file, with today's date and this machine."""
    figures = [
        {key: _round(value) for key, value in asdict(figure).items() if value not in (None, "")}
        for figure in result.figures
    ]
    series = {name: list(map(_round, values)) for name, values in result.series.items()}
    return {
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "hardware": _describe_machine(),
        "basis": result.basis,
        "figures": figures,
        "series": series,
    }


def record(section: str, entry: Entry, docs: Path = DOCS) -> None:
    """Replace one section's results, and write the page again from all of them."""
    file = docs / RESULTS
    results = (json.loads(file.read_bytes()) if file.exists() else {}) | {section: entry}
    file.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", "utf-8")
    page = (docs / PAGE).read_text("utf-8")
    for name, each in results.items():
        text = table(each)
        if each["series"]:
            text += f"\n\n![Cost against the size of the history]({PLOT})"
        page = replace_between_markers(page, name, text)
    page = replace_between_markers(page, "machines", _list_machines(results))
    (docs / PAGE).write_text(page, "utf-8")
    if entry["series"]:
        from benchmarks.plot import plot  # matplotlib is slow to import

        plot(entry["series"], docs / PLOT)


def table(entry: Entry) -> str:
    """Return an entry's figures as a Markdown table without empty columns, and then its basis."""
    figures = [Figure(**each) for each in entry["figures"]]
    columns = {
        "Figure": [each.name for each in figures],
        "Measured": [format_amount(each.value, each.unit) for each in figures],
        "Target": list(map(_format_target, figures)),
        "Holds": [{True: "yes", False: "**no**", None: ""}[each.holds] for each in figures],
        "agentsview": [format_amount(each.peer, each.unit) for each in figures],
    }
    used = [[title, "-", *cells] for title, cells in columns.items() if any(cells)]
    rows = ["| " + " | ".join(row) + " |" for row in zip(*map(_pad_column, used), strict=True)]
    return "\n".join([*rows, "", f"{entry['basis']}."])


def _list_machines(results: dict[str, Entry]) -> str:
    """Return a Markdown list with each machine and the dates on which it was used.

    If there is more than one machine, each item also names the sections that it measured.
    """
    sections_by_machine = defaultdict(list)
    for section, entry in results.items():
        sections_by_machine[entry["hardware"]].append(section)
    items = []
    for machine, sections in sections_by_machine.items():
        dates = sorted({results[section]["date"] for section in sections})
        period = dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
        item = f"- {machine}; {period}"
        if len(sections_by_machine) > 1:
            item += ": " + ", ".join(f"`{section}`" for section in sorted(sections))
        items.append(
            textwrap.fill(f"{item}.", PAGE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        )
    return "\n".join(items)


def replace_between_markers(page: str, name: str, text: str) -> str:
    """Return the page with new text for a section. One that it lacks is added at the end."""
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    if start not in page:
        page += f"\n## {name.replace('-', ' ').capitalize()}\n\n{start}{end}\n"
    return page[: page.index(start)] + start + text + "\n" + page[page.index(end) :]


def _pad_column(column: list[str]) -> list[str]:
    width = max(map(len, column))
    return [cell.ljust(width, "-" if cell == "-" else " ") for cell in column]


def _format_target(figure: Figure) -> str:
    if figure.at_most is not None:
        limit = format_amount(figure.at_most, figure.unit)
        return f"≤ {limit}" if figure.at_most else limit
    if figure.at_least is not None:
        return f"≥ {format_amount(figure.at_least, figure.unit)}"
    return ""


def format_amount(value: float | None, unit: str) -> str:
    """Return a value with its unit, to three digits or as a whole number."""
    if value is None:
        return ""
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return number + (unit if unit in ("", "%", "×") else f" {unit}")


def _round(value: object) -> object:
    return float(f"{value:.5g}") if isinstance(value, float) else value


def _describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = named[1]
    return (
        f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB,"
        f" {platform.system()}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
