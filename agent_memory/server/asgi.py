"""Builds the ASGI application from its routes and middleware.

It keeps no state that a second server on the same store would need.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

import anyio
from anyio import to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Mount, Route

from agent_memory.accounts.sign_ins import SignIns
from agent_memory.core.failures import EXPECTED_ERRORS
from agent_memory.core.home import Home
from agent_memory.recall.service import Filters, SearchService
from agent_memory.server.address import MCP_PATHS, Address
from agent_memory.server.errors import error_response
from agent_memory.server.forms import RepeatedFormMiddleware
from agent_memory.server.metrics import MonitoringMiddleware
from agent_memory.server.oauth import routes as oauth
from agent_memory.server.oauth.pages import PAGES
from agent_memory.server.remote.endpoint import MESSAGE_BYTES, McpEndpoint
from agent_memory.server.render import STATIC_PATH, TEMPLATES, Assets
from agent_memory.server.security import SecurityMiddleware
from agent_memory.server.session_auth import SessionAuthMiddleware, SignInPages
from agent_memory.server.team_api import OPERATIONS, TeamApi
from agent_memory.server.viewer.routes import ROUTES
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import OWNER
from agent_memory.team.protocol import API_ROOT, MAX_BODY_BYTES
from agent_memory.team.server import maintenance
from agent_memory.team.server.backend import TEAM_SPACE, Backend
from agent_memory.team.server.store_pool import StorePool
from pipeline.clock import Clock, now

ANONYMOUS_BYTES = 16 << 10  # of a body that anyone may send


def build_app(
    home: Home,
    address: Address,
    backend: Backend,
    clock: Clock = now,
    sign_ins: SignIns | None = None,
) -> Starlette:
    """Return the application. Sign-ins are kept with the backend's accounts unless given."""
    db = backend.accounts
    store_pool = StorePool(home, backend, clock)
    sign_ins = sign_ins or SignIns(db)
    pages = SignInPages(sign_ins, clock)
    mcp = McpEndpoint()
    # These check their own credentials, or reveal nothing.
    open_routes = [pages.sign_in, *oauth.open_routes(clock), *(Route(p, mcp) for p in MCP_PATHS)]
    body_limits = {
        route.path: MESSAGE_BYTES if route.path in MCP_PATHS else ANONYMOUS_BYTES
        for route in open_routes
    } | {f"{API_ROOT}/": MAX_BODY_BYTES}

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with closing(store_pool):
            async with mcp.sessions.run(), anyio.create_task_group() as tasks:
                tasks.start_soon(_warm_up, store_pool, backend)
                tasks.start_soon(maintenance.run_forever, home, backend)
                yield
                tasks.cancel_scope.cancel()

    app = Starlette(
        routes=[
            *open_routes,
            TeamApi(clock).route,
            Mount(STATIC_PATH, Assets(), name="static"),
            pages.sign_out,
            oauth.AUTHORIZE,
            *PAGES,
            *ROUTES,
        ],
        middleware=[
            Middleware(MonitoringMiddleware, address, backend, OPERATIONS),
            Middleware(SecurityMiddleware, address, body_limits),
            Middleware(RepeatedFormMiddleware, clock),
            Middleware(SessionAuthMiddleware, sign_ins, {route.path for route in open_routes}),
        ],
        exception_handlers={HTTPException: error_response},
        lifespan=lifespan,
    )
    app.state.home = home
    app.state.address = address
    app.state.db = db
    app.state.backend = backend
    app.state.store_pool = store_pool
    return app


async def _warm_up(store_pool: StorePool, backend: Backend) -> None:
    """Load the templates and the embedding model, so that the first requests need not wait."""
    for name in TEMPLATES.list_templates():
        await to_thread.run_sync(TEMPLATES.get_template, name)
    with suppress(*EXPECTED_ERRORS):  # the first real search reports the error
        has_team_space = TEAM_SPACE in await to_thread.run_sync(backend.spaces)
        await store_pool.run_with_store(_load_model, OWNER)
        if has_team_space:
            await store_pool.run_with_store(_load_model, OWNER, TEAM_SPACE)


def _load_model(store: StoreContext) -> None:
    """Run one search by meaning, which loads the embedding model and the store's vectors."""
    SearchService(store).search("ready", Filters(), mode="semantic", limit=1)
