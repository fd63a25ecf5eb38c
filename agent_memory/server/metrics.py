"""Serves `/healthz` and `/metrics`, which reveal nothing stored and so need no credentials.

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
from agent_memory.team.server import maintenance
from agent_memory.team.server.backend import Backend

HEALTH_PATH = "/healthz"
METRICS_PATH = "/metrics"
_BUCKET_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)
_PROXY_HEADERS = {"forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"}


class MonitoringMiddleware:
    """Answers the two monitoring paths, and counts and times every other request."""

    def __init__(
        self, app: ASGIApp, address: Address, backend: Backend, operations: Collection[str]
    ) -> None:
        self._app = app
        self._address = address
        self._backend = backend
        self._operation_by_path = {f"{API_ROOT}/v{API_VERSION}/{name}": name for name in operations}
        self._operation_by_path |= dict.fromkeys(MCP_PATHS, "mcp")
        self._probes = CapacityLimiter(1)  # anyone may ask, and must not use up the connections
        self._registry = registry = CollectorRegistry()
        common: dict[str, Any] = {"namespace": "agent_memory", "registry": registry}
        self._requests = Counter(
            "requests", "Requests answered.", ["operation", "status"], **common
        )
        self._seconds = Histogram(
            "request_seconds",
            "Time to an answer.",
            ["operation"],
            buckets=_BUCKET_SECONDS,
            **common,
        )
        self._is_up = Gauge("database_up", "Whether the database answers.", **common)
        self._pending_spaces = Gauge(
            "untended_spaces", "Spaces with text to embed or scrub.", **common
        )
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["path"] == HEALTH_PATH:
            response = await self._health()
            return await response(scope, receive, send)
        if scope["path"] == METRICS_PATH and not self._is_from_outside(Headers(scope=scope)):
            response = await self._metrics()
            return await response(scope, receive, send)
        operation = self._operation_by_path.get(scope["path"], "other")
        began = time.monotonic()

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests.labels(operation, message["status"]).inc()
                self._seconds.labels(operation).observe(time.monotonic() - began)
            await send(message)

        return await self._app(scope, receive, send_counted)

    def _is_from_outside(self, headers: Headers) -> bool:
        """Return whether a request came through the proxy, whose users may not see the metrics."""
        is_public = f"https://{headers.get('host', '').lower()}" == self._address.public_url
        return is_public or not _PROXY_HEADERS.isdisjoint(headers)

    async def _health(self) -> Response:
        is_up = await to_thread.run_sync(self._probe_database, limiter=self._probes)
        body = {"status": "ok" if is_up else "unavailable", "api": API_VERSION}
        return JSONResponse(body, 200 if is_up else 503, {"Cache-Control": "no-store"})

    async def _metrics(self) -> Response:
        await to_thread.run_sync(self._probe_database, limiter=self._probes)
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def _probe_database(self) -> bool:
        """Update the gauges that need the database, and return whether it answered."""
        try:
            self._pending_spaces.set(maintenance.pending_count(self._backend))
        except EXPECTED_ERRORS:
            self._is_up.set(0)
            return False
        self._is_up.set(1)
        return True
