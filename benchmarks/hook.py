"""How long an agent waits for each of our hooks, against the start of Python itself."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from uuid import uuid4

from agent_memory.setup.commands import Program
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result, p95
from benchmarks.memories import MEMORIES
from benchmarks.processes import BenchmarkError, wait_until
from benchmarks.product import COMMAND, Product, transcripts

TARGET = 2.5
START_TARGET_MS = 150
RUNS = 100
PAUSE_SECONDS = 0.3
BARE = [sys.executable, "-I", "-c", "pass"]
A_COMMAND = {"tool_name": "Bash", "tool_input": {"command": "pytest -q"}}


def run(bench: Bench) -> Result:
    product = bench.searchable
    file = transcripts(product.home)[0]
    known = {"session_id": file.stem, "transcript_path": str(file)}
    cwd = product.json("sessions", "--limit", "1")["sessions"][0]["cwd"]

    def new_session() -> object:
        time.sleep(PAUSE_SECONDS)  # or it would share the machine with the last one's capture
        return {"session_id": str(uuid4()), "cwd": cwd}

    def hook(event: str, payload: Callable[[], object], speaks: bool = False) -> list[float]:
        command = ["sh", "-c", Program(COMMAND).hook("claude-code", event)]
        return [milliseconds(command, product, payload(), speaks) for _ in range(RUNS)]

    def python_alone() -> list[float]:
        return [milliseconds(BARE, product, known, speaks=False) for _ in range(RUNS // 2)]

    # Python is timed on its own: the work that hooks set off would slow it, and flatter them.
    bare = python_alone()
    series = {"Before a tool call": hook("PreToolUse", lambda: known | A_COMMAND)}
    with product.watching():
        wait_until(product.has_caught_up, "the watcher to start")
        series["Stop, with a watcher"] = hook("Stop", lambda: known)
        starts = hook("SessionStart", new_session, speaks=True)
    series["Stop, with no watcher"] = hook("Stop", lambda: known)
    product.wait_until_quiet()
    python = median(bare + python_alone())
    figures = [Figure("`python -I -c pass`, median", python, "ms")]
    for name, runs in series.items():
        figures += [
            Figure(f"{name}, median", median(runs), "ms"),
            Figure(f"{name}, median against Python's", median(runs) / python, "×", TARGET),
        ]
    figures += [
        Figure("Start, with its note, median", median(starts), "ms", START_TARGET_MS),
        Figure("Start, with its note, p95", p95(starts), "ms", START_TARGET_MS),
    ]
    return Result(figures, f"{bench.label}, with {MEMORIES:,} memories. {RUNS} runs of each")


def milliseconds(command: list[str], product: Product, payload: object, speaks: bool) -> float:
    start = time.perf_counter()
    options = {"env": product.env, "cwd": product.home, "capture_output": True, "check": True}
    done = subprocess.run(command, input=json.dumps(payload).encode(), **options)
    if bool(done.stdout) != speaks:  # a hook that fails is quick, and exits 0
        raise BenchmarkError(f"{command[-1]} printed {done.stdout[:200]!r}")
    return 1000 * (time.perf_counter() - start)
