"""Puts the server together. It keeps no state that another one on the same store would need."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from operator import methodcaller

import anyio
from anyio import to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Mount, Route

from agent_memory.accounts.sign_ins import SignIns
from agent_memory.core.failures import EXPECTED_ERRORS
from agent_memory.core.home import Home
from agent_memory.recall.service import Filters
from agent_memory.server.address import MCP_PATHS, Address
from agent_memory.server.assets import STATIC_PATH, Assets
from agent_memory.server.errors import problem
from agent_memory.server.metrics import Monitoring
from agent_memory.server.oauth import routes as oauth
from agent_memory.server.oauth.pages import PAGES
from agent_memory.server.remote.endpoint import MESSAGE_BYTES, McpEndpoint
from agent_memory.server.render import TEMPLATES
from agent_memory.server.security import SecurityMiddleware
from agent_memory.server.session_auth import SessionAuthMiddleware, SignInPages
from agent_memory.server.team_api import OPERATIONS, Api
from agent_memory.server.viewer.routes import ROUTES
from agent_memory.store.privacy import OWNER
from agent_memory.team.protocol import API_ROOT, MAX_BODY_BYTES
from agent_memory.team.server.backend import TEAM_SPACE, Backend
from agent_memory.team.server.maintenance import keep_up
from agent_memory.team.server.store_pool import StorePool
from pipeline.clock import Clock, now

STRANGER_BYTES = 16 << 10  # of a body that anyone may send


def build_app(
    home: Home,
    address: Address,
    backend: Backend,
    clock: Clock = now,
    sign_ins: SignIns | None = None,
) -> Starlette:
    db = backend.accounts
    store_pool, sign_ins = StorePool(home, backend, clock), sign_ins or SignIns(db)
    pages = SignInPages(sign_ins, clock)
    mcp = McpEndpoint()
    # These check their own credentials, or tell nothing.
    open_routes = [pages.sign_in, *oauth.open_routes(clock), *(Route(p, mcp) for p in MCP_PATHS)]
    body_bytes = {
        route.path: MESSAGE_BYTES if route.path in MCP_PATHS else STRANGER_BYTES
        for route in open_routes
    } | {f"{API_ROOT}/": MAX_BODY_BYTES}

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with closing(store_pool):
            async with mcp.sessions.run(), anyio.create_task_group() as tasks:
                tasks.start_soon(_warm_up, store_pool, backend)
                tasks.start_soon(keep_up, home, backend)
                yield
                tasks.cancel_scope.cancel()

    app = Starlette(
        routes=[
            *open_routes,
            Api(clock).route,
            Mount(STATIC_PATH, Assets(), name="static"),
            pages.sign_out,
            oauth.AUTHORIZE,
            *PAGES,
            *ROUTES,
        ],
        middleware=[
            Middleware(Monitoring, address, backend, OPERATIONS),
            Middleware(SecurityMiddleware, address, body_bytes),
            Middleware(SessionAuthMiddleware, sign_ins, {route.path for route in open_routes}),
        ],
        exception_handlers={HTTPException: problem},
        lifespan=lifespan,
    )
    app.state.home, app.state.address = home, address
    app.state.db, app.state.backend, app.state.store_pool = db, backend, store_pool
    return app


async def _warm_up(store_pool: StorePool, backend: Backend) -> None:
    """So that the first pages need not wait for their templates, nor a search for the model."""
    for name in TEMPLATES.list_templates():
        await to_thread.run_sync(TEMPLATES.get_template, name)
    search = methodcaller("search", "ready", Filters(), "semantic", 1)
    with suppress(*EXPECTED_ERRORS):  # that search will say so
        spaces = await to_thread.run_sync(backend.spaces)
        for space in [None, *[TEAM_SPACE] * (TEAM_SPACE in spaces)]:
            await store_pool.lend(search, OWNER, space)
