"""Chooses the figures that the README repeats from the results file."""

import json
from pathlib import Path

from benchmarks import report
from benchmarks.figures import Figure

README = Path(__file__).parent.parent / "README.md"

# The README's label, then the section and the name of the figure.
HEADLINES = (
    ("First import, to keyword search", "ingest", "Cold ingest, wall time"),
    ("Its peak memory", "ingest", "Peak memory, all processes"),
    (
        "The store without vectors, as a share of the source",
        "ingest",
        "Store without vectors, share of the source",
    ),
    ("MCP tool definitions", "search", "Definitions of all tools"),
    ("Keyword search over MCP, p95", "search", "MCP keyword, all together, p95"),
    ("Hybrid search over MCP, p95", "search", "MCP hybrid, all together, p95"),
    ("From an agent's write to searchable, p95", "live", "Spaced, p95"),
    ("Memory when idle", "idle", "Resident memory"),
    ("Real errors whose session is found first", "real-tools", "Error lines: session hit@1"),
    ("Real lines that `blame` answers", "real-blame", "Lines: answered"),
    ("Of those answers, the right ones", "real-blame", "Lines: right"),
    ("Real refactors that anchors follow", "anchors", "All, 817 refactors: right"),
)


def updated_readme() -> str:
    """Return the README, with its table as the results file gives it."""
    results = json.loads((report.DOCS / report.RESULTS).read_bytes())
    rows = ["| | Agent Memory | agentsview |", "|---|---|---|"]
    for label, section, name in HEADLINES:
        [figure] = [Figure(**each) for each in results[section]["figures"] if each["name"] == name]
        ours, theirs = (
            report.format_amount(value, figure.unit) for value in (figure.value, figure.peer)
        )
        rows.append(f"| {label} | {ours} | {theirs} |")
    return report.replace_between_markers(README.read_text("utf-8"), "figures", "\n".join(rows))
