"""Measures how long an agent waits for each hook, compared with the start of Python itself."""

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
BRIEF_TARGET = 4
START_TARGET_MS = 150
RUNS = 100
PAUSE_SECONDS = 0.3
BARE = [sys.executable, "-I", "-c", "pass"]
BASH_CALL = {"tool_name": "Bash", "tool_input": {"command": "pytest -q"}}


def run(bench: Bench) -> Result:
    """Time the hooks before a tool call, at a stop and at the start of a session."""
    product = bench.searchable
    file = transcripts(product.home)[0]
    known_session = {"session_id": file.stem, "transcript_path": str(file)}
    [latest] = product.json("sessions", "--limit", "1")["sessions"]

    def new_session() -> object:
        time.sleep(PAUSE_SECONDS)  # let the previous session's capture finish
        return {"session_id": str(uuid4()), "cwd": latest["cwd"]}

    def time_hook(event: str, payload: Callable[[], object], speaks: bool = False) -> list[float]:
        command = ["sh", "-c", Program(COMMAND).hook("claude-code", event)]
        return [time_command_ms(command, product, payload(), speaks) for _ in range(RUNS)]

    def time_bare_python() -> list[float]:
        return [
            time_command_ms(BARE, product, known_session, speaks=False) for _ in range(RUNS // 2)
        ]

    # Time Python while no hook runs: their background work would slow it and improve the ratios.
    bare = time_bare_python()
    series = {"Before a tool call": time_hook("PreToolUse", lambda: known_session | BASH_CALL)}
    with product.watching():
        wait_until(product.has_caught_up, "the watcher to start")
        series["Stop, with a watcher"] = time_hook("Stop", lambda: known_session)
        starts = time_hook("SessionStart", new_session, speaks=True)
        plan = ("--title", "Store prices in cents", "--project", latest["project"])
        task = product.json("work", "create_task", *plan)["task"]
        briefed = time_hook("SessionStart", new_session, speaks=True)
        product.json("work", "cancel_task", task["id"])
    series["Stop, with no watcher"] = time_hook("Stop", lambda: known_session)
    product.wait_until_quiet()
    python = median(bare + time_bare_python())
    figures = [Figure("`python -I -c pass`, median", python, "ms")]
    for name, runs in series.items():
        figures += [
            Figure(f"{name}, median", median(runs), "ms"),
            Figure(f"{name}, median against Python's", median(runs) / python, "×", at_most=TARGET),
        ]
    figures += [
        Figure("Start, with its note, median", median(starts), "ms", at_most=START_TARGET_MS),
        Figure("Start, with its note, p95", p95(starts), "ms", at_most=START_TARGET_MS),
        Figure("Start, with a brief, median", median(briefed), "ms"),
        Figure(
            "Start, with a brief, median against Python's",
            median(briefed) / python,
            "×",
            at_most=BRIEF_TARGET,
        ),
    ]
    return Result(figures, f"{bench.label}, with {MEMORIES:,} memories. {RUNS} runs of each")


def time_command_ms(command: list[str], product: Product, payload: object, speaks: bool) -> float:
    """Run a hook's command with the payload on stdin, and return how long it took.

    `speaks` says whether the hook should print anything. The run fails if it does otherwise.
    """
    start = time.perf_counter()
    options = {"env": product.env, "cwd": product.home, "capture_output": True, "check": True}
    done = subprocess.run(command, input=json.dumps(payload).encode(), **options)
    if bool(done.stdout) != speaks:  # a hook that fails is quick, and exits 0
        raise BenchmarkError(f"{command[-1]} printed {done.stdout[:200]!r}")
    return 1000 * (time.perf_counter() - start)
