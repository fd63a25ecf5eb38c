"""Measures how long an agent waits after a failed command, when there is nothing to tell it."""

from statistics import median
from uuid import uuid4

from agent_memory.setup.commands import Program
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.hook import BARE, BASH_CALL, RUNS, TARGET, time_command_ms
from benchmarks.product import COMMAND

ERRORS = {
    "A generic failure": "Exit code 1\nE   assert total == 3\nFAILED test_cart.py::test_total",
    "An error that is new": "Exit code 1\nModuleNotFoundError: No module named 'zeppelin'",
}


def run(bench: Bench) -> Result:
    """Time the hook and a bare interpreter by turns, so that a change in load affects both."""
    product = bench.ingested
    cwd = product.json("sessions", "--limit", "1")["sessions"][0]["cwd"]
    hook = ["sh", "-c", Program(COMMAND).hook("claude-code", "PostToolUseFailure")]
    bare = []
    series: dict[str, list[float]] = {name: [] for name in ERRORS}
    for _ in range(RUNS):
        bare.append(time_command_ms(BARE, product, {}, speaks=False))
        for name, error in ERRORS.items():
            payload = {"session_id": str(uuid4()), "cwd": cwd, "error": error, **BASH_CALL}
            series[name].append(time_command_ms(hook, product, payload, speaks=False))
    python = median(bare)
    figures = [Figure("`python -I -c pass`, median", python, "ms")]
    for name, runs in series.items():
        figures += [
            Figure(f"{name}, median", median(runs), "ms"),
            Figure(f"{name}, median against Python's", median(runs) / python, "×", at_most=TARGET),
        ]
    return Result(figures, f"{bench.label}. {RUNS} runs of each")
