"""`/healthz` and `/metrics`. They tell nothing of what is stored, and so ask for no credentials.

They answer under any Host, since a load balancer or Prometheus calls each server by its address.
"""

import time
from collections.abc import Collection
from typing import Any

from anyio import CapacityLimiter, to_thread
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_memory.core.failures import EXPECTED_ERRORS
from agent_memory.server.address import MCP_PATHS, Address
from agent_memory.team.protocol import API_ROOT, API_VERSION
from agent_memory.team.server.backend import Backend

HEALTH_PATH = "/healthz"
METRICS_PATH = "/metrics"
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)
_FORWARDED = {"forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"}


class Monitoring:
    def __init__(
        self, app: ASGIApp, address: Address, backend: Backend, operations: Collection[str]
    ) -> None:
        self._app, self._address, self._backend = app, address, backend
        self._names = {f"{API_ROOT}/v{API_VERSION}/{name}": name for name in operations}
        self._names |= dict.fromkeys(MCP_PATHS, "mcp")
        self._probes = CapacityLimiter(1)  # anyone may ask, and must not use up the connections
        self._registry = registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "agent_memory", "registry": registry}
        self._requests = Counter("requests", "Requests answered.", ["operation", "status"], **own)
        self._seconds = Histogram(
            "request_seconds", "Time to an answer.", ["operation"], buckets=_SECONDS, **own
        )
        self._is_up = Gauge("database_up", "Whether the database answers.", **own)
        self._untended = Gauge("untended_spaces", "Spaces with text to embed or scrub.", **own)
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["path"] == HEALTH_PATH:
            return await (await self._health())(scope, receive, send)
        if scope["path"] == METRICS_PATH and not self._is_from_outside(Headers(scope=scope)):
            return await (await self._metrics())(scope, receive, send)
        operation, began = self._names.get(scope["path"], "other"), time.monotonic()

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests.labels(operation, message["status"]).inc()
                self._seconds.labels(operation).observe(time.monotonic() - began)
            await send(message)

        return await self._app(scope, receive, send_counted)

    def _is_from_outside(self, headers: Headers) -> bool:
        """How busy a team is, is not for whoever can reach its proxy."""
        is_public = f"https://{headers.get('host', '').lower()}" == self._address.public_url
        return is_public or not _FORWARDED.isdisjoint(headers)

    async def _health(self) -> Response:
        is_up = await to_thread.run_sync(self._probe, limiter=self._probes)
        said = {"status": "ok" if is_up else "unavailable", "api": API_VERSION}
        return JSONResponse(said, 200 if is_up else 503, {"Cache-Control": "no-store"})

    async def _metrics(self) -> Response:
        await to_thread.run_sync(self._probe, limiter=self._probes)
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def _probe(self) -> bool:
        try:
            with self._backend.accounts.reading() as sql:
                self._untended.set(sql.rows("SELECT count(*) FROM untended_spaces")[0][0])
        except EXPECTED_ERRORS:
            self._is_up.set(0)
            return False
        self._is_up.set(1)
        return True
