"""The results file, and the tables that are written from it."""

import json
import os
import platform
import re
import sqlite3
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from benchmarks.figures import Figure, Result

DOCS = Path(__file__).parent.parent / "docs"
PAGE = "performance.md"
RESULTS = "performance.json"
PLOT = "performance.png"

Entry = dict[str, Any]  # one section of the results file


def entry_of(result: Result) -> Entry:
    figures = [
        {key: _rounded(value) for key, value in asdict(figure).items() if value not in (None, "")}
        for figure in result.figures
    ]
    series = {name: list(map(_rounded, values)) for name, values in result.series.items()}
    where = {"date": f"{datetime.now(UTC):%Y-%m-%d}", "hardware": _hardware()}
    return {**where, "basis": result.basis, "figures": figures, "series": series}


def record(section: str, entry: Entry, docs: Path = DOCS) -> None:
    """Replace one section's results, and write the page again from all of them."""
    file = docs / RESULTS
    results = (json.loads(file.read_bytes()) if file.exists() else {}) | {section: entry}
    file.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", "utf-8")
    page = (docs / PAGE).read_text("utf-8")
    for name, each in results.items():
        picture = f"\n\n![Cost against the size of the history]({PLOT})" * bool(each["series"])
        page = _between_markers(page, name, table(each) + picture)
    (docs / PAGE).write_text(page, "utf-8")
    if entry["series"]:
        from benchmarks.plot import plot  # matplotlib is slow to import

        plot(entry["series"], docs / PLOT)


def table(entry: Entry) -> str:
    figures = [Figure(**each) for each in entry["figures"]]
    columns = {
        "Figure": [each.name for each in figures],
        "Measured": [_amount(each.value, each.unit) for each in figures],
        "Target": list(map(_target, figures)),
        "Holds": [{True: "yes", False: "**no**", None: ""}[each.holds] for each in figures],
        "agentsview": [_amount(each.peer, each.unit) for each in figures],
    }
    used = [[title, "-", *cells] for title, cells in columns.items() if any(cells)]
    rows = ["| " + " | ".join(row) + " |" for row in zip(*map(_aligned, used), strict=True)]
    return "\n".join([*rows, "", f"{entry['basis']}.", f"{entry['hardware']}; {entry['date']}."])


def _between_markers(page: str, name: str, text: str) -> str:
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    return page[: page.index(start)] + start + text + "\n" + page[page.index(end) :]


def _aligned(column: list[str]) -> list[str]:
    width = max(map(len, column))
    return [cell.ljust(width, "-" if cell == "-" else " ") for cell in column]


def _target(figure: Figure) -> str:
    if figure.at_most is not None:
        return "≤ " * bool(figure.at_most) + _amount(figure.at_most, figure.unit)
    return "" if figure.at_least is None else f"≥ {_amount(figure.at_least, figure.unit)}"


def _amount(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return number + (unit if unit in ("", "%", "×") else f" {unit}")


def _rounded(value: object) -> object:
    return float(f"{value:.5g}") if isinstance(value, float) else value


def _hardware() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = named[1]
    return (
        f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB,"
        f" {platform.system()}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
