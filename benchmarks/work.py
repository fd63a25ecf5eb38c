"""Measures how long the brief takes with 10,000 tasks, on a quiet machine and during a backfill."""

import json
import random
import subprocess
import time
from collections.abc import Callable
from statistics import median
from uuid import uuid4

import anyio

from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.memory.model import TYPES
from agent_memory.memory.service import Memories, Metadata
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import OWNER
from agent_memory.work.model import PRIORITIES
from agent_memory.work.service import Work
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result, p95
from benchmarks.history.text import Text
from benchmarks.hook import PAUSE_SECONDS, START_TARGET_MS
from benchmarks.processes import BenchmarkError, wait_until
from benchmarks.product import COMMAND, Product, link_history
from benchmarks.search import mcp_client

TASKS = 10_000
MEMORIES = 1000
TARGET_MS = 30
RUNS = 200
STARTS = 30


def run(bench: Bench) -> Result:
    with bench.scratch() as folder:
        product = Product(folder)
        product.store.config.write_text("[embedding]\nenabled = false\n")
        _fill(product, bench.seed)
        quiet, busy = anyio.run(_time_briefs, product, bench)
        # Without a watcher, each start would run beside the pass that the last one began.
        with product.watching():
            wait_until(product.has_caught_up, "the watcher to start")
            starts = [_time_start(product) for _ in range(STARTS)]
        product.wait_until_quiet()
    figures = [
        Figure(f"The brief over MCP, {when}, {name}", measure(runs), "ms", TARGET_MS)
        for when, runs in (("quiet", quiet), ("during a backfill", busy))
        for name, measure in (("median", median), ("p95", p95))
    ]
    figures.append(
        Figure("Start hook, with the brief, median", median(starts), "ms", START_TARGET_MS)
    )
    held = f"{TASKS:,} tasks in one project and {MEMORIES:,} memories"
    samples = f"{len(quiet)} briefs, {len(busy)} during the backfill, and {STARTS} starts"
    return Result(figures, f"{bench.label}, with {held}. {samples}")


def _fill(product: Product, seed: int) -> None:
    """Create the memories and tasks through the product's rules.

    A third of the tasks are finished, and half of the rest wait for another.
    """
    chance = random.Random(seed)
    words = Text(seed)
    with open_store(product.store, Config(), OWNER) as store, store.knowledge.writing():
        caller = Caller("codex", "codex:earlier", str(product.home), str(product.home))
        memories = Memories(store, caller)
        do = Work(store, caller).do
        for number in range(MEMORIES):
            memories.create(
                f"/memories/{number}.md", words.prose(30)[:1000], Metadata(chance.choice(TYPES))
            )
        pending: list[str] = []
        for number in range(TASKS):
            is_waiting = number % 3 == 2
            details = {
                "title": words.prose(8)[:80],
                "goal": words.prose(30)[:1000],
                "priority": "urgent" if is_waiting else chance.choice(PRIORITIES[1:]),
                "steps": [words.prose(8)[:80] for _ in range(5)],
                "depends_on": [chance.choice(pending)] if is_waiting else [],
            }
            id = do("create_task", details)["task"]["id"]
            if number % 3:
                pending.append(id)
            else:
                do("claim_task", {"task": id})
                do("complete_task", {"summary": words.prose(30)[:1000]})
        do("claim_task", {"task": do("resume_work")["task"]["id"]})
        for _ in range(20):
            do("start_iteration")
            do(
                "checkpoint_iteration",
                {"summary": words.prose(30)[:1000], "tests": words.prose(30)[:1000]},
            )
        do("release_task")


async def _time_briefs(product: Product, bench: Bench) -> tuple[list[float], list[float]]:
    """Time the brief over MCP, in milliseconds: on a quiet machine, and during a backfill."""
    async with mcp_client([COMMAND], product.env, product.home) as client:

        async def series(should_continue: Callable[[int], bool]) -> list[float]:
            times: list[float] = []
            while should_continue(len(times)):
                start = time.perf_counter()
                result = await client.call_tool("work", {"action": "resume_work"})
                times.append(1000 * (time.perf_counter() - start))
                if "Recent iterations" not in result.content[0].text:
                    raise BenchmarkError(f"The brief was: {result.content[0].text[:300]}")
                await anyio.sleep(0.02)
            return times

        quiet = (await series(lambda count: count <= RUNS))[1:]  # the first loads modules
        link_history(bench.history, product.home)
        with product.start("ingest", "--no-embed", stderr=subprocess.DEVNULL) as backfill:
            return quiet, await series(lambda _: backfill.poll() is None)


def _time_start(product: Product) -> float:
    """Time one start hook whose start note has the brief."""
    time.sleep(PAUSE_SECONDS)
    payload = json.dumps({"session_id": str(uuid4()), "cwd": str(product.home)})
    start = time.perf_counter()
    note = product.run("hook", "claude-code", "SessionStart", stdin=payload)
    if "Recent iterations" not in note:
        raise BenchmarkError(f"The start note was: {note[:300]}")
    return 1000 * (time.perf_counter() - start)
