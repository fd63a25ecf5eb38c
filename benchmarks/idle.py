"""Measures the memory and CPU that a watcher uses when it has nothing to do."""

import time

from benchmarks.bench import Bench
from benchmarks.figures import MB, Figure, Result
from benchmarks.processes import BenchmarkError, cpu_seconds, wait_until
from benchmarks.product import Product, link_history
from pipeline.watch import LONGEST_TICK, SWEEP_SECONDS

WINDOW_SECONDS = round(SWEEP_SECONDS + 2 * LONGEST_TICK)  # a sweep starts on a tick
_ANY_VECTOR = "SELECT 1 FROM vectors LIMIT 1"


def run(bench: Bench) -> Result:
    """Let a watcher catch up, then observe it for long enough to include one sweep."""
    vectors = bench.vectors
    with bench.scratch() as folder:
        product = Product(folder, bench.models)
        link_history(bench.history, product.home)
        with product.watching() as watcher:
            wait_until(product.has_caught_up, "the backfill to end")
            wait_until(lambda: product.query(_ANY_VECTOR), "the embedder to store a vector")
            vectors.fill(product)
            wait_until(lambda: not watcher.children(), "the embedder to exit")
            start = time.monotonic()
            cpu_before = cpu_seconds(watcher)
            peak = 0
            for _ in range(WINDOW_SECONDS):
                time.sleep(1)
                peak = max(peak, watcher.memory_info().rss)
                if watcher.children():
                    raise BenchmarkError("The watcher started a process while it was idle.")
            share = (cpu_seconds(watcher) - cpu_before) / (time.monotonic() - start)
    figures = [
        Figure("Resident memory", peak / MB, "MB", at_most=80),
        Figure("CPU, share of a core", 100 * share, "%", at_most=0.2),
    ]
    return Result(figures, f"{bench.label}. Watched for {WINDOW_SECONDS} s")
