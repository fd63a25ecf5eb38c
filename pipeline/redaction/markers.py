"""Puts `[REDACTED:kind]` in place of what the rules found."""

from typing import NamedTuple

from pipeline.redaction.values import MARKER


class Finding(NamedTuple):
    """A span to remove. Among findings that start together, the lowest rank names the marker."""

    start: int
    rank: int
    end: int
    kind: str


def replace(text: str, findings: list[Finding]) -> str:
    """Put one marker in place of each run of overlapping findings."""
    # Markers already there count as findings, so a match inside one leaves it as it was.
    markers = [Finding(m.start(), -1, m.end(), m[1]) for m in MARKER.finditer(text)]
    pieces = []
    position = 0
    for finding in sorted(findings + markers):
        if finding.start >= position:
            pieces += [text[position : finding.start], marker(finding.kind)]
        position = max(position, finding.end)
    return "".join([*pieces, text[position:]])


def marker(kind: str) -> str:
    return f"[REDACTED:{kind}]"
