"""Measures how the time of `forget --project` grows with the number of sessions."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import anyio

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.history.text import Text
from benchmarks.processes import BenchmarkError, Cost, measure
from benchmarks.product import COMMAND, Product
from pipeline.clock import MINUTE
from pipeline.kinds import Kind
from pipeline.model import Batch, Effect, Session, Turn
from pipeline.text import digest
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink

SESSIONS = (4_000, 50_000)
PROJECT = "example.com/shop/web"
SESSIONS_PER_OTHER_PROJECT = 50
SESSIONS_PER_COMMIT = 2000
START = 1_750_000_000_000


def run(bench: Bench) -> Result:
    """Forget a project that has half of the sessions, in a small store and in a large one."""
    costs = [_measure(bench, count) for count in SESSIONS]
    figures = [
        Figure(f"{count:,} sessions: {name}", value, unit)
        for count, cost in zip(SESSIONS, costs, strict=True)
        for name, value, unit in (("time", cost.wall, "s"), ("peak memory", cost.peak_mb, "MB"))
    ]
    small, large = costs
    figures += [
        Figure("Growth of time", large.wall / small.wall, "×", at_most=13),
        Figure("Growth of CPU time", large.cpu / small.cpu, "×", at_most=13),
    ]
    return Result(figures, "Sessions of four turns, of which the project has half. One run each")


def _measure(bench: Bench, count: int) -> Cost:
    with bench.scratch() as folder:
        product = Product(folder)
        anyio.run(_store, product.store.history, _sessions(count, Text(bench.seed)))
        command = [COMMAND, "forget", "--project", PROJECT, "--yes", "--json"]
        cost = measure(command, product.env, product.home)
        [(left,)] = product.query("SELECT count(*) FROM sessions")
        if not len(json.loads(cost.output)["sessions"]) == left == count // 2:
            raise BenchmarkError(f"`forget` left {left:,} of {count:,} sessions.")
        return cost


async def _store(history: Path, batches: Iterator[Batch]) -> None:
    """Store the batches as capture does, which saves writing and reading a file for each."""
    async with open_connection(history) as db:
        sink = SqliteSink(db)
        await sink.adopt_rules_if_empty()
        while some := list(islice(batches, SESSIONS_PER_COMMIT)):
            await sink.commit(some, [])


def _sessions(count: int, text: Text) -> Iterator[Batch]:
    """Yield sessions of a prompt, a command, its output and a reply, newest first."""
    for number in range(count):
        other = f"example.com/shop/tool-{number // (2 * SESSIONS_PER_OTHER_PROJECT)}"
        project = other if number % 2 else PROJECT
        session = Session("claude-code", text.id(), cwd=f"/home/dev/{project}", project=project)
        command = f"pytest -k {text.name()}"
        said: dict[Kind, str] = {
            "user": text.prose(15),
            "tool_call": f"Bash\ncommand: {command}",
            "tool_result": text.code(300),
            "assistant": text.prose(30),
        }
        at = START - number * MINUTE
        turns = [
            Turn(digest(f"{number}/{kind}"), kind, words, at, call=int(kind.startswith("tool")))
            for kind, words in said.items()
        ]
        yield Batch(session, [*turns, Effect(turns[1].key, "run", command)], final=True)
