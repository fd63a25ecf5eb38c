"""Describes the history that the other sections use, as capture sees it."""

from statistics import median

from benchmarks.bench import Bench
from benchmarks.figures import MB, Figure, Result
from benchmarks.product import transcripts


def run(bench: Bench) -> Result:
    """Count the history's sessions, turns and messages, and size its files."""
    status = bench.ingested.json("status")
    sizes = [file.stat().st_size for file in transcripts(bench.history)]
    prose = sum(len(message.encode()) for message in bench.ingested.messages())
    figures = [
        Figure("Sessions", status["sessions"]),
        Figure("Turns", status["turns"]),
        Figure("Messages, which a plain search covers", status["messages"]),
        Figure("Messages' share of the bytes", 100 * prose / bench.history_bytes, "%"),
        Figure("Median file", median(sizes) / MB, "MB"),
        Figure("Largest file", max(sizes) / MB, "MB"),
    ]
    return Result(figures, bench.label)
