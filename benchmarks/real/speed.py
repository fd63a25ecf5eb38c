"""Measures what searching and embedding a real history cost, each against a baseline."""

import re
import shutil
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result, p95
from benchmarks.history.transcripts import ClaudeTranscript
from benchmarks.processes import measure
from benchmarks.product import COMMAND, Product
from benchmarks.ranking import Dataset
from benchmarks.real.published import PublishedHistory
from benchmarks.real.questions import MIN_LONG_WORDS, subjects
from benchmarks.search import search_over_mcp


def run_search(bench: Bench) -> Result:
    """Time MCP searches for commit subjects, and for the long questions of each `--dataset`."""
    history = PublishedHistory(bench)
    product = history.embedded()
    short = [question.text for question in subjects(history)]
    texts = (text for file in bench.datasets for text in Dataset.read(file).texts)
    long = [text for text in texts if len(text.split()) >= MIN_LONG_WORDS]
    keyword, figures = _against_plain(product, "Commit subjects", short, at_most=1.5)
    hybrid = _mcp_p95(product, "hybrid", short)
    figures += [
        Figure("Commit subjects: MCP hybrid, p95", hybrid, "ms"),
        Figure("Commit subjects: hybrid against keyword", hybrid / keyword, "×", at_most=3),
    ]
    if long:
        figures += _against_plain(product, "Whole issues", long, at_most=1)[1]
    return Result(figures, f"{history.label}. {len(short)} subjects and {len(long)} issues")


def run_embedding(bench: Bench) -> Result:
    """Measure the CPU time of embedding every message, beside that of an `--earlier` build."""
    history = PublishedHistory(bench)
    sessions = history.product.home / ".claude"
    ours = embedding_seconds(bench, Path(COMMAND), sessions)
    figures = [Figure("Embedding, CPU", ours, "s")]
    if bench.earlier:
        theirs = embedding_seconds(bench, bench.earlier, sessions)
        figures += [
            Figure("Embedding by the earlier build, CPU", theirs, "s"),
            Figure("Embedding against the earlier build", ours / theirs, "×", at_most=0.5),
        ]
    return Result(figures, f"{history.label}. Each build uses its own default model")


def embedding_seconds(bench: Bench, program: Path, sessions: Path) -> float:
    """Return the CPU time in which a program embeds these sessions, once it has its model."""
    with bench.scratch() as folder:
        product = Product(folder)
        first = ClaudeTranscript(product.home, "first")
        first.prompt("Prepare the model.")
        first.flush()
        measure([program, "ingest"], product.env, product.home)
        shutil.copytree(sessions, product.home / ".claude", dirs_exist_ok=True)
        measure([program, "ingest", "--no-embed"], product.env, product.home)
        return measure([program, "ingest"], product.env, product.home).cpu


def _against_plain(
    product: Product, name: str, queries: Sequence[str], at_most: float
) -> tuple[float, list[Figure]]:
    """Return the p95 of a keyword search, and figures that compare it with one FTS5 query."""
    plain = p95(_plain_milliseconds(product, queries))
    ours = _mcp_p95(product, "keyword", queries)
    return ours, [
        Figure(f"{name}: one FTS5 query, p95", plain, "ms"),
        Figure(f"{name}: MCP keyword, p95", ours, "ms"),
        Figure(f"{name}: keyword against FTS5", ours / plain, "×", at_most=at_most),
    ]


def _mcp_p95(product: Product, mode: str, queries: Sequence[str]) -> float:
    _, replies = search_over_mcp(product, mode, queries)
    return p95(reply.milliseconds for reply in replies)


def _plain_milliseconds(product: Product, queries: Sequence[str]) -> list[float]:
    """Time, for each query, one statement that ORs its words and takes the best ten."""
    sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank LIMIT 10"
    times = []
    with closing(sqlite3.connect(f"{product.store.history.as_uri()}?mode=ro", uri=True)) as db:
        for query in queries:
            words = dict.fromkeys(re.findall(r"\w+", query.lower()))
            start = time.perf_counter()
            db.execute(sql, (" OR ".join(f'"{word}"' for word in words),)).fetchall()
            times.append(1000 * (time.perf_counter() - start))
    return times
