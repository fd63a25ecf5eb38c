"""How long an agent waits for our hook, against the start of Python itself."""

import json
import subprocess
import sys
import time
from statistics import median

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result, p95
from benchmarks.processes import wait_until
from benchmarks.product import COMMAND, Product, transcripts

TARGET = 2.5
RUNS = 100
BARE = [sys.executable, "-I", "-c", "pass"]
HOOK = [COMMAND, "hook", "claude-code", "Stop"]


def run(bench: Bench) -> Result:
    product = bench.searchable
    file = transcripts(product.home)[0]
    payload = {"session_id": file.stem, "transcript_path": str(file), "hook_event_name": "Stop"}

    def times(command: list[str], runs: int) -> list[float]:
        return [_milliseconds(command, product, json.dumps(payload)) for _ in range(runs)]

    # Python is timed on its own: the work that hooks set off would slow it, and flatter them.
    bare = times(BARE, RUNS // 2)
    with product.watching():
        wait_until(product.has_caught_up, "the watcher to start")
        watched = times(HOOK, RUNS)
    alone = times(HOOK, RUNS)
    product.wait_until_quiet()
    python = median(bare + times(BARE, RUNS // 2))
    figures = [Figure("`python -I -c pass`, median", python, "ms")]
    for name, runs in (("With a watcher", watched), ("With no watcher", alone)):
        figures += [
            Figure(f"{name}, median", median(runs), "ms"),
            Figure(f"{name}, p95", p95(runs), "ms"),
            Figure(f"{name}, median against Python's", median(runs) / python, "×", TARGET),
        ]
    return Result(figures, f"{bench.label}. {RUNS} runs of each, back to back")


def _milliseconds(command: list[str], product: Product, payload: str) -> float:
    start = time.perf_counter()
    options = {"env": product.env, "cwd": product.home, "capture_output": True, "check": True}
    subprocess.run(command, input=payload.encode(), **options)
    return 1000 * (time.perf_counter() - start)
