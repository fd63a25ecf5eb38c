"""Measures how cost grows with the size of the history."""

from itertools import chain
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.blame import Project
from benchmarks.figures import MB, Figure, Result, p95
from benchmarks.history.copies import copy_history
from benchmarks.ingest import warm_page_cache
from benchmarks.processes import BenchmarkError
from benchmarks.product import Product, transcripts
from benchmarks.queries import queries
from benchmarks.search import search_over_mcp

FACTORS = (1, 3, 10)
MEMORY_NOISE = 1.1  # the target is no growth; this allows for a peak that is only sampled


class _Point(NamedTuple):
    """The cost of ingest, search and blame at one size of history."""

    megabytes: float
    wall: float
    cpu: float
    peak_mb: float
    search_ms: float
    blame_ms: float


def run(bench: Bench) -> Result:
    """Measure ingest, search and blame on 1, 3 and 10 times the history."""
    with bench.scratch() as folder:
        copies = [folder / f"copy-{number}" for number in range(1, FACTORS[-1])]
        copy_history(bench.history, copies)
        # The project's sessions are copied too, so each file's edits grow with the history.
        project = Project(folder, bench.seed)
        own = [project.history, *(folder / f"project-{each.name}" for each in copies)]
        copy_history(project.history, own[1:])
        histories = [bench.history, *copies]
        points = [_measure(bench, histories[:size], project, own[:size]) for size in FACTORS]
    figures = []
    for point in points:
        size = f"{point.megabytes:,.0f} MB"
        search_target = 250 if point is points[-1] else None
        figures += [
            Figure(f"{size}: ingest, wall time", point.wall, "s"),
            Figure(f"{size}: ingest, peak memory", point.peak_mb, "MB"),
            Figure(f"{size}: hybrid search, p95", point.search_ms, "ms", at_most=search_target),
            Figure(f"{size}: blame of a line, median", point.blame_ms, "ms"),
        ]
    first, *_, last = points
    figures += [
        Figure(
            "Growth of wall time, at ten times the size", last.wall / first.wall, "×", at_most=12
        ),
        Figure("Growth of CPU time", last.cpu / first.cpu, "×", at_most=12),
        Figure("Growth of peak memory", last.peak_mb / first.peak_mb, "×", at_most=MEMORY_NOISE),
        Figure(
            "Growth of the time to blame a line", last.blame_ms / first.blame_ms, "×", at_most=2
        ),
    ]
    series = {
        "History, MB": [point.megabytes for point in points],
        "Ingest wall time, s": [point.wall for point in points],
        "Ingest peak memory, MB": [point.peak_mb for point in points],
        "Hybrid search p95, ms": [point.search_ms for point in points],
    }
    return Result(figures, f"{bench.label}, and copies of it. Synthetic vectors", series)


def _measure(
    bench: Bench, histories: list[Path], project: Project, project_histories: list[Path]
) -> _Point:
    messages = bench.ingested.messages()
    with bench.scratch() as folder:
        product = Product(folder, bench.models)
        product.add_roots(histories)
        warm_page_cache([file for history in histories for file in transcripts(history)])
        cost = product.timed_ingest()
        [(stored,)] = product.query("SELECT count(*) FROM messages")
        expected = len(histories) * len(messages)
        if stored != expected:
            raise BenchmarkError(f"The copies gave {stored:,} messages, not {expected:,}.")
        bench.vectors.fill(product)
        asked = list(chain(*queries(messages, bench.seed).values()))
        _, replies = search_over_mcp(product, "hybrid", asked)
        product.add_roots([*histories, *project_histories])
        product.timed_ingest()
        blame_ms = median(project.time_lines(product))
    megabytes = len(histories) * bench.history_bytes / MB
    search_ms = p95(reply.milliseconds for reply in replies)
    return _Point(
        megabytes=megabytes,
        wall=cost.wall,
        cpu=cost.cpu,
        peak_mb=cost.peak_mb,
        search_ms=search_ms,
        blame_ms=blame_ms,
    )
