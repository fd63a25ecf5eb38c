"""Measures what each agent session's MCP server costs: its start, and its memory after a search."""

import json
import subprocess
import time
from contextlib import AsyncExitStack, suppress
from statistics import median

import anyio
import psutil

from benchmarks.bench import Bench
from benchmarks.figures import MB, Figure, Result
from benchmarks.hook import BARE, time_command_ms
from benchmarks.processes import BenchmarkError, wait_until
from benchmarks.product import COMMAND, Json, Product, parse_hits
from benchmarks.search import mcp_client

START_TARGET = 10
MEMORY_TARGET_MB = 300
RUNS = 30
SERVERS = 5
QUERY = "why did the build fail"

_CLIENT = {"name": "benchmark", "version": "1"}
_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
_INITIALIZE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT}
OPENINGS: dict[str, list[Json]] = {
    "After `server/discover`": [
        {"id": 1, "method": "server/discover", "params": {"_meta": _META}},
        {"id": 2, "method": "tools/list", "params": {"_meta": _META}},
    ],
    "After `initialize`": [
        {"id": 1, "method": "initialize", "params": _INITIALIZE},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ],
}


def run_start(bench: Bench) -> Result:
    """Time a new server until it has answered `tools/list`, by turns with Python's own start."""
    product = bench.ingested
    bare = []
    series: dict[str, list[float]] = {name: [] for name in OPENINGS}
    for _ in range(RUNS):
        bare.append(time_command_ms(BARE, product, {}, speaks=False))
        for name, messages in OPENINGS.items():
            series[name].append(_time_listing_ms(product, messages))
    python = median(bare)
    figures = [Figure("`python -I -c pass`, median", python, "ms")]
    for name, runs in series.items():
        figures += [
            Figure(f"{name}, median", median(runs), "ms"),
            Figure(f"{name}, median against Python's", median(runs) / python, "×", START_TARGET),
        ]
    return Result(figures, f"{bench.label}. {RUNS} starts of each, until `tools/list` is answered")


def _time_listing_ms(product: Product, messages: list[Json]) -> float:
    start = time.perf_counter()
    with product.start("mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
            if "id" in message:
                reply = server.stdout.readline()
        elapsed = time.perf_counter() - start
    if '"inputSchema"' not in reply:
        raise BenchmarkError(f"`tools/list` was answered with: {reply[:300] or 'nothing'}")
    return 1000 * elapsed


def run_memory(bench: Bench) -> Result:
    """Add up the memory of several servers and all that they start, after a search by each."""
    product = bench.searchable
    parse_hits(product.run("search", "--json", QUERY), "hybrid")  # only the CLI names the mode
    sizes = anyio.run(_sizes_after_searches, product)
    wait_until(lambda: not any(map(_is_running, sizes)), "the servers' processes to end", 30)
    figures = [
        Figure("Processes", len(sizes)),
        Figure("PSS of all processes", sum(sizes.values()), "MB", MEMORY_TARGET_MB),
        Figure("PSS of a process, median", median(sizes.values()), "MB"),
        Figure("PSS of the largest", max(sizes.values()), "MB"),
    ]
    return Result(figures, f"{bench.label}. {SERVERS} servers, with no service")


async def _sizes_after_searches(product: Product) -> dict[psutil.Process, float]:
    """Return the megabytes of each process. PSS divides a shared page among those that map it."""
    async with AsyncExitStack() as clients:
        for _ in range(SERVERS):
            connecting = mcp_client([COMMAND], product.env, product.home)
            client = await clients.enter_async_context(connecting)
            result = await client.call_tool("search", {"query": QUERY, "mode": "hybrid"})
            if result.is_error or "so this used keywords" in result.content[0].text:
                raise BenchmarkError(f"A hybrid search was answered with: {result.content[0].text}")
        usage = {each: each.memory_full_info() for each in psutil.Process().children(True)}
    if not all(hasattr(each, "pss") for each in usage.values()):
        raise BenchmarkError("Only Linux reports PSS.")
    return {process: each.pss / MB for process, each in usage.items()}


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
