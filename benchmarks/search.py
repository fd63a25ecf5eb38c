"""Measures the time and tokens that a search costs, over MCP and from the command line."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import median

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result, p95
from benchmarks.memories import MEMORIES
from benchmarks.peer import Peer
from benchmarks.processes import BenchmarkError
from benchmarks.product import COMMAND, Product, parse_hits
from benchmarks.queries import queries

BYTES_PER_TOKEN = 4
MCP_TARGET_MS = {"keyword": 30, "hybrid": 80}
CLI_TARGET_MS = {"keyword": 250, "hybrid": 800}
CLI_RUNS_PER_KIND = 7


@dataclass(frozen=True)
class Reply:
    """The text of an MCP search's reply, and how long it took."""

    milliseconds: float
    text: str


def run(bench: Bench) -> Result:
    """Time searches in each mode, and size the tool definitions and the replies."""
    product = bench.searchable
    kinds = queries(product.messages(), bench.seed)
    all_queries = list(chain(*kinds.values()))
    figures = []
    texts = []
    for mode, target in MCP_TARGET_MS.items():
        first, replies = search_over_mcp(product, mode, all_queries)
        times = {
            query: reply.milliseconds for query, reply in zip(all_queries, replies, strict=True)
        }
        figures += [
            Figure(
                f"MCP {mode}, {kind}, p95",
                p95(times[query] for query in of_kind),
                "ms",
                at_most=target,
            )
            for kind, of_kind in {**kinds, "all together": all_queries}.items()
        ]
        figures.append(Figure(f"MCP {mode}, a new server's first call", first.milliseconds, "ms"))
        texts += [reply.text for reply in replies]
    cli_queries = [query for of_kind in kinds.values() for query in of_kind[:CLI_RUNS_PER_KIND]]
    for mode, target in CLI_TARGET_MS.items():
        runs = [_cli_milliseconds(product, mode, query) for query in cli_queries]
        figures.append(
            Figure(f"CLI {mode}, from process start, median", median(runs), "ms", at_most=target)
        )
        figures.append(
            Figure(f"CLI {mode}, from process start, p95", p95(runs), "ms", at_most=target)
        )
    figures += [*_definition_figures(bench), *_reply_figures(texts)]
    [(vectors,)] = product.query("SELECT count(*) FROM vectors")
    samples = (
        f"{len(all_queries)} queries over MCP and {len(cli_queries)} from the CLI, in each mode"
    )
    contents = f"{vectors:,} synthetic vectors and {MEMORIES:,} memories"
    return Result(figures, f"{bench.label}, with {contents}. {samples}")


def search_over_mcp(product: Product, mode: str, asked: Sequence[str]) -> tuple[Reply, list[Reply]]:
    """Search through a new MCP server. Return its first reply, and then one for each query.

    The first call is an extra one, which loads the model and the index.
    """

    async def ask() -> list[Reply]:
        replies = []
        async with mcp_client([COMMAND], product.env, product.home) as client:
            for query in ["a first call", *asked]:
                start = time.perf_counter()
                result = await client.call_tool("search", {"query": query, "mode": mode})
                replies.append(Reply(1000 * (time.perf_counter() - start), result.content[0].text))
                if result.is_error:
                    raise BenchmarkError(f"`search` refused {query!r}: {replies[-1].text}")
        return replies

    _cli_milliseconds(product, mode, asked[0])  # only the CLI says which mode really ran
    first, *replies = anyio.run(ask)
    return first, replies


def _cli_milliseconds(product: Product, mode: str, query: str) -> float:
    start = time.perf_counter()
    reply = product.run("search", "--json", "--mode", mode, "--", query)
    elapsed = time.perf_counter() - start
    parse_hits(reply, mode)
    return 1000 * elapsed


def _definition_figures(bench: Bench) -> list[Figure]:
    product = bench.searchable
    ours = anyio.run(_definition_tokens, mcp_client([COMMAND], product.env, product.home))
    theirs = None
    if bench.peer:
        with bench.scratch() as folder:
            peer = Peer(bench.peer, bench.history, folder)
            client = mcp_client(peer.command, peer.env, peer.home)
            theirs = sum(anyio.run(_definition_tokens, client).values())
    core = ours["search"] + ours["replay"]
    return [
        Figure("Definitions of `search` and `replay`", core, "tokens", at_most=600),
        Figure("Definitions of all tools", sum(ours.values()), "tokens", at_most=2500, peer=theirs),
    ]


async def _definition_tokens(client: Client) -> dict[str, float]:
    """Return the tokens in each tool's definition, counting what an agent sends to its model."""
    async with client:
        tools = (await client.list_tools()).tools
    sent = (tool.model_dump(include={"name", "description", "input_schema"}) for tool in tools)
    return {
        tool["name"]: _estimate_tokens(json.dumps(tool, separators=(",", ":"))) for tool in sent
    }


def _reply_figures(texts: list[str]) -> list[Figure]:
    tokens = [_estimate_tokens(text) for text in texts if text.count("\n> ") >= 10]
    return [
        Figure("A reply of ten hits, median", median(tokens), "tokens", at_most=900),
        Figure("A reply of ten hits, largest", max(tokens), "tokens", at_most=900),
    ]


def _estimate_tokens(text: str) -> float:
    return len(text.encode()) / BYTES_PER_TOKEN


def mcp_client(command: list[str], env: dict[str, str], cwd: Path) -> Client:
    """Return an MCP client that starts `COMMAND mcp` and talks to it over stdio."""
    program, *arguments = command
    return Client(
        StdioServerParameters(command=program, args=[*arguments, "mcp"], env=env, cwd=cwd)
    )
