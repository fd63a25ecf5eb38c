"""Measures the time and tokens that a search costs, over MCP and from the command line."""

import json
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import mean, median

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result, p95
from benchmarks.memories import MEMORIES
from benchmarks.peer import Peer
from benchmarks.processes import BenchmarkError, check_status
from benchmarks.product import COMMAND, Product, parse_hits
from benchmarks.queries import queries

BYTES_PER_TOKEN = 4
MCP_TARGET_MS = {"keyword": 30, "hybrid": 80}
CLI_TARGET_MS = {"keyword": 250, "hybrid": 800}
CLI_RUNS_PER_KIND = 7

Kinds = dict[str, list[str]]  # queries, by their kind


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
    for mode in MCP_TARGET_MS:
        first, replies = search_over_mcp(product, mode, all_queries)
        figures += _mcp_figures(mode, kinds, first, replies)
        if mode == "keyword":
            figures.append(_found_figure(["\n> " in reply.text for reply in replies]))
        texts += [reply.text for reply in replies]
    cli_queries = [query for of_kind in kinds.values() for query in of_kind[:CLI_RUNS_PER_KIND]]
    for mode in CLI_TARGET_MS:
        figures += _cli_figures(mode, [_cli_milliseconds(product, mode, q) for q in cli_queries])
    ours = anyio.run(_definition_tokens, mcp_client([COMMAND], product.env, product.home))
    core = ours["search"] + ours["replay"]
    figures.append(Figure("Definitions of `search` and `replay`", core, "tokens", at_most=600))
    figures += [_definitions_figure(ours), *_reply_figures(texts)]
    [(vectors,)] = product.query("SELECT count(*) FROM vectors")
    samples = (
        f"{len(all_queries)} queries over MCP and {len(cli_queries)} from the CLI, in each mode"
    )
    contents = f"{vectors:,} synthetic vectors and {MEMORIES:,} memories"
    basis = f"{bench.label}, with {contents}. {samples}"
    if not (peer := bench.installed_peer):
        return Result(figures, basis)
    theirs = {each.name: each.value for each in _peer_figures(peer, kinds, cli_queries)}
    figures = [replace(each, peer=theirs.get(each.name)) for each in figures]
    return Result(figures, f"{basis}. The peer is {peer.version()}")


def _peer_figures(peer: Peer, kinds: Kinds, cli_queries: Sequence[str]) -> list[Figure]:
    """Measure the peer's keyword search as ours is measured, with its daemon running."""
    with peer.serving() as command:
        first, *replies = anyio.run(
            _timed_calls,
            mcp_client(command, peer.env, peer.home),
            "search_sessions",
            {"limit": 10},
            list(chain(*kinds.values())),
        )
        runs = [_peer_cli_milliseconds(peer, command, query) for query in cli_queries]
        definitions = anyio.run(_definition_tokens, mcp_client(command, peer.env, peer.home))
    return [
        *_mcp_figures("keyword", kinds, first, replies),
        _found_figure([bool(json.loads(reply.text)["results"]) for reply in replies]),
        *_cli_figures("keyword", runs),
        _definitions_figure(definitions),
    ]


def _mcp_figures(mode: str, kinds: Kinds, first: Reply, replies: list[Reply]) -> list[Figure]:
    all_queries = list(chain(*kinds.values()))
    times = {query: reply.milliseconds for query, reply in zip(all_queries, replies, strict=True)}
    target = MCP_TARGET_MS[mode]
    return [
        *(
            Figure(f"MCP {mode}, {kind}, p95", p95(times[q] for q in of_kind), "ms", at_most=target)
            for kind, of_kind in {**kinds, "all together": all_queries}.items()
        ),
        Figure(f"MCP {mode}, a new server's first call", first.milliseconds, "ms"),
    ]


def _found_figure(have_hits: list[bool]) -> Figure:
    return Figure("MCP keyword, searches that have a hit", 100 * mean(have_hits), "%")


def _cli_figures(mode: str, runs: list[float]) -> list[Figure]:
    target = CLI_TARGET_MS[mode]
    return [
        Figure(f"CLI {mode}, from process start, median", median(runs), "ms", at_most=target),
        Figure(f"CLI {mode}, from process start, p95", p95(runs), "ms", at_most=target),
    ]


def search_over_mcp(product: Product, mode: str, asked: Sequence[str]) -> tuple[Reply, list[Reply]]:
    """Search through a new MCP server. Return its first reply, and then one for each query."""
    _cli_milliseconds(product, mode, asked[0])  # only the CLI says which mode really ran
    client = mcp_client([COMMAND], product.env, product.home)
    first, *replies = anyio.run(_timed_calls, client, "search", {"mode": mode}, asked)
    return first, replies


async def _timed_calls(
    client: Client, tool: str, options: dict[str, object], asked: Sequence[str]
) -> list[Reply]:
    """Call a tool with each query, after an extra call in which the server loads what it needs."""
    replies = []
    async with client:
        for query in ["a first call", *asked]:
            start = time.perf_counter()
            result = await client.call_tool(tool, {"query": query, **options})
            replies.append(Reply(1000 * (time.perf_counter() - start), result.content[0].text))
            if result.is_error:
                raise BenchmarkError(f"`{tool}` refused {query!r}: {replies[-1].text}")
    return replies


def _cli_milliseconds(product: Product, mode: str, query: str) -> float:
    start = time.perf_counter()
    reply = product.run("search", "--json", "--mode", mode, "--", query)
    elapsed = time.perf_counter() - start
    parse_hits(reply, mode)
    return 1000 * elapsed


def _peer_cli_milliseconds(peer: Peer, client: list[str], query: str) -> float:
    command = [*client, "session", "search", "--fts", "--json", "--limit", "10", "--", query]
    start = time.perf_counter()
    done = subprocess.run(command, env=peer.env, cwd=peer.home, capture_output=True, text=True)
    elapsed = time.perf_counter() - start
    check_status(command, done.returncode, done.stderr)
    return 1000 * elapsed


def _definitions_figure(tokens: dict[str, float]) -> Figure:
    return Figure("Definitions of all tools", sum(tokens.values()), "tokens", at_most=2500)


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
