"""Measures the restoring of one long session, against replaying it as JSON."""

import json
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench
from benchmarks.figures import MB, Figure, Result
from benchmarks.history.text import Text
from benchmarks.history.transcripts import ClaudeTranscript
from benchmarks.processes import BenchmarkError, Cost, measure
from benchmarks.product import COMMAND, Product

SESSION_MB = 40
REPEATS = 3
MAX_RATIO = 5


def run(bench: Bench) -> Result:
    """Time `replay --json`, `restore` and `restore --to codex` in turn, on a deleted session."""
    with bench.scratch() as folder:
        product = Product(folder)
        transcript = _long_session(product.home, bench.seed)
        product.timed_ingest()
        transcript.path.unlink()
        stored = product.query("SELECT count(*) FROM turns")

        def timed(command: str, *options: str) -> Cost:
            words = [COMMAND, command, transcript.id, *options, "--json"]
            cost = measure(words, product.env, product.home)
            if command == "restore":
                Path(json.loads(cost.output)["path"]).unlink()
            return cost

        rounds = [
            (timed("replay"), timed("restore"), timed("restore", "--to", "codex"))
            for _ in range(REPEATS)
        ]
        product.run("restore", transcript.id)
        product.timed_ingest()
        if product.query("SELECT count(*) FROM turns") != stored:
            raise BenchmarkError("Capturing the restored session changed the number of turns.")
    replay, own, other = (median(cost.cpu for cost in costs) for costs in zip(*rounds, strict=True))
    figures = [
        Figure("`replay --json`, CPU", replay, "s"),
        Figure("`restore`, CPU", own, "s"),
        Figure("`restore` over `replay --json`", own / replay, at_most=MAX_RATIO),
        Figure("`restore --to codex` over `replay --json`", other / replay, at_most=MAX_RATIO),
        Figure("`restore`, peak memory", max(costs[1].peak_mb for costs in rounds), "MB"),
    ]
    basis = (
        f"A generated Claude Code session of {transcript.size / MB:.0f} MB and {stored[0][0]:,}"
        f" turns; medians of {REPEATS}"
    )
    return Result(figures, basis)


def _long_session(home: Path, seed: int) -> ClaudeTranscript:
    text = Text(seed)
    transcript = ClaudeTranscript(home, "long")
    while transcript.size < SESSION_MB * MB:
        transcript.prompt(text.prose(30))
        for _ in range(5):
            transcript.call(f"cat {text.name()}.py", text.code(1500))
        transcript.reply(text.prose(100))
    transcript.flush()
    return transcript
