"""A load test of remote MCP: many of the SDK's clients at once, from registration to revocation."""

import re
import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from statistics import median
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client.oauth import Challenge, InMemoryOAuthStore, OAuthApp, UserAuth
from mcp.client.streamable_http import streamable_http_client

from agent_memory.accounts.oauth_scopes import OAUTH_SCOPES
from benchmarks.bench import Bench
from benchmarks.figures import MB, Figure, Result, p95
from benchmarks.product import Product
from benchmarks.queries import queries

CLIENTS = 20
TIMEOUT_SECONDS = 60


def run(bench: Bench) -> Result:
    """Run the clients against one `serve`, and return their errors and times, and its memory."""
    query_texts = list(
        chain(*zip(*queries(bench.searchable.messages(), bench.seed).values(), strict=True))
    )
    with bench.scratch() as folder:
        product = Product(folder, bench.models)
        # The clients write, and other sections share the store.
        for file in bench.searchable.store.folder.glob("*.db*"):
            shutil.copy(file, product.store.folder)
        with product.serving() as (link, server):
            load = _Load(link)
            anyio.run(load.run, query_texts)
            memory = server.memory_info()
    for error in load.errors[:5]:
        print(error)
    calls = sum(map(len, load.milliseconds.values()))
    figures = [
        Figure(f"Errors, with {CLIENTS} clients at once", len(load.errors), at_most=0),
        Figure("Calls answered", calls / load.seconds, "a second"),
    ]
    for tool, times in load.milliseconds.items():
        figures.append(Figure(f"`{tool}`, median", median(times), "ms"))
        figures.append(Figure(f"`{tool}`, p95", p95(times), "ms"))
    own = memory.rss - getattr(memory, "shared", 0)
    figures.append(Figure("The server's memory, less the mapped store", own / MB, "MB"))
    basis = f"{calls:,} calls with no pause, from clients on the same cores as the server"
    return Result(figures, f"{bench.label}, with synthetic vectors. {basis}")


class _Load:
    """The clients' calls, with the errors and times of all of them."""

    def __init__(self, link: str) -> None:
        self.errors: list[str] = []
        self.milliseconds: defaultdict[str, list[float]] = defaultdict(list)
        self.seconds = 0.0
        self._link = link
        self._url = link.partition("/sign-in")[0]
        self._browser = httpx2.AsyncClient(base_url=self._url, timeout=TIMEOUT_SECONDS)

    async def run(self, query_texts: Sequence[str]) -> None:
        async with self._browser:
            await self._browser.post("/sign-in", data={"token": self._link})
            start = time.perf_counter()
            async with anyio.create_task_group() as clients:
                for number in range(CLIENTS):
                    clients.start_soon(self._run_client, number, query_texts[number::CLIENTS])
            self.seconds = time.perf_counter() - start

    async def _run_client(self, number: int, query_texts: Sequence[str]) -> None:
        app = OAuthApp(
            f"Client {number}",
            store=InMemoryOAuthStore(),
            redirect_uri="https://assistant.example/{issuer_hash}/callback",
            authorization_handler=self._consent,
        )
        url = f"{self._url}/mcp"
        auth = app.auth(url, user_id="owner")
        try:
            async with (
                httpx2.AsyncClient(auth=auth, timeout=TIMEOUT_SECONDS) as http,
                Client(streamable_http_client(url, http_client=http)) as client,
            ):
                for count, query in enumerate(query_texts, 1):
                    await self._look_up(client, query)
                    if count % 3 == 0:
                        await self._write(client, f"{number}-{count}", query_texts[:count])
                        await auth.refresh()
            await auth.delete_tokens()
        except Exception as error:  # every kind of error is counted
            self.errors.append(repr(error))

    async def _look_up(self, client: Client, query: str) -> None:
        found = await self._call(client, "search", query=query)
        results = (found.structured_content or {}).get("results", [])
        for result in [each for each in results if "/turns/" in each["url"]][:1]:
            await self._call(client, "fetch", id=result["id"])
            await self._call(client, "replay", id=result["id"], tools=True)

    async def _write(self, client: Client, name: str, texts: Sequence[str]) -> None:
        messages = [{"role": "user", "text": text} for text in texts]
        await self._call(client, "save_conversation", messages=messages)
        path = f"/memories/{name}.md"
        await self._call(client, "memory", command="create", path=path, file_text=texts[-1])

    async def _call(self, client: Client, tool: str, **arguments: Any) -> types.CallToolResult:
        start = time.perf_counter()
        result = await client.call_tool(tool, arguments)
        self.milliseconds[tool].append(1000 * (time.perf_counter() - start))
        if result.is_error:
            self.errors.append(f"{tool}: {result.content}")
        return result

    async def _consent(self, auth: UserAuth, challenge: Challenge | None) -> None:
        """Approve every OAuth scope on the consent page, as the owner would."""
        request = await auth.start_authorization(challenge)
        page = await self._browser.get(request.url, follow_redirects=True)
        [csrf, *_] = re.findall(r'name="csrf" value="(\w+)"', page.text)
        form = {"csrf": csrf, "decision": "allow", "scope": list(OAUTH_SCOPES)}
        answer = await self._browser.post(page.url, data=form)
        await auth.finish_authorization(answer.headers["location"])
